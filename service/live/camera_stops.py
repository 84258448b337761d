"""The planned stops of one camera, with their signals and stored phases."""

from collections.abc import Mapping

from core.debouncer import Condition
from core.quality import Sample
from inference.alarms import AlarmKind, Collection, StopKind, get_alarm_kinds
from service.alarms.stops import PlannedStop, StopPhase
from service.live.source_state import ServiceContext
from service.plant.cameras import Camera
from service.plant.signals import PlantState


class CameraStops:
    def __init__(
        self,
        camera: Camera,
        collection: Collection,
        states: Mapping[StopKind, PlantState | None],
        context: ServiceContext,
    ) -> None:
        self._context = context
        self._key_prefix = f"stop/{camera.id}/"
        self._alarm_kinds = get_alarm_kinds(collection)
        self._stops = {
            kind: PlannedStop(
                kind,
                state,
                camera.restart_delay_s,
                context.recorder.state.get(self._key_prefix + state.signal) or "running",
                context.clock(),
            )
            for kind, state in states.items()
            if state is not None
        }

    def get_phases(self) -> dict[StopKind, StopPhase]:
        return {kind: stop.phase for kind, stop in self._stops.items()}

    def get_explained_kinds(self, *, restarting: bool = True) -> set[AlarmKind]:
        """The conditions that a stop explains, optionally including its restart delay."""
        return {
            kind
            for stop_kind, stop in self._stops.items()
            if (stop.suppressing if restarting else stop.phase == "stopped")
            for kind in self._alarm_kinds
            if stop_kind in kind.definition.suppressed_by
        }

    def read_samples(self) -> dict[str, Sample]:
        read_sample = self._context.signals.get_required_sample
        return {
            stop.signal: stop.validate_sample(read_sample(stop.signal))
            for stop in self._stops.values()
        }

    def update(self, samples: Mapping[str, Sample]) -> None:
        for stop in self._stops.values():
            stop.update(self._context.clock(), samples[stop.signal])
            self._context.recorder.save_state(self._key_prefix + stop.signal, stop.phase)

    def observe_process(self, running: Condition, duration_s: float) -> None:
        for stop in self._stops.values():
            stop.observe_process(running, duration_s)

    def describe_contradiction(self) -> str | None:
        """The `signal-fault` message for a stop that the camera has contradicted."""
        for kind, stop in self._stops.items():
            if stop.phase == "contradicted":
                return (
                    f"Signal fault: {stop.signal} indicates {kind}, but the camera saw the process "
                    "running. It suppresses no alarm until it is reset."
                )
        return None
