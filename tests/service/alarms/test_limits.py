import pytest

from inference.alarms import AlarmKind
from inference.billet.reading import LowerBound, StrandReading
from service.alarms.limits import WHOLE_SURFACE, LimitChecker, iterate_limits
from service.plant.cameras import Limits
from tests.service.live.plant_harness import OPAQUE, build_strand_reading

HIGH, LOW = AlarmKind.TEMPERATURE_HIGH, AlarmKind.TEMPERATURE_LOW
LIMITS = Limits(low_k=1200, high_k=1400, dead_band_k=5, delay_s=2)


def trace_conditions(readings, active_kinds=frozenset(), limits=None):
    """A character per reading: High, Low, unknown (?) or clear (-). A number is `surface_k`."""
    checker, trace = LimitChecker(active_kinds, {}), ""
    for reading in readings:
        reading = build_strand_reading(reading) if isinstance(reading, int) else reading
        checker.update(reading, list(iterate_limits(limits or {WHOLE_SURFACE: LIMITS})), 1.0)
        inactive = "?" if HIGH in checker.unknown_kinds else "-"
        trace += "H" if HIGH in checker.messages else "L" if LOW in checker.messages else inactive
    return trace


def test_raises_after_delay_and_clears_beyond_dead_band():
    assert trace_conditions([1401, 1401, 1401, 1398, 1394]) == "--HH-"
    assert trace_conditions([1199, 1199, 1199, 1202, 1206]) == "--LL-"


def test_spike_does_not_raise():
    assert trace_conditions([1450, 1450, 1300, 1450, 1300]) == "-----"


def test_unknown_value_neither_advances_nor_restarts_delay():
    assert trace_conditions([1450, OPAQUE, OPAQUE, 1450, OPAQUE, 1450]) == "-??-?H"


def test_unknown_value_never_clears():
    assert trace_conditions([OPAQUE, OPAQUE, 1300], {HIGH}) == "HH-"


def test_uncertain_reading_clears_only_if_its_interval_is_inside():
    readings = [
        build_strand_reading(k, quality="uncertain", uncertainty_k=40) for k in (1380, 1350)
    ]
    assert trace_conditions(readings, {HIGH}) == "H-"


@pytest.mark.parametrize(("bound_k", "expected"), [(1460, "--H"), (1350, "???")])
def test_saturation_proves_only_its_lower_bound(bound_k, expected):
    bounds = {WHOLE_SURFACE: LowerBound(bound_k, bound_k)}
    assert trace_conditions([StrandReading(quality="bad", lower_bounds_k=bounds)] * 3) == expected


def test_spot_limits_apply_to_extremes():
    limits = {WHOLE_SURFACE: Limits(spot_low_k=1200, spot_high_k=1400, delay_s=0)}
    extremes_k = [(1250, 1350), (1190, 1350), (1250, 1410)]
    readings = [build_strand_reading(1300, min_k=low, max_k=high) for low, high in extremes_k]
    assert trace_conditions(readings, limits=limits) == "-LH"


def test_one_region_raises_and_is_named():
    checker = LimitChecker(frozenset(), {})
    limits = list(iterate_limits({WHOLE_SURFACE: LIMITS, "corner": Limits(low_k=1250, delay_s=0)}))
    checker.update(build_strand_reading(1300, regions_k={"corner": 1240}), limits, 1.0)
    assert checker.messages == {
        LOW: "Region corner is at 967 °C (1240 K), below its limit of 977 °C (1250 K)"
    }
    checker.update(build_strand_reading(1300, regions_k={"corner": None}), limits, 1.0)
    assert LOW in checker.messages
