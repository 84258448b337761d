"""The demo's soft sensor, fitted at start-up to the simulated caster's history."""

from dataclasses import replace

import numpy as np

from calibration.soft_sensor.dataset import Dataset
from calibration.soft_sensor.fitting import fit_soft_sensor
from inference.soft_sensor.model import SoftSensorModel
from simulators.caster import SIGNALS, Caster

_SEED = 1_000_003
_ROWS, _PERIOD_S = 4000, 15


def simulate_caster_dataset(seed: int, rows: int, period_s: int) -> Dataset:
    history = Caster(seed).generate_history(rows, period_s)
    values = np.column_stack([history[name] for name in SIGNALS])
    periods = np.arange(rows, dtype=np.float64)
    return Dataset("surface_k", SIGNALS, values, history["surface_k"], periods, period_s)


def fit_demo_model() -> SoftSensorModel:
    """Its seed is its own, so the model is independent of the run that the demo shows."""
    fit = fit_soft_sensor(simulate_caster_dataset(_SEED, _ROWS, _PERIOD_S), unit="K")
    return replace(fit.model, name="simulated-caster")
