"""Writes readings and signals to history.db, and enforces its retention limits."""

import asyncio
import json
import sqlite3
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from core.quality import Quality, Sample
from inference.alarms import Collection
from service.field_values import FieldPath, Scalar, iterate_stored_values
from service.live.status import Status
from service.store.database import Database, StorageError
from service.store.history_schema import (
    MIGRATIONS,
    PRAGMAS,
    QUALITIES,
    Kind,
    StoredField,
    add_field,
    find_series_id,
    read_fields,
)

MAX_BUFFERED_ROWS = 100_000
# SQLite allows 2,000 columns. Only years of renaming regions could reach this.
MAX_FIELDS_PER_SERIES = 1000
_PRUNE_SPAN_MS = 600_000
_SIGNAL_VALIDITY_MS = 2000
"""Signals are stored once a second, while the service runs."""


class _BufferedRow(NamedTuple):
    time_ms: int
    quality_code: int
    notes: str | None
    values: Mapping[FieldPath, Scalar | None]


class History(Database):
    def __init__(self, data_directory: Path) -> None:
        super().__init__(data_directory / "history.db", MIGRATIONS, PRAGMAS)
        self._buffer: deque[tuple[Kind, str, float, Status | Sample]] = deque(
            maxlen=MAX_BUFFERED_ROWS
        )
        self._references: deque[tuple[int, str, float | None, str]] = deque(
            maxlen=MAX_BUFFERED_ROWS
        )

    def add_status(self, collection: Collection, status: Status, time_s: float) -> None:
        """Buffer the fields whose `FieldSpec` is stored. `time_s` is Unix time."""
        self._buffer.append((collection, status.id, time_s, status))

    def add_signal(self, name: str, sample: Sample, time_s: float) -> None:
        self._buffer.append(("signals", name, time_s, sample))

    def add_reference(
        self, sensor_id: str, time_s: float, value: float | None, source: str
    ) -> None:
        """Replaces the one of the same sample time and `source`. A value of None deletes it."""
        self._references.append((round(time_s * 1000), sensor_id, value, source))

    async def flush(self) -> None:
        """Rows that cannot be written are dropped, so that a full disk cannot exhaust memory."""
        entries, references = list(self._buffer), list(self._references)
        self._buffer.clear()
        self._references.clear()

        def insert_entries(connection: sqlite3.Connection) -> None:
            rows_by_series = defaultdict[tuple[Kind, str], list[_BufferedRow]](list)
            for kind, name, time_s, record in entries:
                rows_by_series[kind, name].append(_build_row(time_s, record))
            for (kind, name), rows in rows_by_series.items():
                _insert_rows(connection, kind, name, rows)
            for reference in references:
                _write_reference(connection, *reference)

        await self.write(insert_entries)

    async def flush_briefly(self) -> None:
        """Before a query. It neither fails nor waits for a slow disk."""

        async def flush_or_drop() -> None:
            with suppress(StorageError):
                await self.flush()

        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.shield(flush_or_drop()), 0.5)

    async def prune(self, before_s: float, max_bytes: float) -> None:
        """The age limit deletes one short span per call, in case the clock is years ahead."""

        def delete_excess(connection: sqlite3.Connection) -> bool:
            return _get_used_bytes(connection) > max_bytes and _delete_oldest(connection, 1 << 62)

        await self.write(lambda connection: _delete_oldest(connection, int(before_s * 1000)))
        while await self.write(delete_excess):
            pass


def read_signal_at(
    connection: sqlite3.Connection, name: str, times_ms: Iterable[int]
) -> list[Sample]:
    """The signal's sample at each time. The cost does not grow with the time between them."""
    series_id = find_series_id(connection, "signals", name)
    query = """SELECT v0, quality FROM samples WHERE series = ? AND time_ms BETWEEN ? AND ?
        ORDER BY time_ms DESC LIMIT 1"""
    rows = (
        connection.execute(query, (series_id, time_ms - _SIGNAL_VALIDITY_MS, time_ms)).fetchone()
        for time_ms in times_ms
    )
    return [Sample(row[0], QUALITIES[row[1]]) if row else Sample(None, Quality.BAD) for row in rows]


