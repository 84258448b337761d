"""The maximum image size that any driver accepts."""

from core.errors import SourceError

MAX_PIXELS = 4096 * 4096
MAX_ASPECT_RATIO = 50


def check_video_size(source: object, width: int, height: int) -> None:
    check_image_size(source, width, height)
    if max(width, height) > MAX_ASPECT_RATIO * min(width, height) > 0:
        raise SourceError(
            f"{source} is {width}×{height} pixels, over the aspect ratio limit of "
            f"{MAX_ASPECT_RATIO}:1. Export the camera's own frame size."
        )


def check_image_size(source: object, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise SourceError(
            f"{source} is {width}×{height} pixels, over the limit of 4096×4096 in all. "
            "Crop it or lower its resolution."
        )
