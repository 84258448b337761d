"""The tables of history.db.

`readings` has one value column for each field of its widest series, and `fields` maps each
series' field paths to those columns. `samples` holds the signals, and the readings of format 1,
which stay there until they expire. The migration therefore copies no row.
"""

import json
import sqlite3
from dataclasses import dataclass
from typing import Literal

from core.quality import Quality
from service.field_values import FieldPath

Kind = Literal["tuyeres", "strands", "soft-sensors", "signals"]

LEADING_FIELDS: dict[Kind, tuple[str, ...]] = {
    "tuyeres": ("coal_area_px", "threshold_px", "plume_share", "brightness", "blocked"),
    "strands": ("surface_k", "uncertainty_k", "transmittance", "scale_fraction", "best_estimate_k"),
    "soft-sensors": ("prediction", "low", "high"),
    "signals": ("value",),
}
"""The columns of format 1, which also lead the CSV. The first is the primary value. Frozen."""
QUALITIES = (Quality.GOOD, Quality.UNCERTAIN, Quality.BAD)
"""By stored code."""

# The primary keys cluster rows by series and time, so that a trend is one range scan.
MIGRATIONS = [
    """
    CREATE TABLE series (id INTEGER PRIMARY KEY, kind TEXT, name TEXT, UNIQUE (kind, name));
    CREATE TABLE samples (
        series INTEGER, time_ms INTEGER, quality INTEGER NOT NULL, v0, v1, v2, v3, v4, notes TEXT,
        PRIMARY KEY (series, time_ms)
    ) WITHOUT ROWID
    """,
    """
    CREATE TABLE fields (
        series INTEGER, column_index INTEGER, path TEXT NOT NULL, type TEXT NOT NULL,
        PRIMARY KEY (series, column_index)
    ) WITHOUT ROWID;
    CREATE TABLE readings (
        series INTEGER, time_ms INTEGER, quality INTEGER NOT NULL, notes TEXT, v0, v1, v2, v3, v4,
        PRIMARY KEY (series, time_ms)
    ) WITHOUT ROWID;
    CREATE TABLE sensor_references (
        time_ms INTEGER, sensor TEXT, value REAL NOT NULL, source TEXT NOT NULL,
        PRIMARY KEY (time_ms, sensor, source)
    ) WITHOUT ROWID
    """,
]
PRAGMAS = "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA journal_size_limit=8388608"


@dataclass(frozen=True, slots=True)
class StoredField:
    path: FieldPath
    column_index: int
    type: str
    """`boolean`, `number` or `text`."""


def find_series_id(connection: sqlite3.Connection, kind: Kind, name: str) -> int | None:
    query = "SELECT id FROM series WHERE kind = ? AND name = ?"
    row = connection.execute(query, (kind, name)).fetchone()
    return row[0] if row else None


def read_fields(
    connection: sqlite3.Connection, kind: Kind, series_id: int | None
) -> list[StoredField]:
    """The series' fields, in column order."""
    leading = [
        StoredField((name,), index, "boolean" if name == "blocked" else "number")
        for index, name in enumerate(LEADING_FIELDS[kind])
    ]
    query = "SELECT path, column_index, type FROM fields WHERE series = ? ORDER BY column_index"
    return leading + [
        StoredField(tuple(json.loads(path)), index, value_type)
        for path, index, value_type in connection.execute(query, (series_id,))
    ]


def add_field(connection: sqlite3.Connection, series_id: int, field: StoredField) -> None:
    connection.execute(
        "INSERT INTO fields VALUES (?, ?, ?, ?)",
        (series_id, field.column_index, json.dumps(field.path), field.type),
    )
    column = f"v{field.column_index}"
    query = "SELECT 1 FROM pragma_table_info('readings') WHERE name = ?"
    if not connection.execute(query, (column,)).fetchone():
        # SQLite changes only the schema, whatever the table's size.
        connection.execute(f"ALTER TABLE readings ADD COLUMN {column}")
