"""Applies the plant file while the service runs."""

from fastapi import APIRouter, HTTPException

from core.errors import UserError
from service.api.access import Operator
from service.api.common import RuntimeDependency, describe_problems
from service.plant.changes import PlantChanges

router = APIRouter(prefix="/v1/config", tags=["configuration"])


@router.post("/reload", responses=describe_problems(403, 422))
async def reload_configuration(runtime: RuntimeDependency, user: Operator) -> PlantChanges:
    """Apply the plant file, as SIGHUP does. If it is invalid, nothing changes.

    Only the sources whose table, model or calibration changed are restarted.
    """
    try:
        return await runtime.reloader.reload(user)
    except UserError as error:
        raise HTTPException(422, str(error)) from None
