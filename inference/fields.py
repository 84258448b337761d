"""The annotation that defines a reading field for history, metrics and every protocol."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from pydantic import BaseModel


@dataclass(frozen=True, kw_only=True)
class FieldSpec:
    """Use as `name: Annotated[float | None, FieldSpec(unit="K", modbus_offset=4)] = None`."""

    unit: str | None = None
    stored: bool = True
    """History and metrics include it. They store numbers, and mappings of names to numbers."""
    modbus_offset: int | None = None
    """In the source's register block. A released offset never changes."""
    kept_when_bad: bool = False
    """It describes the measurement, not the plant, so a bad reading keeps its value."""


METADATA = FieldSpec(stored=False, kept_when_bad=True)


@cache
def get_field_specs(model: type[BaseModel]) -> Mapping[str, FieldSpec]:
    """The annotated fields of `model`, by name."""
    return {
        name: annotation
        for name, field in model.model_fields.items()
        for annotation in field.metadata
        if isinstance(annotation, FieldSpec)
    }
