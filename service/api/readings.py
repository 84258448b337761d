"""Current values."""

from fastapi import APIRouter

from service.api.common import RuntimeDependency, describe_problems, get_member
from service.live.furnace import FurnaceStatus, build_furnace_status
from service.live.status import SoftSensorStatus, StrandStatus, TuyereStatus

router = APIRouter(prefix="/v1", tags=["readings"])


@router.get("/tuyeres")
async def list_tuyeres(runtime: RuntimeDependency) -> list[TuyereStatus]:
    return [source.get_status() for source in runtime.tuyeres.values()]


@router.get("/tuyeres/{id}", responses=describe_problems(404))
async def get_tuyere(runtime: RuntimeDependency, id: str) -> TuyereStatus:
    return get_member(runtime.tuyeres, id).get_status()


@router.get("/furnace")
async def get_furnace(runtime: RuntimeDependency) -> FurnaceStatus:
    """Each tuyere against the ring's median, in the order of the plant file."""
    return build_furnace_status([source.get_status() for source in runtime.tuyeres.values()])


@router.get("/strands")
async def list_strands(runtime: RuntimeDependency) -> list[StrandStatus]:
    return [source.get_status() for source in runtime.strands.values()]


@router.get("/strands/{id}", responses=describe_problems(404))
async def get_strand(runtime: RuntimeDependency, id: str) -> StrandStatus:
    return get_member(runtime.strands, id).get_status()


@router.get("/soft-sensors")
async def list_soft_sensors(runtime: RuntimeDependency) -> list[SoftSensorStatus]:
    return [source.get_status() for source in runtime.soft_sensors.values()]


@router.get("/soft-sensors/{id}", responses=describe_problems(404))
async def get_soft_sensor(runtime: RuntimeDependency, id: str) -> SoftSensorStatus:
    return get_member(runtime.soft_sensors, id).get_status()
