"""The record and the temperature map of each cut billet."""

import asyncio
import io
import math
from datetime import UTC, datetime
from typing import Annotated, Literal

import numpy as np
from fastapi import APIRouter, HTTPException, Query, Response
from numpy.typing import NDArray
from pydantic_core import to_json

from service.api.common import RuntimeDependency, describe_problems
from service.api.csv_response import CSV_RESPONSE, ByteOrderMark, build_csv_response
from service.api.pictures import MEDIA_TYPES, Kelvin, parse_colour_range
from service.api.time_range import build_span
from service.billets.records import Billet, BilletRecord
from service.billets.store import BilletQuery
from service.billets.surface import ROW_PITCH_MM
from service.live.runtime import PlantRuntime

MAX_RECORD_COUNT = 10_000
PNG_MM_PER_PX = 5.0
# So that an even billet's noise does not fill the colour map.
MIN_COLOUR_RANGE_K = 20.0

Text = Annotated[str | None, Query(max_length=200)]

router = APIRouter(prefix="/v1/billets", tags=["billets"], responses=describe_problems(404))


@router.get("", response_model=list[BilletRecord], responses=CSV_RESPONSE)
async def list_billets(
    runtime: RuntimeDependency,
    strand: Text = None,
    heat: Text = None,
    start: datetime | None = None,
    end: datetime | None = None,
    outside_limits: bool | None = None,
    limit: Annotated[int, Query(ge=1, le=MAX_RECORD_COUNT)] = 1000,
    format: Literal["json", "csv"] = "json",
    bom: ByteOrderMark = None,
) -> Response:
    """Newest first. `heat` matches in any case: exactly, or else as part of a heat."""
    span = build_span(start, end or datetime(9000, 1, 1, tzinfo=UTC), default_s=math.inf)
    query = BilletQuery(
        start_s=span.start_ms / 1000,
        end_s=span.end_ms / 1000,
        strand=strand or None,
        heat=heat,
        outside_limits=outside_limits,
        limit=limit,
    )
    records = await runtime.billets.find_records(query)
    if format == "json":
        return Response(await asyncio.to_thread(to_json, records), media_type="application/json")
    return await asyncio.to_thread(
        lambda: build_csv_response(*_tabulate_records(records), "billets", span, bom)
    )


@router.get("/{id}")
async def get_billet(runtime: RuntimeDependency, id: str) -> BilletRecord:
    return (await _get_billet_or_404(runtime, id)).record


@router.get(
    "/{id}/map.{format}",
    response_class=Response,
    responses={200: {"content": {MEDIA_TYPES[name]: {} for name in ("png", "npy", "json")}}},
)
async def get_billet_map(
    runtime: RuntimeDependency,
    id: str,
    format: Literal["png", "npy", "json"],
    low_k: Kelvin = None,
    high_k: Kelvin = None,
) -> Response:
    """Kelvin of scale-free steel. Arrays have a row for each 10 mm from the head, and NaN or null
    where unknown. The PNG has the head at the left, and square pixels of `x-mm-per-px`."""
    range_k = parse_colour_range(low_k, high_k)
    billet = await _get_billet_or_404(runtime, id)
    if billet.map_k is None:
        raise HTTPException(404, f"Billet {id} has no map: none was measured, or it has expired.")
    width_mm = billet.record.width_mm or ROW_PITCH_MM * billet.map_k.shape[1]
    headers = {"x-quality": billet.record.quality.value}
    if format == "png":
        range_k = range_k or _select_colour_range(billet.map_k)
        headers |= {
            "x-low-k": f"{range_k[0]:.1f}",
            "x-high-k": f"{range_k[1]:.1f}",
            "x-mm-per-px": f"{PNG_MM_PER_PX:g}",
        }
        content = await asyncio.to_thread(_render_png, billet.map_k, width_mm, range_k)
    else:
        content = await asyncio.to_thread(_encode_array, billet.map_k, width_mm, format)
    return Response(content, media_type=MEDIA_TYPES[format], headers=headers)


async def _get_billet_or_404(runtime: PlantRuntime, billet_id: str) -> Billet:
    if billet := await runtime.billets.get_billet(billet_id):
        return billet
    raise HTTPException(404, f"There is no billet {billet_id!r}.")


def _tabulate_records(records: list[BilletRecord]) -> tuple[list[str], list[list[object]]]:
    names = [name for name in BilletRecord.model_fields if name != "regions_k"]
    regions = sorted({region for record in records for region in record.regions_k})
    rows = [
        [*map(record.model_dump(mode="json").get, names), *map(record.regions_k.get, regions)]
        for record in records
    ]
    return [*names, *(f"regions_k.{region}" for region in regions)], rows


def _select_colour_range(map_k: NDArray[np.float32]) -> tuple[float, float]:
    low_k, high_k = float(np.nanmin(map_k)), float(np.nanmax(map_k))
    margin_k = max(0.0, MIN_COLOUR_RANGE_K - (high_k - low_k)) / 2
    return low_k - margin_k, high_k + margin_k


def _render_png(map_k: NDArray[np.float32], width_mm: float, range_k: tuple[float, float]) -> bytes:
    # Imported here, so that a service which renders no map does not hold OpenCV in memory.
    import cv2

    from inference.billet.colour_map import apply_colour_map

    size_px = (
        round(len(map_k) * ROW_PITCH_MM / PNG_MM_PER_PX),
        max(1, round(width_mm / PNG_MM_PER_PX)),
    )
    image = apply_colour_map(np.ascontiguousarray(map_k.T), *range_k)
    scaled = cv2.resize(image, size_px, interpolation=cv2.INTER_NEAREST_EXACT)
    return cv2.imencode(".png", scaled)[1].tobytes()


def _encode_array(map_k: NDArray[np.float32], width_mm: float, format: str) -> bytes:
    if format == "npy":
        np.save(file := io.BytesIO(), map_k)
        return file.getvalue()
    temperatures_k = map_k.astype(float).round(1).tolist()
    body = {"row_pitch_mm": ROW_PITCH_MM, "width_mm": width_mm, "temperatures_k": temperatures_k}
    return to_json(body, inf_nan_mode="null")
