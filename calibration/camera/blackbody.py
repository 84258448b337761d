"""Band curves from frames of a blackbody furnace."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from calibration.camera.reference import (
    MIN_PIXEL_COUNT,
    MIN_POINT_COUNT,
    ReferencePoint,
    measure_reference_point,
    select_usable_points,
)
from calibration.camera.sensor import DarkModel
from calibration.camera.stacks import Stack
from core.errors import UserError
from inference.billet.camera import NIR, RED
from inference.billet.grid import Image, Mask
from inference.billet.thermometry import BlackbodyCurve

MIN_SPAN_K = 50.0
MAX_RESIDUAL_K = 3.0
# A band's width bends its curve: square term / |linear term| = (width / wavelength)² / 2. The
# bounds allow a 120 nm standard deviation at 850 nm, and a slightly non-linear sensor.
_CURVATURE_BOUNDS = (-0.002, 0.01)


def find_aperture(nir: Image) -> Mask:
    """The uniform interior of the largest bright region, excluding its edge."""
    smoothed = cv2.blur(cv2.medianBlur(nir, 5), (3, 3))
    bright = (smoothed > 0.8 * smoothed.max()).astype(np.uint8)
    inside_px = cv2.distanceTransform(np.pad(bright, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
    _, labels = cv2.connectedComponents((inside_px > 0.25 * inside_px.max()).astype(np.uint8))
    return np.asarray((labels == labels.flat[inside_px.argmax()]) & (labels > 0))


def measure_aperture(stack: Stack, dark: DarkModel, flat: Image, bad: Mask) -> ReferencePoint:
    frame = stack.first
    nir = (dark.subtract_dark(stack.mean, frame) * flat)[NIR]
    aperture = find_aperture(nir)
    min_signal = 5 * dark.read_variance[NIR] ** 0.5
    if aperture.sum() < MIN_PIXEL_COUNT or nir[aperture].mean() < min_signal:
        raise UserError(
            f"Blackbody frame {frame.name} ({frame.temperature_k:g} K) shows no aperture. "
            "Aim at it, or lengthen the exposure."
        )
    return measure_reference_point(stack, dark, flat, bad, aperture)


def fit_blackbody_curve(points: Sequence[ReferencePoint], band: int) -> BlackbodyCurve | None:
    if not (points := select_usable_points(points, band)):
        return None
    log_light = np.array([point.compute_log_light(band) for point in points])
    inverse_k = np.array([1 / point.temperature_k for point in points])
    # Pixel noise, plus the standard errors of the dark level (counts) and furnace (relative).
    noise = np.sqrt(
        [
            (p.variance[band] / p.pixel_count + 0.05**2) / p.counts[band] ** 2 + 5e-4**2
            for p in points
        ]
    )
    centre = float(log_light.mean())
    # The quadratic term needs a spare degree of freedom, and more signal than green and blue have.
    degree = 2 if len(set(inverse_k)) > MIN_POINT_COUNT and band <= RED else 1
    design = np.vander(log_light - centre, degree + 1, increasing=True)
    terms: NDArray[np.float64] = np.zeros(3)
    terms[: degree + 1] = np.linalg.lstsq(design / noise[:, None], inverse_k / noise)[0]
    if band > RED and terms[1] >= 0:
        return None
    return BlackbodyCurve(log_light=centre, terms=(terms[0], terms[1], terms[2]))


def reject_mislabelled_point(points: Sequence[ReferencePoint]) -> None:
    """Raise `UserError` if the points agree only without one of their temperatures.

    The largest residual of the whole fit does not identify that point: a wrong end point bends
    the curve towards itself. So each temperature is held out in turn.
    """
    for band in (NIR, RED):
        # Under 20 counts, the dark level's error would look like a wrong temperature.
        usable_points = [point for point in points if point.counts[band] >= 20]
        if len({point.temperature_k for point in usable_points}) <= MIN_POINT_COUNT:
            continue
        if suspects := _find_suspects(usable_points, band):
            descriptions = " or ".join(
                f"{point.label}, which the others put at {point.temperature_k + offset_k:.0f} K"
                for point, offset_k in suspects
            )
            raise UserError(
                f"One blackbody point is mislabelled: {descriptions}. Check its temperature_k and "
                "exposures in frames.csv, or record it again."
            )


def _find_suspects(
    points: Sequence[ReferencePoint], band: int
) -> list[tuple[ReferencePoint, float]]:
    """Each point without which the others agree, and the error of its label; likeliest first."""
    temperatures_k = np.array([point.temperature_k for point in points])
    log_light = np.array([point.compute_log_light(band) for point in points])
    # Points with one label are held out together, and also one by one.
    masks = [temperatures_k != held_out_k for held_out_k in set(temperatures_k)]
    masks += list(~np.eye(len(points), dtype=np.bool_))
    candidates = []
    for fitted in np.unique(masks, axis=0):
        residuals_k = _compute_residuals_k(log_light, temperatures_k, fitted)
        index = int(np.where(fitted, -1, np.abs(residuals_k)).argmax())
        candidates.append((np.abs(residuals_k[fitted]).max(), index, float(residuals_k[index])))
    best_error_k, _, offset_k = min(candidates)
    if best_error_k > MAX_RESIDUAL_K or abs(offset_k) <= max(2 * MAX_RESIDUAL_K, 5 * best_error_k):
        return []
    # Within the furnace's own error, another point may be the mislabelled one.
    tolerance_k = max(2 * best_error_k, MAX_RESIDUAL_K / 3)
    offsets_k = {i: k for error_k, i, k in sorted(candidates) if error_k <= tolerance_k}
    return [(points[index], offset_k) for index, offset_k in offsets_k.items()]


def _compute_residuals_k(
    log_light: NDArray[np.float64], temperatures_k: NDArray[np.float64], fitted: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Every point's residual against a curve of bounded curvature through the `fitted` points."""
    design = np.vander(log_light - log_light.mean(), 3, increasing=True)
    _, linear, square = np.linalg.lstsq(design[fitted], 1 / temperatures_k[fitted])[0]
    low, high = _CURVATURE_BOUNDS
    curvature = np.clip(square, low * abs(linear), high * abs(linear)) * design[:, 2]
    line = np.linalg.lstsq(design[fitted, :2], (1 / temperatures_k - curvature)[fitted])[0]
    return np.asarray(1 / (design[:, :2] @ line + curvature) - temperatures_k)
