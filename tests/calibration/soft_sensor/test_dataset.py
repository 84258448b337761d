import numpy as np
import pandas as pd
import pytest

from calibration.soft_sensor.dataset import read_dataset
from core.errors import UserError
from drivers.tables.time_series import read_time_series


@pytest.fixture
def frame():
    values = np.random.default_rng(0).normal(size=(120, 3)).round(4)
    frame = pd.DataFrame(values, columns=["a", "b", "y"]).astype(object)
    frame.insert(0, "time", pd.date_range("2024-10-27", periods=120, freq="5min"))
    return frame


@pytest.fixture
def read_frame(tmp_path):
    def write_and_read(frame, target="y", inputs=(), **options):
        frame.to_csv(tmp_path / "t.csv", index=False)
        series = read_time_series(tmp_path / "t.csv", target=target, inputs=inputs)
        return read_dataset(series, target, inputs=inputs, **options)

    return write_and_read


VARIANTS = {
    "newest first": lambda f: f[::-1],
    "shuffled": lambda f: f.sample(frac=1, random_state=0),
    "date and clock": lambda f: f.assign(date=f.time.dt.date, time=f.time.dt.time),
    "seconds": lambda f: f.drop(columns="time").assign(time_s=f.index * 300),
    "constant and empty": lambda f: f.assign(grade="Q235", width=150, empty=None),
    "row index": lambda f: f.assign(id=f.index)[::-1],
    "heat number": lambda f: f.assign(HeatNo=24_0000 + f.index // 30 * 7),
    "unnamed serial number": lambda f: f.assign(x7=5100 + f.index // 10),
    "text identifier": lambda f: f.assign(cast=[f"H{index // 6}" for index in f.index]),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_same_dataset(read_frame, frame, variant):
    expected, actual = read_frame(frame), read_frame(VARIANTS[variant](frame))
    assert (actual.inputs, actual.period_s) == (("a", "b"), 300)
    for name in ("values", "targets", "periods"):
        np.testing.assert_equal(getattr(actual, name), getattr(expected, name))


def test_text_and_code_columns_are_categories(read_frame, frame):
    data = read_frame(
        frame.assign(
            pump=["Running", "running", "Stopped"] * 40,
            steel_grade=[304, 316, 430] * 40,
            nozzle=[7, 9, 12] * 40,
            speed=[1, 2, 3] * 40,
        ),
        categories=["nozzle"],
    )
    assert data.categories == {
        "pump": ("Running", "Stopped"),
        "steel_grade": ("304", "316", "430"),
        "nozzle": ("7", "9", "12"),
    }
    assert data.values[:3, 2:].T.tolist() == [[0, 0, 1], [0, 1, 2], [0, 1, 2], [1, 2, 3]]


def test_a_held_target_counts_only_where_it_changes(read_frame, frame):
    data = read_frame(frame.assign(y=frame.y[::4].reindex(frame.index).ffill()))
    assert np.flatnonzero(np.isfinite(data.targets)).tolist() == list(range(0, 120, 4))
    assert "y is held between samples: only its 30 changes count." in data.notes


@pytest.mark.parametrize(
    "compute_target",
    [
        lambda f: f.index // 5 / 10,
        lambda f: f.y.where(f.index % 40 < 10, 0),
        lambda f: f.index // 3 * 7 % 12,
    ],
    ids=["quantised", "mostly zero", "setpoint"],
)
def test_other_repeating_targets_are_not_held(read_frame, frame, compute_target):
    assert np.isfinite(read_frame(frame.assign(y=compute_target)).targets).all()


def test_excluded_rows_are_counted_and_explained(read_frame, frame):
    frame.loc[[3, 4], "a"] = "I/O Timeout"
    frame.loc[7, "b"] = -9999
    frame.loc[[4, 10], "y"] = "Bad"
    frame.loc[20, "y"] = 1e6
    data = read_frame(frame)
    notes = "\n".join(data.notes)
    assert "2 rows (the first is line 5): a is not a number (2 × 'I/O Timeout')" in notes
    assert "1 row (line 9): b is not a number" in notes
    assert "1 row (line 12): the target is not a number" in notes
    assert "1 row (line 22): the target is far outside" in notes
    # A row with no target is still history for the rows after it.
    assert (len(data.values), np.isfinite(data.targets).sum()) == (117, 115)


def test_a_mostly_missing_column_is_excluded_unless_named(read_frame, frame):
    frame.loc[:79, "b"] = None
    assert read_frame(frame).inputs == ("a",)
    assert len(read_frame(frame, inputs=["a", "b"]).values) == 40


def test_the_cameras_other_readings_are_not_inputs(read_frame, frame):
    export = frame.rename(columns={"y": "S1.surface_k", "b": "S1.uncertainty_k"})
    export["S2.surface_k"] = export["exit.reference"] = frame.y
    assert read_frame(export, "S1.surface_k").inputs == ("a",)


def test_repeated_times_give_no_period_but_keep_their_gaps(read_frame, frame):
    times = frame.time.dt.floor("15min")
    data = read_frame(frame.assign(time=times.mask(frame.index >= 30, times + pd.Timedelta("1D"))))
    assert data.period_s is None
    assert np.flatnonzero(np.diff(data.periods) != 1).tolist() == [29]


def test_a_temperature_named_t_is_an_input(read_frame, frame):
    assert read_frame(frame.drop(columns="time").rename(columns={"a": "T"})).inputs == ("T", "b")


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda f: f[:5], {}, "5 usable rows"),
        (lambda f: f.assign(y=1), {}, "never changes"),
        (lambda f: f.assign(y="Bad"), {}, "holds no numbers"),
        (lambda f: f.assign(a=1, b="x"), {}, "no input"),
        (lambda f: f.assign(b="Bad"), {"inputs": ["b"]}, "b is not a number"),
        (lambda f: f, {"inputs": ["y"]}, "is the target"),
        (lambda f: f, {"categories": ["a"]}, "a has 120 categories"),
    ],
)
def test_an_unusable_table_gives_the_cause(read_frame, frame, change, options, cause):
    with pytest.raises(UserError, match=cause):
        read_frame(change(frame), **options)
