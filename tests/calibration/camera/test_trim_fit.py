import numpy as np
import pytest

from calibration.camera.trim import TemperatureSeries, convert_to_kelvin, fit_trim, pair_by_time
from core.errors import UserError

TIMES_S = np.arange(300.0)
CAMERA = TemperatureSeries(TIMES_S, 1300 + 8 * np.sin(TIMES_S / 40))


def fit_differences(differences_k):
    return fit_trim(CAMERA, CAMERA.values_k + differences_k, reference_uncertainty_k=0)


@pytest.mark.parametrize("scale_fraction", [0, 0.3, 0.5])
def test_scale_under_the_pyrometer_does_not_bias_the_trim(scale_fraction):
    rng = np.random.default_rng(1)
    errors_k = []
    for _ in range(50):
        dips_k = rng.uniform(10, 90, 300) * (rng.random(300) < scale_fraction)
        fit = fit_differences(6 + rng.normal(0, 2, 300) - dips_k)
        errors_k.append((fit.trim_k - 6, fit.uncertainty_k))
    error_k, uncertainty_k = np.transpose(errors_k)
    assert np.abs(error_k).max() < 0.6
    assert np.mean(np.abs(error_k) <= uncertainty_k) >= 0.85


def test_a_slow_drift_widens_the_uncertainty():
    noise_k = np.random.default_rng(0).normal(0, 2, 300)
    steady, drifting = fit_differences(noise_k), fit_differences(noise_k + TIMES_S / 40)
    assert drifting.uncertainty_k > 3 * steady.uncertainty_k


@pytest.mark.parametrize(
    ("differences_k", "pattern"),
    [(np.full(300, -273.0), "differ by -273 K"), (np.linspace(-40, 40, 300), "scatters by")],
)
def test_a_log_of_other_steel_is_refused(differences_k, pattern):
    with pytest.raises(UserError, match=pattern):
        fit_differences(differences_k)


def test_samples_are_paired_with_the_nearest_reading_only():
    camera = TemperatureSeries(np.array([0.0, 1, 2, 3, 60]), np.array([1.0, 2, 3, 4, 5]))
    times_s = np.array([30, 1.1, 0.9, 1.0, np.nan, 3.2, 2.0])
    paired, values = pair_by_time(
        camera, TemperatureSeries(times_s, np.array([9, 10, 20, 99, 9, 40, np.nan]))
    )
    assert (paired.values_k.tolist(), values.tolist()) == ([2, 4], [20, 40])


@pytest.mark.parametrize(
    ("unit", "factor", "offset"), [("K", 1, 0), ("°C", 1, -273.15), ("°F", 1.8, -459.67)]
)
def test_an_undeclared_unit_follows_from_the_camera(unit, factor, offset):
    values_k, detected_unit = convert_to_kelvin(
        (CAMERA.values_k + 9) * factor + offset, None, CAMERA
    )
    assert detected_unit == unit
    np.testing.assert_allclose(values_k, CAMERA.values_k + 9)
