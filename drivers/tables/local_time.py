"""Converts a local clock's readings to a uniform time scale."""

from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from core.errors import UserError
from drivers.tables.column import Floats, Indices
from drivers.tables.timestamps import DAY_S

_HOUR_S = 3600.0
# One zone for each daylight saving rule in wide use.
_DST_ZONES = (
    "Europe/Berlin",
    "Europe/London",
    "Europe/Helsinki",
    "America/New_York",
    "Australia/Sydney",
)


def load_timezone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise UserError(
            f"--timezone {name} is unknown. Use a name like Europe/Berlin or UTC."
        ) from error


def find_logging_order(times: Floats) -> Indices:
    """The rows that have a time, in file order, or reversed if the file is newest first."""
    rows = np.flatnonzero(np.isfinite(times))
    steps = np.diff(times[rows])
    return rows[::-1] if (np.sign(steps).sum() or steps.sum()) < 0 else rows


def sort_rows(times: Floats) -> Indices:
    """The rows that have a time, oldest first. Equal times keep their logging order."""
    rows = find_logging_order(times)
    return rows[np.argsort(times[rows], kind="stable")]


def fix_midnight_dates(times_s: Floats) -> int:
    """Add a day to each 00:00 that follows 23:59 of the same date, in place. Returns the count."""
    rows = find_logging_order(times_s)
    run_starts = np.flatnonzero(np.diff(times_s[rows], prepend=np.nan) != 0)
    values = times_s[rows[run_starts]]
    steps = np.diff(values, prepend=np.nan)
    is_wrong = (values % DAY_S == 0) & (steps > -DAY_S) & (steps < 0)
    is_wrong &= np.append(values[1:], np.inf)[: len(values)] > values + DAY_S
    if not is_wrong.any() or (steps < 0).sum() > 0.1 * len(values) + is_wrong.sum():
        return 0  # In a shuffled file, a row's neighbours mean nothing.
    times_s[rows] += DAY_S * np.repeat(is_wrong, np.diff(run_starts, append=len(rows)))
    return int(is_wrong.sum())


def infer_dst_zone(times_s: Floats) -> ZoneInfo | None:
    """A zone whose clock change explains an hour that one series skips or repeats."""
    times_s = times_s[find_logging_order(times_s)]
    steps = np.diff(times_s)
    if not (steps > 0).any() or (period_s := float(np.median(steps[steps > 0]))) > _HOUR_S:
        return None
    jumps = np.flatnonzero(
        (np.abs(steps - period_s) > _HOUR_S / 2) & (np.abs(steps) <= 2 * _HOUR_S)
    )
    for zone in map(ZoneInfo, _DST_ZONES if len(jumps) else ()):
        before = _localize(times_s[jumps], zone, is_dst=True)
        true_steps = _localize(times_s[jumps + 1], zone, is_dst=False) - before
        explains = np.abs(true_steps - period_s) < np.minimum(
            np.abs(steps[jumps] - period_s), max(5 * period_s, 60)
        )
        if explains.any() and np.isfinite(_localize(times_s, zone, is_dst=True)).all():
            return zone
    return None


def convert_to_utc(times_s: Floats, zone: ZoneInfo) -> Floats:
    """For one series. The hour that autumn repeats is resolved by the order of the rows."""
    utc_s, standard_s = (_localize(times_s, zone, is_dst=is_dst) for is_dst in (True, False))
    rows = find_logging_order(times_s)
    repeated = rows[utc_s[rows] != standard_s[rows]]
    for day in np.unique(times_s[repeated] // DAY_S):
        group = repeated[times_s[repeated] // DAY_S == day]
        steps = np.diff(times_s[group], prepend=np.nan)
        second_pass = group[np.cumsum(steps <= 0 if len(group) == 2 else steps < 0) > 0]
        utc_s[second_pass] = standard_s[second_pass]
    return utc_s


def _localize(times_s: Floats, zone: ZoneInfo, *, is_dst: bool) -> Floats:
    """NaN for a time that the zone's clock skips."""
    local = pd.DatetimeIndex(np.floor(np.nan_to_num(times_s)).astype("datetime64[s]"))
    utc = local.tz_localize(zone, ambiguous=np.full(len(local), is_dst), nonexistent="NaT")
    return np.asarray(times_s + (utc.tz_convert(None) - local).total_seconds().to_numpy())
