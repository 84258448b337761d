"""The report of a camera calibration."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from inference.billet.camera import BANDS, NIR, RED, CameraCalibration
from service.reports.page import Section, create_figure, write_report

_COLOURS = ("black", "tab:red", "tab:green", "tab:blue")
_GOOD_RESIDUAL_K = 0.5


def write_camera_report(path: Path, name: str, camera: CameraCalibration) -> None:
    header = camera.header
    summary = f"The worst NIR or red residual is {camera.worst_residual_k:.2f} K."
    label = "Pyrometer" if header.steel_reference else "Blackbody"
    if reference := header.steel_reference:
        summary += (
            f" The 95% half-width is {reference.level_uncertainty_k:.1f} K at "
            f"{reference.centre_k:.0f} K, for an emissivity of {reference.emissivity:g}."
        )
    elif camera.worst_residual_k > _GOOD_RESIDUAL_K:
        summary += " That is high: let the furnace settle at each point, and record again."
    points = [
        [point.name, f"{point.temperature_k:g}"]
        + ["too dark" if r is None else f"{r:+.2f}" for r in point.residuals_k]
        for point in header.points
    ]
    bands = [
        [
            band_name,
            f"{band.curve.wavelength_nm:.0f}" if band.curve else "too dark",
            f"{camera.dark[index].mean():.1f}",
            f"{camera.dark_rate[index].mean():.3f}",
            f"{band.read_variance**0.5:.1f}",
            int(camera.bad[index].sum()),
        ]
        for index, (band_name, band) in enumerate(zip(BANDS, header.bands, strict=True))
    ]
    band_columns = ["Band", "Wavelength (nm)", "Dark (counts)", "Dark (counts/ms)", "Read noise"]
    sections = [
        Section(
            f"{label} residuals",
            summary,
            [["Frame", f"{label} (K)", *(f"{band} (K)" for band in BANDS)], *points],
            [_plot_curves(camera)],
        ),
        Section(
            "Sensor",
            table=[[*band_columns, "Bad pixels"], *bands],
            figures=[_plot_flat_fields(camera)],
        ),
        Section(
            "Validity", "After any change to these, calibrate again.", _list_conditions(camera)
        ),
    ]
    write_report(path, f"Camera calibration {name}", sections)


def _list_conditions(camera: CameraCalibration) -> list[list[object]]:
    header = camera.header
    rows = {
        "Camera": header.camera_serial,
        "Frame": f"{camera.shape[1]}×{camera.shape[0]} px, {header.bits} bits",
        "Visible gain (dB)": header.gain_visible_db,
        "NIR gain (dB)": header.gain_nir_db,
        "Lens": header.optics.lens,
        "Iris": header.optics.iris,
        "Filter": header.optics.filter,
        "Steel (K)": "{:g}–{:g}".format(*camera.range_k),
        "Camera (°C)": header.camera_range_c and "{:g}–{:g}".format(*header.camera_range_c),
    }
    formatted_rows: list[list[object]] = [
        [key, "not recorded" if value in (None, "") else value] for key, value in rows.items()
    ]
    return [["Condition", "Value"], *formatted_rows]


def _plot_curves(camera: CameraCalibration) -> Figure:
    figure = create_figure()
    counts, residuals = figure.subplots(1, 2)
    points = camera.header.points
    temperatures_k = [point.temperature_k for point in points]
    for band, (name, colour) in enumerate(zip(BANDS, _COLOURS, strict=True)):
        above_dark = [max(point.counts[band], 0.1) for point in points]
        counts.plot(temperatures_k, above_dark, "o-", color=colour, label=name)
        if band <= RED:
            residuals.plot(
                temperatures_k, [p.residuals_k[band] or 0 for p in points], "o-", color=colour
            )
    counts.set(xlabel="Reference (K)", ylabel="Counts above dark", yscale="log")
    counts.legend()
    residuals.axhspan(-_GOOD_RESIDUAL_K, _GOOD_RESIDUAL_K, color="0.92")
    residuals.set(xlabel="Reference (K)", ylabel="Residual (K)")
    return figure


def _plot_flat_fields(camera: CameraCalibration) -> Figure:
    figure = create_figure()
    for axes, band in zip(figure.subplots(1, 2), (NIR, RED), strict=True):
        response = np.where(camera.bad[band], np.nan, 1 / camera.flat[band])
        figure.colorbar(axes.imshow(response), ax=axes, shrink=0.7)
        axes.set_title(f"{BANDS[band]} response")
    return figure
