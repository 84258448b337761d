"""GenTL's calling convention: results go through pointers, and an error code is returned."""

import ctypes
from collections.abc import Mapping
from enum import IntEnum
from typing import Any

from genicam.gentl import GC_ERROR_LIST, INFO_DATATYPE_LIST


class SizeT(ctypes.c_size_t):
    """GenTL distinguishes size_t from uint64_t, and ctypes does not."""


_TYPES = {
    ctypes.c_int32: "INT32",
    ctypes.c_uint32: "UINT32",
    ctypes.c_uint64: "UINT64",
    ctypes.c_void_p: "PTR",
    ctypes.c_bool: "BOOL8",
    SizeT: "SIZET",
    str: "STRING",
}


class GenTLError(Exception):
    def __init__(self, name: str, message: str = "") -> None:
        super().__init__(message or name.lower().replace("_", " "))
        self.code = int(GC_ERROR_LIST[f"GC_ERR_{name}"])


def to_uint32(register: int) -> int:
    """A 32-bit argument. The top half of its register is undefined."""
    return register & 0xFFFFFFFF


def read_string(address: int) -> str:
    return ctypes.string_at(address).decode()


def write_value(address: int, value: Any) -> None:
    """Store a ctypes value, unless the caller passed a null pointer."""
    if address:
        ctypes.memmove(address, bytes(value), ctypes.sizeof(value))


def write_sized_value(address: int, size_address: int, value: Any) -> None:
    """Store text or a ctypes value, and its size. A null address queries only the size."""
    data = value.encode() + b"\0" if isinstance(value, str) else bytes(value)
    size = ctypes.c_size_t.from_address(size_address)
    if address:
        if size.value < len(data):
            raise GenTLError("BUFFER_TOO_SMALL")
        ctypes.memmove(address, data, len(data))
    size.value = len(data)


def write_info(
    commands: type[IntEnum], info: Mapping[str, Any], command: int, *pointers: int
) -> None:
    """Reply to a "GetInfo" call. `info` is keyed by command name without its prefix."""
    type_address, address, size_address = pointers
    try:
        value = info[commands(to_uint32(command)).name.rpartition("INFO_")[2]]
    except ValueError, KeyError:
        raise GenTLError("NOT_IMPLEMENTED") from None
    write_value(
        type_address, ctypes.c_int32(INFO_DATATYPE_LIST[f"INFO_DATATYPE_{_TYPES[type(value)]}"])
    )
    write_sized_value(address, size_address, value)
