"""Alarm clips with operators' verdicts, as the input of `steelsight evaluate tuyere`."""

import io
import math
import zipfile
from collections import defaultdict
from collections.abc import Buffer, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import StreamingResponse

from inference.alarms import AlarmKind
from service.alarms.records import Alarm
from service.api.common import RuntimeDependency
from service.api.csv_response import format_csv
from service.api.time_range import build_span
from service.store.data_directory import get_clip_path

MAX_ALARM_COUNT = 10_000
CLIP_BEFORE, CLIP_AFTER = timedelta(seconds=20), timedelta(seconds=10)

router = APIRouter(prefix="/v1", tags=["alarms"])


@router.get(
    "/labelled-clips.zip",
    response_class=StreamingResponse,
    responses={200: {"content": {"application/zip": {}}}},
)
async def export_labelled_clips(
    runtime: RuntimeDependency,
    start: datetime | None = None,
    end: datetime | None = None,
    source: str | None = None,
) -> StreamingResponse:
    """The clips of the alarms that have a verdict, and their `labels.csv`."""
    span = build_span(start, end, default_s=math.inf)
    alarms = await runtime.journal.find_alarms(
        span.start_ms / 1000, span.end_ms / 1000, MAX_ALARM_COUNT, source=source
    )
    return StreamingResponse(
        generate_archive(alarms, runtime.plant.server.data_dir),
        media_type="application/zip",
        headers={"content-disposition": 'attachment; filename="steelsight-labelled-clips.zip"'},
    )


def generate_archive(alarms: Sequence[Alarm], data_directory: Path) -> Iterator[bytes]:
    """A ZIP file in chunks, with at most one clip in memory."""
    sink = _ChunkSink()
    rows: list[tuple[str, str, None, None]] = []
    with zipfile.ZipFile(sink, "w") as archive:
        for alarm, kinds in _label_clips(alarms):
            name = f"{alarm.source}-{alarm.raised:%Y%m%dT%H%M%SZ}-{alarm.id}.mp4"
            # Retention may have deleted the clip.
            with suppress(FileNotFoundError):
                archive.write(get_clip_path(data_directory, alarm.id), f"clips/{name}")
                rows += [(f"clips/{name}", kind, None, None) for kind in kinds]
            yield sink.pop_bytes()
        archive.writestr("labels.csv", format_csv(("video", "kind", "start_s", "end_s"), rows))
    yield sink.pop_bytes()


def _label_clips(alarms: Sequence[Alarm]) -> Iterator[tuple[Alarm, list[str]]]:
    """Each judged alarm with the kinds that its clip shows; an empty kind means normal."""
    by_source = defaultdict(list)
    for alarm in alarms:
        if alarm.kind != AlarmKind.SIGNAL_FAULT:
            by_source[alarm.source].append(alarm)
    for source_alarms in by_source.values():
        for alarm in (alarm for alarm in source_alarms if alarm.clip and alarm.verdict):
            start, end = alarm.raised - CLIP_BEFORE, alarm.raised + CLIP_AFTER
            shown = [a for a in source_alarms if a.raised <= end and (a.ended or end) >= start]
            if true_kinds := sorted({a.kind.value for a in shown if a.verdict == "true"}):
                yield alarm, true_kinds
            # A clip is normal only if every alarm in it was judged false.
            elif all(other.verdict for other in shown):
                yield alarm, [""]


class _ChunkSink(io.RawIOBase):
    """Not seekable, so `zipfile` never revisits what has been sent."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def write(self, data: Buffer, /) -> int:
        self._chunks.append(chunk := bytes(data))
        return len(chunk)

    def pop_bytes(self) -> bytes:
        chunks, self._chunks = self._chunks, []
        return b"".join(chunks)
