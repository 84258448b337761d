"""Scores the monitor's alarms against labelled events."""

import math
import multiprocessing
import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2

from core.errors import UserError
from core.progress import Progress, ignore_progress
from inference.alarms import AlarmKind
from service.reports.tuyere_analysis import Alarm, Snapshot
from service.reports.tuyere_labels import LabelledEvent, read_event_labels
from service.reports.tuyere_output import AnalysisOptions, analyze_video

EARLY_TOLERANCE_S = 2.0
LATE_TOLERANCE_S = 10.0
_SNAPSHOT_OFFSETS_S = (-3, 2, 6, 12)


@dataclass(frozen=True)
class Outcome:
    kind: AlarmKind
    result: Literal["detected", "missed", "false-alarm"]
    time_s: float | None
    """The event's start or, for a false alarm, when it was raised."""
    delay_s: float | None = None
    detail: str = ""
    snapshots: Sequence[Snapshot] = ()


@dataclass(frozen=True)
class VideoResult:
    name: str
    duration_s: float
    bad_duration_s: float
    outcomes: list[Outcome]
    warnings: list[str]


def evaluate_labels(
    labels: Path,
    options: AnalysisOptions,
    *,
    job_count: int | None = None,
    progress: Progress = ignore_progress,
) -> list[VideoResult]:
    """In the order of the labels. Each video gets a new monitor."""
    events = read_event_labels(labels)
    job_count = min(job_count or os.process_cpu_count() or 1, len(events))
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(job_count, context, cv2.setNumThreads, (1,)) as pool:
        futures = [
            pool.submit(evaluate_video, video, labels.resolve().parent, video_events, options)
            for video, video_events in events.items()
        ]
        try:
            progress("Evaluating", 0)
            for done_count, future in enumerate(as_completed(futures), 1):
                future.result()
                progress("Evaluating", done_count / len(futures))
        finally:
            pool.shutdown(cancel_futures=True)
    return [future.result() for future in futures]


def evaluate_video(
    video: Path, base_directory: Path, events: list[LabelledEvent], options: AnalysisOptions
) -> VideoResult:
    times_s = {(event.start_s or 3) + offset for event in events for offset in _SNAPSHOT_OFFSETS_S}
    analysis = analyze_video(video, options, snapshot_times_s=times_s)
    duration_s = analysis.readings[-1].time_s
    for event in events:
        if (event.start_s or 0) > duration_s + 1:
            raise UserError(
                f"{event.row_name}: start_s={event.start_s:g} is past the end of {video.name} at "
                f"{duration_s:.0f} s. Give seconds from the start of the video."
            )
    return VideoResult(
        name=str(video.relative_to(base_directory, walk_up=True)),
        duration_s=duration_s,
        bad_duration_s=sum(reading.quality == "bad" for reading in analysis.readings),
        outcomes=match_alarms(events, analysis.alarms, analysis.timed_snapshots),
        warnings=analysis.warnings,
    )


def match_alarms(
    events: Sequence[LabelledEvent], alarms: Sequence[Alarm], snapshots: Sequence[Snapshot] = ()
) -> list[Outcome]:
    """An alarm is false unless it is raised during an event of its kind, within the tolerances."""
    outcomes = []
    for event in events:
        start_s = event.start_s or 0
        overlapping = [
            alarm
            for alarm in alarms
            if alarm.raised_s <= event.end_s + LATE_TOLERANCE_S
            and (alarm.cleared_s or math.inf) > start_s
        ]
        # An alarm that is still active from an earlier true event covers this one too.
        hits = [
            alarm
            for alarm in overlapping
            if alarm.kind == event.kind and any(_is_explained(alarm, e) for e in events)
        ]
        if hits:
            delay_s = None if event.start_s is None else max(hits[0].raised_s - start_s, 0)
            outcomes.append(Outcome(event.kind, "detected", event.start_s, delay_s))
            continue
        active_kinds = ", ".join(sorted({alarm.kind for alarm in overlapping})) or "none"
        nearby = [s for s in snapshots if start_s - 4 <= s.time_s <= start_s + 17][:4]
        detail = f"Active alarms: {active_kinds}"
        outcomes.append(Outcome(event.kind, "missed", event.start_s, None, detail, nearby))
    outcomes += [
        Outcome(alarm.kind, "false-alarm", alarm.raised_s, None, alarm.message, alarm.snapshots)
        for alarm in alarms
        if not any(_is_explained(alarm, event) for event in events)
    ]
    return outcomes


def _is_explained(alarm: Alarm, event: LabelledEvent) -> bool:
    earliest_s, latest_s = (event.start_s or 0) - EARLY_TOLERANCE_S, event.end_s + LATE_TOLERANCE_S
    return alarm.kind == event.kind and earliest_s <= alarm.raised_s <= latest_s
