from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from core.errors import UserError
from drivers.tables.options import TableOptions
from drivers.tables.time_series import read_time_series
from drivers.tables.timestamps import AmbiguousDateError

START = datetime(2024, 1, 31, 23, 58, tzinfo=UTC)
TIMES = [START + timedelta(minutes=minutes) for minutes in range(4)]


@pytest.fixture
def read_times(write_table):
    def read_cells(cells, header="time", absolute_time=False, **options):
        rows = [f"{cell};{index % 3}" for index, cell in enumerate(cells)]
        path = write_table("\n".join([f"{header};flow", *rows]))
        return read_time_series(path, TableOptions(**options), absolute_time=absolute_time).times

    return read_cells


@pytest.mark.parametrize(
    "time_format",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S.%f",
        "%Y/%-m/%-d %-H:%M",
        "%d.%m.%Y %H:%M:%S:000",
        "%d.%m.%Y %H:%M:%S,000",
        "%d.%m.%y %H:%M",
        "%d/%m/%Y %H.%M.%S",
        "%m.%d.%Y %H:%M",
        "%-m/%-d/%y %-I:%M %p",
        "%y/%m/%d %H:%M",
        "%d-%b-%y %H:%M:%S",
        "%d %B %Y, %H:%M",
        "%d%b%Y:%H:%M:%S",
        "%b %-d, %Y %I:%M:%S %p",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%Y年%-m月%-d日 %H:%M:%S",
        "%Y年%m月%d日%H时%M分%S秒",
        "%Y년 %-m월 %-d일 %H:%M",
        "%Y%m%d%H%M%S",
        "%Y%m%d%H%M",
        "%y%m%d%H%M%S",
        "%Y年%m月%d日(金) %H:%M",
        "'%Y-%m-%d %H:%M:%S (UTC+00:00)",
        "%Y%m%d%H%M%S000",
        "%Y%m%dT%H%M%SZ",
        "%Y%m%d_%H%M%S",
        "%Y%m%d %H:%M:%S",
        "%Y-%m-%d-%H-%M-%S",
        "%Y-%m-%d %H:%M:%S UTC",
    ],
)
def test_each_format_gives_the_same_times(read_times, time_format):
    cells = [time.strftime(time_format) for time in TIMES]
    assert read_times(cells, absolute_time=True).tolist() == [time.timestamp() for time in TIMES]


@pytest.mark.parametrize(
    "cell",
    [
        "2024-02-01T00:58:00+01:00",
        "2024-02-01 05:28:00 +0530",
        "2024-02-01 00:58:00 CET",
        "2024-01-31 18:58:00 EST",
        "2024-02-01 07:58:00 GMT+8",
        "2024/1/31 下午11:58:00",
    ],
)
def test_offsets_zone_names_and_half_days_apply(read_times, cell):
    assert read_times([cell]).tolist() == [START.timestamp()]


@pytest.mark.parametrize(
    "formats",
    [("%d.%m.%Y", "%H:%M"), ("%Y%m%d", "%H:%M:%S"), ("%d/%m/%Y", "%H.%M.%S"), ("%Y%m%d", "%H%M%S")],
)
def test_a_date_and_a_time_of_day_can_be_separate_columns(read_times, formats):
    cells = [time.strftime(";".join(formats)) for time in TIMES]
    assert read_times(cells, "Date;Time").tolist() == [time.timestamp() for time in TIMES]


def test_times_of_day_continue_through_midnight_and_durations_past_it(read_times):
    assert np.diff(read_times(["23:59", "00:00", "00:01"])).tolist() == [60, 60]
    assert np.diff(read_times(["23:00:00", "47:00:00", "120:00:00"]) / 3600).tolist() == [24, 73]
    assert np.diff(read_times(["59:58.5", "59:59.5", "00:00.5"])).tolist() == [1, 1]
    assert read_times(["23:00:00", "1 day, 1:00:00", "2.00:00:00"]).tolist() == [
        82_800,
        90_000,
        172_800,
    ]


@pytest.mark.parametrize("separator", ["/", "."])
def test_an_ambiguous_date_needs_an_option(read_times, separator):
    cells = [cell.replace("/", separator) for cell in ("01/02/2024", "02/02/2024")]
    with pytest.raises(AmbiguousDateError, match=r"line 3.*2024.*--day-first"):
        read_times(cells)
    assert np.diff(read_times(cells, day_first=True)) == 86_400
    assert np.diff(read_times(cells, day_first=False)) == 31 * 86_400


