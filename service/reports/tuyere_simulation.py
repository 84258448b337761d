"""Writes a simulated tuyere's video and its truth."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from core.files import write_directory_atomically
from core.frames import Frame
from core.progress import Progress, ignore_progress
from drivers.images import write_png
from drivers.video import write_video
from service.csv_export import write_csv
from simulators.tuyere.events import Events
from simulators.tuyere.frames import FPS, render_frames
from simulators.tuyere.render import Renderer
from simulators.tuyere.scene import Scene


def write_simulation(
    video: Path,
    scene: Scene,
    events: Events,
    seconds: int,
    *,
    masks: Path | None = None,
    progress: Progress = ignore_progress,
) -> Path:
    """Returns the truth's path. Masks go in a directory named as the video, inside `masks`."""
    renderer = Renderer(scene, events)
    rows = []

    def generate_frames(directory: Path | None) -> Iterator[Frame]:
        for index, frame in enumerate(render_frames(renderer, seconds)):
            progress("Simulating", frame.time_s / seconds)
            flow, area_px = events.get_flow(frame.time_s), int(renderer.get_coal_mask().sum())
            rows.append((round(frame.time_s, 3), round(flow, 3), area_px))
            if directory and index % FPS == FPS - 1:
                write_png(directory / f"{index:06}.png", renderer.get_lance_mask() * np.uint8(255))
            yield frame

    with ExitStack() as stack:
        directory = (
            stack.enter_context(write_directory_atomically(masks / video.stem)) if masks else None
        )
        write_video(video, generate_frames(directory), fps=FPS)
    truth = video.with_suffix(".truth.csv")
    write_csv(truth, ("time_s", "flow", "coal_area_px"), rows)
    return truth
