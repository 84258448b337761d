"""A tuyere's state in the main process."""

from core.debouncer import Condition
from core.quality import Quality
from inference.alarms import AlarmKind, StopKind, get_alarm_kinds
from inference.reading import Reading
from inference.tuyere.reading import TuyereReading, TuyereState
from service.alarms.records import Alarm
from service.alarms.stops import StopPhase
from service.live.camera import CameraState
from service.live.source_state import ServiceContext, lower_quality
from service.live.status import TuyereStatus
from service.plant.cameras import Tuyere
from service.reasons import ServiceReason
from service.store.data_directory import get_clip_path
from service.workers.messages import SaveClip
from service.workers.supervisor import Supervisor

_STOP_REASONS = {"coal_off": ServiceReason.COAL_OFF, "wind_off": ServiceReason.WIND_OFF}
_VIEW_HIDING_KINDS = (AlarmKind.RACEWAY_DARK, AlarmKind.TUYERE_OBSTRUCTED)
_PLUME_KINDS = frozenset(
    kind for kind in get_alarm_kinds("tuyeres") if "coal_off" in kind.definition.suppressed_by
)


class TuyereSourceState(CameraState[TuyereStatus]):
    collection = TuyereStatus.collection

    def __init__(self, tuyere: Tuyere, context: ServiceContext, supervisor: Supervisor) -> None:
        super().__init__(
            tuyere, context, supervisor, {"coal_off": tuyere.coal_off, "wind_off": tuyere.wind_off}
        )

    def _build_status(self) -> TuyereStatus:
        status = self._build_camera_status(TuyereStatus)
        if not self.in_service:
            return status.model_copy(update={"state": TuyereState.OFF})
        if self._get_outage_reasons():
            return status
        for stop_kind, phase in self._stops.get_phases().items():
            explained = any(stop_kind in kind.definition.suppressed_by for kind in self._conditions)
            if phase == "stopped" or (phase == "restarting" and explained):
                status = _apply_stop(status, stop_kind, phase)
        if status.blocked is None:
            unknown_kinds = status.unknown_conditions | _PLUME_KINDS
            return status.model_copy(update={"unknown_conditions": unknown_kinds})
        return status

    def _find_unknown_cause(self, reading: Reading) -> str | None:
        assert isinstance(reading, TuyereReading)
        if (
            reading.blocked is not None
            or AlarmKind.PCI_BLOCKAGE in self._stops.get_explained_kinds()
        ):
            return None
        return f"the coal flow is unknown: {reading.reason}"

    def _detect_running_process(self, reading: Reading) -> Condition:
        assert isinstance(reading, TuyereReading)
        if reading.state == TuyereState.UNKNOWN:
            return Condition.UNKNOWN
        return Condition.from_bool(reading.state == TuyereState.FLOWING)

    def _expects_no_values(self) -> bool:
        return super()._expects_no_values() or not self._conditions.isdisjoint(_VIEW_HIDING_KINDS)

    def _on_alarm_raised(self, alarm: Alarm) -> None:
        # A gateway's outage would fill the clip directory with normal video of every tuyere.
        if alarm.kind != AlarmKind.SIGNAL_FAULT:
            path = get_clip_path(self._context.data_dir, alarm.id)
            self._supervisor.send(SaveClip(self.id, path))


def _apply_stop(status: TuyereStatus, stop_kind: StopKind, phase: StopPhase) -> TuyereStatus:
    """Without coal flow, the state of a lance is unobservable."""
    reason = _STOP_REASONS[stop_kind].bind(phase="off" if phase == "stopped" else "restarting")
    stays_dark = status.state == TuyereState.DARK and stop_kind == "coal_off"
    lances = status.lances and tuple(
        lance.model_copy(update={"blocked": None}) for lance in status.lances
    )
    return lower_quality(status, Quality.UNCERTAIN, reason).model_copy(
        update={
            "blocked": None,
            "lances": lances,
            "state": TuyereState.DARK if stays_dark else TuyereState.OFF,
        }
    )
