"""Machine-readable causes of a lowered quality. Code compares codes, never message text."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Self


class ReasonCode(StrEnum):
    """Subclassed once per topic. Each member is `NAME = "public-code", "message template"`."""

    template: str

    def __new__(cls, code: str, template: str = "") -> Self:
        member = str.__new__(cls, code)
        member._value_ = code
        member.template = template
        return member

    def bind(self, **parameters: object) -> Reason:
        """Attach the values of the template's `str.format` fields."""
        return Reason(self, parameters)


@dataclass(frozen=True, slots=True)
class Reason:
    code: ReasonCode
    parameters: Mapping[str, object]

    @property
    def message(self) -> str:
        return self.code.template.format_map(self.parameters)
