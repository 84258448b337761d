"""The latest value of each process signal. Staleness is evaluated when a value is read."""

import math
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from core.errors import UserError
from core.quality import Quality, Sample, SampleFault
from drivers.missing_values import is_missing_value_code
from service.plant.signals import Signal

MAX_UNUSED_SIGNAL_COUNT = 1000
DEFAULT_MAX_AGE_S: float = Signal.model_fields["max_age_s"].default
CLOCK_TOLERANCE_S = 5.0
UNUSED_RETENTION_S = 3600.0
MAX_CHANGE_COUNT = 16
# A code at or below this is never a measurement, even inside `valid_range`.
HIGHEST_RESERVED_CODE = -999.0

_MISSING = Sample(None, Quality.BAD, SampleFault.MISSING)
_STALE = Sample(None, Quality.BAD, SampleFault.STALE)


@dataclass(frozen=True)
class SignalUpdate:
    value: float | str | None
    quality: Quality = Quality.GOOD
    source_time: datetime | None = None
    max_age_s: float | None = None
    """Replaces the signal's `max_age_s` for this update."""


@dataclass(frozen=True)
class SignalChange:
    index: int
    """Counts this signal's changes."""
    value: float
    measured_at: float


@dataclass
class _Entry:
    sample: Sample
    measured_at: float
    source_time: datetime | None = None
    max_age_s: float | None = None


class SignalTable:
    def __init__(
        self, configured: Sequence[Signal], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._clock = clock
        self._entries: dict[str, _Entry] = {}
        self._changes: dict[str, deque[SignalChange]] = {}
        self.listeners: dict[str, Callable[[str, Sample, datetime | None], None]] = {}
        """By source id. Each gets every update with its source time, however old it is."""
        self.configure(configured)

    def configure(self, configured: Sequence[Signal]) -> None:
        """Apply the plant file's `[[signal]]` tables, to the current values too."""
        self._max_ages_s = {signal.name: signal.max_age_s for signal in configured}
        self._valid_ranges = {signal.name: signal.valid_range for signal in configured}
        self._subscribed_names = {signal.name for signal in configured if signal.node}
        self._used_names = set(self._max_ages_s)
        for name, entry in self._entries.items():
            entry.sample = self._validate_sample(name, entry.sample)

    @property
    def names(self) -> list[str]:
        return list(self._entries)

    def post(self, updates: Mapping[str, SignalUpdate]) -> None:
        """Apply all of `updates` or none."""
        now = self._clock()
        unused_names = (self._entries.keys() | updates.keys()) - self._used_names
        if len(unused_names) > MAX_UNUSED_SIGNAL_COUNT:
            raise UserError(
                f"At most {MAX_UNUSED_SIGNAL_COUNT} unused signals are stored. Send fewer names."
            )
        if subscribed_names := updates.keys() & self._subscribed_names:
            raise UserError(f"{min(subscribed_names)!r} comes from [opcua_source]. Omit it.")
        for name, update in updates.items():
            sample, age_s, source_time = self._receive_update(name, update), 0.0, update.source_time
            if source_time is not None:
                if self._is_out_of_order(name, source_time):
                    continue
                age_s = (datetime.now(UTC) - source_time).total_seconds()
                if age_s < -CLOCK_TOLERANCE_S and sample.quality == Quality.GOOD:
                    sample = Sample(sample.value, Quality.UNCERTAIN, SampleFault.FUTURE_TIMESTAMP)
            measured_at = now - max(0.0, age_s)
            self._store_entry(name, _Entry(sample, measured_at, source_time, update.max_age_s))

    def on_change(
        self,
        name: str,
        value: float | str | None,
        quality: Quality,
        source_time: datetime | None = None,
    ) -> None:
        """From a subscription. Its age counts from now: a constant value's source time is old."""
        sample = self._receive_update(name, SignalUpdate(value, quality, source_time))
        self._store_entry(name, _Entry(sample, self._clock()))

    def on_connection(self, healthy: bool) -> None:
        """A subscription sends only changes, so a healthy connection keeps its values fresh."""
        if healthy:
            for name in self._subscribed_names & self._entries.keys():
                self._entries[name].measured_at = self._clock()

    def get_required_sample(self, name: str) -> Sample:
        """`get_sample` for a name in the plant file, which exempts it from the unused limit."""
        self._used_names.add(name)
        return self.get_sample(name)

    def is_used(self, name: str) -> bool:
        return name in self._used_names

    def get_changes(self, name: str) -> Sequence[SignalChange]:
        """The latest changes of a used signal's good value, so that no short pulse is missed."""
        return self._changes.get(name, ())

    def get_sample(self, name: str) -> Sample:
        if (age_s := self.get_age_s(name)) is None:
            return _MISSING
        entry = self._entries[name]
        max_age_s = entry.max_age_s or self._max_ages_s.get(name, DEFAULT_MAX_AGE_S)
        return entry.sample if age_s <= max_age_s else _STALE

    def get_age_s(self, name: str) -> float | None:
        return self._clock() - self._entries[name].measured_at if name in self._entries else None

    def prune_unused(self) -> None:
        """Delete unused names that have had no update for `UNUSED_RETENTION_S`."""
        now = self._clock()
        self._entries = {
            name: entry
            for name, entry in self._entries.items()
            if name in self._used_names or now - entry.measured_at < UNUSED_RETENTION_S
        }

    def _receive_update(self, name: str, update: SignalUpdate) -> Sample:
        sample = self._validate_sample(name, _create_sample(update))
        for listener in self.listeners.values():
            listener(name, sample, update.source_time)
        return sample

    def _store_entry(self, name: str, entry: _Entry) -> None:
        self._entries[name] = entry
        value = entry.sample.value
        # A reload resets the used names for a moment, in which no pulse may be lost.
        is_recorded = name in self._changes or self.is_used(name)
        if is_recorded and entry.sample.quality == Quality.GOOD and isinstance(value, float):
            changes = self._changes.setdefault(name, deque(maxlen=MAX_CHANGE_COUNT))
            if not changes or changes[-1].value != value:
                index = changes[-1].index + 1 if changes else 0
                changes.append(SignalChange(index, value, entry.measured_at))

    def _validate_sample(self, name: str, sample: Sample) -> Sample:
        value, valid_range = sample.value, self._valid_ranges.get(name)
        if value is None or (isinstance(value, str) and valid_range is None):
            return sample
        if isinstance(value, str) or not math.isfinite(value):
            return Sample(None, Quality.BAD, SampleFault.BAD)
        in_range = valid_range is not None and valid_range[0] <= value <= valid_range[1]
        if is_missing_value_code(value) and not (in_range and value > HIGHEST_RESERVED_CODE):
            return Sample(None, Quality.BAD, SampleFault.MISSING_VALUE_CODE)
        if valid_range is not None and not in_range:
            return Sample(None, Quality.BAD, SampleFault.OUT_OF_RANGE)
        return sample

    def _is_out_of_order(self, name: str, source_time: datetime) -> bool:
        entry = self._entries.get(name)
        if entry is None or entry.source_time is None or self.get_sample(name) is _STALE:
            return False
        return source_time < entry.source_time <= datetime.now(UTC)


def _create_sample(update: SignalUpdate) -> Sample:
    if update.value is None or update.quality == Quality.BAD:
        return Sample(None, Quality.BAD, SampleFault.BAD)
    fault = None if update.quality == Quality.GOOD else SampleFault.UNCERTAIN
    return Sample(update.value, update.quality, fault)
