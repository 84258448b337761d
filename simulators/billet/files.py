"""A simulated recording on disk."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from core.files import write_directory_atomically
from core.frames import PrismFrame
from core.progress import Progress, ignore_progress
from drivers.images import write_png
from drivers.recording import write_recording
from simulators.billet.scene import Scene, render_frames


def write_simulation(
    path: Path, scene: Scene, frame_count: int, progress: Progress = ignore_progress
) -> None:
    """Beside the recording: `truth/NAME.tif` in kelvin, and the mask `truth/NAME-bare.png`."""
    with write_directory_atomically(path) as directory:
        truth = directory / "truth"
        truth.mkdir()

        def generate_frames() -> Iterator[PrismFrame]:
            for index, sample in enumerate(itertools.islice(render_frames(scene), frame_count)):
                name = sample.frame.name
                (truth / f"{name}.tif").write_bytes(
                    cv2.imencode(".tif", sample.temperature_k)[1].data
                )
                write_png(truth / f"{name}-bare.png", sample.bare * np.uint8(255))
                progress("Simulating", (index + 1) / frame_count)
                yield sample.frame

        write_recording(directory, generate_frames())
