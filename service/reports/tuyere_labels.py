"""Reads the table of labelled events that `evaluate tuyere` scores against."""

import math
from dataclasses import dataclass
from pathlib import Path

from core.errors import UserError
from drivers.tables.table import read_table
from inference.alarms import AlarmKind
from inference.tuyere.detection import discover_detectors

COLUMNS = ("video", "kind", "start_s", "end_s")


@dataclass(frozen=True)
class LabelledEvent:
    kind: AlarmKind
    start_s: float | None
    """None if it is somewhere in the video, at an unknown time."""
    end_s: float
    row_name: str
    """The file and line, for messages."""


def read_event_labels(path: Path) -> dict[Path, list[LabelledEvent]]:
    """Each video's events. A video that has only rows without a kind has none."""
    table = read_table(path, as_text=True)
    names, kinds = (table.get_text(name) for name in COLUMNS[:2])
    starts_s, ends_s = (table.get_numbers(name, strict=True).tolist() for name in COLUMNS[2:])
    known_kinds = {detector.kind.value: detector.kind for detector in discover_detectors()}
    events: dict[Path, list[LabelledEvent]] = {}
    for row, (name, kind_text, start_s, end_s) in enumerate(
        zip(names, kinds, starts_s, ends_s, strict=True)
    ):
        row_name = table.describe_row(row)
        video = (path.parent / name.strip().replace("\\", "/")).resolve()
        if not video.is_file():
            raise UserError(
                f"{row_name}: no video {name!r}. Give its path relative to {path.name}."
            )
        video_events = events.setdefault(video, [])
        if (kind := "-".join(kind_text.lower().replace("_", " ").split())) in ("", "normal"):
            continue
        if kind not in known_kinds:
            raise UserError(
                f"{row_name}: {kind_text!r} is not an alarm kind. Use {', '.join(known_kinds)}, "
                "or leave it empty for normal operation."
            )
        if start_s < 0 or end_s < start_s or end_s < 0:
            raise UserError(f"{row_name}: start_s must be 0 or more, and no later than end_s.")
        video_events.append(
            LabelledEvent(
                known_kinds[kind],
                None if math.isnan(start_s) else start_s,
                math.inf if math.isnan(end_s) else end_s,
                row_name,
            )
        )
    if not events:
        raise UserError(f"{path} has no rows. List each video under {','.join(COLUMNS)}.")
    return events
