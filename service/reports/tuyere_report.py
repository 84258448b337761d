"""The report of `analyze tuyere`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from inference.alarms import get_alarm_kinds
from service.reports.page import Section, create_figure, write_report
from service.reports.tuyere_analysis import MAX_ALARMS_WITH_SNAPSHOTS, Analysis, Snapshot

LEGEND = "The aperture is green, lances blue, coal orange and obstructions magenta."


def write_tuyere_report(path: Path, video_name: str, analysis: Analysis) -> None:
    readings, alarms = analysis.readings, analysis.alarms
    summary = f"Seconds analysed: {len(readings)}. Lance model: {readings[-1].model}."
    if degraded := sum(bool(reading.picture_degraded) for reading in readings):
        summary += f" The image was veiled or fouled for {degraded} s: change the filter."
    alarm_rows = [
        (
            alarm.kind,
            f"{alarm.raised_s:.1f}",
            "active" if alarm.cleared_s is None else f"{alarm.cleared_s:.1f}",
            alarm.message,
        )
        for alarm in alarms
    ]
    qualities = Counter((reading.quality, reading.reason) for reading in readings)
    sections = [
        *(Section("Warning", warning) for warning in analysis.warnings),
        Section("Coal area", summary, figures=[_plot_coal_area(analysis)]),
        Section("Alarms", table=[("Kind", "Raised (s)", "Cleared (s)", "Message"), *alarm_rows])
        if alarms
        else Section("Alarms", "None was raised."),
        Section(
            "Quality",
            table=[("Quality", "Reason", "Seconds"), *((*k, n) for k, n in qualities.items())],
        ),
    ]
    sections += [
        Section(
            f"{alarm.kind} at {alarm.raised_s:.1f} s",
            LEGEND,
            figures=[plot_snapshots(alarm.snapshots)],
        )
        for alarm in alarms[:MAX_ALARMS_WITH_SNAPSHOTS]
    ]
    if not alarms:
        sections.append(
            Section("The last images", LEGEND, figures=[plot_snapshots(analysis.snapshots)])
        )
    write_report(path, f"Coal injection: {video_name}", sections)


def _plot_coal_area(analysis: Analysis) -> Figure:
    rows = [(r.time_s, r.coal_area_px, r.threshold_px) for r in analysis.readings]
    time_s, area_px, threshold_px = np.array(rows, float).T
    figure = create_figure()
    axes = figure.subplots()
    axes.plot(time_s, area_px, ".-" if len(rows) < 200 else "-", color="#0072b2", label="coal area")
    axes.plot(time_s, threshold_px, "--", color="#222222", label="threshold")
    for index, kind in enumerate(get_alarm_kinds("tuyeres"), 1):
        spans = [
            (alarm.raised_s, (alarm.cleared_s or time_s[-1] + 1) - alarm.raised_s)
            for alarm in analysis.alarms
            if alarm.kind == kind
        ]
        if spans:
            full_height = axes.get_xaxis_transform()
            axes.broken_barh(
                spans,
                (0, 1),
                transform=full_height,
                color=f"C{index}",
                alpha=0.25,
                label=kind.value,
            )
    axes.set(xlabel="Time (s)", ylabel="Area (px)", xlim=(0, time_s[-1] + 1), ylim=(0, None))
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    return figure


def plot_snapshots(snapshots: Sequence[Snapshot]) -> Figure:
    figure = create_figure(width_in=2.2 * len(snapshots), height_in=2.1)
    for axes, snapshot in zip(
        figure.subplots(1, len(snapshots), squeeze=False)[0], snapshots, strict=True
    ):
        axes.imshow(snapshot.overlay[..., ::-1])
        axes.set_title(f"{snapshot.time_s:.1f} s", fontsize=10)
        axes.set_axis_off()
    return figure
