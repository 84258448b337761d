"""Models, dependencies and lookups common to the route modules."""

from collections.abc import Mapping
from typing import Annotated, Any

from fastapi import Depends, HTTPException
from pydantic import BaseModel, ConfigDict
from starlette.requests import HTTPConnection

from service.live.runtime import PlantRuntime


class Problem(BaseModel):
    detail: str


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


async def _get_runtime(connection: HTTPConnection) -> PlantRuntime:
    runtime: PlantRuntime = connection.app.state.runtime
    return runtime


RuntimeDependency = Annotated[PlantRuntime, Depends(_get_runtime)]


def describe_problems(*status_codes: int) -> dict[int | str, dict[str, Any]]:
    return {status_code: {"model": Problem} for status_code in status_codes}


def get_member[Member](collection: Mapping[str, Member], member_id: str) -> Member:
    if member_id not in collection:
        raise HTTPException(404, f"The id {member_id!r} was not found.")
    return collection[member_id]
