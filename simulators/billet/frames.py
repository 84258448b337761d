"""The billet simulator as a camera. One calibration serves every seed."""

from collections.abc import Iterator

from core.frames import PrismFrame
from simulators.billet.camera import Camera, generate_calibration_frames
from simulators.billet.scene import Process, Scene, render_frames
from simulators.billet.steel import Steel


def generate_live_frames(
    seed: int, *, start_s: float = 0.0, process: Process | None = None
) -> Iterator[PrismFrame]:
    """An infinite, unpaced sequence at 1 fps: ordinary mist above a clear zone."""
    # A faint pattern keeps the image's mean close to the output of `process`.
    scene = Scene(Steel(pattern_k=2.0), process=process, seed=seed)
    return (sample.frame for sample in render_frames(scene, start_s))


def generate_blackbody_frames(seed: int = 0) -> Iterator[PrismFrame]:
    return generate_calibration_frames(Camera(), seed)
