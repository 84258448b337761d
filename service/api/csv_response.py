"""CSV downloads, with a file name and an encoding that Excel recognises."""

import io
import re
import time
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Query, Response

from service.csv_export import write_rows
from service.store.history_queries import Span

CSV_RESPONSE: dict[int | str, dict[str, Any]] = {200: {"content": {"text/csv": {}}}}
ByteOrderMark = Annotated[
    bool | None,
    Query(description="Start CSV with a byte order mark. By default, unless it is all ASCII."),
]


def build_csv_response(
    header: Sequence[str],
    rows: Iterable[Iterable[object]],
    name: str,
    span: Span | None = None,
    bom: bool | None = None,
) -> Response:
    content = encode_csv(format_csv(header, rows), bom)
    return Response(content, media_type="text/csv", headers=build_download_headers(name, span))


def format_csv(header: Sequence[str] | None, rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    write_rows(text, header, rows)
    return text.getvalue()


def encode_csv(text: str, bom: bool | None) -> bytes:
    """Without the mark, Excel decodes UTF-8 in the system's code page."""
    return text.encode("utf-8-sig" if (not text.isascii() if bom is None else bom) else "utf-8")


def build_download_headers(name: str, span: Span | None) -> dict[str, str]:
    """The file name has the span's bounds. An open start is omitted, and an open end is now."""
    now_ms = int(time.time() * 1000)
    times_ms = [span.start_ms, min(span.end_ms, max(now_ms, span.start_ms))] if span else [now_ms]
    stamps = [f"{datetime.fromtimestamp(t / 1000, UTC):%Y%m%dT%H%MZ}" for t in times_ms if t > 0]
    file_name = "-".join(["steelsight", re.sub(r"[^\w.-]+", "_", name)[:64], *stamps]) + ".csv"
    ascii_name = re.sub(r"[^ -~]", "_", file_name)
    disposition = f"attachment; filename=\"{ascii_name}\"; filename*=UTF-8''{quote(file_name)}"
    return {"content-disposition": disposition}
