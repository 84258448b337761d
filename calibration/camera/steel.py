"""Band curves from frames of hot steel and a pyrometer's values, for a plant with no blackbody."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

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
from calibration.camera.stacks import create_stack
from core.errors import UserError
from core.frames import PrismFrame
from inference.billet.camera import NIR, RED, SteelReference
from inference.billet.grid import Image, Mask
from inference.billet.settings import Rectangle
from inference.billet.thermometry import BlackbodyCurve

MIN_SPAN_K = 30.0
MAX_FRAME_COUNT = 3600
_MAX_SAMPLE_PX = 8192
# Scale is at least 20 K colder than the steel, and 1 K is about 1% of NIR signal.
_BARE_STEEL_TOLERANCE = 0.06
# A few points underestimate their own scatter, so it is pooled with this prior.
_PRIOR_SCATTER_K, _PRIOR_DEGREES_OF_FREEDOM = 2.0, 4
_MAX_SCATTER_K = 8.0
_MAX_SLOPE_UNCERTAINTY = 0.25

type Vector = NDArray[np.float64]


@dataclass(frozen=True)
class SteelOptions:
    region: Rectangle = field(default_factory=Rectangle)
    """The mist-free part of the image that the pyrometer sees."""
    emissivity: float = 0.85
    emissivity_ratio: float = 1.0
    """Red over NIR."""
    reference_uncertainty_k: float = 4.0
    """The 95% half-width of the pyrometer's systematic error."""


class SteelSampler:
    """Keeps a few rows of each steel frame's region, since moving steel cannot be stacked."""

    def __init__(self, options: SteelOptions) -> None:
        self.frames: list[PrismFrame] = []
        self._options = options
        self._slices = (slice(None), slice(None))

    def collect_frames(self, frames: Iterable[PrismFrame]) -> Iterator[PrismFrame]:
        """Yield `frames`, and sample those of kind `steel`."""
        for frame in frames:
            yield frame
            if frame.kind != "steel":
                continue
            if len(self.frames) == MAX_FRAME_COUNT:
                raise UserError(f"The recording has over {MAX_FRAME_COUNT} steel frames.")
            self._slices = _get_sample_slices(self._options.region, frame.nir.shape)
            nir, visible = frame.nir[self._slices].copy(), frame.visible[self._slices].copy()
            self.frames.append(replace(frame, nir=nir, visible=visible))

    def measure_points(
        self, dark: DarkModel, flat: Image, bad: Mask
    ) -> tuple[list[ReferencePoint], float]:
        """One point per pyrometer value, and the relative non-uniformity of the steel's signal."""
        index = (slice(None), *self._slices)
        dark = replace(dark, level=dark.level[index], rate=dark.rate[index])
        flat, bad, options = flat[index], bad[index], self._options
        emissivities = (options.emissivity, *[options.emissivity * options.emissivity_ratio] * 3)
        min_signal = 20 * dark.read_variance[NIR] ** 0.5
        groups: dict[tuple[float | None, ...], list[ReferencePoint]] = {}
        non_uniformities = []
        for frame in self.frames:
            stack = create_stack(frame)
            nir = (dark.subtract_dark(stack.mean, frame) * flat)[NIR]
            bare = _find_bare_steel(nir) & ~bad[NIR]
            if bare.sum() < MIN_PIXEL_COUNT or nir[bare].mean() < min_signal:
                raise UserError(
                    f"Steel frame {frame.name} shows too little hot steel. "
                    "Check --region, or lengthen the exposure."
                )
            point = measure_reference_point(stack, dark, flat, bad, bare)
            non_uniformities.append(nir[bare].std() / point.counts[NIR])
            key = (frame.temperature_k, frame.exposure_nir_ms, frame.exposure_visible_ms)
            groups.setdefault(key, []).append(replace(point, emissivities=emissivities))
        points = [
            replace(group[0], counts=np.median([p.counts for p in group], axis=0).tolist())
            for group in groups.values()
        ]
        return points, float(np.median(non_uniformities))


