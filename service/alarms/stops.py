"""Planned stops, which suppress alarms by design."""

from typing import Literal

from core.debouncer import Condition, Debouncer
from core.quality import Quality, Sample, SampleFault
from inference.alarms import StopKind
from service.plant.signals import PlantState

type StopPhase = Literal["running", "stopped", "restarting", "contradicted"]

# After a service restart, a stored phase is kept this long while its signal is missing.
FIRST_SAMPLE_TIMEOUT_S = 20.0
# How long the camera may see the process run during a stop. A purge empties a coal line for some
# time, and a strand's tail passes the camera long after casting has ended.
CONTRADICTION_DELAYS_S: dict[StopKind, float] = {"wind_off": 30, "coal_off": 120, "no_cast": 1800}


class PlannedStop:
    def __init__(
        self,
        kind: StopKind,
        state: PlantState,
        restart_delay_s: float,
        phase: StopPhase = "running",
        now_s: float = 0,
    ) -> None:
        """`phase` is the one that the previous run of the service stored."""
        self.signal = state.signal
        self.phase = phase
        self._first_sample_deadline_s = now_s + FIRST_SAMPLE_TIMEOUT_S
        self._below = state.below
        self._restart_delay_s = restart_delay_s
        self._stopped_at = now_s
        self._contradiction = Debouncer(on_delay_s=CONTRADICTION_DELAYS_S[kind], off_delay_s=0)

    @property
    def suppressing(self) -> bool:
        return self.phase in ("stopped", "restarting")

    def validate_sample(self, sample: Sample) -> Sample:
        """`sample`, or a bad one if its value cannot indicate this state."""
        if sample.quality != Quality.GOOD:
            return sample
        if not isinstance(sample.value, float):
            return Sample(None, Quality.BAD, SampleFault.BAD)
        # A flow far below zero is a failed transmitter, such as an open current loop.
        if self._below is not None and sample.value < -self._below < 0:
            return Sample(None, Quality.BAD, SampleFault.OUT_OF_RANGE)
        return sample

    def update(self, now_s: float, sample: Sample) -> None:
        """A sample that is not a good number suppresses nothing."""
        if sample.reason is SampleFault.MISSING and now_s < self._first_sample_deadline_s:
            return
        sample = self.validate_sample(sample)
        value = sample.value
        if sample.quality != Quality.GOOD or not isinstance(value, float):
            if self.phase != "contradicted":
                self.phase = "running"
        elif value != 0 if self._below is None else value < self._below:
            if self.phase != "contradicted":
                self.phase, self._stopped_at = "stopped", now_s
        else:
            restarting = self.suppressing and now_s - self._stopped_at < self._restart_delay_s
            self.phase = "restarting" if restarting else "running"
            self._contradiction.reset()

    def observe_process(self, running: Condition, duration_s: float) -> None:
        """A stop that the camera contradicts suppresses nothing until its signal is reset."""
        if self.phase == "stopped" and self._contradiction.update(running, duration_s):
            self.phase = "contradicted"
