"""Finds and opens devices through GenTL producers.

`Harvester.update` would hide why a producer fails, and `Harvester.create` would take over SIGINT.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core.errors import SourceError
from drivers.genicam.binding import GENICAM_ERRORS, gentl, translate_errors

PATH_VARIABLE = "GENICAM_GENTL64_PATH"
_DISCOVERY_TIMEOUT_MS = 1000  # GigE Vision gives a device one second to respond.


@dataclass(frozen=True, slots=True)
class DeviceInfo:
    serial: str
    vendor: str
    model: str
    transport: str
    is_available: bool
    """False if another program holds it, or it cannot be reached."""
    producer: Path


def list_devices(producer: Path | None) -> list[DeviceInfo]:
    with ExitStack() as stack:
        return [
            DeviceInfo(
                _get_serial(info),
                get_optional(info, "vendor") or "",
                get_optional(info, "model") or "",
                get_optional(info, "tl_type") or "",
                get_optional(info, "access_status")
                == gentl.DEVICE_ACCESS_STATUS_LIST.DEVICE_ACCESS_STATUS_READWRITE,
                path,
            )
            for path, info in _discover_devices(stack, producer)
        ]


def open_devices(stack: ExitStack, producer: Path | None, serials: list[str]) -> list[Any]:
    """The devices with these serials, under our control until `stack` closes."""
    infos_by_serial: dict[str, Any] = {}
    for _, info in _discover_devices(stack, producer):
        infos_by_serial.setdefault(_get_serial(info), info)
        if infos_by_serial.keys() >= set(serials):
            break
    devices = []
    for serial in serials:
        if serial not in infos_by_serial:
            raise SourceError(
                f"There is no camera with the serial {serial}. "
                f"Found: {', '.join(infos_by_serial) or 'none'}. Check the serial, power and cable."
            )
        with translate_errors(
            f"Cannot open camera {serial}", "Close any other program that uses it."
        ):
            device = infos_by_serial[serial].create_device()
            device.open(gentl.DEVICE_ACCESS_FLAGS_LIST.DEVICE_ACCESS_EXCLUSIVE)
        add_cleanup(stack, device.close)
        devices.append(device)
    return devices


def add_cleanup(stack: ExitStack, action: Callable[..., object], *arguments: object) -> None:
    """Register a cleanup action whose failure, as after an unplug, is suppressed."""

    def run_cleanup() -> None:
        with suppress(*GENICAM_ERRORS, SourceError):
            action(*arguments)

    stack.callback(run_cleanup)


def get_optional(module: Any, name: str) -> Any:
    """A property that GenTL defines as optional, or None."""
    try:
        return getattr(module, name)
    except GENICAM_ERRORS:
        return None


def _get_serial(info: Any) -> str:
    return str(get_optional(info, "serial_number") or info.id_)


def _find_producers(producer: Path | None) -> list[Path]:
    if producer is not None:
        if not producer.is_file():
            raise SourceError(f"The producer {producer} is not a file. Give the vendor's .cti.")
        return [producer.resolve()]
    directories = filter(None, os.environ.get(PATH_VARIABLE, "").split(os.pathsep))
    paths = [
        path.resolve()
        for directory in directories
        for path in sorted(Path(directory).glob("*.cti"))
    ]
    if not paths:
        raise SourceError(
            f"There is no GenTL producer on {PATH_VARIABLE}. Install the camera vendor's, "
            "or give the path of its .cti file as the producer."
        )
    return list(dict.fromkeys(paths))


def _discover_devices(stack: ExitStack, producer: Path | None) -> Iterator[tuple[Path, Any]]:
    paths = _find_producers(producer)
    failures = []
    for path in paths:
        try:
            with translate_errors(
                f"Cannot use the producer {path}", "Check the vendor's installation."
            ):
                infos = _list_device_infos(stack, path)
        except SourceError as error:
            # One vendor's broken producer must not hide another's cameras.
            failures.append(error)
            continue
        yield from ((path, info) for info in infos)
    if len(failures) == len(paths):
        raise failures[0]


def _list_device_infos(stack: ExitStack, path: Path) -> list[Any]:
    library = gentl.GenTLProducer.create_producer()
    library.open(str(path))
    add_cleanup(stack, library.close)
    system = library.create_system()
    system.open()
    add_cleanup(stack, system.close)
    system.update_interface_info_list(_DISCOVERY_TIMEOUT_MS)
    infos: list[Any] = []
    for entry in system.interface_info_list:
        # Producers also list network cards that are down.
        with suppress(*GENICAM_ERRORS):
            interface = entry.create_interface()
            interface.open()
            add_cleanup(stack, interface.close)
            interface.update_device_info_list(_DISCOVERY_TIMEOUT_MS)
            infos += interface.device_info_list
    return infos
