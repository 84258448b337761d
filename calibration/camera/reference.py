"""The signal of each band at one known temperature."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calibration.camera.sensor import DarkModel, compute_robust_std
from calibration.camera.stacks import Stack, create_stack
from core.errors import UserError
from core.frames import PrismFrame
from inference.billet.camera import BANDS, RED, get_band_exposure_ms, get_saturation_counts
from inference.billet.grid import Image, Mask

MIN_POINT_COUNT = 3
MIN_PIXEL_COUNT = 30
MIN_COUNTS = 1.0


@dataclass(frozen=True)
class ReferencePoint:
    frame: PrismFrame
    temperature_k: float
    counts: Sequence[float]
    """Mean counts above dark, by band."""
    variance: Sequence[float]
    """Of one pixel, by band."""
    pixel_count: int
    emissivities: Sequence[float] = (1.0, 1.0, 1.0, 1.0)

    @property
    def label(self) -> str:
        return f"frame {self.frame.name} ({self.temperature_k:g} K)"

    def compute_log_light(self, band: int) -> float:
        """The logarithm of the counts per millisecond that a blackbody would give."""
        exposure_ms = get_band_exposure_ms(self.frame, band)
        return float(np.log(self.counts[band] / exposure_ms / self.emissivities[band]))


def measure_reference_point(
    stack: Stack, dark: DarkModel, flat: Image, bad: Mask, mask: Mask
) -> ReferencePoint:
    """Average the pixels of `mask`. Raises `UserError` if they are saturated."""
    frame = stack.first
    corrected = dark.subtract_dark(stack.mean, frame) * flat
    corrected_first = dark.subtract_dark(create_stack(frame).mean, frame) * flat
    counts, variance = [], []
    for band in range(4):
        pixels = mask & ~bad[band]
        if np.mean(stack.mean[band][pixels] >= get_saturation_counts(frame.bits)) > 0.01:
            raise UserError(
                f"The {frame.kind} frame {frame.name} ({frame.temperature_k:g} K) is saturated in "
                f"the {BANDS[band]} band. Shorten its exposure, or leave it out."
            )
        counts.append(float(corrected[band][pixels].mean(dtype=np.float64)))
        variance.append(compute_robust_std(np.diff(corrected_first[band][pixels])) ** 2 / 2)
    return ReferencePoint(frame, frame.temperature_k or 0.0, counts, variance, int(mask.sum()))


def select_usable_points(points: Sequence[ReferencePoint], band: int) -> list[ReferencePoint]:
    """The points with enough signal in `band`, or none if too few. NIR and red are required."""
    usable_points = [point for point in points if point.counts[band] >= MIN_COUNTS]
    if len({point.temperature_k for point in usable_points}) >= MIN_POINT_COUNT:
        return usable_points
    if band > RED:
        return []
    raise UserError(
        f"Too few {points[0].frame.kind} points are bright enough in the {BANDS[band]} band. "
        "Lengthen its exposure."
    )


def validate_temperature_span(frames: Sequence[PrismFrame], min_span_k: float) -> None:
    temperatures_k = sorted({frame.temperature_k or 0.0 for frame in frames})
    if len(temperatures_k) < MIN_POINT_COUNT or temperatures_k[-1] - temperatures_k[0] < min_span_k:
        listed = ", ".join(f"{k:g}" for k in temperatures_k)
        if len(temperatures_k) > 6:
            listed = f"{temperatures_k[0]:g} to {temperatures_k[-1]:g}"
        raise UserError(
            f"Too few {frames[0].kind} points: only {listed} K. Record at least "
            f"{MIN_POINT_COUNT} temperatures that span {min_span_k:g} K or more."
        )
