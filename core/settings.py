"""The base of everything that users configure."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """A table of the plant file. Unknown keys are errors."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )
