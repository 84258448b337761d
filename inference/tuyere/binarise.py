"""From a stretched image to the coal in it (the paper's section 3.3)."""

import functools

import cv2
import numpy as np

from inference.tuyere.arrays import Image, Mask
from inference.tuyere.preprocess import RACEWAY_LEVEL, WALL_LEVEL

_CONTRAST = RACEWAY_LEVEL - WALL_LEVEL
_OTSU_LIMITS = (round(WALL_LEVEL + 0.45 * _CONTRAST), round(WALL_LEVEL + 0.68 * _CONTRAST))
"""Otsu splits any image, including a raceway without coal, so its threshold is bounded."""
_BERNSEN_BAND = 0.15
"""The paper's a."""
_BERNSEN_WINDOW = np.ones((9, 9), np.uint8)
_MORPHOLOGY_KERNEL = np.ones((3, 3), np.uint8)


def segment_dark_pixels(
    image: Image,
    inside: Mask,
    power_table: Image | None = None,
    *,
    band: float = _BERNSEN_BAND,
) -> Mask:
    """Otsu decides outside (1 ± `band`) times its threshold, and Bernsen (Eq. 3) within."""
    lowest, highest = _OTSU_LIMITS
    if power_table is not None:
        image = cv2.LUT(image, power_table)
        lowest, highest = int(power_table[lowest]), int(power_table[highest])
    otsu = cv2.threshold(image[::2, ::2][inside[::2, ::2] > 0], 0, 255, cv2.THRESH_OTSU)[0]
    otsu = min(max(round(otsu), lowest), highest)
    brightest, darkest = cv2.dilate(image, _BERNSEN_WINDOW), cv2.erode(image, _BERNSEN_WINDOW)
    # Where the window is flat its mid-range is noise, so Otsu's threshold applies.
    local = np.full_like(image, otsu)
    has_contrast = cv2.threshold(brightest - darkest, _CONTRAST // 4, 255, cv2.THRESH_BINARY)[1]
    cv2.copyTo(cv2.addWeighted(brightest, 0.5, darkest, 0.5, 0), has_contrast, local)
    local = cv2.LUT(cv2.medianBlur(local, 3), _get_clamp_table(otsu, band))
    return cv2.compare(image, local, cv2.CMP_LT)


@functools.cache
def _get_clamp_table(otsu: int, band: float) -> Image:
    return np.arange(256).clip(round(otsu * (1 - band)), round(otsu * (1 + band))).astype(np.uint8)


def segment_coal(dark: Mask, unmasked: Mask) -> Mask:
    """What is dark in `unmasked` (the aperture without the lance), opened and then closed."""
    coal = cv2.morphologyEx(cv2.bitwise_and(dark, unmasked), cv2.MORPH_OPEN, _MORPHOLOGY_KERNEL)
    return cv2.bitwise_and(cv2.morphologyEx(coal, cv2.MORPH_CLOSE, _MORPHOLOGY_KERNEL), unmasked)
