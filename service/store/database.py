"""One SQLite file, written by one thread, so that a slow disk never blocks the event loop."""

import asyncio
import logging
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from core.errors import UserError
from core.files import write_file_atomically

type Job[Result] = Callable[[sqlite3.Connection], Result]

log = logging.getLogger(__name__)


class StorageError(UserError):
    """The disk is full or failing. The service keeps running."""


class CorruptionError(StorageError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(
            f"{path} is damaged ({cause}). Stop the service and run `steelsight restore` with a "
            "backup, or move the file away to start without its contents."
        )


class Database:
    def __init__(self, path: Path, migrations: Sequence[str], pragmas: str) -> None:
        """`migrations[n]` upgrades the schema from version n to n + 1. The list is append-only."""
        self.path = path
        self.fault: str | None = None
        """The error of the last write, until one succeeds."""
        self._migrations = migrations
        self._pragmas = pragmas
        self._connection: sqlite3.Connection | None = None
        self._writer = ThreadPoolExecutor(1, thread_name_prefix=f"write-{path.stem}")
        self._readers = ThreadPoolExecutor(2, thread_name_prefix=f"read-{path.stem}")
        self._bulk_reader = ThreadPoolExecutor(1, thread_name_prefix=f"export-{path.stem}")

    async def open(self) -> None:
        """Raises UserError for a corrupt or newer file. A full disk only sets `fault`."""
        try:
            await self.write(self._verify_contents)
        except CorruptionError:
            raise
        except StorageError as error:
            # A missing table or column, or text that is not UTF-8, has no error code of its own.
            cause = error.__cause__
            if (
                isinstance(cause, sqlite3.Error)
                and _get_primary_code(cause) <= sqlite3.SQLITE_ERROR
            ):
                raise CorruptionError(self.path, cause) from error

    async def write[Result](self, job: Job[Result]) -> Result:
        """Run `job` in one transaction."""
        return await asyncio.wrap_future(self._writer.submit(self._run_write, job))

    def write_blocking[Result](self, job: Job[Result]) -> Result:
        return self._writer.submit(self._run_write, job).result()

    async def read[Result](self, job: Job[Result]) -> Result:
        return await asyncio.wrap_future(self._readers.submit(self._run_read, job))

    async def read_bulk[Result](self, job: Job[Result]) -> Result:
        """For exports and reports, which have their own thread so that `read` never waits."""
        return await asyncio.wrap_future(self._bulk_reader.submit(self._run_read, job))

    def close(self) -> None:
        self._readers.shutdown(cancel_futures=True)
        self._bulk_reader.shutdown(cancel_futures=True)
        self._writer.submit(self._disconnect)
        self._writer.shutdown()

    def _verify_contents(self, connection: sqlite3.Connection) -> None:
        """Called by `open`. Raises CorruptionError."""

    def _run_write[Result](self, job: Job[Result]) -> Result:
        try:
            with _translate_errors("write", self.path):
                self._connection = self._connection or self._connect()
                changes_before = self._connection.total_changes
                with self._connection:
                    result = job(self._connection)
        except StorageError as error:
            if str(error) != self.fault:
                log.error("%s", error)
            self.fault = str(error)
            raise
        if self._connection.total_changes > changes_before:
            self.fault = None
        return result

    def _run_read[Result](self, job: Job[Result]) -> Result:
        with open_read_only(self.path) as connection:
            return job(connection)

    def _connect(self) -> sqlite3.Connection:
        if not self.path.exists():
            self._create_file()
        # SQLite would initialise a file this short as a new database.
        if (size := self.path.stat().st_size) < 512:
            raise CorruptionError(self.path, f"truncated to {size} bytes")
        connection = sqlite3.connect(self.path)
        try:
            connection.executescript(self._pragmas)
            self._migrate_schema(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _create_file(self) -> None:
        """Atomic, so that an empty file always means truncation."""
        # SQLite would replay the logs of a database that was moved away.
        for suffix in ("-wal", "-shm", "-journal"):
            self.path.with_name(self.path.name + suffix).unlink(missing_ok=True)
        with (
            write_file_atomically(self.path) as temporary_path,
            closing(sqlite3.connect(temporary_path)) as connection,
        ):
            self._migrate_schema(connection)

    def _migrate_schema(self, connection: sqlite3.Connection) -> None:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > len(self._migrations):
            raise UserError(f"{self.path} was written by a later release. Upgrade Steelsight.")
        for new_version, script in enumerate(self._migrations[version:], start=version + 1):
            connection.executescript(f"BEGIN; {script}; PRAGMA user_version={new_version}; COMMIT")

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()


@contextmanager
def open_read_only(path: Path) -> Iterator[sqlite3.Connection]:
    """Usable from any process, while the service runs. Errors become StorageError."""
    # mode=ro could not roll back the journal of a crashed writer.
    uri = f"{path.absolute().as_uri()}?mode=rw"
    with _translate_errors("read", path), closing(sqlite3.connect(uri, uri=True)) as connection:
        connection.execute("PRAGMA query_only=ON")
        yield connection


def verify_integrity(connection: sqlite3.Connection, path: Path) -> None:
    """Reads the whole file."""
    (result,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
    if result != "ok":
        raise CorruptionError(path, " ".join(result.split()))


@contextmanager
def _translate_errors(operation: str, path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, UnicodeError, OSError) as error:
        is_corrupt = _get_primary_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        if is_corrupt or isinstance(error, UnicodeDecodeError):
            raise CorruptionError(path, error) from error
        raise StorageError(f"Cannot {operation} {path.name}: {error}") from error


def _get_primary_code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
