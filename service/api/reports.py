"""The shift report."""

import asyncio
import time
from datetime import UTC, datetime, tzinfo
from functools import partial
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse

from core.errors import UserError
from service.api.common import RuntimeDependency
from service.api.csv_response import ByteOrderMark, build_csv_response
from service.api.time_range import build_span
from service.shift_report.builder import build_report, list_report_sources, read_source_history
from service.shift_report.records import ShiftReport
from service.shift_report.rendering import CSV_HEADER, list_csv_rows, render_html
from service.store.history_queries import Span

DEFAULT_DURATION_S = 8 * 3600
MAX_SPAN_DAYS = 7

router = APIRouter(prefix="/v1/reports", tags=["reports"])


@router.get(
    "/shift",
    response_model=ShiftReport,
    responses={200: {"content": {"text/html": {}, "text/csv": {}}}},
)
async def get_shift_report(
    runtime: RuntimeDependency,
    request: Request,
    start: datetime | None = None,
    end: datetime | None = None,
    format: Literal["html", "csv", "json"] = "html",
    timezone: Annotated[str, Query(max_length=64, examples=["Asia/Shanghai"])] = "UTC",
    bom: ByteOrderMark = None,
) -> Response:
    """By default, the last 8 hours.

    `timezone` is that of the page's times, and of a `start` or `end` that has no offset.
    """
    time_zone = _load_time_zone(timezone)
    start, end = (t and t.replace(tzinfo=t.tzinfo or time_zone) for t in (start, end))
    span = build_span(start, end, default_s=DEFAULT_DURATION_S, max_days=MAX_SPAN_DAYS)
    now_ms = int(time.time() * 1000)
    if span.start_ms > now_ms:
        raise UserError("start is in the future. Check its time zone.")
    span = Span(span.start_ms, min(span.end_ms, now_ms))

    await runtime.history.flush_briefly()
    configured = [(source.collection, source_id) for source_id, source in runtime.sources.items()]
    histories = []
    for source in await runtime.history.read(partial(list_report_sources, configured)):
        if await request.is_disconnected():
            return Response()
        histories.append(
            await runtime.history.read_bulk(partial(read_source_history, *source, span))
        )
    report = await build_report(runtime, span, histories)
    if format == "json":
        return Response(report.model_dump_json(), media_type="application/json")
    if format == "csv":
        rows = list_csv_rows(report)
        return await asyncio.to_thread(build_csv_response, CSV_HEADER, rows, "shift", span, bom)
    return HTMLResponse(await asyncio.to_thread(render_html, report, time_zone))


def _load_time_zone(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except LookupError, ValueError, OSError:
        raise UserError(f"timezone {name!r} is unknown. Give one such as Asia/Shanghai.") from None
