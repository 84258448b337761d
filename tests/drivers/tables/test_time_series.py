from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.errors import UserError
from drivers.missing_values import find_missing_value_codes, is_missing_value_code
from drivers.tables.alignment import compute_row_times, find_held_samples, find_target_samples
from drivers.tables.options import TableOptions
from drivers.tables.time_series import read_time_series

CASES = Path(__file__).with_name("cases")
CLEAN = pd.read_csv(CASES / "clean.csv")
NAMES = ["speed", "water", "tundish", "surface"]


def read_values(path, names=NAMES, **arguments):
    """The rows in time order, and the set of intervals between them."""
    series = read_time_series(path, target="surface", **arguments)
    values = pd.DataFrame({name: series.table.get_numbers(name)[series.order] for name in names})
    return values, set(np.diff(series.times[series.order]).tolist())


@pytest.mark.parametrize(
    ("name", "period_s"),
    [
        ("clean.csv", 60),
        ("dst-spring.csv", 60),
        ("iba.txt", 60),
        ("long-wincc.csv", 60),
        ("midnight-previous-date.csv", 900),
        ("time-chinese.csv", 60),
        ("time-colon-ms.csv", 60),
        ("time-compact.csv", 60),
        ("time-yy-mm-dd.csv", 3600),
        ("time-zone-name.csv", 60),
    ],
)
def test_an_export_equals_the_clean_table(name, period_s):
    values, steps = read_values(CASES / name)
    np.testing.assert_array_equal(values, CLEAN[NAMES])
    assert steps == {period_s}


def test_steel_grades_are_categories(write_table):
    table = read_time_series(CASES / "grade-mixed.csv").table
    assert table.is_categorical("grade")
    assert set(table.get_categories("grade")) == {"304", "316L", "430"}
    series = read_time_series(write_table("grade,flow\n42CrMo4,1\n16MnCr5,2\n"))
    assert series.table.is_categorical("grade")


def test_gbk_names_are_readable():
    table = read_time_series(CASES / "gbk.csv").table
    assert table.names == ("拉速(m/min)", "二冷水量", "中包温度(℃)", "surface")


@pytest.mark.parametrize("name", ["code-minus-200.csv", "quality-columns.csv"])
def test_codes_and_bad_quality_are_missing(name):
    raw = pd.read_csv(CASES / name)
    series = read_time_series(CASES / name)
    assert series.table.names == tuple(NAMES)
    expected = raw.water.mask((raw.water == -200) | (raw.get("water Quality", 192) == 0))
    assert expected.isna().sum() > 20
    np.testing.assert_array_equal(series.table.get_numbers("water"), expected)


def test_a_slow_tag_is_held():
    values, _ = read_values(CASES / "mixed-scan-rates.csv")
    np.testing.assert_array_equal(values.water, np.repeat(CLEAN.water[::3], 3))


def test_each_tag_is_aligned_by_its_own_time_column():
    path = CASES / "per-tag-times-compressed.csv"
    raw = pd.read_csv(path)
    values, steps = read_values(path)
    assert steps == {60}
    for name in NAMES:
        samples = raw.set_index(f"{name} Time")[f"{name} ValueY"].dropna()
        np.testing.assert_array_equal(values[name], samples.reindex(CLEAN.time).ffill())
    options = TableOptions(time_columns=read_time_series(path).time_columns)
    assert read_values(path, options=options)[0].equals(values)


def test_laboratory_rows_join_the_latest_input_row_and_keep_their_output_rows():
    path = CASES / "lab-own-rows.csv"
    values, steps = read_values(path)
    assert steps == {60}
    np.testing.assert_array_equal(values[NAMES[:3]], CLEAN[NAMES[:3]])
    np.testing.assert_array_equal(values.surface, CLEAN.surface.where(CLEAN.index % 5 == 0))
    series = read_time_series(path, target="surface")
    assert series.output_rows[:4].tolist() == [0, 0, 1, 2]
    assert series.output_lines.tolist() == list(range(2, 722))
    assert series.get_time_labels()[1] == "2025-03-14 08:00:17"