def fit_steel_curves(
    points: Sequence[ReferencePoint], non_uniformity: float, options: SteelOptions
) -> tuple[list[BlackbodyCurve | None], SteelReference]:
    """Each band's curve, and the uncertainty of the temperatures that they give."""
    # Imported on demand, because it takes half a second.
    from scipy.special import stdtrit

    points = select_usable_points(points, NIR)
    temperatures_k = np.array([point.temperature_k for point in points])
    log_light = np.array([point.compute_log_light(NIR) for point in points])
    _reject_mislabelled_point(points, log_light, temperatures_k)
    nir_curve = _fit_line(log_light, 1 / temperatures_k)
    fitted_k = 1 / nir_curve.compute_inverse_k(log_light)
    degrees_of_freedom = _PRIOR_DEGREES_OF_FREEDOM + len(points) - 2
    squares = float(np.sum((fitted_k - temperatures_k) ** 2))
    squares += _PRIOR_DEGREES_OF_FREEDOM * _PRIOR_SCATTER_K**2
    scatter_k = math.sqrt(squares / degrees_of_freedom)
    mean_half_width_k = scatter_k * float(stdtrit(degrees_of_freedom, 0.975)) / len(points) ** 0.5
    slope_uncertainty = mean_half_width_k / (float(fitted_k.std()) + 1e-9)
    if scatter_k > _MAX_SCATTER_K or slope_uncertainty > _MAX_SLOPE_UNCERTAINTY:
        raise UserError(
            f"The pyrometer's values scatter by {scatter_k:.1f} K about the camera's curve, too "
            f"much for their span of {np.ptp(temperatures_k):.0f} K. Check that --region is free "
            "of mist and holds the pyrometer's spot, and record more temperatures."
        )
    centre_k = float(fitted_k.mean())
    # The pyrometer's spot may be anywhere on the steel that was averaged.
    spatial_k = non_uniformity * abs(nir_curve.terms[1]) * centre_k**2
    reference = SteelReference(
        centre_k=centre_k,
        level_uncertainty_k=math.hypot(
            mean_half_width_k, options.reference_uncertainty_k, spatial_k
        ),
        slope_uncertainty=slope_uncertainty,
        emissivity=options.emissivity,
    )
    curves = [nir_curve, *(_fit_against_nir(points, band, nir_curve) for band in (1, 2, 3))]
    return curves, reference


def _fit_against_nir(
    points: Sequence[ReferencePoint], band: int, nir_curve: BlackbodyCurve
) -> BlackbodyCurve | None:
    """Dehazing depends on the ratio of the bands' slopes, so the pyrometer's noise is kept out."""
    if not (points := select_usable_points(points, band)):
        return None
    log_light, nir_log_light = (
        np.array([point.compute_log_light(b) for point in points]) for b in (band, NIR)
    )
    curve = _fit_line(log_light, nir_curve.compute_inverse_k(nir_log_light))
    return None if band > RED and curve.terms[1] >= 0 else curve


def _fit_line(log_light: Vector, inverse_k: Vector) -> BlackbodyCurve:
    centre = float(log_light.mean())
    design = np.vander(log_light - centre, 2, increasing=True)
    constant, linear = np.linalg.lstsq(design, inverse_k)[0]
    return BlackbodyCurve(log_light=centre, terms=(constant, linear, 0.0))


def _reject_mislabelled_point(
    points: Sequence[ReferencePoint], log_light: Vector, temperatures_k: Vector
) -> None:
    if len(points) <= MIN_POINT_COUNT:
        return
    candidates = []
    for index in range(len(points)):
        fitted = np.arange(len(points)) != index
        curve = _fit_line(log_light[fitted], 1 / temperatures_k[fitted])
        residuals_k = 1 / curve.compute_inverse_k(log_light) - temperatures_k
        scatter_k = math.sqrt(np.sum(residuals_k[fitted] ** 2) / (len(points) - 3))
        candidates.append((scatter_k, index, float(residuals_k[index])))
    scatter_k, index, offset_k = min(candidates)
    if abs(offset_k) > 8 * max(scatter_k, _PRIOR_SCATTER_K):
        point = points[index]
        raise UserError(
            f"Steel {point.label} disagrees with the other points, by which it is at "
            f"{point.temperature_k + offset_k:.0f} K. Check its temperature_k, or leave it out."
        )


def _find_bare_steel(nir: Image) -> Mask:
    """The pixels around the brightest mode of the histogram. Scale and mist only darken."""
    level = float(np.quantile(nir, 0.95))
    for _ in range(3):
        bare = np.abs(nir - level) <= _BARE_STEEL_TOLERANCE * abs(level)
        level = float(np.median(nir[bare])) if bare.any() else level
    return np.asarray(bare)


def _get_sample_slices(region: Rectangle, shape: tuple[int, ...]) -> tuple[slice, slice]:
    rows, columns = region.to_slices(shape)
    height, width = rows.stop - rows.start, columns.stop - columns.start
    # An odd stride samples both row parities of a Bayer mosaic.
    stride = math.ceil(height * width / _MAX_SAMPLE_PX) | 1
    return slice(rows.start + min(stride, height) // 2, rows.stop, stride), columns
