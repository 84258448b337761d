"""The scene network: one window's temporal statistics in; lance, plume, occluder and tips out."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from inference.loop import SHIPPED_MODELS, InferenceLoop, Steps
from inference.tuyere.arrays import Floats, Image, Mask
from inference.tuyere.preprocess import RACEWAY_LEVEL, WALL_LEVEL
from inference.tuyere.view import GRID_SIZE_PX, RectifiedFrame

KIND = "tuyere scene model"
FORMAT_VERSION = 1
SHIPPED_MODEL = SHIPPED_MODELS / "tuyere-scene.onnx"
INPUT_SHAPE = (5, GRID_SIZE_PX, GRID_SIZE_PX)
MASK_SIZE_PX = GRID_SIZE_PX // 2
POINT_SIZE_PX = GRID_SIZE_PX // 4


@dataclass(frozen=True, slots=True)
class SceneMaps:
    """Masks are probabilities at `MASK_SIZE_PX`; the other maps are at `POINT_SIZE_PX`."""

    lance: Floats
    plume: Floats
    """Where coal appears during the window."""
    occluder: Floats
    """Slag, a lump or a deposit that stays for the whole window."""
    tip: Floats
    """Peaks at the lances' tips."""
    flowing: Floats
    """At a tip, the probability that its lance carries coal."""
    tip_offset: Floats
    """From a lance or plume pixel to its lance's tip: x + iy in aperture radii."""


def summarise_window(frames: Sequence[RectifiedFrame], in_frame: Mask) -> Image:
    """uint8, `INPUT_SHAPE`: mean, minimum, maximum, mean frame difference, unstabilised range.

    A deposit is static either in the stabilised frames or, if the scene shakes, in the raw ones.
    """
    summary = np.empty(INPUT_SHAPE, np.uint8)
    stack, raw = np.array([f.stabilised for f in frames]), np.array([f.raw for f in frames])
    rows = stack.reshape(len(stack), -1)
    summary[0] = _average_rows(rows)
    stack.min(axis=0, out=summary[1])
    stack.max(axis=0, out=summary[2])
    summary[3] = _average_rows(cv2.absdiff(rows[1:], rows[:-1]), 3) if len(rows) > 1 else 0
    gain = (RACEWAY_LEVEL - WALL_LEVEL) / frames[-1].contrast
    summary[4] = cv2.convertScaleAbs(raw.max(axis=0) - raw.min(axis=0), alpha=gain)
    summary &= in_frame
    return summary


def _average_rows(rows: Image, gain: float = 1) -> Image:
    total = rows.sum(axis=0, dtype=np.uint16).reshape(GRID_SIZE_PX, GRID_SIZE_PX)
    return cv2.convertScaleAbs(total, alpha=gain / len(rows))


class SceneSegmenter:
    def __init__(self, loop: InferenceLoop) -> None:
        self.network = loop.load(SHIPPED_MODEL, KIND, FORMAT_VERSION)

    def segment(self, summary: Image) -> Steps[SceneMaps]:
        masks, points = yield from self.network.infer(summary.astype(np.float32))
        lance, plume, occluder = masks
        tip, flowing, offset_x, offset_y = points
        return SceneMaps(lance, plume, occluder, tip, flowing, offset_x + 1j * offset_y)
