"""Temperature limits, with an on-delay and a dead band."""

from collections.abc import Iterator, Mapping, Set
from typing import Literal, NamedTuple

from core.debouncer import Condition, Debouncer
from core.quality import Quality
from inference.alarms import AlarmKind
from inference.billet.reading import StrandReading
from service.plant.cameras import Limits

WHOLE_SURFACE = ""
LIMIT_KINDS = frozenset({AlarmKind.TEMPERATURE_HIGH, AlarmKind.TEMPERATURE_LOW})

type Statistic = Literal["mean", "min", "max"]

_SUBJECTS: dict[Statistic, str] = {
    "mean": "{}",
    "min": "the coldest spot of {}",
    "max": "the hottest spot of {}",
}


class Limit(NamedTuple):
    """One threshold on one statistic of one region."""

    region: str
    statistic: Statistic
    is_upper: bool
    threshold_k: float
    settings: Limits

    @property
    def kind(self) -> AlarmKind:
        return AlarmKind.TEMPERATURE_HIGH if self.is_upper else AlarmKind.TEMPERATURE_LOW

    @property
    def key(self) -> str:
        return f"{self.kind}/{self.statistic}/{self.region}"

    @property
    def subject(self) -> str:
        return _SUBJECTS[self.statistic].format(
            f"region {self.region}" if self.region else "the surface"
        )

    def compute_excess(self, value_k: float) -> float:
        """Positive outside the limit."""
        return value_k - self.threshold_k if self.is_upper else self.threshold_k - value_k


def iterate_limits(limits_by_region: Mapping[str, Limits]) -> Iterator[Limit]:
    for region, limits in limits_by_region.items():
        thresholds: tuple[tuple[Statistic, bool, float | None], ...] = (
            ("mean", True, limits.high_k),
            ("mean", False, limits.low_k),
            ("max", True, limits.spot_high_k),
            ("min", False, limits.spot_low_k),
        )
        for statistic, is_upper, threshold_k in thresholds:
            if threshold_k is not None:
                yield Limit(region, statistic, is_upper, threshold_k, limits)


def measure_limit(limit: Limit, reading: StrandReading) -> tuple[float | None, bool]:
    """The value that `limit` applies to, and whether saturation makes it only a lower bound."""
    if bound := reading.lower_bounds_k.get(limit.region):
        bound_k = {"mean": bound.mean_k, "min": None, "max": bound.max_k}[limit.statistic]
        if bound_k is not None:
            return bound_k, True
    surface_k, regions_k = {
        "mean": (reading.surface_k, reading.regions_k),
        "min": (reading.min_k, reading.regions_min_k),
        "max": (reading.max_k, reading.regions_max_k),
    }[limit.statistic]
    return ((regions_k or {}).get(limit.region) if limit.region else surface_k), False


class LimitChecker:
    """One condition per strand and direction, however many limits are exceeded."""

    def __init__(self, active_kinds: Set[AlarmKind], pending_s: Mapping[str, float]) -> None:
        """`pending_s` is the result of `get_pending_delays` before a restart."""
        self.messages = {kind: kind.definition.message for kind in LIMIT_KINDS & active_kinds}
        """The active conditions."""
        self.unknown_kinds: Set[AlarmKind] = LIMIT_KINDS
        self.unmeasured_limit: Limit | None = None
        """A limit that the latest reading could not be compared with."""
        self._debouncers: dict[str, Debouncer] = {}
        for key, duration_s in pending_s.items():
            self._debouncers[key] = Debouncer(on_delay_s=0, off_delay_s=0)
            self._debouncers[key].pending_s = duration_s

    def get_pending_delays(self) -> dict[str, float]:
        return {
            key: debouncer.on_delay_s if debouncer.active else debouncer.pending_s
            for key, debouncer in self._debouncers.items()
        }

    def retain_conditions(self, kinds: Set[AlarmKind]) -> None:
        self.messages = {kind: text for kind, text in self.messages.items() if kind in kinds}

    def update(
        self,
        reading: StrandReading,
        limits: list[Limit],
        duration_s: float,
        *,
        may_clear: bool = True,
    ) -> None:
        """`reading` represents `duration_s`. An unknown value changes no condition and no delay.

        With `may_clear` false, a value inside its limit is unknown too.
        """
        # An uncertain reading clears only if its whole interval is inside the limit.
        margin_k = 0.0 if reading.quality == Quality.GOOD else reading.uncertainty_k or 0.0
        limited_kinds = {limit.kind for limit in limits}
        unknown_kinds = set(LIMIT_KINDS - limited_kinds if may_clear else LIMIT_KINDS)
        clearing_kinds = limited_kinds - unknown_kinds
        self.unmeasured_limit = None
        for limit in limits:
            value_k, is_lower_bound = measure_limit(limit, reading)
            excess_k = None if value_k is None else limit.compute_excess(value_k)
            # A lower bound proves only that the value is above a threshold.
            if excess_k is None or (is_lower_bound and (excess_k > 0) != limit.is_upper):
                self.unmeasured_limit = self.unmeasured_limit or limit
                unknown_kinds.add(limit.kind)
                continue
            if excess_k > -max(limit.settings.dead_band_k, margin_k):
                clearing_kinds.discard(limit.kind)
            if excess_k <= 0:
                if may_clear:
                    self._debouncers.pop(limit.key, None)
            elif self._advance_delay(limit, duration_s):
                assert value_k is not None
                self.messages.setdefault(
                    limit.kind, _describe_excess(limit, value_k, is_lower_bound)
                )
        self.retain_conditions(LIMIT_KINDS - (clearing_kinds - unknown_kinds))
        self.unknown_kinds = unknown_kinds
        if may_clear:
            for key in self._debouncers.keys() - {limit.key for limit in limits}:
                del self._debouncers[key]

    def _advance_delay(self, limit: Limit, duration_s: float) -> bool:
        if (debouncer := self._debouncers.get(limit.key)) is None:
            # The delay starts at the first reading outside the limit.
            debouncer = self._debouncers[limit.key] = Debouncer(on_delay_s=0, off_delay_s=0)
            duration_s = 0.0
        debouncer.on_delay_s = limit.settings.delay_s
        return debouncer.update(Condition.ACTIVE, duration_s)


def format_temperature(temperature_k: float) -> str:
    return f"{temperature_k - 273.15:.0f} °C ({temperature_k:.0f} K)"


def _describe_excess(limit: Limit, value_k: float, is_lower_bound: bool) -> str:
    verb = "saturates the camera at" if is_lower_bound else "is at"
    return (
        f"{limit.subject[0].upper()}{limit.subject[1:]} {verb} {format_temperature(value_k)}, "
        f"{'above' if limit.is_upper else 'below'} its limit of "
        f"{format_temperature(limit.threshold_k)}"
    )
