"""Relearn one camera, or set whether it is in service."""

from typing import Literal

from fastapi import APIRouter, HTTPException

from core.errors import UserError
from service.api.access import Operator
from service.api.alarms import CommentRequest
from service.api.common import RuntimeDependency, describe_problems, get_member
from service.live.camera import CameraState
from service.live.runtime import PlantRuntime
from service.live.status import CameraStatus, StrandStatus, TuyereStatus

Action = Literal["relearn", "out-of-service", "in-service"]

router = APIRouter(prefix="/v1", tags=["maintenance"], responses=describe_problems(403, 404, 409))


class MaintenanceRequest(CommentRequest):
    override: bool = False
    """Relearn during an alarm, and end the alarm. It needs a comment, and is audited."""


@router.post("/tuyeres/{id}/{action}")
async def maintain_tuyere(
    runtime: RuntimeDependency,
    user: Operator,
    id: str,
    action: Action,
    body: MaintenanceRequest | None = None,
) -> TuyereStatus:
    """`relearn` discards the plume baseline, as after a lance change."""
    return await _apply_action(runtime, user, get_member(runtime.tuyeres, id), action, body)


@router.post("/strands/{id}/{action}")
async def maintain_strand(
    runtime: RuntimeDependency,
    user: Operator,
    id: str,
    action: Action,
    body: MaintenanceRequest | None = None,
) -> StrandStatus:
    """`relearn` discards the mist, emissivity and window baselines: clean the window first."""
    return await _apply_action(runtime, user, get_member(runtime.strands, id), action, body)


async def _apply_action[StatusType: CameraStatus](
    runtime: PlantRuntime,
    user: str,
    camera: CameraState[StatusType],
    action: Action,
    body: MaintenanceRequest | None,
) -> StatusType:
    body = body or MaintenanceRequest()
    if body.override and not (action == "relearn" and body.comment.strip()):
        raise UserError("override applies to relearn only, and needs a comment that justifies it.")
    if action != "relearn":
        camera.set_in_service(action == "in-service")
        runtime.recorder.record_audit(user, action, camera.id, detail=body.comment)
    elif (blockers := camera.get_relearn_blockers()) and not body.override:
        raise HTTPException(
            409,
            f"{camera.id} has an active {', '.join(sorted(blockers))} condition, which relearn "
            'would learn as normal. Remove its cause, or send "override": true with a comment.',
        )
    else:
        camera.relearn(user, body.comment)
    await runtime.recorder.wait_until_saved()
    return camera.get_status()
