"""One line of a check's result."""

from dataclasses import dataclass
from enum import StrEnum


class Level(StrEnum):
    OK = "ok"
    WARNING = "warning"
    """The component works, but needs attention."""
    FAILED = "FAILED"


@dataclass(frozen=True, slots=True)
class Finding:
    level: Level
    subject: str
    text: str
