import asyncio
import json
import sqlite3
from contextlib import closing
from typing import Annotated

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.errors import UserError
from core.quality import Quality, Sample
from inference.fields import FieldSpec
from service.field_values import nest_values
from service.live.status import StrandStatus
from service.store.history import History
from service.store.history_queries import SeriesReader, Span
from service.store.history_schema import MIGRATIONS
from tests.service.protocols.fake_runtime import build_status
from tests.service.protocols.test_publisher import ExtendedStatus, Spot

ALL_TIME = Span(0, 1 << 50)
SIGNAL_NAME = "a'; --"


def write_history(directory, *, signal_rows=(), statuses=(), prune_arguments=None):
    """`signal_rows` are (time_s, value) pairs, and `statuses` are (time_s, status) pairs."""

    async def write_rows():
        with closing(History(directory)) as history:
            for time_s, value in signal_rows:
                quality = Quality.BAD if value is None else Quality.GOOD
                history.add_signal(SIGNAL_NAME, Sample(value, quality), time_s)
            for time_s, status in statuses:
                history.add_status(status.collection, status, time_s)
            await history.flush()
            if prune_arguments:
                await history.prune(*prune_arguments)

    asyncio.run(write_rows())


def query_series(directory, method, argument, kind="signals", name=SIGNAL_NAME, fields=()):
    with closing(sqlite3.connect(directory / "history.db")) as connection:
        return method(SeriesReader(connection, kind, name, ALL_TIME, fields), argument)


def read_times_s(directory, **series):
    rows = query_series(directory, SeriesReader.read_rows, 1 << 30, **series)
    return [row.time_ms // 1000 for row in rows]


def read_strand(directory, step_ms=None, fields=()):
    method = SeriesReader.read_summaries if step_ms else SeriesReader.read_rows
    rows = query_series(directory, method, step_ms or 100, "strands", "S1", fields)
    return [nest_values(row.values) | row.details for row in rows]


@settings(max_examples=15)
@given(
    st.dictionaries(st.integers(0, 200), st.none() | st.floats(-100, 100), max_size=60),
    st.integers(1, 50),
)
def test_summaries_match_a_reference_computation(tmp_path_factory, rows, step_s):
    directory = tmp_path_factory.mktemp("history")
    write_history(directory, signal_rows=rows.items())
    steps = query_series(directory, SeriesReader.read_summaries, step_s * 1000)
    assert [s.time_ms for s in steps] == sorted({t // step_s * step_s * 1000 for t in rows})
    for step in steps:
        values = [v for t, v in rows.items() if t // step_s * step_s * 1000 == step.time_ms]
        known = [value for value in values if value is not None]
        assert step.quality == ("good" if known == values else "uncertain" if known else "bad")
        assert step.details["count"] == len(values)
        assert step.values["value",] == (pytest.approx(np.mean(known), abs=1e-9) if known else None)
        assert step.details["min"] == (pytest.approx(min(known), rel=1e-14) if known else None)


def test_good_means_skip_other_qualities_and_keep_text(tmp_path):
    write_history(tmp_path, signal_rows=[(0, 1.0), (1, 3.0), (2, None), (3, None), (4, "Q235")])
    assert query_series(tmp_path, SeriesReader.read_good_means, 2000) == {0: 2.0, 2: "Q235"}


def test_new_and_nested_fields_are_stored_by_name(tmp_path):
    class LabelledStatus(ExtendedStatus):
        label: Annotated[str | None, FieldSpec()] = None

    write_history(tmp_path, statuses=[(0, build_status(StrandStatus, "S1"))])
    regions_k = {f'zone "{index}".a': 1200.0 + index for index in range(150)}
    spots = (Spot(is_hot=False), Spot(peak_k=1400.5, is_hot=True))
    status = build_status(LabelledStatus, "S1", spots=spots, regions_k=regions_k, label="007")
    write_history(tmp_path, statuses=[(1, status)])
    for first, second in (read_strand(tmp_path), read_strand(tmp_path, step_ms=1000)):
        assert (first["regions_k"]["edge.left"], first["label"]) == (1280, None)
        assert second["regions_k"] == {"edge.left": None, **regions_k}
        assert second["spots"] == [{"is_hot": False}, {"peak_k": 1400.5, "is_hot": True}]
        assert (second["label"], "profile_k" in second) == ("007", False)


def test_fields_are_selected_by_name_or_path(tmp_path):
    write_history(tmp_path, statuses=[(0, build_status(StrandStatus, "S1"))])
    expected = {"uncertainty_k": 2.5, "regions_k": {"edge.left": 1280}}
    assert read_strand(tmp_path, fields={"uncertainty_k", "regions_k"}) == [expected]
    (step,) = read_strand(tmp_path, step_ms=1000, fields={"regions_k.edge.left"})
    assert step == {"regions_k": {"edge.left": 1280}, "min": 1280, "max": 1280, "count": 1}
    with pytest.raises(UserError, match="It has: surface_k"):
        read_strand(tmp_path, fields={"surface"})


def test_format_1_rows_merge_with_new_ones_and_expire(tmp_path):
    notes = json.dumps({"reason": "mist", "regions_k": {"edge.left": 1270.0, "old": 1.0}})
    with closing(sqlite3.connect(tmp_path / "history.db", autocommit=True)) as connection:
        connection.executescript(f"{MIGRATIONS[0]}; PRAGMA user_version=1")
        connection.execute("INSERT INTO series VALUES (1, 'strands', 'S1')")
        connection.execute("INSERT INTO samples VALUES (1,0,1,1299.25,3,0.5,0,1300,?)", [notes])
    status = build_status(StrandStatus, "S1", window_transmittance=0.9)
    write_history(tmp_path, statuses=[(1, status), (5000, status)])
    old, new, _ = read_strand(tmp_path)
    assert (old["surface_k"], old["reason"], old["window_transmittance"]) == (1299.25, "mist", None)
    assert (old["regions_k"], new["window_transmittance"]) == ({"edge.left": 1270, "old": 1}, 0.9)
    step, _ = read_strand(tmp_path, step_ms=2000)
    assert (step["surface_k"], step["regions_k"]["edge.left"], step["count"]) == (1300.25, 1275, 2)
    write_history(tmp_path, prune_arguments=(100, 1e9))
    assert read_times_s(tmp_path, kind="strands", name="S1") == [5000]


def test_the_age_limit_deletes_only_older_rows(tmp_path):
    rows = [(second, 1.0) for second in range(100)]
    write_history(tmp_path, signal_rows=rows, prune_arguments=(40, 1e9))
    assert read_times_s(tmp_path) == list(range(40, 100))


def test_a_clock_years_ahead_deletes_one_span(tmp_path):
    rows = [(minute * 60, 1.0) for minute in range(100)]
    write_history(tmp_path, signal_rows=rows, prune_arguments=(1e9, 1e9))
    assert len(read_times_s(tmp_path)) == 90


def test_the_size_limit_deletes_the_oldest_rows(tmp_path):
    rows = [(second, second + 0.5) for second in range(20_000)]
    write_history(tmp_path, signal_rows=rows, prune_arguments=(0, 200_000))
    times_s = read_times_s(tmp_path)
    assert 2000 < len(times_s) < 10_000
    assert times_s == list(range(20_000 - len(times_s), 20_000))
