"""The health report: everything that needs attention, with its reason."""

from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel, ConfigDict

from drivers.urls import is_stream_url
from inference.alarms import AlarmKind
from service.inference_server.supervisor import InferenceSupervisor
from service.learning_codes import LEARNING_CODES
from service.live.runtime import PlantRuntime
from service.live.status import CameraStatus, Status
from service.plant.changes import PlantChanges
from service.plant.sharing import describe_indistinct_cameras, find_indistinct_cameras
from service.reasons import ServiceReason

# These lower a reading's quality by design, and end without intervention.
_EXPECTED_CODES = LEARNING_CODES | {
    ServiceReason.COAL_OFF,
    ServiceReason.WIND_OFF,
    ServiceReason.NO_CAST,
    ServiceReason.RELEARNING,
}
# The alarms that concern the instruments rather than the process.
_INSTRUMENT_ALARM_KINDS = {
    AlarmKind.CAMERA_FAULT,
    AlarmKind.MEASUREMENT_DRIFT,
    AlarmKind.SENSOR_DISAGREEMENT,
    AlarmKind.SIGNAL_FAULT,
}


class ProblemDetail(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    source: str | None
    """Null for a problem of the service itself."""
    code: str
    """A reason code, an alarm kind, or one of the service's own codes."""
    message: str
    severity: Literal["fault", "notice"] = "fault"
    """A `notice` is the result of someone's action, and leaves `status` as `ok`."""


class WorkerHealth(BaseModel):
    name: str
    running: bool
    pid: int | None
    restarts: int
    cameras: list[str]
    device: Literal["cpu", "cuda"] | None


class InferenceServerHealth(BaseModel):
    state: Literal["ready", "warming-up", "down"]
    device: Literal["cpu", "cuda"]
    pid: int | None
    restarts: int


class Health(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    status: Literal["ok", "degraded", "stalled"]
    device: Literal["cpu", "cuda"] | None = None
    """The inference device in use: `cuda` only if every network runs on it."""
    problems: list[str] = []
    """`problem_details` as text."""
    problem_details: list[ProblemDetail] = []
    config_changed: bool = False
    """The plant file, or a model or calibration that it names, differs from what runs."""
    workers: list[WorkerHealth] = []
    inference_server: InferenceServerHealth | None = None
    """Null if the workers run their own networks."""


def get_health(runtime: PlantRuntime) -> Health:
    details = [
        *_find_service_problems(runtime),
        *_find_configuration_problems(runtime),
        *_find_source_problems(runtime),
    ]
    server = runtime.workers.inference_server
    device = server.device if server and not server.failures else "cpu"
    workers = [
        WorkerHealth(
            name=supervisor.name,
            running=supervisor.heartbeat is not None,
            pid=supervisor.pid,
            restarts=supervisor.restarts,
            cameras=list(supervisor.listeners),
            device=device if supervisor.heartbeat else None,
        )
        for supervisor in runtime.workers.supervisors
    ]
    has_fault = any(detail.severity == "fault" for detail in details)
    reloader = runtime.reloader
    return Health(
        status="stalled" if not runtime.running else "degraded" if has_fault else "ok",
        device=device,
        problems=[f"{d.source}: {d.message}" if d.source else d.message for d in details],
        problem_details=details,
        config_changed=bool(reloader.file_error) or reloader.pending_changes != PlantChanges(),
        workers=workers,
        inference_server=_describe_inference_server(server) if server else None,
    )


def _describe_inference_server(server: InferenceSupervisor) -> InferenceServerHealth:
    heartbeat = server.heartbeat
    return InferenceServerHealth(
        state="down" if not heartbeat else "warming-up" if heartbeat.warming_up else "ready",
        device=server.device,
        pid=server.pid,
        restarts=server.restarts,
    )


def _find_service_problems(runtime: PlantRuntime) -> Iterator[ProblemDetail]:
    for fault in filter(
        None, (runtime.recorder.fault, runtime.history.fault, runtime.billets.fault)
    ):
        yield ProblemDetail(source=None, code="storage-fault", message=fault)
    for name, fault in runtime.publisher_faults.items():
        yield ProblemDetail(source=None, code="publisher-fault", message=f"[{name}] {fault}")
    for supervisor in runtime.workers.supervisors:
        if supervisor.heartbeat is None:
            message = f"The worker {supervisor.name} is down"
            yield ProblemDetail(source=None, code="worker-down", message=message)
    if server := runtime.workers.inference_server:
        for failure in server.failures:
            message = f"Networks run on the CPU in the workers. {failure}"
            yield ProblemDetail(source=None, code="cpu-fallback", message=message)


def _find_configuration_problems(runtime: PlantRuntime) -> Iterator[ProblemDetail]:
    reloader = runtime.reloader
    changes = reloader.pending_changes
    if reloader.file_error:
        message = f"The plant file differs from what runs, and is invalid: {reloader.file_error}"
        yield ProblemDetail(source=None, code="config-invalid", message=message)
    elif changes != PlantChanges():
        message = f"The plant file differs from what runs: {changes.describe()}"
        yield ProblemDetail(source=None, code="config-changed", message=message, severity="notice")
    streams = [camera for camera in runtime.plant.cameras if is_stream_url(camera.source)]
    for camera, other in find_indistinct_cameras(streams):
        message = describe_indistinct_cameras(camera, other)
        yield ProblemDetail(source=camera.id, code="duplicate-source", message=message)


def _find_source_problems(runtime: PlantRuntime) -> Iterator[ProblemDetail]:
    statuses = {source_id: source.get_status() for source_id, source in runtime.sources.items()}
    for status in statuses.values():
        yield from _explain_quality(status)
    for alarm in runtime.alarms.values():
        is_hidden = alarm.state in ("suppressed", "out-of-service")
        if alarm.active and alarm.kind in _INSTRUMENT_ALARM_KINDS and not is_hidden:
            # A camera fault's message only repeats the reason of its bad reading.
            has_reasons = alarm.source in statuses and statuses[alarm.source].reasons
            if alarm.kind != AlarmKind.CAMERA_FAULT or not has_reasons:
                yield ProblemDetail(source=alarm.source, code=alarm.kind, message=alarm.message)


def _explain_quality(status: Status) -> Iterator[ProblemDetail]:
    in_service = True
    if isinstance(status, CameraStatus):
        in_service = status.in_service
        # A planned stop explains an image with nothing to measure, but not a lost camera.
        if in_service and AlarmKind.CAMERA_FAULT in status.suppressed:
            return
    for reason in status.reasons:
        if reason.code not in _EXPECTED_CODES:
            yield ProblemDetail(
                source=status.id,
                code=reason.code,
                message=reason.message,
                severity="fault" if in_service else "notice",
            )
