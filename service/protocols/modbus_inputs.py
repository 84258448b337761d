"""Holding registers that a PLC writes, as process signals."""

import math
import struct
from collections.abc import Mapping, Sequence
from typing import Literal

from pydantic import Field, model_validator

from core.settings import Settings
from drivers.missing_values import is_missing_value_code

type WordOrder = Literal["ABCD", "CDAB", "BADC", "DCBA"]

INPUT_ADDRESSES = range(600, 1000)
_STRUCT_FORMATS = {"int16": ">h", "uint16": ">H", "int32": ">i", "uint32": ">I", "float32": ">f"}


class ModbusInput(Settings):
    """A bare number is the address."""

    address: int = Field(ge=INPUT_ADDRESSES.start, lt=INPUT_ADDRESSES.stop, strict=True)
    type: Literal["int16", "uint16", "int32", "uint32", "float32"] = "int16"
    """The 32-bit types take two registers, in the table's `word_order`."""
    scale: float = 1.0
    """The signal is the register's value times this."""
    max_age_s: float | None = Field(default=None, gt=0)
    """After this long without a write, the signal is stale. The default is the signal's own."""

    @model_validator(mode="before")
    @classmethod
    def _expand_address(cls, value: object) -> object:
        return value if isinstance(value, dict | ModbusInput) else {"address": value}

    @property
    def addresses(self) -> range:
        return range(self.address, self.address + struct.calcsize(_STRUCT_FORMATS[self.type]) // 2)

    def decode_value(self, words: Sequence[int], word_order: WordOrder) -> float | None:
        """None if the PLC has sent NaN, or a code that means unknown."""
        data = struct.pack(f">{len(words)}H", *words)
        if len(words) == 2:
            data = bytes(data[word_order.index(letter)] for letter in "ABCD")
        (raw_value,) = struct.unpack(_STRUCT_FORMATS[self.type], data)
        # Scaling would disguise a missing-value code. Small codes are ordinary raw values.
        if self.scale != 1 and is_missing_value_code(raw_value) and not -999 < raw_value < 32767:
            return None
        # Rounding removes binary noise, so that 3 × 0.1 compares equal to a limit of 0.3.
        digit_count = 7 if self.type == "float32" else 15
        value = float(f"{raw_value * self.scale:.{digit_count}g}")
        return value if math.isfinite(value) else None


def validate_inputs(inputs: Mapping[str, ModbusInput]) -> None:
    names_by_address: dict[int, str] = {}
    for name, modbus_input in inputs.items():
        if modbus_input.scale == 0:
            raise ValueError(f"the scale of the input {name!r} is 0")
        if modbus_input.addresses.stop > INPUT_ADDRESSES.stop:
            raise ValueError(f"the input {name!r} ends after register {INPUT_ADDRESSES[-1]}")
        for address in modbus_input.addresses:
            if (other := names_by_address.setdefault(address, name)) != name:
                raise ValueError(f"the inputs {other!r} and {name!r} both use register {address}")


def find_written_inputs(
    inputs: Mapping[str, ModbusInput], written: range
) -> dict[str, ModbusInput]:
    """Empty if the write is invalid: it leaves the input area, or has half of a 32-bit value."""
    overlapping = {
        name: modbus_input
        for name, modbus_input in inputs.items()
        if any(address in written for address in modbus_input.addresses)
    }
    is_whole = all(a in written for item in overlapping.values() for a in item.addresses)
    is_in_area = written[0] in INPUT_ADDRESSES and written[-1] in INPUT_ADDRESSES
    return overlapping if is_whole and is_in_area else {}
