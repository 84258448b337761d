import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inference.alarms import AlarmKind, get_alarm_kinds
from inference.tuyere.baselines import PlumeBaseline
from inference.tuyere.detection import DetectorSet, discover_detectors
from inference.tuyere.features import PlumeFeatures, WindowFeatures
from inference.tuyere.reasons import TuyereReason
from inference.tuyere.settings import TuyereSettings


def run_detectors(fractions, kind=AlarmKind.PCI_BLOCKAGE, **settings):
    """Whether `kind` is active after each second.

    A second is None without a valid value, or a tuple to give each frame's value.
    """
    detectors, active = DetectorSet(TuyereSettings(**settings)), []
    for second, value in enumerate(fractions):
        if value is None:
            detectors.update(WindowFeatures(time_s=second, fault=TuyereReason.NO_FRAMES))
        else:
            fraction = float(np.mean(value))
            plume = PlumeFeatures(fraction, 0.25, fraction, tuple(np.atleast_1d(value)))
            detectors.update(WindowFeatures(time_s=second, plume=plume))
        active.append(kind in detectors.active)
    return active


def generate_pulses(period_s, off_s, phase_s=0.0, seconds=120):
    times_s = np.arange(15 * seconds).reshape(seconds, 15) / 15
    return [tuple(row) for row in ((times_s + phase_s) % period_s >= off_s).astype(float)]


MONITOR_KINDS = tuple(kind for kind in get_alarm_kinds("tuyeres") if kind != "signal-fault")


def test_every_alarm_kind_of_the_monitor_has_a_detector():
    assert tuple(cls.kind for cls in discover_detectors()) == MONITOR_KINDS


def test_an_invalid_window_leaves_the_process_conditions_unknown():
    detectors = DetectorSet(TuyereSettings())
    detectors.update(WindowFeatures(time_s=0, fault=TuyereReason.FROZEN))
    assert detectors.unknown == set(MONITOR_KINDS) - {AlarmKind.CAMERA_FAULT}


@pytest.mark.parametrize("kind", sorted(set(MONITOR_KINDS) - {AlarmKind.CAMERA_FAULT}))
def test_invalid_windows_clear_no_condition(kind):
    detectors = DetectorSet(TuyereSettings(), frozenset({kind}))
    for second in range(100):
        detectors.update(WindowFeatures(time_s=second, fault=TuyereReason.NO_APERTURE))
    assert kind in detectors.active


def test_a_hidden_plume_is_unknown():
    detectors = DetectorSet(TuyereSettings())
    for second in range(10):
        detectors.update(WindowFeatures(time_s=second, plume=PlumeFeatures(0, 1, 0, hidden=True)))
    assert AlarmKind.PCI_BLOCKAGE in detectors.unknown


@pytest.mark.parametrize(("period_s", "off_s"), [(0.8, 0.4), (3, 1.3), (5, 2), (8, 3.9)])
def test_pulses_are_unstable_within_40_seconds(period_s, off_s):
    values = generate_pulses(period_s, off_s) + [1] * 40
    unstable = run_detectors(values, AlarmKind.PCI_UNSTABLE)
    assert all(unstable[39:120])
    assert not unstable[-1]
    assert not any(run_detectors(values) + run_detectors(values, AlarmKind.PCI_LOW))


@given(st.floats(0, 9))
def test_dropouts_of_three_seconds_in_nine_are_not_unstable(phase_s):
    assert not any(run_detectors(generate_pulses(9, 3, phase_s), AlarmKind.PCI_UNSTABLE))


def test_low_fraction_sets_the_limit():
    values = [1] * 10 + [0.7] * 70
    assert run_detectors(values, AlarmKind.PCI_LOW, low_fraction=0.8)[-1]
    assert not run_detectors(values, AlarmKind.PCI_LOW)[-1]


@given(st.lists(st.sampled_from([0.0, 0.0, 0.0, 0.3, 1.0, 1.0]), max_size=60))
def test_only_five_in_a_row_raise_or_clear(fractions):
    expected, blocked = [], False
    for end in range(1, len(fractions) + 1):
        last = fractions[max(0, end - 5) : end]
        blocked = last == [0.0] * 5 or (blocked and last != [1.0] * 5)
        expected.append(blocked)
    assert run_detectors(fractions) == expected


@pytest.mark.parametrize("gap_s", [1, 11, 600])
def test_a_gap_does_not_restart_the_count(gap_s):
    assert run_detectors([0, 0, 0, *[None] * gap_s, 0, 0])[-1]


def test_a_long_gap_restarts_the_count_that_clears():
    assert run_detectors([0] * 5 + [1] * 4 + [None] * 11 + [1] * 4)[-1]


def test_invalid_values_never_clear():
    assert run_detectors([0] * 5 + [None] * 100 + [1] * 4)[-1]


def test_under_half_for_a_minute_is_low_until_the_plume_recovers():
    low = run_detectors([1] * 20 + [0.4, 0.4, 0.4, 0.52] * 20 + [1] * 10, AlarmKind.PCI_LOW)
    assert low.index(True) == pytest.approx(20 + 59, abs=2)
    assert not low[-1]
    assert not any(run_detectors([1] * 20 + [0.4] * 45 + [1] * 60, AlarmKind.PCI_LOW))
    assert not any(run_detectors([1] * 20 + [0] * 200, AlarmKind.PCI_LOW))


@pytest.mark.parametrize("duration_s", [120, 3600, 8 * 3600])
def test_a_gradual_blockage_never_lowers_the_baseline(duration_s):
    baseline = PlumeBaseline()
    for area in [*np.ones(60), *np.linspace(1, 0.25, duration_s)]:
        baseline.update(area)
    assert baseline.area > 0.95


def test_the_baseline_rises_permanently_only_slowly():
    baseline = PlumeBaseline()
    for area in [1] * 300 + [2] * 240 + [1] * 300:
        baseline.update(area)
    assert baseline.area < 1.15
    for area in [2] * 7200:
        baseline.update(area)
    assert baseline.persistent_area > 1.9
