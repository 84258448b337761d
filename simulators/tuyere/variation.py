"""Scenes with the widest variation: plume structure, twin lances and plants' camera settings."""

import math
from dataclasses import replace

import numpy as np

from simulators.tuyere.scene import (
    TRAINING_PLUMES,
    Lance,
    Optics,
    Plume,
    PlumeKind,
    Scene,
    create_random_scene,
    sample_lance,
)
from simulators.tuyere.shapes import get_lance_axis


def create_varied_scene(
    seed: int,
    *,
    plumes: tuple[PlumeKind, ...] = TRAINING_PLUMES,
    lance_count: int | None = None,
    height_px: int = 192,
    width_px: int = 240,
) -> Scene:
    """By default one scene in four has two lances."""
    scene = create_random_scene(seed, plumes=plumes, height_px=height_px, width_px=width_px)
    rng = np.random.default_rng([seed, 2])
    has_twin = rng.random() < 0.25 if lance_count is None else lance_count == 2
    return replace(
        scene,
        lances=sample_twin_lances(scene, rng) if has_twin else scene.lances[:1],
        plume=_vary_plume(scene.plume, rng),
        optics=_vary_optics(scene.optics, rng),
        raceway_level=rng.uniform(300, 400) if rng.random() < 0.12 else scene.raceway_level,
        flame_speed=_sample_log_uniform(rng, 0.3, 12),
        flame_eddy=_sample_log_uniform(rng, 0.06, 0.4),
    )


def sample_twin_lances(
    scene: Scene, rng: np.random.Generator, min_gap: float = 0.4
) -> tuple[Lance, ...]:
    """Two lances whose axes are at least `min_gap` apart."""
    while True:
        entry_rad = rng.uniform(0, math.tau)
        lances = tuple(
            replace(
                sample_lance(rng, entry_rad + offset_rad),
                length=rng.uniform(0.35, 0.85),
                width=rng.uniform(0.11, 0.3),
                coal_weight=rng.uniform(0.7, 1.3),
            )
            for offset_rad in (0, rng.uniform(0.5, math.tau - 0.5))
        )
        first, second = (
            root + direction * np.linspace(0, lance.length, 8)
            for lance in lances
            for root, direction in [get_lance_axis(scene, lance)]
        )
        if np.abs(first[:, None] - second).min() > min_gap:
            return lances


def _sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def _vary_plume(plume: Plume, rng: np.random.Generator) -> Plume:
    is_diffuse = rng.random() < 0.5
    return replace(
        plume,
        falloff_exponent=rng.uniform(1.5, 4) if is_diffuse else None,
        optical_depth=rng.uniform(1.5, 5),
        eddy=_sample_log_uniform(rng, 0.06, 0.4),
        speed=_sample_log_uniform(rng, 0.8, 20),
        standoff=rng.uniform(-0.15, 0.25) if plume.kind == "jet" else rng.uniform(-0.55, 0.3),
        sway=0.06 * rng.random() ** 2,
        pulsation=rng.uniform(0.01, 0.09),
    )


def _vary_optics(optics: Optics, rng: np.random.Generator) -> Optics:
    return replace(
        optics,
        gamma=rng.uniform(0.65, 1.2) if rng.random() < 0.3 else 1.0,
        black_level=rng.uniform(0, 16) if rng.random() < 0.4 else 0.0,
        ambient_fraction=rng.random(),
        exposure_time_constant_s=rng.uniform(0.3, 1.5) if rng.random() < 0.3 else None,
        noise_gain_exponent=rng.uniform(0.3, 1),
        temporal_smoothing=rng.uniform(0.3, 0.75) if rng.random() < 0.3 else 0.0,
        crf=int(rng.integers(29, 36) if rng.random() < 0.25 else rng.integers(20, 29)),
    )
