"""A camera's configured crop, geometry and regions, for the dashboard's layout editor."""

from fastapi import APIRouter
from pydantic import JsonValue

from service.api.common import RuntimeDependency, describe_problems, get_member

router = APIRouter(prefix="/v1", tags=["pictures"], responses=describe_problems(404))


@router.get("/tuyeres/{id}/layout")
async def get_tuyere_layout(runtime: RuntimeDependency, id: str) -> dict[str, JsonValue]:
    """The tuyere's `crop`, as in the plant file. It is omitted if not set."""
    tuyere = get_member({tuyere.id: tuyere for tuyere in runtime.plant.tuyeres}, id)
    return tuyere.model_dump(mode="json", include={"crop"}, exclude_none=True)


@router.get("/strands/{id}/layout")
async def get_strand_layout(runtime: RuntimeDependency, id: str) -> dict[str, JsonValue]:
    """The strand's `crop`, `geometry`, `regions` and `travel`, as in the plant file."""
    strand = get_member({strand.id: strand for strand in runtime.plant.strands}, id)
    keys = {"crop", "geometry", "regions", "travel"}
    return strand.model_dump(mode="json", include=keys, exclude_none=True)
