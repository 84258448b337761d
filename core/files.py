"""Atomic writes of files and directories."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from core.errors import UserError


@contextmanager
def write_file_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that replaces `path` if the block succeeds."""
    if path.is_dir():
        raise UserError(f"{path} is a directory. Give the name of a file.")
    temporary_path = _create_temporary_path(path)
    try:
        yield temporary_path
        with temporary_path.open("rb") as written:
            os.fsync(written.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def write_directory_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary directory whose entries move into `path` if the block succeeds.

    An entry replaces the one of the same name in `path`. Other entries are kept.
    """
    if path.exists() and not path.is_dir():
        raise UserError(f"{path} is a file. Give the name of a directory.")
    # Inside an existing directory, since it may be a mount point with a read-only parent.
    temporary_path = _create_temporary_path(path / "output" if path.exists() else path)
    temporary_path.mkdir()
    try:
        yield temporary_path
        if not path.exists():
            temporary_path.rename(path)
            return
        for entry in list(temporary_path.iterdir()):
            target = path / entry.name
            if target.is_dir():
                target.rename(_create_temporary_path(temporary_path / entry.name))
            entry.replace(target)
    finally:
        shutil.rmtree(temporary_path, ignore_errors=True)


def _create_temporary_path(path: Path) -> Path:
    """An unused name in the directory of `path`, so that a rename is atomic."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".partial-{secrets.token_hex(4)}-{path.name}")
