import pytest

from calibration.camera.demo import calibrate_simulator
from inference.loop import Network
from service.diagnostics.finding import Level
from service.diagnostics.networks import list_trials, run_trial
from service.plant.schema import Plant

PLANT = {
    "tuyere": [{"id": "T1", "source": "sim://tuyere"}],
    "strand": [{"id": "S1", "source": "sim://billet", "calibration": "camera.npz"}],
}


def create_scaled_network_type(factor):
    class ScaledNetwork(Network):
        def run_sample(self, inputs):
            return [output * factor for output in super().run_sample(inputs)]

    return ScaledNetwork


@pytest.fixture(scope="module")
def trials():
    plant = Plant.model_validate(PLANT)
    return list(list_trials(plant, calibrate_simulator))


@pytest.mark.parametrize(("index", "faulty_factor", "unit"), [(0, 0.3, "IoU"), (1, 0.99, " K")])
def test_rounding_passes_and_a_wrong_result_fails(trials, index, faulty_factor, unit):
    finding = run_trial(trials[index], create_scaled_network_type(1 - 1e-5))
    assert (finding.level, unit in finding.text) == (Level.OK, True)
    assert run_trial(trials[index], create_scaled_network_type(faulty_factor)).level == Level.FAILED
