"""Reads and writes PNG and TIFF images without rescaling their counts."""

from pathlib import Path
from typing import cast

import cv2
import numpy as np
from PIL import Image

from core.errors import SourceError
from core.frames import Counts
from drivers.limits import check_image_size


def read_image(path: Path) -> Counts:
    """(height, width), or (height, width, 3) in RGB order. An alpha channel is dropped."""
    corrupt_error = SourceError(f"{path} is corrupt or not a PNG or TIFF image. Copy it again.")
    try:
        # Header only: Pillow truncates 16-bit colour to 8 bits, and OpenCV has no size check.
        with Image.open(path, formats=["PNG", "TIFF"]) as header:
            check_image_size(path, *header.size)
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        raise SourceError(f"{path} is over the limit of 4096×4096 pixels. Crop it.") from None
    except (FileNotFoundError, PermissionError) as error:
        raise SourceError(f"Cannot read {path}: {error.strerror}.") from error
    except (OSError, ValueError, UserWarning, cv2.error) as error:
        raise corrupt_error from error
    if image is None:
        raise corrupt_error
    if image.dtype not in (np.uint8, np.uint16):
        raise SourceError(f"{path} holds {image.dtype} values. Save it with 8 or 16 bits.")
    return cast(Counts, image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2RGB))


def write_png(path: Path, image: Counts) -> None:
    """Lossless. Colour is in RGB order."""
    pixels = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    # `cv2.imwrite` does not report the cause of a failure.
    path.write_bytes(cv2.imencode(".png", pixels)[1].tobytes())
