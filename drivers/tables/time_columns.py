"""Finds a table's time columns, and reads them as seconds."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from core.errors import UserError
from drivers.tables.column import Column, Floats
from drivers.tables.numbers import is_number
from drivers.tables.options import TableOptions
from drivers.tables.table import Table
from drivers.tables.timestamps import (
    DAY_S,
    AmbiguousDateError,
    Timestamps,
    is_timestamp,
    parse_dates,
    parse_with_format,
    split_timestamps,
)

TIME_NAME = re.compile(
    r"(t|(elapsed|unix|epoch)?[ _]?(time|date|date[ _]?time|time[ _]?stamp|time[ _]?string)|elapsed"
    r"|t_stamp|epoch|zeit(stempel)?|uhrzeit|datum|时间|時間|日期|日時|시간|время|дата)"
    r"[ _,]*[(\[]?(utc|m?s|secs?|seconds|mins?|minutes|h|hrs?|hours|d|days)?[)\]]?|seconds",
    re.IGNORECASE,
)
_RESEMBLES_TIME = re.compile(r"\d:\d\d|\b(19|20)\d\d([-/.])\d\d?\2\d|^\d\d?([-/.])\d\d?\3\d{4}\b")
_CLOCK_WITHOUT_COLONS = re.compile(r"([01]?\d|2[0-4])\.?([0-5]\d)\.?([0-5]\d)")
_MINUTES_AND_SECONDS = re.compile(r"[0-5]\d:[0-5]\d\.\d+")
"""What Excel saves of a time that has fractional seconds."""
_COMPACT_FORMATS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%y%m%d%H%M%S"}
"""By digit count. These resemble other numbers, so they need a column named as a time."""
_SPREADSHEET_EPOCH_DAYS = 25_569  # 1970-01-01, counted from 1899-12-30.
_UNITS_S = {
    "ms": 1e-3,
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 1.0),
    **dict.fromkeys(("min", "mins", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hours"), 3600.0),
    **dict.fromkeys(("d", "days"), DAY_S),
}


@dataclass(frozen=True)
class TimeAxis:
    values: Floats
    """Per row; NaN where unreadable."""
    in_seconds: bool = True
    is_clock_time: bool = True
    """Counted from 1970, and not from an arbitrary origin."""
    is_local: bool = False
    """Dates and times with no UTC offset."""


def has_timestamps(column: Column) -> bool:
    return column.labels is not None and _is_mostly(column, is_timestamp)


def choose_time_columns(
    table: Table, excluded: Collection[Column], options: TableOptions
) -> list[Column]:
    """The finest date column, with a separate time of day if it needs one; else a numeric clock."""
    if options.time_columns:
        return [table.get_column(name) for name in options.time_columns]
    columns = [column for column in table.columns if column not in excluded]
    if options.time_format:
        for column in columns:
            if np.isfinite(_apply_time_format(column.get_sample(), options.time_format)).any():
                return [column]
    samples = {
        column: split_timestamps(np.array(column.get_sample(), object))
        for column in filter(has_timestamps, columns)
    }
    dates = [column for column, sample in samples.items() if sample.dates]
    clocks = [column for column in samples if column not in dates]
    if timed := [column for column in dates if (samples[column].clock_s > 0).any()]:
        return [max(timed, key=lambda column: len(set(column.get_sample())))]
    named = [
        column for column in columns if len(column.name) > 1 and TIME_NAME.fullmatch(column.name)
    ]
    dates += filter(_find_compact_format, named)
    if dates and not clocks:
        clocks = [c for c in named if _is_clock_without_colons(c) and dates != [c]][-1:]
        dates = [column for column in dates if column not in clocks]
    # Returning an unreadable column makes `read_time_axis` name it.
    unreadable = [
        column for column in columns if column not in samples and _resembles_times(column)
    ]
    if clocks:
        return (dates or unreadable)[:1] + clocks[:1]
    if dates or unreadable:
        return dates[:1] + unreadable[:1]
    ranked = sorted(columns, key=lambda column: not TIME_NAME.fullmatch(column.name))
    return next(([column] for column in ranked if _is_numeric_clock(table, column)), [])


def read_time_axis(
    table: Table, columns: Sequence[Column], options: TableOptions, *, absolute_time: bool
) -> TimeAxis:
    """From one column, or from a date and a time of day. With no column, the row numbers."""
    if not columns:
        return TimeAxis(np.arange(len(table), dtype=float), in_seconds=False, is_clock_time=False)
    first, *others = columns
    if options.time_format:
        has_offset = "%z" in options.time_format.lower()
        axis = TimeAxis(
            _apply_time_format(join_cells(columns), options.time_format), is_local=not has_offset
        )
    elif compact_format := _find_compact_format(first):
        axis = TimeAxis(parse_with_format(first.get_text(), compact_format), is_local=True)
    elif _is_mostly(first, _MINUTES_AND_SECONDS.fullmatch):
        values = parse_with_format(first.get_text(), "%M:%S.%f") % 3600
        values[np.isfinite(values)] = np.unwrap(values[np.isfinite(values)], period=3600)
        axis = TimeAxis(values, is_clock_time=False)
    elif has_timestamps(first):
        axis = _read_timestamps(table, first, options.day_first, absolute_time)
    else:
        axis = _read_numeric_times(first, table.parse_numbers(first))
    _check_readable(table, first, axis.values)
    for column in () if options.time_format else others:
        cells = column.get_text()
        cells = list(map(_insert_colons, cells)) if _is_clock_without_colons(column) else cells
        clock = split_timestamps(np.array(cells, object))
        _check_readable(table, column, clock.clock_s)
        values = axis.values + clock.clock_s - np.nan_to_num(clock.utc_offset_s)
        axis = TimeAxis(values, is_local=bool(np.isnan(clock.utc_offset_s).all()))
    return axis


def join_cells(columns: Sequence[Column]) -> list[str]:
    return list(map(" ".join, zip(*(column.get_text() for column in columns), strict=True)))


def _read_timestamps(
    table: Table, column: Column, day_first: bool | None, absolute_time: bool
) -> TimeAxis:
    assert column.labels is not None
    stamps = split_timestamps(column.labels)
    if not stamps.dates:
        values = stamps.clock_s[column.cells]
        is_known = np.isfinite(values)
        if values[is_known].max() < DAY_S:  # Times of day, not durations.
            values[is_known] = np.unwrap(values[is_known], period=DAY_S)
        return TimeAxis(values, is_clock_time=False)
    midnights_s = _choose_date_order(table, column, stamps, day_first, absolute_time)
    values = np.append(midnights_s, np.nan)[stamps.date_codes] + stamps.clock_s
    values -= np.nan_to_num(stamps.utc_offset_s)
    return TimeAxis(values[column.cells], is_local=bool(np.isnan(stamps.utc_offset_s).all()))


def _choose_date_order(
    table: Table, column: Column, stamps: Timestamps, day_first: bool | None, absolute_time: bool
) -> Floats:
    """The midnight of each of `stamps.dates`, in the only field order that fits the file."""
    if re.search("[年년]", stamps.dates[0]):
        return parse_dates(stamps.dates, "year")
    if day_first is not None:
        return parse_dates(stamps.dates, "day" if day_first else "month")
    candidates = [parse_dates(stamps.dates, order) for order in ("day", "month", "year")]
    # A day read as a year makes a few days span many years.
    scores = [
        (np.isnan(days).sum(), len(np.unique(days // (365.25 * DAY_S))) > 2) for days in candidates
    ]
    candidates = [
        days for days, score in zip(candidates, scores, strict=True) if score == min(scores)
    ]
    # A log with times of day continues on the next day, not in the next month.
    if np.ptp(np.nan_to_num(stamps.clock_s[:-1])) > 0 and len(stamps.dates) > 1:
        candidates = [
            days for days in candidates if (np.diff(np.sort(days)) == DAY_S).mean() >= 0.5
        ] or candidates
    for other in candidates[1:]:
        differences = np.nan_to_num(other - candidates[0])
        if (differs := differences != (0 if absolute_time else differences[0])).any():
            row = int((stamps.date_codes[column.cells] == differs.argmax()).argmax())
            raise AmbiguousDateError(
                f"{table.describe_cell(column, row)}, in which the order of day, month and year "
                "is ambiguous. Add --day-first, --month-first or --time-format."
            )
    return candidates[0]


def _read_numeric_times(column: Column, values: Floats) -> TimeAxis:
    """The unit comes from the magnitude (Unix or spreadsheet times), or else from the name."""
    known = values[np.isfinite(values)]
    low, high = (known.min(), known.max()) if len(known) else (0, 0)
    unit = column.unit or ["", *re.findall(r"[a-z]+", column.name.casefold())][-1]
    for ticks_per_s in (1, 1e3, 1e6, 1e9):
        fits_unit = _UNITS_S.get(unit) in (None, 1 / ticks_per_s)
        if fits_unit and low / ticks_per_s > 6e8 and high / ticks_per_s < 4e9:  # 1989 to 2096.
            return TimeAxis(values / ticks_per_s)
    if unit in _UNITS_S:
        return TimeAxis(values * _UNITS_S[unit], is_clock_time=False)
    # Spreadsheet times have non-terminating fractions, unlike a count of seconds.
    has_fractions = np.any(np.abs(known - np.round(known, 3)) > 1e-7)
    if low > 32_000 and high < 70_000 and (has_fractions or "date" in column.name.casefold()):
        return TimeAxis(np.round((values - _SPREADSHEET_EPOCH_DAYS) * DAY_S, 2), is_local=True)
    return TimeAxis(values, in_seconds=False, is_clock_time=False)


def _is_numeric_clock(table: Table, column: Column) -> bool:
    """`T` may be a temperature, and `time` a duration. A clock is monotonic or evenly spaced."""
    has_time_name = TIME_NAME.fullmatch(column.name) is not None
    if column.labels is not None and not has_time_name:
        return False
    values = table.parse_numbers(column)
    is_clock_time = _read_numeric_times(column, values).is_clock_time
    values = values[np.isfinite(values)]
    if not (has_time_name or is_clock_time) or not (steps := np.diff(values)).any():
        return False
    if has_time_name and (is_clock_time or min((steps > 0).mean(), (steps < 0).mean()) < 0.01):
        return True
    steps = np.diff(np.sort(values))
    return bool(steps.all() and np.isclose(steps, np.median(steps), rtol=0.01).mean() > 0.9)


def _resembles_times(column: Column) -> bool:
    if column.labels is None:
        return False
    has_time_name = len(column.name) > 1 and TIME_NAME.fullmatch(column.name)
    pattern = re.compile(r"\d") if has_time_name else _RESEMBLES_TIME
    return _is_mostly(column, lambda cell: pattern.search(cell) and not is_number(cell))


def _find_compact_format(column: Column) -> str | None:
    sample = column.get_sample()
    time_format = _COMPACT_FORMATS.get(len(sample[0])) if sample else None
    if time_format is None or has_timestamps(column) or not all(map(str.isdecimal, sample)):
        return None
    # The lower bound is 1989, which excludes Unix times that read as the 18th century.
    return time_format if (parse_with_format(sample, time_format) > 6e8).all() else None


def _insert_colons(cell: str) -> str:
    """17.59.00 and 175900 become 17:59:00."""
    match = _CLOCK_WITHOUT_COLONS.fullmatch(cell.zfill(6) if cell.isdecimal() else cell)
    return ":".join(match.groups()) if match else cell


def _is_clock_without_colons(column: Column) -> bool:
    sample = column.get_sample()
    # Below 2400, the digits could as well be hours and minutes, or a count.
    return all(_insert_colons(cell) != cell for cell in sample) and any(
        len(cell) > 4 for cell in sample
    )


def _is_mostly(column: Column, predicate: Callable[[str], object]) -> bool:
    sample = column.get_sample()
    return sum(bool(predicate(cell)) for cell in sample) * 2 > len(sample)


def _apply_time_format(cells: Sequence[str], time_format: str) -> Floats:
    try:
        return parse_with_format(cells, time_format)
    except (ValueError, re.PatternError) as error:
        raise UserError(f"--time-format {time_format!r} is invalid: {error}.") from error


def _check_readable(table: Table, column: Column, values: Floats) -> None:
    """A few unreadable times only lose their rows. More mean that the format is wrong."""
    is_filled = column.is_filled()
    is_unreadable = np.isnan(values) & is_filled
    if is_unreadable.sum() > max(1, 0.05 * is_filled.sum()) or not np.isfinite(values).any():
        raise UserError(
            f"{table.describe_cell(column, int(is_unreadable.argmax()))}, which cannot be read as "
            "a time. Give its --time-format, such as '%d.%m.%Y %H:%M', or name another --time."
        )
