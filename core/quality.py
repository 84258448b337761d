"""The quality of a reading or a process signal."""

from dataclasses import dataclass
from enum import StrEnum


class Quality(StrEnum):
    GOOD = "good"
    UNCERTAIN = "uncertain"
    BAD = "bad"


def get_worst_quality(*qualities: Quality) -> Quality:
    """The lowest of `qualities`; good if there are none."""
    return max(qualities, key=list(Quality).index, default=Quality.GOOD)


class SampleFault(StrEnum):
    """Why a sample is not good. The values are published as a signal's `reason`."""

    MISSING = "missing"
    STALE = "stale"
    BAD = "bad"
    UNCERTAIN = "uncertain"
    FUTURE_TIMESTAMP = "timed in the future"
    OUT_OF_RANGE = "outside valid_range"
    MISSING_VALUE_CODE = "a missing-value code"
    UNKNOWN_GRADE = "not a key of grades"


@dataclass(frozen=True, slots=True)
class Sample:
    """A process signal's value. Its quality already accounts for its age."""

    value: float | str | None
    quality: Quality = Quality.GOOD
    reason: SampleFault | None = None
