"""Parses dates and times of day as historians and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from core.errors import UserError

DAY_S = 86_400.0
_CHUNK_SIZE = 200_000

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    r"\d{1,4}[-/.] ?\d\d?[-/.] ?(?:\d{4}|\d\d?)\.?"
    r"|\d{2,4} ?[年년] ?\d\d? ?[月월] ?\d\d? ?[日일]?"
    rf"|(?:\d\d?|\d{{4}})[-/ .]*{_MONTH}[-/ ,]*(?:\d{{4}}|\d\d?)|{_MONTH} +\d\d?,? \d{{4}}"
    r"|(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?=[t_ -]\d|\d{4})"
)
_CLOCK = (
    r"(?P<prefix>[上下]午|午[前後]|오[전후])? ?"
    r"(?P<hour>\d\d?|\d+(?=:))(?:[-:.时時시]|(?<=\d\d)) ?(?P<minute>[0-5]\d)[分분]?"
    r"(?:(?:[:. ]?|(?<=-\d\d)-)(?P<second>[0-5]\d)(?:[.,:]?(?P<fraction>\d{1,9}))?[秒초]?)?"
    r" ?(?P<suffix>[ap]\.?m\.?)?"
    r" ?\(?(?P<zone>[a-z]{1,5}|[a-z]+/[a-z_/]+|[a-z. ]+ time)?"
    r" ?(?P<offset>[+-]\d\d?(?::?\d\d)?)?\)?(?: ?\[.+\])?"
)
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
_TIMESTAMP = re.compile(
    rf"'?(?:{_WEEKDAY})?(?:(?P<date>{_DATE})(?: ?\(\w+\))?[-t ,_:]*?"
    rf"|(?:(?P<days>\d+)(?: days?,? |\.(?=\d\d:)))?(?=\d+:\d))(?:{_CLOCK})?",
    re.IGNORECASE,
)
_AFTERNOON = ("p", "下午", "午後", "오후")
# Only names with one meaning. Others, such as CST and IST, are read as local time.
_ZONE_OFFSETS_H = (
    {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "mez": 1, "cest": 2, "mesz": 2}
    | {"eet": 2, "eest": 3, "msk": 3, "jst": 9, "kst": 9, "aest": 10, "aedt": 11}
    | {"edt": -4, "est": -5, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}
)
_UNAMBIGUOUS_FORMATS = ("%Y %m %d", "%Y%m%d", "%d %b %Y", "%d %b %y", "%b %d %Y", "%Y %b %d")
_FORMATS_BY_ORDER = {
    "day": ("%d %m %Y", "%d %m %y"),
    "month": ("%m %d %Y", "%m %d %y"),
    "year": ("%y %m %d",),
}


class AmbiguousDateError(UserError):
    """The order of day, month and year cannot be determined from the file."""


@dataclass(frozen=True)
class Timestamps:
    """The fields of each cell."""

    date_codes: NDArray[np.intp]
    """Indices into `dates`; -1 for a cell with no date."""
    dates: list[str]
    clock_s: NDArray[np.float64]
    """NaN where a cell is unreadable."""
    utc_offset_s: NDArray[np.float64]
    """NaN where a cell states none."""


def is_timestamp(cell: str) -> bool:
    """Whether `cell` has the form of a date, a time of day or a duration."""
    return len(cell) < 70 and _TIMESTAMP.fullmatch(cell) is not None


def split_timestamps(cells: NDArray[Any]) -> Timestamps:
    """Separate each cell's date, of which a file has few, from its time of day."""
    date_indices: dict[str | None, int] = {None: -1}
    fields = np.empty((3, len(cells)))
    for start in range(0, len(cells), _CHUNK_SIZE):
        chunk = cells[start : start + _CHUNK_SIZE].tolist()
        rows = [_split_timestamp(cell, date_indices) for cell in chunk]
        fields[:, start : start + _CHUNK_SIZE] = np.transpose(rows)
    dates = [date for date in date_indices if date is not None]
    return Timestamps(fields[0].astype(np.intp), dates, fields[1], fields[2])


def parse_dates(dates: Sequence[str], order: str) -> NDArray[np.float64]:
    """Seconds since 1970 at each date's midnight, or NaN. `order` names the leading field."""
    texts = [" ".join(re.findall(r"\d+|(?<![a-z])[a-z]{3}", date.casefold())) for date in dates]
    formats = (*_UNAMBIGUOUS_FORMATS, *_FORMATS_BY_ORDER[order])  # Mutually exclusive.
    return np.asarray(np.fmax.reduce([parse_with_format(texts, each) for each in formats]))


def parse_with_format(cells: Sequence[str], time_format: str) -> NDArray[np.float64]:
    """Seconds since 1970, or NaN where a cell does not match the strptime `time_format`."""
    times = pd.to_datetime(list(cells), format=time_format, utc=True, errors="coerce")
    return np.array((times - pd.Timestamp(0, unit="s", tz="UTC")).total_seconds(), np.float64)


def _split_timestamp(cell: str, date_indices: dict[str | None, int]) -> tuple[int, float, float]:
    match = _TIMESTAMP.fullmatch(cell if cell.isascii() else unicodedata.normalize("NFKC", cell))
    if match is None:
        return -1, np.nan, np.nan
    date, days, prefix, hour, minute, second, fraction, suffix, zone, offset = match.groups()
    hours = int(hour or 0) + 24 * int(days or 0)
    if half_day := prefix or suffix:
        hours = hours % 12 + 12 * half_day.lower().startswith(_AFTERNOON)
    clock_s = hours * 3600 + int(minute or 0) * 60 + float(f"{second or 0}.{fraction or 0}")
    if date and clock_s > DAY_S:
        clock_s = np.nan
    offset_s = np.nan
    if offset:
        digits = offset[1:].replace(":", "")
        offset_hours, offset_minutes = divmod(int(digits), 100) if digits[2:] else (int(digits), 0)
        offset_s = int(f"{offset[0]}1") * (offset_hours * 3600 + offset_minutes * 60)
    elif zone:
        offset_s = _ZONE_OFFSETS_H.get(zone.lower(), np.nan) * 3600
    return date_indices.setdefault(date, len(date_indices) - 1), clock_s, offset_s
