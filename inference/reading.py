"""What every measurement has in common."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, model_validator
from pydantic.json_schema import SkipJsonSchema

from core.quality import Quality
from core.reasons import Reason
from inference.alarms import AlarmKind
from inference.fields import FieldSpec, get_field_specs


class Reading(BaseModel):
    """One result of a monitor. Every field that a subclass adds defaults to "unknown"."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        json_schema_serialization_defaults_required=True,
    )

    time_s: float = Field(default=0.0, exclude=True)
    """Of the newest frame or row that went into it, on the source's clock."""
    conditions: frozenset[AlarmKind] = Field(default=frozenset(), exclude=True)
    """The active alarm conditions. They stay latched through bad readings."""
    unknown_conditions: frozenset[AlarmKind] = Field(default=frozenset(), exclude=True)
    """The conditions that the monitor could not evaluate. They must not be published as clear."""
    alarm_messages: Mapping[AlarmKind, str] = Field(default_factory=dict, exclude=True)
    """Replaces the definition's message for an active condition."""
    reasons: SkipJsonSchema[SkipValidation[tuple[Reason, ...]]] = Field(default=(), exclude=True)
    """The source of `reason` and `reason_codes`."""
    quality: Annotated[Quality, FieldSpec(stored=False, modbus_offset=0)]
    reason: str = ""
    """Why the quality is not good, for people; empty when it is good."""
    reason_codes: tuple[str, ...] = ()
    """The same causes, as stable codes for programs."""

    @model_validator(mode="before")
    @classmethod
    def _normalise_fields(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if reasons := fields.get("reasons"):
            fields = {
                **fields,
                "reason": "; ".join(reason.message for reason in reasons),
                "reason_codes": tuple(dict.fromkeys(reason.code.value for reason in reasons)),
            }
        if fields.get("quality") == Quality.BAD:
            kept = _get_fields_kept_when_bad(cls)
            return {name: value for name, value in fields.items() if name in kept}
        for name, value in fields.items():
            if isinstance(value, float) and not math.isfinite(value):
                raise ValueError(f"{name} is {value}, so the reading must be bad")
        return fields


@cache
def _get_fields_kept_when_bad(model: type[Reading]) -> frozenset[str]:
    specs = get_field_specs(model)
    return frozenset({*Reading.model_fields, *(n for n, s in specs.items() if s.kept_when_bad)})
