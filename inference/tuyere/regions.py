"""Checks the scene network's plume and occluder against a physical rule: coal flickers."""

import cv2
import numpy as np

from inference.tuyere.arrays import Floats, Image, Mask
from inference.tuyere.scene_model import MASK_SIZE_PX, SceneMaps

_KERNEL_3 = np.ones((3, 3), np.uint8)
_DARK_LEVEL = 150
_MIN_EDGE_PX = 6
_CERTAIN_PROBABILITY = 0.8
_MAX_DETACHED_PLUME_FRACTION = 0.15
# Limits on an edge's variation over the raceway's.
_STATIC_RATIO = 0.8
_USUAL_PLUME_RATIO = 1.0
_DETACHED_PLUME_RATIO = 1.8


def classify_regions(
    maps: SceneMaps, summary: Image, inside: Mask, usual_plume: Floats, previous_occluder: Mask
) -> tuple[Mask, Mask]:
    """Where dark pixels count as coal, and the occluders.

    In one second, a slow plume's core can be as static as a deposit, so edges decide.
    """
    mean = shrink_to_mask_size(summary[0])
    # A deposit is static in the stabilised frames or in the raw ones.
    variation = shrink_to_mask_size(np.minimum(summary[2] - summary[1], summary[4]))
    lance = select_over(maps.lance, 0.5)
    raceway = cv2.inRange(mean, (_DARK_LEVEL,), (255,)) & cv2.erode(inside, _KERNEL_3)
    raceway = cv2.subtract(raceway, cv2.dilate(lance, _KERNEL_3))
    clear = raceway & select_over(1 - maps.plume, 0.7)
    raceway_variation = cv2.mean(variation, cv2.erode(clear, _KERNEL_3))[0] + 3

    def measure_flicker(region: Mask) -> float | None:
        edge = cv2.dilate(region, _KERNEL_3) & raceway
        if cv2.countNonZero(edge) < _MIN_EDGE_PX:
            return None
        return cv2.mean(variation, edge)[0] / raceway_variation

    occluder: Mask = select_over(maps.occluder, 0.5) & inside
    for region in _split_regions(occluder):
        if cv2.mean(maps.occluder, region)[0] > _CERTAIN_PROBABILITY:
            continue
        is_usual = cv2.mean(np.minimum(usual_plume + maps.lance, 0.3), region)[0] > 0.24
        is_small = cv2.countNonZero(region) < _MAX_DETACHED_PLUME_FRACTION * cv2.countNonZero(
            inside
        )
        limit = _USUAL_PLUME_RATIO if is_usual else _DETACHED_PLUME_RATIO
        flicker = measure_flicker(cv2.subtract(cv2.dilate(region, _KERNEL_3), raceway))
        if (is_usual or is_small) and (is_usual if flicker is None else flicker > limit):
            occluder = cv2.subtract(occluder, region)
    plume = select_over(np.maximum(maps.plume + maps.occluder, usual_plume), 0.3)
    zone = cv2.subtract(cv2.dilate(plume, _KERNEL_3), cv2.dilate(occluder, _KERNEL_3) | lance)
    for region in _split_regions(zone & inside & cv2.inRange(mean, (0,), (_DARK_LEVEL - 1,))):
        flicker = measure_flicker(region)
        was_static = cv2.mean(previous_occluder, region)[0] > 200
        if flicker is not None and flicker < (_USUAL_PLUME_RATIO if was_static else _STATIC_RATIO):
            zone = cv2.subtract(zone, cv2.dilate(region, _KERNEL_3, iterations=2))
            occluder = occluder | region
    return zone, occluder


def select_over(probability: Floats, limit: float) -> Mask:
    return cv2.inRange(probability, (limit,), (2.0,))


def shrink_to_mask_size(image: Image) -> Image:
    return cv2.resize(image, (MASK_SIZE_PX, MASK_SIZE_PX), interpolation=cv2.INTER_AREA)


def _split_regions(mask: Mask) -> list[Mask]:
    """The connected regions, without specks."""
    if cv2.countNonZero(mask) < _MIN_EDGE_PX:
        return []
    count, labels = cv2.connectedComponents(mask)
    regions = (cv2.inRange(labels, (label,), (label,)) for label in range(1, count))
    return [region for region in regions if cv2.countNonZero(region) >= _MIN_EDGE_PX]
