"""Sensor correction: dark level, response non-uniformity and bad pixels."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from calibration.camera.stacks import Stack
from core.errors import UserError
from core.frames import PrismFrame
from inference.billet.camera import (
    BANDS,
    RED,
    compute_dark_current_factor,
    get_band_counts,
    get_band_exposure_ms,
    get_saturation_counts,
)
from inference.billet.grid import Image, Mask

# Typical of silicon; used when the dark frames span too few degrees to measure it.
_DEFAULT_DOUBLING_C = 7.0
_MAX_BAD_PIXEL_FRACTION = 0.02


@dataclass(frozen=True)
class DarkModel:
    level: Image
    rate: Image
    load_ms: list[float]
    read_variance: list[float]
    hot: Mask
    range_c: tuple[float, float] | None
    doubling_c: float
    rate_known: bool

    def subtract_dark(self, counts: Image, frame: PrismFrame) -> Image:
        """(4, height, width) counts above dark, under the conditions of `frame`."""
        temperature_factor = compute_dark_current_factor(
            frame.camera_c, self.range_c, self.doubling_c
        )
        extra_ms = [
            get_band_exposure_ms(frame, b) * temperature_factor - self.load_ms[b] for b in range(4)
        ]
        return counts - self.level - self.rate * np.array(extra_ms, np.float32)[:, None, None]


def compute_robust_std(values: NDArray[np.floating]) -> float:
    """A standard deviation that ignores outliers, and that integer counts do not round to zero."""
    values = values.ravel()[:: 1 + 2 * (values.size // 400_000)]
    deviations = np.abs(values - np.median(values))
    return float(np.sqrt(np.mean(deviations[deviations <= 2 * np.quantile(deviations, 0.95)] ** 2)))


def fit_dark(stacks: list[Stack]) -> DarkModel:
    """Dark = level + rate × exposure × 2^(camera temperature / doubling), pixel by pixel."""
    for stack in stacks:
        if np.quantile(stack.mean[0, ::3, ::3], 0.98) > 0.25 * 2**stack.first.bits:
            raise UserError(f"Dark frame {stack.first.name} is not dark. Cap the lens for it.")
    known_c = [stack.first.camera_c for stack in stacks if stack.first.camera_c is not None]
    range_c = (min(known_c), max(known_c)) if known_c else None
    frames = np.array([stack.frame_count for stack in stacks], np.float64)

    def compute_loads_ms(band: int, doubling_c: float) -> NDArray[np.float64]:
        return np.array(
            [
                get_band_exposure_ms(s.first, band)
                * compute_dark_current_factor(s.first.camera_c, range_c, doubling_c)
                for s in stacks
            ]
        )

    doubling_c = _DEFAULT_DOUBLING_C
    if range_c and range_c[1] - range_c[0] >= 5 and len(stacks) > 2:
        means = np.array([stack.mean[RED].mean() for stack in stacks])

        def compute_residual(doubling: float) -> float:
            design = np.column_stack([np.ones(len(stacks)), compute_loads_ms(RED, doubling)])
            return float(np.std(design @ np.linalg.lstsq(design, means)[0] - means))

        doubling_c = min(np.arange(4, 16, 0.05).tolist(), key=compute_residual)

    level, rate = np.zeros_like(stacks[0].mean), np.zeros_like(stacks[0].mean)
    hot = np.zeros(level.shape, np.bool_)
    mean_loads, read_variances, rate_known = [], [], True
    for band in range(4):
        loads = compute_loads_ms(band, doubling_c)
        mean_loads.append(float(np.average(loads, weights=frames)))
        extra = loads - mean_loads[-1]
        leverage = float(frames @ extra**2) if np.ptp(loads) > 0.2 * mean_loads[-1] else np.inf
        rate_known &= bool(np.isfinite(leverage))
        for stack, extra_ms in zip(stacks, extra.tolist(), strict=True):
            level[band] += stack.mean[band] * (stack.frame_count / float(frames.sum()))
            rate[band] += stack.mean[band] * (stack.frame_count * extra_ms / leverage)
        read_variances.append(_estimate_read_variance(stacks, band))
        limit = max(8 * compute_robust_std(level[band]), 2.0)
        hot[band] = np.abs(level[band] - _compute_local_median(level[band])) > limit
        _shrink_pixel_noise(level[band], read_variances[-1] / frames.sum(), hot[band])
        _shrink_pixel_noise(rate[band], read_variances[-1] / leverage, hot[band])
    return DarkModel(level, rate, mean_loads, read_variances, hot, range_c, doubling_c, rate_known)


def fit_flat(stacks: list[Stack], dark: DarkModel) -> tuple[Image, Mask]:
    """The flat-field gain of each pixel, and the pixels that are hot, dead or weak."""
    total = np.zeros_like(dark.level)
    for stack in stacks:
        clipped = (stack.mean[:2] >= get_saturation_counts(stack.first.bits)) & ~dark.hot[:2]
        if clipped.mean(axis=(1, 2)).max() > 0.002:
            raise UserError(
                f"Flat frame {stack.first.name} is saturated. Dim the light, or expose for less."
            )
        total += dark.subtract_dark(stack.mean, stack.first) * stack.frame_count
    flat, bad = np.ones_like(total), dark.hot.copy()
    min_counts = 0.03 * 2 ** stacks[0].first.bits * sum(stack.frame_count for stack in stacks)
    for band, image in enumerate(total):
        median_counts = float(np.median(image[::3, ::3]))
        if median_counts < min_counts and band > RED:
            flat[band] = flat[RED]
            continue
        bad[band] |= np.abs(image - (local := _compute_local_median(image))) > 0.15 * np.abs(local)
        bad[band] |= image < 0.1 * median_counts
        if median_counts < min_counts or bad[band].mean() > _MAX_BAD_PIXEL_FRACTION:
            raise UserError(
                f"Flat frame {stacks[0].first.name} is too dark or uneven in the {BANDS[band]} "
                "band. Fill the whole view with even light, at about half of full scale."
            )
        np.divide(median_counts, image, out=flat[band], where=~bad[band])
    return flat, bad


def _estimate_read_variance(stacks: list[Stack], band: int) -> float:
    """From one frame's scatter about its stack, or else from pixel to pixel."""
    stack = max(stacks, key=lambda stack: stack.frame_count)
    if stack.frame_count == 1:
        return max(compute_robust_std(np.diff(stack.mean[band])) ** 2 / 2, 1 / 12)
    first = get_band_counts(stack.first, band)
    return max(
        compute_robust_std(first - stack.mean[band]) ** 2
        * stack.frame_count
        / (stack.frame_count - 1),
        1 / 12,
    )