def make_long_table():
    return CLEAN[:60].melt("time", var_name="tag", value_name="value")


@pytest.mark.parametrize(
    "transform",
    [
        lambda rows: rows,
        lambda rows: rows[::-1],
        lambda rows: rows.sample(frac=1, random_state=0),
        lambda rows: rows.rename(columns={"tag": "Messstelle", "value": "Ist"}),
        lambda rows: rows.assign(unit="K", Quality=0, OPCQuality=192),
        lambda rows: (
            rows.reset_index()
            .pivot(index=["index", "time"], columns="tag", values="value")
            .reset_index(level=1)
        ),
    ],
    ids=["by tag", "newest first", "shuffled", "other names", "extra columns", "one tag per row"],
)
def test_one_sample_per_row_equals_the_clean_table(write_table, transform):
    values, steps = read_values(write_table(transform(make_long_table()).to_csv(index=False)))
    np.testing.assert_array_equal(values, CLEAN[NAMES][:60])
    assert steps == {60}


def test_tags_scanned_in_sequence_share_a_row(write_table):
    rows = make_long_table()
    jitter_ms = np.random.default_rng(0).integers(-40, 40, len(rows))
    delays_ms = rows.tag.map(NAMES.index) * 100 + jitter_ms
    rows["time"] = pd.to_datetime(rows.time) + pd.to_timedelta(delays_ms, "ms")
    values, _ = read_values(write_table(rows.to_csv(index=False)))
    np.testing.assert_array_equal(values, CLEAN[NAMES][:60])


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("Quality", 192, 0),
        ("Quality", "Good", "Bad"),
        ("Validity", 1, 0),
        ("StatusCode", 0, 2147483648),
        ("QualityCode", 128, 28),
    ],
)
def test_a_bad_sample_in_a_long_table_ends_the_hold(write_table, name, good, bad):
    rows = make_long_table()
    rows[name] = [bad if index == 10 else good for index in rows.index]
    values, _ = read_values(write_table(rows.to_csv(index=False)))
    np.testing.assert_array_equal(values.speed, CLEAN.speed[:60].where(CLEAN.index[:60] != 10))


def test_a_tag_that_stops_is_not_held_indefinitely(write_table):
    rows = make_long_table().drop(range(30, 60))
    values, _ = read_values(write_table(rows.to_csv(index=False)))
    assert values.speed.notna().tolist() == [True] * 30 + [False] * 30


def test_an_empty_cell_in_a_dense_column_stays_missing(write_table):
    rows = CLEAN[:60].assign(water=CLEAN.water.where(CLEAN.index != 7))
    values, _ = read_values(write_table(rows.to_csv(index=False)))
    np.testing.assert_array_equal(values.water, rows.water)


@pytest.mark.parametrize("name", ["clean.csv", "lab-own-rows.csv"])
def test_an_outage_of_all_inputs_stays_missing(write_table, name):
    rows = pd.read_csv(CASES / name)[:120]
    rows.loc[20:40, NAMES[:3]] = np.nan
    series = read_time_series(write_table(rows.to_csv(index=False)), target="surface")
    is_known = np.isfinite(series.table.get_numbers("water")[series.output_rows])
    assert np.flatnonzero(~is_known).tolist() == list(range(20, 41))


def test_a_rare_spelling_of_a_tag_is_the_same_tag(write_table):
    rows = make_long_table()
    rows.loc[5, "tag"] = "SPEED"
    values, _ = read_values(write_table(rows.to_csv(index=False)))
    np.testing.assert_array_equal(values, CLEAN[NAMES][:60])


def test_a_slow_tag_on_its_own_rows_adds_no_rows(write_table):
    slow = CLEAN[["time", "water"]][:60:10]
    rows = pd.concat([CLEAN[:60].drop(columns="water"), slow]).sort_values("time", kind="stable")
    values, steps = read_values(write_table(rows.to_csv(index=False)))
    assert steps == {60}
    np.testing.assert_array_equal(values.water, np.repeat(slow.water, 10))


