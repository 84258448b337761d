"""The report's contents. An unknown value is null, never 0."""

from datetime import datetime
from typing import Literal

from inference.alarms import AlarmKind, Collection, Priority
from service.alarms.records import Record
from service.billets.records import BilletRecord


class AlarmSummary(Record):
    source: str | None
    """Null in the total of a kind."""
    kind: AlarmKind
    label: str
    priority: Priority
    raised_count: int
    """Raised in the range. One that was already active adds only to `active_minutes`."""
    active_minutes: float
    unacknowledged_count: int
    """Still waiting for acknowledgement."""
    median_acknowledge_s: float | None
    max_acknowledge_s: float | None


class TuyereSummary(Record):
    id: str
    blocked_minutes: float | None
    """Null if the lance's state was never known."""
    unmonitored_minutes: float
    """With `blocked` unknown: a fault, a planned stop, or no service."""
    mean_coal_area_px: float | None
    mean_brightness: float | None
    """Both are over the good readings."""
    plume_ratio: float | None
    brightness_ratio: float | None
    """Both are relative to the ring's median."""


class BilletSummary(Record):
    count: int
    outside_limits_count: int
    unchecked_count: int
    """Not found outside the limits, but not good either, or with no limit to check."""
    outside_limits: list[BilletRecord]


class Availability(Record):
    id: str
    collection: Collection
    good_minutes: float
    uncertain_minutes: float
    bad_minutes: float
    no_data_minutes: float
    good_fraction: float | None


class AttentionItem(Record):
    id: str
    when: Literal["now", "shift"]
    reason: str


class ShiftReport(Record):
    start: datetime
    end: datetime
    """Never later than the time of the report."""
    simulated: bool
    alarms_by_kind: list[AlarmSummary]
    alarms: list[AlarmSummary]
    tuyeres: list[TuyereSummary]
    imbalance: float | None
    brightness_imbalance: float | None
    billets: BilletSummary
    availability: list[Availability]
    attention: list[AttentionItem]