def test_one_ambiguous_date_matters_only_for_absolute_time(read_times):
    cells = ["01/02/2024 10:00", "01/02/2024 10:01"]
    assert np.diff(read_times(cells)) == 60
    with pytest.raises(AmbiguousDateError):
        read_times(cells, absolute_time=True)


@pytest.mark.parametrize(
    "cells",
    [
        ["01/02/2024 23:59", "02/02/2024 00:00", "02/02/2024 00:01"],
        ["01/02/2024 23:59", "01/03/2024 00:00", "01/03/2024 00:01"],
        ["14/03/2025 23:59", "14/03/2025 24:00", "15/03/2025 00:01"],
        ["14/03/2025 23:59", "14/03/2025 00:00", "15/03/2025 00:01"],
        ["14/03/2025 23:59", "15/03/2025", "15/03/2025 00:01"],
    ],
)
def test_midnight_starts_the_next_day(read_times, cells):
    assert np.diff(read_times(cells)).tolist() == [60, 60]
    assert np.diff(read_times(cells[::-1])).tolist() == [-60, -60]


@pytest.mark.parametrize("period_s", [600, 3600])
@pytest.mark.parametrize(
    ("zone", "start"),
    [
        ("Europe/Berlin", "2025-03-29T20:00Z"),
        ("Europe/Berlin", "2025-10-25T20:00Z"),
        ("Europe/London", "2025-10-25T20:00Z"),
        ("America/Chicago", "2025-03-09T02:00Z"),
        ("America/Chicago", "2025-11-02T02:00Z"),
    ],
)
def test_daylight_saving_changes_are_removed(read_times, zone, start, period_s):
    times_s = datetime.fromisoformat(start).timestamp() + np.arange(0, 10 * 3600, period_s)
    cells = [
        f"{datetime.fromtimestamp(time_s, ZoneInfo(zone)):%d.%m.%Y %H:%M}" for time_s in times_s
    ]
    assert set(np.diff(read_times(cells, day_first=True))) == {period_s}
    assert set(np.diff(read_times(cells[::-1], day_first=True))) == {-period_s}
    np.testing.assert_equal(read_times(cells, day_first=True, timezone=zone), times_s)
    with pytest.raises(UserError, match="--timezone"):
        read_times(cells, day_first=True, absolute_time=True)


def test_an_hour_missing_on_an_ordinary_day_stays_a_gap(read_times):
    cells = [f"2025-03-12 {clock}" for clock in ("01:57", "01:58", "01:59", "03:00", "03:01")]
    assert np.diff(read_times(cells)).tolist() == [60, 60, 3660, 60]


@pytest.mark.parametrize("header", ["time", "logged"])
def test_an_unreadable_time_column_is_named_and_a_format_reads_it(read_times, header):
    cells = [f"{time:day %j of %Y at %H:%M}" for time in TIMES]
    with pytest.raises(UserError, match=rf"line 2: {header} is 'day 031.*--time-format"):
        read_times(cells, header)
    times_s = read_times(cells, header, time_format="day %j of %Y at %H:%M")
    assert times_s.tolist() == [time.timestamp() for time in TIMES]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time_format": "%Q"}, "--time-format '%Q' is invalid"),
        ({"time_format": "%d/%m/%Y"}, "cannot be read as a time"),
        ({"timezone": "Mars/Olympus"}, "--timezone Mars/Olympus is unknown"),
    ],
)
def test_a_wrong_option_is_named(read_times, options, message):
    with pytest.raises(UserError, match=message):
        read_times(TIMES, **options)


@pytest.mark.parametrize(
    ("header", "values", "step_s"),
    [
        ("Time (min)", [0, 1], 60),
        ("timestamp", [1.7e12, 1.7e12 + 500], 0.5),
        ("time", [45322.5, 45322.5 + 1 / 1440], 60),
        ("date", [20240131, 20240201], 86_400),
    ],
)
def test_a_numeric_time_takes_its_unit_from_its_name_or_magnitude(
    read_times, header, values, step_s
):
    assert np.diff(read_times(values, header)) == pytest.approx(step_s)
