"""Slag and lumps in front of the raceway."""

import math

import numpy as np

from simulators.tuyere import shapes
from simulators.tuyere.events import Obstruction
from simulators.tuyere.scene import Scene
from simulators.tuyere.shapes import Map


class ObstructionLayer:
    def __init__(self, scene: Scene, obstruction: Obstruction, at: Map) -> None:
        rng = np.random.default_rng([scene.seed, 3])
        self._obstruction, self._at = obstruction, at
        self._direction = shapes.get_rotation(rng.uniform(0, math.tau))
        self._edge_width = max(0.06 * rng.random() ** 2, scene.optics.blur_px / scene.radius_px)
        self._tremor = 0.015 * rng.random() ** 3
        self._offset = rng.uniform(-0.4, 0.4)
        self.hides_plume = rng.random() < 0.6
        self.hides_lance = rng.random() < 0.5
        size, texture = (at.shape[1], at.shape[0]), shapes.create_texture(rng)
        grain_px = rng.uniform(0.1, 0.7) * scene.radius_px
        roughness = shapes.sample_texture(texture, size, grain_px, 0)
        glow = rng.uniform(0.02, 0.42)
        self.radiance: Map = scene.raceway_level * glow * (1 + 0.2 * rng.random() * roughness)
        local = at / self._direction
        if obstruction.kind == "slag":
            distance = _compute_slag_distance(local, rng)
        else:
            distance = _compute_lump_distance(local - rng.uniform(0, 0.9), rng)
        distance = distance + roughness * rng.uniform(0, 0.12) * grain_px / scene.radius_px
        self._distance = np.asarray(distance, np.float32)
        self._levels = np.sort(self._distance[shapes.compute_rim_distance(scene, at) < 1])

    def render_opacity(self, time_s: float) -> Map | None:
        obstruction = self._obstruction
        progress = (time_s - obstruction.start_s) / obstruction.duration_s
        if progress <= 0 or time_s >= obstruction.removed_at_s:
            return None
        if obstruction.kind == "passing-lump":
            if progress >= 1:
                return None
            radius = math.sqrt(obstruction.cover)
            centre = complex((2 * progress - 1) * (1 + radius), self._offset) * self._direction
            depth = radius - np.abs(self._at - centre)
        else:
            index = int(obstruction.cover * min(progress, 1) * (len(self._levels) - 1))
            level = float(self._levels[index]) + self._tremor * math.sin(9 * time_s)
            depth = level - self._distance
        return np.asarray(np.clip(0.5 + depth / (3 * self._edge_width), 0, 1), np.float32)


def _compute_slag_distance(local: Map, rng: np.random.Generator) -> Map:
    """A front that advances from one side, with waves and tongues, or inward from the rim."""
    across = local.imag
    distance = -local.real + rng.uniform(-0.5, 0.5) * across**2
    for _ in range(rng.integers(4)):
        frequency = rng.uniform(2, 11)
        distance += rng.uniform(0, 0.7) / frequency * np.sin(frequency * across + rng.uniform(0, 7))
    for _ in range(rng.integers(3)):
        position, width = rng.uniform(-0.7, 0.7), rng.uniform(0.1, 0.4)
        distance -= rng.uniform(0, 0.6) * np.exp(-(((across - position) / width) ** 2))
    ring_weight = rng.uniform(0.3, 0.7) if rng.random() < 0.15 else 0.0
    return np.asarray((1 - ring_weight) * distance - ring_weight * np.abs(local))


def _compute_lump_distance(local: Map, rng: np.random.Generator) -> Map:
    """A convex polygon or a lobed blob."""
    if rng.random() < 0.5:
        side_count = int(rng.integers(4, 9))
        angles = (np.arange(side_count) + rng.uniform(-0.3, 0.3, side_count)) / side_count
        normals = np.exp(-1j * (math.tau * angles + rng.uniform(0, 7))).tolist()
        return np.asarray(np.max([(local * n).real * rng.uniform(0.7, 1.2) for n in normals], 0))
    lobes = np.sin(np.angle(local) * int(rng.integers(2, 7)) + rng.uniform(0, 7))
    radius = np.hypot(local.real * rng.uniform(0.65, 1.3), local.imag)
    return np.asarray(radius * (1 + rng.uniform(0, 0.15) * lobes))
