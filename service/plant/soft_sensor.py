"""The `[[soft_sensor]]` table."""

from pathlib import Path
from typing import Self

from pydantic import Field

from core.errors import UserError
from inference.soft_sensor.model import SoftSensorModel
from inference.soft_sensor.settings import SoftSensorSettings
from inference.soft_sensor.units import get_kelvin_scale
from service.plant.names import Id, SignalName


class SoftSensor(SoftSensorSettings):
    id: Id
    model: Path
    strand: Id | None = None
    """The strand whose surface temperature it predicts."""
    reference_signal: SignalName | None = None
    """A signal of laboratory or pyrometer values of the target, in the target's unit."""
    signals: dict[str, SignalName] = Field(default_factory=dict)
    """The signal that feeds an input, where its name is not the fitted column's."""

    def get_signal_names(self, model: SoftSensorModel) -> dict[str, str]:
        """By input."""
        return {name: self.signals.get(name, name) for name in model.inputs}

    def restrict_signals(self, model: SoftSensorModel) -> Self:
        """A refit excludes an input that was constant, which `signals` may still name."""
        signals = {name: signal for name, signal in self.signals.items() if name in model.inputs}
        return self.model_copy(update={"signals": signals})

    def load_model(self) -> SoftSensorModel:
        """Load `model`, and raise `UserError` if this table does not match it."""
        model = SoftSensorModel.load(self.model)
        self.validate_model(model)
        return model

    def validate_model(self, model: SoftSensorModel) -> None:
        super().validate_model(model)
        if unknown := self.signals.keys() - set(model.inputs):
            raise UserError(
                f"{self.id}: its model has no input {min(unknown)!r}. "
                f"It has: {', '.join(model.inputs)}."
            )
        if self.reference_signal in self.get_signal_names(model).values():
            raise UserError(
                f"{self.id}: reference_signal={self.reference_signal!r} is also an input."
            )
        if self.strand and get_kelvin_scale(model.unit or self.unit) is None:
            raise UserError(
                f"{self.id} is linked to a strand, so its unit must be declared. "
                'Give it unit = "K", "°C" or "°F".'
            )
