"""Fields and live images. A worker renders them on request."""

from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Response

from core.errors import UserError
from core.quality import Quality
from service.api.common import RuntimeDependency, describe_problems, get_member
from service.live.status import Status
from service.workers.messages import ImageOptions

Kelvin = Annotated[float | None, Query(ge=0, le=5000, description="An end of the colour map.")]
NoContentFlag = Annotated[
    bool, Query(description="With no image, return 204: a browser logs each 409 as an error.")
]

MEDIA_TYPES = {
    "jpg": "image/jpeg",
    "frame": "image/jpeg",
    "png": "image/png",
    "tif": "image/tiff",
    "npy": "application/octet-stream",
    "json": "application/json",
}

router = APIRouter(prefix="/v1", tags=["pictures"], responses=describe_problems(404, 409))


@router.get(
    "/tuyeres/{id}/picture.jpg",
    response_class=Response,
    responses={200: {"content": {"image/jpeg": {}}}},
)
async def get_tuyere_image(
    runtime: RuntimeDependency, id: str, or_204: NoContentFlag = False
) -> Response:
    """The latest frame, with the aperture, lance and plume outlined."""
    camera, options = get_member(runtime.tuyeres, id), ImageOptions("jpg")
    return _create_image_response(
        await camera.request_image(options), options, camera.get_status(), or_204
    )


@router.get(
    "/{collection}/{id}/frame.jpg",
    response_class=Response,
    responses={200: {"content": {"image/jpeg": {}}}},
)
async def get_camera_frame(
    runtime: RuntimeDependency,
    collection: Literal["tuyeres", "strands"],
    id: str,
    or_204: NoContentFlag = False,
) -> Response:
    """The latest whole frame, with no crop and no overlay, whatever the reading's quality."""
    options = ImageOptions("frame")
    camera = (
        get_member(runtime.tuyeres, id)
        if collection == "tuyeres"
        else get_member(runtime.strands, id)
    )
    content = await camera.request_image(options)
    return _create_image_response(content, options, camera.get_status(), or_204)


@router.get(
    "/strands/{id}/field.{format}",
    response_class=Response,
    responses={
        200: {"content": {media: {} for media in MEDIA_TYPES.values() if media != "image/jpeg"}}
    },
)
async def get_strand_field(
    runtime: RuntimeDependency,
    id: str,
    format: Literal["npy", "tif", "png", "json"],
    raw: Annotated[bool, Query(description="The field before dehazing.")] = False,
    low_k: Kelvin = None,
    high_k: Kelvin = None,
    max_side_px: Annotated[int | None, Query(ge=1, le=100_000, description="Subsample it.")] = None,
    or_204: NoContentFlag = False,
) -> Response:
    """Kelvin for each pixel, NaN (null in JSON) where unknown. 409 while the reading is bad."""
    camera = get_member(runtime.strands, id)
    range_k = parse_colour_range(low_k, high_k)
    options = ImageOptions(format, raw, range_k, max_side_px)
    content = (
        None if camera.get_status().quality == Quality.BAD else await camera.request_image(options)
    )
    return _create_image_response(content, options, camera.get_status(), or_204)


def parse_colour_range(low_k: float | None, high_k: float | None) -> tuple[float, float] | None:
    if low_k is None and high_k is None:
        return None
    if low_k is None or high_k is None or high_k - low_k < 0.1:
        raise UserError("Set both low_k and high_k, with high_k above low_k.")
    return low_k, high_k


def _create_image_response(
    content: bytes | None, options: ImageOptions, status: Status, or_204: bool
) -> Response:
    if content is None and or_204:
        return Response(status_code=204)
    if content is None:
        raise HTTPException(409, f"{status.id} has no current image: {status.reason or 'busy'}.")
    headers = {"x-quality": status.quality, "x-age-s": str(status.age_s)}
    return Response(content, media_type=MEDIA_TYPES[options.format], headers=headers)
