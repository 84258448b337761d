"""The `[[signal]]` table, and plant states that a signal indicates."""

from typing import Self

from pydantic import Field, model_validator

from core.settings import Settings
from service.plant.names import SignalName


class PlantState(Settings):
    """A state that a signal indicates. A bare name means "while that signal is not zero"."""

    signal: SignalName
    below: float | None = None
    """The state is active while the signal is below this instead, as for a flow or a "run" flag."""

    @model_validator(mode="before")
    @classmethod
    def _expand_signal_name(cls, value: object) -> object:
        return {"signal": value} if isinstance(value, str) else value


class Signal(Settings):
    name: SignalName
    max_age_s: float = Field(default=10, gt=0)
    """After this long without an update, the signal is stale."""
    node: str | None = None
    """Its node id on the server of `[opcua_source]`."""
    valid_range: tuple[float, float] | None = None
    """The lowest and highest possible value. Any other value is bad."""

    @model_validator(mode="after")
    def _validate_range(self) -> Self:
        if self.valid_range and self.valid_range[0] >= self.valid_range[1]:
            raise ValueError("valid_range must be [lowest, highest], with lowest below highest")
        return self