@pytest.mark.parametrize(
    "content",
    [
        "Date,Time,a,Date,Time,b\n14.03.25,10:00,1,14.03.25,10:00,5\n14.03.25,10:01,2,14.03.25,10:02,6\n14.03.25,10:02,3,,,",
        "a,,b,\n10:00,1,10:00,5\n10:01,2,10:02,6\n10:02,3,,",
        "time,a,c,time,b\n10:00,1,0,10:00,5\n10:01,2,0,10:02,6\n10:02,3,0,,",
        "a,a time,b,b time\n1,10:00,5,10:00\n2,10:01,6,10:02\n3,10:02,,",
    ],
    ids=["date and time", "name above the times", "uneven groups", "values first"],
)
def test_each_arrangement_of_tag_times_is_aligned(write_table, content):
    values, _ = read_values(write_table(content), ["a", "b"])
    assert values.to_numpy().tolist() == [[1, 5], [2, 5], [3, 6]]


def test_start_and_end_times_do_not_split_a_row(write_table):
    content = "start,a,c,end,surface\n10:00,1,0,10:50,5\n10:40,2,0,11:30,6\n11:20,3,0,12:10,7"
    values, _ = read_values(write_table(content), ["a", "surface"])
    assert values.to_numpy().tolist() == [[1, 5], [2, 6], [3, 7]]


def test_process_values_named_status_or_quality_stay_inputs(write_table):
    rows = CLEAN[:60].assign(**{"water status": np.arange(60) % 2, "quality": np.arange(60) % 7})
    table = read_time_series(write_table(rows.to_csv(index=False))).table
    assert table.names == (*NAMES, "water status", "quality")
    assert np.isfinite(table.get_numbers("water")).all()


def test_repeated_column_names_take_their_tag_from_the_row_above(write_table):
    content = (
        "speed,,surface,\nTime,Value,Time,Value\n10:00,1,10:00,5\n10:02,2,10:01,6\n,,10:02,7\n"
    )
    values, _ = read_values(write_table(content), ["speed", "surface"])
    assert values.to_numpy().tolist() == [[1, 5], [1, 6], [2, 7]]


def test_an_unknown_tag_lists_the_others(write_table):
    with pytest.raises(UserError, match=r"no column 'sped'. It has: 'speed', 'water'"):
        read_time_series(write_table(make_long_table().to_csv(index=False)), inputs=["sped"])


SAMPLE_TIMES = st.lists(st.integers(0, 300), max_size=25, unique=True).map(
    lambda times: np.sort(times).astype(float)
)


@given(st.lists(SAMPLE_TIMES, min_size=1, max_size=3), SAMPLE_TIMES)
def test_alignment_keeps_every_target_and_never_uses_a_later_input(input_times, target_times):
    row_times = compute_row_times(input_times, target_times)
    targets = find_target_samples(target_times, row_times)
    assert targets[targets >= 0].tolist() == list(range(len(target_times)))
    assert (row_times[targets >= 0] <= target_times).all()
    for times in input_times:
        samples = find_held_samples(times, row_times)
        assert (times[samples[samples >= 0]] <= row_times[samples >= 0]).all()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([*range(2, 1500, 7), -200], [-200]),
        ([*range(20, 60), 32767, -9999], [-9999, 32767]),
        ([-9999] * 5, [-9999]),
        ([*range(-300, 300, 10)], []),
        ([*range(9900, 10100, 3)], []),
        ([0, -200, 0, -200], []),
    ],
)
def test_a_code_is_missing_only_if_isolated(values, expected):
    assert find_missing_value_codes(np.array(values, float)) == expected


def test_live_codes_include_their_float32_forms():
    assert all(map(is_missing_value_code, [-9999, float(np.float32(-999.9)), 3.4e38, np.nan]))
    assert not any(map(is_missing_value_code, [0, -1, 1300.5]))
