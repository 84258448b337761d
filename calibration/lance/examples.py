"""Training examples, and those that the simulator makes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from core.progress import Progress, ignore_progress
from inference.tuyere.arrays import Image
from inference.tuyere.ellipse import Ellipse
from inference.tuyere.lance import summarise_frames
from inference.tuyere.view import ApertureRectifier
from simulators.tuyere.events import Events
from simulators.tuyere.render import Renderer
from simulators.tuyere.scene import TRAINING_PLUMES, create_random_scene

FIRST_TRAINING_SCENE = 1_000_000
"""Tests and trials use seeds below this."""


@dataclass(frozen=True)
class Example:
    summary: Image
    """What the network receives: (3, GRID, GRID)."""
    lance: Image
    """How much of each grid pixel is lance, from 0 to 255."""
    ignored: Image | None = None
    """Non-zero where the label is not to be trained or scored."""

    @property
    def labelled(self) -> Image:
        return np.ones_like(self.lance, bool) if self.ignored is None else self.ignored == 0


def create_example(frames: Sequence[Image], lance: Image, aperture: Ellipse) -> Example:
    """Pass frames through the monitor's own steps. `lance` is the last frame's mask."""
    rectifier = ApertureRectifier(aperture, frames[0].shape)
    rectifier.select_filters(frames[0])
    summary = summarise_frames([rectifier.rectify(frame).stabilised for frame in frames])
    return Example(summary, rectifier.warp_to_grid(lance))


def simulate_examples(count: int, seed: int, progress: Progress = ignore_progress) -> list[Example]:
    """One example from each of `count` scenes."""
    rng = np.random.default_rng(seed)
    examples = []
    for index in range(count):
        progress("Simulating tuyeres", index / count)
        examples.append(_simulate_example(FIRST_TRAINING_SCENE * (seed + 1) + index, rng))
    return examples


def _simulate_example(scene_seed: int, rng: np.random.Generator) -> Example:
    # Extra heavy plumes, since a half-hidden lance is the hard case.
    scene = create_random_scene(scene_seed, plumes=(*TRAINING_PLUMES, "heavy", "heavy"))
    if rng.random() < 0.3:
        # Coal exactly as dark as the lance, which leaves only shape and movement to go by.
        lances = tuple(replace(lance, glow=scene.plume.glow) for lance in scene.lances)
        scene = replace(scene, lances=lances)
    flow = rng.choice([0.0, rng.uniform(0.1, 1), 1.0], p=[0.2, 0.2, 0.6])
    renderer = Renderer(scene, Events(turns_down_at_s=0, turned_down_to=float(flow)))
    frames = [renderer.render(i / 7) for i in range(rng.choice([1, 3, 7], p=[0.15, 0.1, 0.75]))]
    # The aperture is never found exactly, least of all behind a heavy plume.
    error = rng.normal(0, rng.choice([0.005, 0.03], p=[0.75, 0.25]), 2) + 1
    major, minor = scene.radius_px * error * (1, scene.squash)
    aperture = Ellipse(*scene.centre_px, major, minor, scene.tilt_rad)
    return create_example(frames, renderer.get_lance_mask().astype(np.uint8) * 255, aperture)
