"""Draws what the monitor found on the frame that it found it in."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from inference.tuyere.arrays import Image
from inference.tuyere.ellipse import Ellipse
from inference.tuyere.plume_area import FrameMasks

_APERTURE_BGR = (115, 158, 0)
_LANCE_BGR = (233, 180, 86)
_OCCLUDER_BGR = (200, 60, 230)
_TEXT_BGR = (255, 255, 255)
_COAL_BGR = (0, 159, 230)


def draw_overlay(
    grey: Image, aperture: Ellipse | None, masks: FrameMasks, tips_px: Sequence[complex | None]
) -> Image:
    """BGR: the aperture in green, lances in blue, coal in orange and obstructions in magenta."""
    image = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
    thickness = max(1, round(min(grey.shape) / 300))
    layers = (masks.coal, _COAL_BGR), (masks.occluder, _OCCLUDER_BGR), (masks.lance, _LANCE_BGR)
    for mask, colour in layers:
        tinted = cv2.addWeighted(image, 0.75, np.full_like(image, colour), 0.25, 0)
        cv2.copyTo(tinted, mask, image)
        outlines = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
        cv2.drawContours(image, outlines, -1, colour, thickness)
    if aperture is None:
        return image
    size = (2 * aperture.major, 2 * aperture.minor)
    box = ((aperture.x, aperture.y), size, math.degrees(aperture.angle_rad))
    cv2.ellipse(image, box, _APERTURE_BGR, thickness, cv2.LINE_AA)
    scale = aperture.radius / 150
    for number, tip in enumerate(tips_px if len(tips_px) > 1 else (), 1):
        if tip is not None:
            origin = round(tip.real - 10 * scale), round(tip.imag + 10 * scale)
            font = cv2.FONT_HERSHEY_SIMPLEX
            cv2.putText(image, str(number), origin, font, scale, _TEXT_BGR, thickness, cv2.LINE_AA)
    return image


def limit_image_size(image: Image, max_side_px: int) -> Image:
    height, width = image.shape[:2]
    scale = min(1.0, max_side_px / max(height, width))
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)
