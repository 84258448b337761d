"""The container of calibrations and soft-sensor models: arrays and a typed header, no pickles."""

import hashlib
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from core.errors import UserError
from core.files import write_file_atomically

Header = TypeVar("Header", bound=BaseModel)
Arrays = Mapping[str, NDArray[Any]]

MAX_UNPACKED_BYTES = 1 << 30


def get_versioned_name(path: Path) -> str:
    """A name that changes with the file's content, for readings to cite."""
    with path.open("rb") as file:
        return f"{path.stem}@{hashlib.file_digest(file, 'sha256').hexdigest()[:8]}"


def check_format(path: Path, found: tuple[str, int], expected: tuple[str, int]) -> None:
    """Refuse a file whose (kind, format version) is not the one that this release reads."""
    if found[0] != expected[0]:
        raise UserError(f"{path} is a {found[0]}, but a {expected[0]} is needed here.")
    if found[1] != expected[1]:
        remedy = "Upgrade Steelsight." if found[1] > expected[1] else "Create it again."
        raise UserError(
            f"{path} has format version {found[1]}, and this release reads {expected[1]}. {remedy}"
        )


def save_archive(path: Path, kind: str, version: int, header: BaseModel, arrays: Arrays) -> None:
    """Write an `.npz`. `kind` is a noun for messages, such as "camera calibration"."""
    entries: dict[str, Any] = {
        "kind": kind,
        "format_version": version,
        "header": header.model_dump_json(),
        **arrays,
    }
    with write_file_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez_compressed(file, **entries)


def load_archive[Header: BaseModel](
    path: Path,
    kind: str,
    version: int,
    header_type: type[Header],
    upgrades: Mapping[int, Callable[[Arrays], Arrays]] | None = None,
) -> tuple[Header, Arrays]:
    """Read what `save_archive` wrote. `upgrades` bring older versions' arrays to `version`."""
    try:
        with zipfile.ZipFile(path) as packed:
            if sum(entry.file_size for entry in packed.infolist()) > MAX_UNPACKED_BYTES:
                raise UserError(f"{path} unpacks to over 1 GiB, so it is not a {kind}.")
        with np.load(path, allow_pickle=False) as archive:
            arrays = dict(archive)
        found = str(arrays.pop("kind")), int(arrays.pop("format_version"))
        upgrade = (upgrades or {}).get(found[1])
        check_format(path, found, (kind, found[1] if upgrade else version))
        header = header_type.model_validate_json(str(arrays.pop("header")))
        return header, upgrade(arrays) if upgrade else arrays
    except OSError as error:
        raise UserError(f"Cannot read the {kind} {path}: {error.strerror or error}.") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        LookupError,
        TypeError,
        ValueError,
        RuntimeError,
    ) as error:
        raise UserError(f"{path} is damaged or is not a {kind}. Restore or recreate it.") from error
