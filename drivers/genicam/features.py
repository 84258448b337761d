"""A camera's features, by their names in the Standard Features Naming Convention (SFNC)."""

import io
import math
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

from core.errors import SourceError
from drivers.genicam.binding import GENICAM_ERRORS, describe_error, genapi, translate_errors

Value = bool | int | float | str

# Feature names from before SFNC 2.0.
_LEGACY_NAMES = {
    "ExposureTime": "ExposureTimeAbs",
    "AcquisitionFrameRate": "AcquisitionFrameRateAbs",
    "AcquisitionFrameRateEnable": "AcquisitionFrameRateEnabled",  # Point Grey.
    "Gain": "GainAbs",
    "BlackLevel": "BlackLevelAbs",
    "BalanceRatio": "BalanceRatioAbs",
    "DeviceTemperature": "TemperatureAbs",
    "TimestampLatch": "GevTimestampControlLatch",
    "TimestampLatchValue": "GevTimestampValue",
}
_READBACK_TOLERANCE = 0.05  # Cameras round to their line time. A larger error is a rejection.
_CONNECTION_REMEDY = "Check its power and cable."


class FeatureMap:
    """Reads bypass the cache, and writes are read back."""

    def __init__(self, serial: str, device: Any) -> None:
        self.serial = serial
        self._nodes = genapi.NodeMap()
        with translate_errors(
            f"Cannot read the description of camera {serial}", _CONNECTION_REMEDY
        ):
            port = device.remote_port
            self._nodes.load_xml_from_string(_read_description(serial, port))
            self._nodes.connect(_Port(port), port.name)

    def has_feature(self, name: str) -> bool:
        return self._find_node(name) is not None

    def get(self, name: str) -> Any:
        """The value, or None if the camera has no such feature."""
        node = self._find_node(name)
        with translate_errors(f"Cannot read {name} from camera {self.serial}", _CONNECTION_REMEDY):
            if node is None or not genapi.is_readable(node):
                return None
            return node.get_value(False, True)

    def get_unit(self, name: str) -> str:
        return str(getattr(self._find_node(name), "unit", ""))

    def get_choices(self, name: str) -> tuple[str, ...]:
        return tuple(getattr(self._find_node(name), "symbolics", ()))

    def set(self, name: str, value: Value) -> None:
        node = self._find_node(name)
        if node is None:
            raise SourceError(f"Camera {self.serial} has no feature {name}. Check the plant file.")
        if isinstance(node, genapi.ICommand):
            if value:
                self.execute(name)
            return
        # Locked features often hold the requested value already.
        if self.get(name) == value:
            return
        rejection = f"Camera {self.serial} rejects {name} = {value!r}"
        try:
            # As text, so that the camera's own description decides what fits its type.
            node.from_string(str(int(value) if isinstance(value, bool) else value))
        except GENICAM_ERRORS as error:
            choices = self.get_choices(name)
            detail = f"it offers {', '.join(choices)}" if choices else describe_error(error)
            reason = detail if genapi.is_writable(node) else "it is read-only"
            raise SourceError(f"{rejection}: {reason}. Check the plant file.") from error
        actual = self.get(name)
        if actual is not None and not _matches_readback(actual, value):
            raise SourceError(f"{rejection}: the readback is {actual!r}. Check the plant file.")

    def try_set(self, name: str, value: Value) -> None:
        """Set it if the camera has it and allows it."""
        with suppress(SourceError):
            self.set(name, value)

    def execute(self, name: str) -> None:
        node = self._find_node(name)
        if node is None:
            raise SourceError(f"Camera {self.serial} has no command {name}.")
        with translate_errors(f"Camera {self.serial} rejects {name}", _CONNECTION_REMEDY):
            node.execute()

    def _find_node(self, name: str) -> Any:
        for candidate in (name, _LEGACY_NAMES.get(name)):
            node = getattr(self._nodes, candidate, None) if candidate else None
            with translate_errors(
                f"Cannot read {name} from camera {self.serial}", _CONNECTION_REMEDY
            ):
                if hasattr(node, "from_string") and genapi.is_available(node):
                    return node
        return None


class _Port(genapi.AbstractPort):  # type: ignore[misc]
    def __init__(self, port: Any) -> None:
        super().__init__()
        self._port = port

    def is_open(self) -> bool:
        return True

    def get_access_mode(self) -> Any:
        return genapi.EAccessMode.RW

    def read(self, address: int, length: int) -> Any:
        return self._port.read(address, length)[1]

    def write(self, address: int, value: bytes) -> None:
        self._port.write(address, value)


def _matches_readback(actual: Value, expected: Value) -> bool:
    if isinstance(actual, str) or isinstance(expected, str):
        # Text such as "0x10" was parsed by the camera's description, and cannot be compared.
        return not isinstance(actual, str) or actual == str(expected)
    return math.isclose(
        actual, expected, rel_tol=_READBACK_TOLERANCE if isinstance(actual, float) else 0
    )


def _read_description(serial: str, port: Any) -> str:
    """The camera's XML. harvesters passes it through a file, which fails on a full disk."""
    for info in port.url_info_list:
        url = urlparse(info.url)
        try:
            if url.scheme == "local":
                _, address, size = url.path.split(";")
                data = bytes(port.read(int(address, 16), int(size, 16))[1])
            elif url.scheme == "file":
                data = Path(unquote(url.path)).read_bytes()
            else:
                continue
            if data.startswith(b"PK"):
                with zipfile.ZipFile(io.BytesIO(data)) as archive:
                    data = archive.read(archive.namelist()[0])
        except OSError, ValueError, zipfile.BadZipFile:
            continue
        return data.rstrip(b"\0").decode("utf-8-sig", "replace")
    raise SourceError(f"Camera {serial} has no readable XML description. Update its firmware.")
