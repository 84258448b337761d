"""Alarms and operator actions. A response is sent once the action is on disk."""

from typing import Annotated

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse
from pydantic import Field

from service.alarms.manager import MAX_SHELVE_DURATION_S
from service.alarms.records import Alarm, Verdict
from service.api.access import Operator
from service.api.common import Body, RuntimeDependency, describe_problems
from service.live.runtime import PlantRuntime
from service.store.data_directory import get_clip_path

router = APIRouter(prefix="/v1", tags=["alarms"], responses=describe_problems(403, 404))


class CommentRequest(Body):
    comment: Annotated[str, Field(max_length=2000)] = ""


class ShelveRequest(CommentRequest):
    duration_s: float = Field(default=3600, gt=0, le=MAX_SHELVE_DURATION_S)


class VerdictRequest(CommentRequest):
    verdict: Verdict


@router.get("/alarms")
async def list_alarms(runtime: RuntimeDependency) -> list[Alarm]:
    """The alarms that are active, unacknowledged or shelved, oldest first."""
    return list(runtime.alarms.values())


@router.get("/alarms/{id}")
async def get_alarm(runtime: RuntimeDependency, id: str) -> Alarm:
    return runtime.alarms.get(id) or await _get_alarm_or_404(runtime, id)


@router.post("/alarms/{id}/ack")
async def acknowledge_alarm(
    runtime: RuntimeDependency, user: Operator, id: str, body: CommentRequest | None = None
) -> Alarm:
    alarm = await _get_alarm_or_404(runtime, id)
    if alarm.acknowledged and not (body and body.comment):
        await runtime.recorder.wait_until_saved()
        return alarm
    changed = runtime.alarm_manager.acknowledge(alarm, user)
    return await _audit_action(runtime, user, "acknowledge", changed, body)


@router.post("/alarms/{id}/shelve", responses=describe_problems(409))
async def shelve_alarm(
    runtime: RuntimeDependency, user: Operator, id: str, body: ShelveRequest | None = None
) -> Alarm:
    """Shelve this alarm kind on this source for `duration_s`."""
    body, alarm = body or ShelveRequest(), await _get_alarm_or_404(runtime, id)
    if not alarm.listed:
        raise HTTPException(409, "This alarm has ended, so there is nothing to shelve.")
    changed = runtime.alarm_manager.shelve(alarm, body.duration_s)
    return await _audit_action(runtime, user, "shelve", changed, body, f"for {body.duration_s:g} s")


@router.post("/alarms/{id}/unshelve")
async def unshelve_alarm(
    runtime: RuntimeDependency, user: Operator, id: str, body: CommentRequest | None = None
) -> Alarm:
    return await _audit_action(
        runtime,
        user,
        "unshelve",
        runtime.alarm_manager.shelve(await _get_alarm_or_404(runtime, id), 0),
        body,
    )


@router.post("/alarms/{id}/comment")
async def add_comment(
    runtime: RuntimeDependency, user: Operator, id: str, body: CommentRequest
) -> Alarm:
    return await _audit_action(runtime, user, "comment", await _get_alarm_or_404(runtime, id), body)


@router.post("/alarms/{id}/verdict")
async def set_verdict(
    runtime: RuntimeDependency, user: Operator, id: str, body: VerdictRequest
) -> Alarm:
    """Mark the alarm as a true or a false one."""
    changed = runtime.alarm_manager.modify_alarm(
        await _get_alarm_or_404(runtime, id), verdict=body.verdict
    )
    return await _audit_action(runtime, user, "verdict", changed, body, body.verdict)


@router.get(
    "/alarms/{id}/clip.mp4",
    response_class=FileResponse,
    responses={200: {"content": {"video/mp4": {}}}},
)
async def get_clip(runtime: RuntimeDependency, id: str) -> FileResponse:
    """A tuyere's video from about 20 s before the alarm to 10 s after."""
    path = get_clip_path(runtime.plant.server.data_dir, (await _get_alarm_or_404(runtime, id)).id)
    if not path.is_file():
        raise HTTPException(404, "This alarm has no clip. A tuyere's is saved after 10 s.")
    return FileResponse(path, media_type="video/mp4")


async def _get_alarm_or_404(runtime: PlantRuntime, alarm_id: str) -> Alarm:
    if alarm := await runtime.find_alarm(alarm_id):
        return alarm
    raise HTTPException(404, f"There is no alarm {alarm_id!r}.")


async def _audit_action(
    runtime: PlantRuntime,
    user: str,
    action: str,
    alarm: Alarm,
    body: CommentRequest | None,
    detail: str = "",
) -> Alarm:
    if body and body.comment:
        alarm = runtime.alarm_manager.modify_alarm(alarm, comment=body.comment)
        detail = f"{detail}: {body.comment}".removeprefix(": ")
    runtime.recorder.record_audit(user, action, alarm.source, alarm.id, detail)
    await runtime.recorder.wait_until_saved()
    return alarm
