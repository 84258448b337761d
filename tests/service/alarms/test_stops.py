import pytest

from core.quality import Quality, Sample, SampleFault
from service.alarms.stops import PlannedStop
from service.plant.signals import PlantState


def trace_phases(state, samples):
    stop, phases = PlannedStop("coal_off", PlantState.model_validate(state), restart_delay_s=2), []
    for second, sample in enumerate(samples):
        stop.update(second, sample)
        phases.append(stop.phase)
    return phases


def test_stop_is_followed_by_restart_delay():
    phases = trace_phases("off", map(Sample, [0.0, 1.0, 0.0, 0.0]))
    assert phases == ["running", "stopped", "restarting", "running"]


def test_value_below_threshold_is_stop():
    assert trace_phases({"signal": "flow", "below": 5}, map(Sample, [9.0, 0.0])) == [
        "running",
        "stopped",
    ]


@pytest.mark.parametrize(
    "sample",
    [Sample(None, Quality.BAD, SampleFault.STALE), Sample(1.0, Quality.UNCERTAIN), Sample("Bad")],
)
def test_invalid_sample_ends_suppression_immediately(sample):
    assert trace_phases("off", [Sample(1.0), sample]) == ["stopped", "running"]
