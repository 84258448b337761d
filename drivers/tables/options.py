"""What a user can state about a table that the file leaves ambiguous."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

type DecimalMark = Literal["point", "comma"]


@dataclass(frozen=True, slots=True, kw_only=True)
class TableOptions:
    sheet: str | None = None
    encoding: str | None = None
    decimal: DecimalMark | None = None
    time_columns: Sequence[str] = ()
    """One column, or a date and a time of day."""
    day_first: bool | None = None
    time_format: str | None = None
    timezone: str | None = None


DEFAULT_OPTIONS = TableOptions()
