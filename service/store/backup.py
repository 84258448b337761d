"""Backs up and restores the data directory. Neither can reactivate a revoked token by itself."""

import asyncio
import shutil
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from core.errors import UserError
from core.files import write_directory_atomically
from service.store.data_directory import lock_data_directory
from service.store.database import CorruptionError, open_read_only, verify_integrity
from service.store.history import History
from service.store.journal import FILE_NAME as JOURNAL_FILE_NAME
from service.store.journal import Journal, append_audit_entry
from service.tokens import FILE_NAME as TOKENS_FILE_NAME
from service.tokens import Tokens

INACTIVE_TOKENS_FILE_NAME = "tokens.inactive.json"
"""The service does not read it, so a backup that is used as `data_dir` has no valid token."""
_LOCAL_PATTERNS = ("lock", "lost+found", "replaced-*", ".partial-*", "tokens*.json", "mqtt.db*")
"""What belongs to one directory, and is neither copied nor replaced."""


def create_backup(data_directory: Path, output_directory: Path) -> None:
    if not any(data_directory.glob("*.db")):
        raise UserError(f"{data_directory} contains no database. Start the service first.")
    if output_directory.exists() or _is_inside(output_directory, data_directory):
        raise UserError(f"Give --out a new directory outside {data_directory}.")
    with write_directory_atomically(output_directory) as temporary_directory:
        _copy_data(data_directory, temporary_directory)
        if (tokens_path := data_directory / TOKENS_FILE_NAME).exists():
            shutil.copy2(tokens_path, temporary_directory / INACTIVE_TOKENS_FILE_NAME)


def restore_backup(backup_directory: Path, data_directory: Path, *, with_tokens: bool) -> Path:
    """Returns the subdirectory into which the previous contents were moved, if there were any."""
    if not (backup_directory / JOURNAL_FILE_NAME).is_file():
        raise UserError(f"{backup_directory} has no {JOURNAL_FILE_NAME}, so it is not a backup.")
    if backup_directory.resolve() == data_directory.resolve():
        raise UserError(f"{backup_directory} is the data directory itself. Give a backup.")
    tokens_path = _find_tokens_to_restore(backup_directory, data_directory) if with_tokens else None
    replaced_directory = data_directory / f"replaced-{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}"
    with (
        lock_data_directory(data_directory),
        write_directory_atomically(data_directory) as temporary_directory,
    ):
        _copy_data(backup_directory, temporary_directory)
        try:
            asyncio.run(_open_databases(temporary_directory))
        except UserError as error:
            message = str(error).replace(str(temporary_directory), str(backup_directory))
            raise UserError(f"The backup cannot be restored. {message}") from error
        detail = f"from {backup_directory.absolute()}"
        if tokens_path:
            shutil.copy2(tokens_path, temporary_directory / TOKENS_FILE_NAME)
            names = [user.name for user in Tokens(temporary_directory).load_users().values()]
            detail += f", with the tokens of: {', '.join(names)}"
        append_audit_entry(temporary_directory, "restore", detail=detail)
        for entry in list(data_directory.iterdir()):
            if not any(map(entry.match, _LOCAL_PATTERNS)):
                replaced_directory.mkdir(exist_ok=True)
                entry.move_into(replaced_directory)
    return replaced_directory


def _find_tokens_to_restore(backup_directory: Path, data_directory: Path) -> Path:
    if (data_directory / TOKENS_FILE_NAME).exists():
        raise UserError(
            f"{data_directory} has a {TOKENS_FILE_NAME}, which is newer than the backup's. "
            "Omit --tokens to keep it."
        )
    # Release 0.1.0 backed the file up under its active name.
    for name in (INACTIVE_TOKENS_FILE_NAME, TOKENS_FILE_NAME):
        if (backup_directory / name).exists():
            return backup_directory / name
    raise UserError(f"{backup_directory} has no tokens. Omit --tokens.")


def _copy_data(source_directory: Path, target_directory: Path) -> None:
    for path in sorted(source_directory.glob("*.db")):
        if any(map(path.match, _LOCAL_PATTERNS)):
            continue
        if not path.stat().st_size:
            raise CorruptionError(path, "truncated to 0 bytes")
        with open_read_only(path) as connection:
            if path.name == JOURNAL_FILE_NAME:
                verify_integrity(connection, path)
            connection.execute("PRAGMA query_only=OFF")
            connection.execute("VACUUM INTO ?", (str(target_directory / path.name),))
    top_level_patterns = shutil.ignore_patterns("*.db", "*.db-*", *_LOCAL_PATTERNS)
    nested_patterns = shutil.ignore_patterns(".partial-*")

    def find_excluded_names(directory: str, names: list[str]) -> set[str]:
        is_top_level = Path(directory) == source_directory
        return (top_level_patterns if is_top_level else nested_patterns)(directory, names)

    shutil.copytree(
        source_directory, target_directory, ignore=find_excluded_names, dirs_exist_ok=True
    )


async def _open_databases(directory: Path) -> None:
    for database_type in (Journal, History):
        with closing(database_type(directory)) as database:
            await database.open()


def _is_inside(path: Path, directory: Path) -> bool:
    return path.resolve().is_relative_to(directory.resolve())