def _shrink_pixel_noise(image: Image, noise_variance: float, hot: Mask) -> None:
    """Wiener-shrink the high-frequency part of `image` by `noise_variance`, in place."""
    low_pass = cv2.blur(np.where(hot, _compute_local_median(image), image), (15, 15))
    detail = image - low_pass
    signal_fraction = max(0.0, 1 - noise_variance / (compute_robust_std(detail) ** 2 + 1e-12))
    # Warm pixels exceed the noise by 4 sigma, and are not shrunk.
    image[:] = low_pass + np.where(
        detail**2 > 16 * noise_variance, detail, signal_fraction * detail
    )


def _compute_local_median(image: Image) -> Image:
    return np.asarray(cv2.medianBlur(image, 5), np.float32)


def find_red_site(flat: PrismFrame) -> tuple[int, int] | None:
    """The Bayer offset of red, if alternate rows and columns are interpolated."""
    red = flat.visible[..., 0].astype(np.float32)
    site = []
    for lines in (red, red.T):
        curvature = np.abs(np.diff(lines, 2, axis=0))[2:-2, 2:-2]
        # `curvature` starts at line 3, so its even lines are the image's odd ones.
        odd, corrected = float(curvature[::2].mean()), float(curvature[1::2].mean())
        if min(odd, corrected) >= 0.5 * max(odd, corrected):
            return None
        site.append(int(odd > corrected))
    return site[0], site[1]
