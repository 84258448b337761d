"""Fit a camera calibration to dark and flat frames, and to a blackbody or hot steel."""

from collections.abc import Iterable, Sequence

import numpy as np

from calibration.camera import blackbody, steel
from calibration.camera.reference import MIN_COUNTS, ReferencePoint, validate_temperature_span
from calibration.camera.sensor import find_red_site, fit_dark, fit_flat
from calibration.camera.stacks import stack_frames
from core.errors import UserError
from core.frames import PrismFrame
from inference.billet.camera import (
    BANDS,
    NIR,
    RED,
    Band,
    BlackbodyPoint,
    CameraCalibration,
    CameraHeader,
    Optics,
)
from inference.billet.thermometry import BlackbodyCurve

_WAVELENGTHS_NM = {NIR: (700, 1100), RED: (560, 720)}


def fit_camera(
    frames: Iterable[PrismFrame],
    optics: Optics | None = None,
    steel_options: steel.SteelOptions | None = None,
) -> CameraCalibration:
    """The residuals are in the result's `header.points`."""
    steel_options = steel_options or steel.SteelOptions()
    sampler = steel.SteelSampler(steel_options)
    stacks = stack_frames(sampler.collect_frames(frames))
    if bool(sampler.frames) == bool(stacks["blackbody"]):
        raise UserError(
            "The recording has both blackbody and steel frames. Keep one kind."
            if sampler.frames
            else "The recording has no blackbody frames. Record them or, without a blackbody, "
            "steel frames with a pyrometer's temperature_k."
        )
    if sampler.frames:
        validate_temperature_span(sampler.frames, steel.MIN_SPAN_K)
    else:
        validate_temperature_span([s.first for s in stacks["blackbody"]], blackbody.MIN_SPAN_K)
    dark = fit_dark(stacks["dark"])
    flat, bad = fit_flat(stacks["flat"], dark)
    if sampler.frames:
        points, non_uniformity = sampler.measure_points(dark, flat, bad)
        points.sort(key=lambda point: point.temperature_k)
        curves, steel_reference = steel.fit_steel_curves(points, non_uniformity, steel_options)
    else:
        points = [blackbody.measure_aperture(s, dark, flat, bad) for s in stacks["blackbody"]]
        points.sort(key=lambda point: point.temperature_k)
        curves = [blackbody.fit_blackbody_curve(points, band) for band in range(4)]
        steel_reference = None
        blackbody.reject_mislabelled_point(points)
    nir, red, green, blue = (
        Band(
            curve=curves[band],
            dark_load_ms=dark.load_ms[band],
            read_variance=dark.read_variance[band],
            shot_variance=_estimate_shot_variance(points, band, dark.read_variance[band]),
        )
        for band in range(4)
    )
    first = points[0].frame
    header = CameraHeader(
        bits=first.bits,
        camera_serial=first.camera_serial,
        gain_visible_db=first.gain_visible_db,
        gain_nir_db=first.gain_nir_db,
        sensor_settings=first.sensor_settings,
        optics=optics or Optics(),
        red_site=find_red_site(stacks["flat"][0].first),
        bands=(nir, red, green, blue),
        points=tuple(_create_stored_point(point, curves) for point in points),
        camera_range_c=dark.range_c,
        dark_doubling_c=dark.doubling_c,
        dark_rate_known=dark.rate_known,
        steel_reference=steel_reference,
    )
    calibration = CameraCalibration(header, dark.level, dark.rate, flat, bad)
    if steel_reference is None:
        _validate_residuals(calibration)
    _validate_wavelengths(calibration)
    return calibration


def _estimate_shot_variance(
    points: Sequence[ReferencePoint], band: int, read_variance: float
) -> float:
    # The low quartile, since the flat's own noise inflates the bright points.
    ratios = [(p.variance[band] - read_variance) / max(p.counts[band], 10.0) for p in points]
    return max(float(np.quantile(ratios, 0.25)), 0.0)


def _create_stored_point(
    point: ReferencePoint, curves: Sequence[BlackbodyCurve | None]
) -> BlackbodyPoint:
    residuals_k = [
        1 / float(curve.compute_inverse_k(np.array(point.compute_log_light(band))))
        - point.temperature_k
        if curve and point.counts[band] >= MIN_COUNTS
        else None
        for band, curve in enumerate(curves)
    ]
    return BlackbodyPoint(
        name=point.frame.name,
        temperature_k=point.temperature_k,
        counts=tuple(point.counts),
        residuals_k=tuple(residuals_k),
    )


def _validate_residuals(calibration: CameraCalibration) -> None:
    if calibration.worst_residual_k > blackbody.MAX_RESIDUAL_K:
        raise UserError(
            f"The blackbody points miss their curve by up to {calibration.worst_residual_k:.1f} K, "
            "and no single point explains it (identifying one takes four temperatures or more). "
            "Check every temperature_k and exposure in frames.csv, and that gamma and automatic "
            "gain are off."
        )


def _validate_wavelengths(calibration: CameraCalibration) -> None:
    for band, (low_nm, high_nm) in _WAVELENGTHS_NM.items():
        with np.errstate(invalid="ignore"):
            wavelength_nm = calibration.get_curve(band).wavelength_nm
        if not low_nm <= wavelength_nm <= high_nm:
            raise UserError(
                f"The {BANDS[band]} band behaves like {wavelength_nm:.0f} nm light, not "
                f"{low_nm}–{high_nm} nm. Check that temperature_k is in kelvin, that the "
                "images are RGB, and that gamma is off."
            )
