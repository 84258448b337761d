"""Render a temperature field as a colour image."""

import cv2
import numpy as np
from numpy.typing import NDArray

from inference.billet.grid import Image

_UNKNOWN_GREY = 128


def apply_colour_map(field_k: Image, low_k: float, high_k: float) -> NDArray[np.uint8]:
    """BGR, from black at `low_k` to pale yellow at `high_k`. Unknown pixels are grey."""
    fraction = np.nan_to_num((field_k - low_k) / max(high_k - low_k, 1e-3))
    levels = np.rint(np.clip(fraction, 0, 1) * 255).astype(np.uint8)
    image = np.asarray(cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO), np.uint8)
    image[np.isnan(field_k)] = _UNKNOWN_GREY
    return image
