"""The `signal-fault` condition, for signals that stay unusable."""

from collections.abc import Mapping

from core.debouncer import Condition, Debouncer
from core.quality import Quality, Sample, SampleFault

# A gateway that restarts is absent for some time; an impossible value has no such explanation.
ABSENT_DELAY_S = 60.0
INVALID_DELAY_S = 10.0
OFF_DELAY_S = 5.0
MAX_NAMED_SIGNAL_COUNT = 3
_MAX_STEP_S = 2.0
_INVALID_FAULTS = (SampleFault.OUT_OF_RANGE, SampleFault.MISSING_VALUE_CODE)


class SignalFaultChecker:
    def __init__(self, active: bool) -> None:
        # Leaky, so that a signal which is unusable most of the time raises the condition too.
        self._debouncer = Debouncer(
            on_delay_s=ABSENT_DELAY_S, off_delay_s=OFF_DELAY_S, active=active, leaky=True
        )
        self._previous_s: float | None = None
        self._message = "A process signal was unusable before the restart"

    def update(self, now_s: float, samples: Mapping[str, Sample]) -> str | None:
        """The alarm's message while the condition is active. `samples` is by signal name."""
        duration_s = 0.0 if self._previous_s is None else now_s - self._previous_s
        self._previous_s = now_s
        faults = {
            name: sample.reason or sample.quality
            for name, sample in samples.items()
            if sample.quality != Quality.GOOD
        }
        if faults:
            invalid = any(fault in _INVALID_FAULTS for fault in faults.values())
            self._debouncer.on_delay_s = INVALID_DELAY_S if invalid else ABSENT_DELAY_S
            phrases = [f"{name} is {fault}" for name, fault in faults.items()]
            if (omitted_count := len(phrases) - MAX_NAMED_SIGNAL_COUNT) > 0:
                phrases[MAX_NAMED_SIGNAL_COUNT:] = [f"and {omitted_count} more"]
            self._message = f"Signal fault: {', '.join(phrases)}"
        observation = Condition.from_bool(bool(faults))
        active = self._debouncer.update(observation, min(duration_s, _MAX_STEP_S))
        return self._message if active else None