def _build_row(time_s: float, record: Status | Sample) -> _BufferedRow:
    time_ms, quality_code = int(time_s * 1000), QUALITIES.index(record.quality)
    if isinstance(record, Sample):
        return _BufferedRow(time_ms, quality_code, None, {("value",): record.value})
    notes = {"reason": record.reason, "reason_codes": record.reason_codes}
    notes_json = json.dumps(notes, separators=(",", ":")) if any(notes.values()) else None
    return _BufferedRow(time_ms, quality_code, notes_json, dict(iterate_stored_values(record)))


def _insert_rows(
    connection: sqlite3.Connection, kind: Kind, name: str, rows: list[_BufferedRow]
) -> None:
    connection.execute("INSERT OR IGNORE INTO series (kind, name) VALUES (?, ?)", (kind, name))
    series_id = find_series_id(connection, kind, name)
    assert series_id is not None
    fields = {field.path: field for field in read_fields(connection, kind, series_id)}
    for row in rows:
        for path, value in row.values.items():
            if path not in fields and len(fields) < MAX_FIELDS_PER_SERIES:
                fields[path] = StoredField(path, len(fields), _get_value_type(value))
                add_field(connection, series_id, fields[path])
    columns = ", ".join(f"v{field.column_index}" for field in fields.values())
    connection.executemany(
        f"""INSERT OR REPLACE INTO {"samples" if kind == "signals" else "readings"}
        (series, time_ms, quality, notes, {columns}) VALUES (?, ?, ?, ?{", ?" * len(fields)})""",
        [(series_id, *row[:3], *map(row.values.get, fields)) for row in rows],
    )


def _write_reference(
    connection: sqlite3.Connection, time_ms: int, sensor_id: str, value: float | None, source: str
) -> None:
    key = (time_ms, sensor_id, source)
    query = "DELETE FROM sensor_references WHERE time_ms = ? AND sensor = ? AND source = ?"
    connection.execute(query, key)
    if value is not None:
        query = "INSERT INTO sensor_references (time_ms, sensor, source, value) VALUES (?, ?, ?, ?)"
        connection.execute(query, (*key, value))


def _get_value_type(value: Scalar | None) -> str:
    return "boolean" if isinstance(value, bool) else "text" if isinstance(value, str) else "number"


def _get_used_bytes(connection: sqlite3.Connection) -> int:
    query = """SELECT (page_count - freelist_count) * page_size
        FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    return int(connection.execute(query).fetchone()[0])


def _delete_oldest(connection: sqlite3.Connection, before_ms: int) -> bool:
    """Delete up to `_PRUNE_SPAN_MS` of rows older than `before_ms`. Return whether any existed."""
    (oldest_ms,) = connection.execute(
        """SELECT min(time_ms) FROM (
            SELECT (SELECT min(time_ms) FROM samples WHERE series = id) AS time_ms FROM series
            UNION ALL SELECT (SELECT min(time_ms) FROM readings WHERE series = id) FROM series
            UNION ALL SELECT min(time_ms) FROM sensor_references)"""
    ).fetchone()
    if oldest_ms is None or oldest_ms >= before_ms:
        return False
    cutoff_ms = min(before_ms, oldest_ms + _PRUNE_SPAN_MS)
    connection.execute("DELETE FROM sensor_references WHERE time_ms < ?", (cutoff_ms,))
    for table in ("samples", "readings"):
        connection.execute(
            f"DELETE FROM {table} WHERE series IN (SELECT id FROM series) AND time_ms < ?",
            (cutoff_ms,),
        )
    connection.execute(
        """DELETE FROM series WHERE NOT EXISTS (SELECT 1 FROM samples WHERE series = id)
        AND NOT EXISTS (SELECT 1 FROM readings WHERE series = id)"""
    )
    connection.execute("DELETE FROM fields WHERE series NOT IN (SELECT id FROM series)")
    return True
