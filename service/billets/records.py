"""A billet's record, as it is stored and published."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from core.quality import Quality
from core.reasons import ReasonCode
from service.alarms.records import Record


class BilletReason(ReasonCode):
    START_UNKNOWN = "billet-start-unknown", "its head was cut before tracking started"
    POSITION_LOST = "billet-position-lost", "its position is unknown: no casting speed, or no cut"
    POSITION_ESTIMATED = "billet-position-estimated", "the casting speed was interpolated"
    CUT_ESTIMATED = "billet-cut-estimated", "cut_signal was absent, so a cut may be off or missing"
    NO_CUT_DISTANCE = "billet-no-cut-distance", "cut_distance_m is not set, so 0 is assumed"
    NOT_MEASURED = "billet-not-measured", "no temperature was measured"
    PARTLY_MEASURED = "billet-partly-measured", "{fraction:.0%} of its length was measured"
    UNCERTAIN_READINGS = "billet-uncertain-readings", "readings were uncertain ({codes})"
    SATURATED = "billet-saturated", "steel saturated the camera, so max_k is a lower bound"
    HEAT_UNKNOWN = "billet-heat-unknown", "heat_signal had no value"


class BilletRecord(Record):
    """Temperatures are of scale-free steel at the camera. An unknown value is null."""

    id: str
    strand: str
    heat: str | None = None
    """The heat of most of its length."""
    heats: tuple[str, ...] = ()
    """Every heat, from head to tail. A transition billet has two."""
    grade: str | None = None
    start_time: datetime | None = None
    end_time: datetime | None = None
    """When its head and its tail passed the camera."""
    cut_time: datetime
    length_mm: float | None = None
    width_mm: float | None = None
    mean_k: float | None = None
    uncertainty_k: float | None = None
    """The mean of the readings' `uncertainty_k`."""
    min_k: float | None = None
    max_k: float | None = None
    min_position_mm: float | None = None
    max_position_mm: float | None = None
    """Both are distances from the head."""
    regions_k: dict[str, float | None] = Field(default_factory=dict)
    outside_limits_mm: float | None = None
    """The measured length outside any limit; null if no limit was checked."""
    measured_fraction: float = 0.0
    """Of its length."""
    has_map: bool = False
    quality: Quality
    reason: str
    reason_codes: tuple[str, ...]
    simulated: bool = False


@dataclass(frozen=True, eq=False)
class Billet:
    record: BilletRecord
    map_k: NDArray[np.float32] | None
    """(rows, columns), from the head and from edge to edge."""
