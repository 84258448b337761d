"""The content of a fit report: `calibration` computes it, and `service` renders it."""

from typing import NamedTuple

from inference.soft_sensor.model import SoftSensorModel
from inference.soft_sensor.timeline import FloatArray, IndexArray


class Influence(NamedTuple):
    name: str
    importance: float
    gain: float
    delay_periods: int
    smoothing_periods: int


class FitReport(NamedTuple):
    model: SoftSensorModel
    summary: str
    notes: list[str]
    influences: list[Influence]
    member_weights: dict[str, float]
    rows: IndexArray
    """The validation rows, with their `targets` and each model's `errors`, this one's first."""
    targets: FloatArray
    errors: dict[str, FloatArray]
