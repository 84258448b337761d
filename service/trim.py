"""The inputs and the output of `steelsight trim`."""

import os
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit
from numpy.typing import NDArray

from core.errors import UserError
from core.files import write_file_atomically
from core.quality import Quality
from inference.billet.reading import StrandReading
from service.store.database import open_read_only
from service.store.history_queries import SeriesReader, Span

MAX_SPAN_S = 7 * 86_400

type Rows = NDArray[np.float64]
"""One row per good reading: its time in seconds, and its temperature without the trim."""


def read_stored_temperatures(
    data_dir: Path, strand_id: str, region: str | None, start_s: float, end_s: float
) -> Rows:
    """From the history database, which the service may be writing."""
    path = data_dir / "history.db"
    if not path.exists():
        raise UserError(
            f"{path} does not exist. Run the service while the pyrometer logs, or give --recording."
        )
    if end_s - start_s > MAX_SPAN_S:
        raise UserError("The pyrometer's log spans over 7 days. Keep the part of steady casting.")
    value_path = ("regions_k", region) if region else ("surface_k",)
    span = Span(int(start_s * 1000) - 5000, int(end_s * 1000) + 5000)
    with open_read_only(path) as connection:
        reader = SeriesReader(connection, "strands", strand_id, span, (value_path[0], "trim_k"))
        rows = reader.read_rows(10 * MAX_SPAN_S)
    values = (
        (row.time_ms / 1000, row.values.get(value_path), row.values.get(("trim_k",)))
        for row in rows
        if row.quality == Quality.GOOD
    )
    return _subtract_trim(values)


def list_reading_temperatures(readings: Iterable[StrandReading], region: str | None) -> Rows:
    return _subtract_trim(
        (r.time_s, (r.regions_k or {}).get(region) if region else r.surface_k, r.trim_k)
        for r in readings
        if r.quality == Quality.GOOD
    )


def format_time(time_s: float) -> str:
    return datetime.fromtimestamp(time_s, UTC).isoformat(timespec="seconds")


def update_strand_table(plant_file: Path, strand_id: str, keys: Mapping[str, object]) -> None:
    """Set `keys`, and keep the file's comments, layout and permissions."""
    path = plant_file.resolve()
    document = tomlkit.parse(path.read_bytes().decode("utf-8-sig"))
    tables: Any = document["strand"]
    next(table for table in tables if table["id"] == strand_id).update(keys)
    stat = path.stat()
    with write_file_atomically(path) as scratch:
        # The file may hold passwords, and the service may run as another user.
        scratch.touch(mode=0o600)
        scratch.write_bytes(tomlkit.dumps(document).encode())
        os.chown(scratch, stat.st_uid, stat.st_gid)
        scratch.chmod(stat.st_mode)


def _subtract_trim(rows: Iterable[tuple[float, object, object]]) -> Rows:
    """A reading that does not state its trim, as those of release 0.1.0, is omitted."""
    return np.array(
        [
            (time_s, value_k - trim_k)
            for time_s, value_k, trim_k in rows
            if isinstance(value_k, float | int) and isinstance(trim_k, float | int)
        ]
    ).reshape(-1, 2)
