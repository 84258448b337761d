"""Alarms, the audit trail and adaptive state. Each write is synchronous."""

import getpass
import json
import logging
import os
import sqlite3
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

from service.alarms.records import Alarm, AuditEntry
from service.store.database import CorruptionError, Database, StorageError, verify_integrity

FILE_NAME = "steelsight.db"
_MIGRATIONS = [
    """
    CREATE TABLE alarms (
        id TEXT PRIMARY KEY, source TEXT NOT NULL, raised_s REAL NOT NULL, cleared_s REAL,
        listed INTEGER NOT NULL, record TEXT NOT NULL
    );
    CREATE INDEX alarms_by_time ON alarms (raised_s);
    CREATE INDEX alarms_listed ON alarms (raised_s) WHERE listed;
    CREATE TABLE audit (time_s REAL NOT NULL, source TEXT, alarm TEXT, record TEXT NOT NULL);
    CREATE INDEX audit_by_time ON audit (time_s);
    CREATE TABLE state (key TEXT PRIMARY KEY, value TEXT NOT NULL)
    """,
    # A CRC-32 of the JSON. It is NULL in rows of format 1, and after an edit by SQL, which is
    # deliberate and therefore not corruption.
    ";".join(
        f"""ALTER TABLE {table} ADD COLUMN checksum INTEGER;
        CREATE TRIGGER {table}_edited AFTER UPDATE OF {column} ON {table}
        BEGIN UPDATE {table} SET checksum = NULL WHERE rowid = new.rowid; END"""
        for table, column in (("alarms", "record"), ("audit", "record"), ("state", "value"))
    ),
]
# A rollback journal, because a write-ahead log cannot even be read on a full disk.
_PRAGMAS = "PRAGMA journal_mode=TRUNCATE; PRAGMA synchronous=FULL"
MAX_RECORDS = 1_000_000
_PRUNE_BATCH_SIZE = 100
_SELECT_ALARMS = "SELECT CAST(record AS BLOB), checksum FROM alarms"

log = logging.getLogger(__name__)


