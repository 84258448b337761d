"""What a plant file can set for a soft sensor."""

import math

from pydantic import Field

from core.errors import UserError
from core.settings import Settings
from inference.soft_sensor.model import SoftSensorModel
from inference.soft_sensor.units import are_different_scales, is_same_unit


class SoftSensorSettings(Settings):
    unit: str | None = Field(default=None, min_length=1)
    """The target's unit, if `fit --unit` did not declare it. A linked strand needs K, °C or °F."""
    row_period_s: float | None = Field(default=None, gt=0)
    """The time between the fitted rows, for a model whose table did not give it."""
    max_bias_k: float = Field(default=15.0, ge=0)
    """The largest correction that is estimated from the camera. 0 turns bias tracking off."""
    bias_time_s: float = Field(default=600.0, gt=0)
    """The duration of the camera's commissioning, and the time constant of its drift."""
    drift_k: float = Field(default=10.0, gt=0)
    """The camera's drift against the model, since commissioning, that raises `measurement-drift`.
    The model's 95% interval replaces it if it is wider."""
    disagreement_k: float = Field(default=20.0, gt=0)
    """The difference from the camera, after the bias, that raises `sensor-disagreement`.
    The combined 95% intervals replace it if they are wider."""
    disagreement_s: float = Field(default=15.0, ge=0)
    """How long the two must disagree to raise the alarm, and agree to clear it."""

    def validate_model(self, model: SoftSensorModel) -> None:
        """Raise `UserError` if a setting contradicts `model`."""
        if self.unit and model.unit and not is_same_unit(self.unit, model.unit):
            raise UserError(
                f"The model {model.name} was fitted in {model.unit}, but `unit` says {self.unit}. "
                "Remove `unit`, or fit it again."
            )
        if are_different_scales(
            self.unit, stated := model.header.table_units.get(model.header.target)
        ):
            raise UserError(
                f"The model {model.name} was fitted to a table in {stated}, but `unit` says "
                f"{self.unit}. Give the table's unit."
            )
        given_s = self.row_period_s
        if given_s and model.period_s and not math.isclose(given_s, model.period_s, rel_tol=0.01):
            raise UserError(
                f"The model {model.name} was fitted on a row every {model.period_s:g} s, but "
                f"`row_period_s` says {given_s:g}. Remove `row_period_s`."
            )
