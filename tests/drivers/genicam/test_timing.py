import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivers.genicam.timing import MonotonicClock, TimestampPairer


@given(
    st.lists(st.tuples(st.booleans(), st.booleans(), st.floats(-9e-4, 9e-4)), max_size=60),
    st.integers(-3, 3),
    st.floats(-1000, 1000),
)
def test_exactly_the_images_that_both_streams_delivered_are_paired(exposures, lag, offset_s):
    arrivals = []
    for number, (first, second, skew_s) in enumerate(exposures):
        arrivals += [(number, 0, number / 100, number)] * first
        arrivals += [(number + lag, 1, number / 100 + skew_s + offset_s, number)] * second
    pairer = TimestampPairer()
    pairer.offset_s = offset_s
    pairs = [pairer.add(*arrival[1:]) for arrival in sorted(arrivals)]
    complete = [number for number, (first, second, _) in enumerate(exposures) if first and second]
    assert [pair for pair in pairs if pair] == [(number, number) for number in complete]


def test_pairing_continues_after_the_clock_is_reset():
    pairer = TimestampPairer()
    pairer.add(0, 500.0, "orphan")
    pairer.add(0, 0.0, "colour")
    assert pairer.add(1, 0.0, "nir") == ("colour", "nir")


def test_the_clock_is_the_cameras_except_across_steps():
    clock = MonotonicClock()
    arrivals = [(70.0, 5.0), (70.1, 5.3), (0.0, 5.4), (0.1, 5.41), (9e8, 5.51), (None, 5.61)]
    times_s = [clock.compute_time_s(*arrival) for arrival in arrivals]
    assert times_s == pytest.approx([0, 0.1, 0.2, 0.3, 0.4, 0.5])
