"""Delay and hysteresis for a condition that can be active, clear or unknown."""

from enum import StrEnum


class Condition(StrEnum):
    ACTIVE = "active"
    CLEAR = "clear"
    UNKNOWN = "unknown"

    @classmethod
    def from_bool(cls, active: bool | None) -> Condition:
        return cls.UNKNOWN if active is None else cls.ACTIVE if active else cls.CLEAR


class Debouncer:
    """Changes state once contrary observations add up to a delay.

    Only observed time counts: each observation states the duration that it represents, so a gap
    neither satisfies a delay nor restarts it. With the default duration, delays count observations.
    An agreeing observation resets the sum or, if `leaky`, subtracts its duration, so that a
    condition which is contrary most of the time still changes the state.
    """

    def __init__(
        self, *, on_delay_s: float, off_delay_s: float, active: bool = False, leaky: bool = False
    ) -> None:
        self.on_delay_s = on_delay_s
        self.off_delay_s = off_delay_s
        self.active = active
        self.unknown_s = 0.0
        """The duration of the current run of unknown observations."""
        self._leaky = leaky
        self.pending_s = 0.0
        """The part of the running delay that has elapsed."""
        self._observed = False

    @property
    def condition(self) -> Condition:
        """An active state is latched; a clear one requires the latest observation to be known."""
        if self.active:
            return Condition.ACTIVE
        return Condition.CLEAR if self._observed else Condition.UNKNOWN

    @property
    def pending(self) -> bool:
        """A delay is running."""
        return self.pending_s > 0

    def update(self, observation: Condition, duration_s: float = 1.0) -> bool:
        """Add one observation, and return whether the state is active."""
        self._observed = observation is not Condition.UNKNOWN
        self.unknown_s = 0.0 if self._observed else self.unknown_s + duration_s
        if not self._observed:
            return self.active
        if (observation is Condition.ACTIVE) == self.active:
            self.pending_s = max(self.pending_s - duration_s, 0.0) if self._leaky else 0.0
        else:
            self.pending_s += duration_s
            if self.pending_s >= (self.off_delay_s if self.active else self.on_delay_s):
                self.reset(active=not self.active)
        return self.active

    def update_excess(
        self, excess: float | None, *, dead_band: float, duration_s: float = 1.0
    ) -> bool:
        """Observe a value's excess over its limit: above 0 raises, `-dead_band` or less clears."""
        if excess is None:
            return self.update(Condition.UNKNOWN, duration_s)
        limit = -dead_band if self.active else 0.0
        return self.update(Condition.from_bool(excess > limit), duration_s)

    def reset(self, *, active: bool = False) -> None:
        """Set the state, and discard any running delay."""
        self.active, self.pending_s = active, 0.0
