"""Analyses a video file, and writes the tables, masks and report."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from core.errors import UserError
from core.files import write_directory_atomically
from core.progress import Progress, ignore_progress
from drivers.images import write_png
from drivers.video import get_video_info, read_video
from inference.loop import InferenceLoop
from inference.tuyere.ellipse import Ellipse
from inference.tuyere.monitor import TuyereMonitor
from inference.tuyere.reading import LanceReading, TuyereReading
from inference.tuyere.reasons import TuyereReason
from inference.tuyere.settings import MAX_LANCE_COUNT, TuyereSettings
from service.csv_export import write_csv
from service.reports.tuyere_analysis import Analysis
from service.reports.tuyere_report import write_tuyere_report

_RELEASED_FIELDS = (
    *("coal_area_px", "threshold_px", "quality", "reason", "state", "blocked"),
    *("plume_share", "brightness", "picture_degraded"),
)
"""These columns keep their positions, followed by the aperture's."""
_FURTHER_FIELDS = (
    *("reason_codes", "obstructed_fraction", "anomaly_score"),
    *("brightness_share", "aperture_area_px"),
)
_MOSAIC_READINGS = 3


@dataclass(frozen=True)
class AnalysisOptions:
    settings: TuyereSettings
    model: Path | None = None
    fps: float | None = None


def analyze_video(
    video: Path,
    options: AnalysisOptions,
    *,
    mask_directory: Path | None = None,
    snapshot_times_s: Iterable[float] = (),
    progress: Progress = ignore_progress,
) -> Analysis:
    frame_count = get_video_info(video).frame_count or math.inf
    monitor = TuyereMonitor(options.settings, InferenceLoop(), model=options.model)
    analysis = Analysis(monitor, snapshots=True, snapshot_times_s=snapshot_times_s)
    frames = read_video(video, fps=options.fps, on_warning=analysis.warnings.append)
    for index, frame in enumerate(frames):
        if index % 15 == 0:
            progress("Analysing", min(index / frame_count, 1))
        analysis.add(frame)
        if len(analysis.readings) == _MOSAIC_READINGS:
            _refuse_mosaic(video, analysis)
        if mask_directory:
            masks = monitor.get_masks()
            for name, mask in (("lance", masks.lance), ("coal", masks.coal)):
                (mask_directory / name).mkdir(exist_ok=True)
                write_png(mask_directory / name / f"{index:06}.png", mask)
    analysis.finish()
    _refuse_mosaic(video, analysis)
    return analysis


def write_analysis(
    video: Path,
    out: Path,
    options: AnalysisOptions,
    *,
    masks: bool = False,
    progress: Progress = ignore_progress,
) -> Analysis:
    """Write values.csv, alarms.csv, report.html and, with `masks`, lance/ and coal/."""
    with write_directory_atomically(out) as directory:
        mask_directory = directory if masks else None
        analysis = analyze_video(video, options, mask_directory=mask_directory, progress=progress)
        _write_tables(directory, analysis)
        write_tuyere_report(directory / "report.html", video.name, analysis)
    return analysis


def _refuse_mosaic(video: Path, analysis: Analysis) -> None:
    if all(TuyereReason.MULTIPLE_APERTURES in r.reason_codes for r in analysis.readings):
        raise UserError(
            f"{video} shows several tuyeres. Select one with --crop LEFT,TOP,RIGHT,BOTTOM, such as "
            "--crop 0,0,0.5,0.5, or with `crop` in the plant file."
        )


def _write_tables(directory: Path, analysis: Analysis) -> None:
    lance_columns = [
        f"lances.{index}.{name}"
        for index in range(MAX_LANCE_COUNT)
        for name in LanceReading.model_fields
    ]
    aperture_columns = ("aperture_x_px", "aperture_y_px", "aperture_radius_px")
    write_csv(
        directory / "values.csv",
        (
            "time_s",
            *_RELEASED_FIELDS,
            *aperture_columns,
            *_FURTHER_FIELDS,
            "lances",
            *lance_columns,
        ),
        map(_iter_cells, analysis.readings, analysis.apertures, strict=True),
    )
    write_csv(
        directory / "alarms.csv",
        ("kind", "raised_s", "cleared_s"),
        (
            (alarm.kind, round(alarm.raised_s, 3), alarm.cleared_s and round(alarm.cleared_s, 3))
            for alarm in analysis.alarms
        ),
    )


def _iter_cells(reading: TuyereReading, aperture: Ellipse | None) -> Iterator[object]:
    yield round(reading.time_s, 3)
    yield from (getattr(reading, name) for name in _RELEASED_FIELDS)
    yield from (aperture and round(getattr(aperture, name), 1) for name in ("x", "y", "radius"))
    yield from (getattr(reading, name) for name in _FURTHER_FIELDS)
    lances = reading.lances or ()
    yield f"[{','.join(lance.model_dump_json() for lance in lances)}]" if lances else None
    for lance in (*lances, *[LanceReading()] * MAX_LANCE_COUNT)[:MAX_LANCE_COUNT]:
        yield from lance.model_dump().values()
