import pytest

from core.errors import UserError
from service.plant.cameras import Strand
from service.plant.limit_units import find_limit_warnings, validate_limit_units


@pytest.fixture
def build_strand(caster_files):
    return lambda **keys: Strand(
        id="S1", source="sim://billet", calibration=caster_files / "camera.npz", **keys
    )


def test_lower_limit_in_celsius_is_refused_with_its_kelvin_value(build_strand):
    with pytest.raises(UserError, match=r"limits.low_k = 950 .* write 1223"):
        validate_limit_units(build_strand(limits={"low_k": 950}))
    grades = {"Q235": {"limits": {"spot_low_k": 900}}}
    with pytest.raises(UserError, match=r"grades.Q235.limits.spot_low_k"):
        validate_limit_units(build_strand(grade_signal="grade", grades=grades))


def test_ambiguous_limits_give_warnings(build_strand):
    strand = build_strand(limits={"low_k": 1020, "high_k": 1130})
    validate_limit_units(strand)
    assert len(find_limit_warnings(strand)) == 2
    assert find_limit_warnings(build_strand(limits={"low_k": 1150, "high_k": 1500})) == []