class Journal(Database):
    def __init__(self, data_directory: Path) -> None:
        super().__init__(data_directory / FILE_NAME, _MIGRATIONS, _PRAGMAS)

    async def open(self) -> None:
        is_missing = not self.path.exists() and self.path.with_name("history.db").exists()
        await super().open()
        if is_missing and self.fault is None:
            detail = f"{self.path} was missing. Alarms, baselines and the audit trail start empty."
            log.warning("%s", detail)
            entry = AuditEntry(time=datetime.now(UTC), user="system", action="reset", detail=detail)
            with suppress(StorageError):
                await self.save([], [entry], {})

    async def save(
        self, alarms: Iterable[Alarm], audit: Iterable[AuditEntry], state: Mapping[str, Any]
    ) -> None:
        def insert_records(connection: sqlite3.Connection) -> None:
            connection.executemany(
                "INSERT OR REPLACE INTO alarms VALUES (?, ?, ?, ?, ?, ?, ?)",
                map(_build_alarm_row, alarms),
            )
            _insert_audit_entries(connection, audit)
            connection.executemany(
                "INSERT OR REPLACE INTO state VALUES (?, ?, ?)",
                [(key, *_add_checksum(json.dumps(value))) for key, value in state.items()],
            )

        await self.write(insert_records)

    async def read_state(self) -> dict[str, Any]:
        return await self.read(self._select_state)

    async def read_listed_alarms(self) -> list[Alarm]:
        return await self.read(self._select_listed_alarms)

    async def read_alarm(self, alarm_id: str) -> Alarm | None:
        return await self.read(
            lambda connection: next(self._select_alarms(connection, "id = ?", [alarm_id]), None)
        )

    async def find_alarms(
        self,
        start_s: float,
        end_s: float,
        limit: int,
        *,
        source: str | None = None,
        kind: str | None = None,
        text: str | None = None,
    ) -> list[Alarm]:
        """Alarms that were active in the range, newest first. Each word of `text` must occur."""
        condition = """raised_s <= ?2 AND (cleared_s IS NULL OR cleared_s >= ?1)
            AND (?3 IS NULL OR source = ?3) AND (?4 IS NULL OR instr(record, ?4))
            ORDER BY raised_s DESC"""
        words = _normalise_text(text or "").split()

        def is_match(alarm: Alarm) -> bool:
            return kind in (None, alarm.kind) and _contains_words(
                words,
                *(alarm.source, alarm.kind, alarm.kind.definition.label, alarm.priority),
                *(alarm.state, alarm.message, alarm.comment, alarm.acknowledged_by),
                *(alarm.verdict and f"{alarm.verdict} alarm", alarm.end_reason, alarm.ended_by),
            )

        def select_matches(connection: sqlite3.Connection) -> list[Alarm]:
            alarms = self._select_alarms(connection, condition, [start_s, end_s, source, kind])
            return list(islice(filter(is_match, alarms), limit))

        # A search may parse every record.
        return await (self.read_bulk if words else self.read)(select_matches)

    async def find_audit(
        self,
        start_s: float,
        end_s: float,
        limit: int,
        source: str | None,
        alarm: str | None,
        text: str | None = None,
    ) -> list[AuditEntry]:
        query = """SELECT CAST(record AS BLOB), checksum FROM audit WHERE time_s BETWEEN ?1 AND ?2
            AND (?3 IS NULL OR source = ?3) AND (?4 IS NULL OR alarm = ?4) ORDER BY time_s DESC"""
        words = _normalise_text(text or "").split()

        def select_matches(connection: sqlite3.Connection) -> list[AuditEntry]:
            entries = (
                self._parse_record("an audit entry", AuditEntry.model_validate_json, *row)
                for row in connection.execute(query, (start_s, end_s, source, alarm))
            )
            matches = (
                entry
                for entry in entries
                if _contains_words(words, entry.user, entry.action, entry.source, entry.detail)
            )
            return list(islice(matches, limit))

        return await (self.read_bulk if words else self.read)(select_matches)

    async def prune(self, before_s: float) -> None:
        """The age limit deletes one batch per call, in case the clock is years ahead."""

        def delete_expired(connection: sqlite3.Connection) -> None:
            for table, time_column, deletable in (
                ("alarms", "raised_s", "NOT listed"),
                ("audit", "time_s", 1),
            ):
                (row_count,) = connection.execute(f"SELECT count(*) FROM {table}").fetchone()
                expired = f"""SELECT rowid FROM {table} WHERE {deletable} AND {time_column} < ?
                    ORDER BY {time_column}"""
                connection.executemany(
                    f"DELETE FROM {table} WHERE rowid IN ({expired} LIMIT ?)",
                    [
                        (before_s, _PRUNE_BATCH_SIZE),
                        (float("inf"), max(0, row_count - MAX_RECORDS)),
                    ],
                )

        await self.write(delete_expired)

    def _verify_contents(self, connection: sqlite3.Connection) -> None:
        verify_integrity(connection, self.path)
        self._select_listed_alarms(connection)
        self._select_state(connection)

    def _select_state(self, connection: sqlite3.Connection) -> dict[str, Any]:
        rows = connection.execute("SELECT key, CAST(value AS BLOB), checksum FROM state")
        return {key: self._parse_record(f"the state {key}", json.loads, *row) for key, *row in rows}

    def _select_listed_alarms(self, connection: sqlite3.Connection) -> list[Alarm]:
        return list(self._select_alarms(connection, "listed ORDER BY raised_s", []))

    def _select_alarms(
        self, connection: sqlite3.Connection, condition: str, parameters: list[object]
    ) -> Iterator[Alarm]:
        for row in connection.execute(f"{_SELECT_ALARMS} WHERE {condition}", parameters):
            yield self._parse_record("an alarm record", Alarm.model_validate_json, *row)

    def _parse_record[Record](
        self, name: str, parse: Callable[[bytes], Record], content: bytes, checksum: int | None
    ) -> Record:
        try:
            if checksum is not None and checksum != zlib.crc32(content):
                raise CorruptionError(self.path, f"{name} fails its checksum")
            return parse(content)
        except ValueError, TypeError:
            raise CorruptionError(self.path, f"{name} cannot be parsed") from None


def append_audit_entry(
    data_directory: Path, action: str, source: str | None = None, detail: str = ""
) -> None:
    """Audit a command under the system user's name. The service may be running."""
    try:
        user = getpass.getuser()
    except OSError:
        user = f"uid {os.getuid()}"
    entry = AuditEntry(
        time=datetime.now(UTC), user=f"cli:{user}", action=action, source=source, detail=detail
    )
    with closing(Journal(data_directory)) as journal:
        journal.write_blocking(lambda connection: _insert_audit_entries(connection, [entry]))


def _insert_audit_entries(connection: sqlite3.Connection, entries: Iterable[AuditEntry]) -> None:
    connection.executemany(
        "INSERT INTO audit VALUES (?, ?, ?, ?, ?)",
        [
            (e.time.timestamp(), e.source, e.alarm, *_add_checksum(e.model_dump_json()))
            for e in entries
        ],
    )


def _build_alarm_row(alarm: Alarm) -> tuple[object, ...]:
    ended = alarm.ended
    times_s = alarm.raised.timestamp(), ended.timestamp() if ended else None
    return alarm.id, alarm.source, *times_s, alarm.listed, *_add_checksum(alarm.model_dump_json())


def _add_checksum(record: str) -> tuple[str, int]:
    return record, zlib.crc32(record.encode())


def _contains_words(words: list[str], *fields: str | None) -> bool:
    text = _normalise_text(" ".join(filter(None, fields))) if words else ""
    return all(word in text for word in words)


def _normalise_text(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
