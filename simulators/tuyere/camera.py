"""From the scene's radiance to a camera's frame."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from simulators.tuyere.scene import Scene
from simulators.tuyere.shapes import Map

_NOISE_PADDING = 50_000
_MAX_GAIN = 12.0


class Camera:
    def __init__(self, scene: Scene, rng: np.random.Generator) -> None:
        self._scene, self._rng = scene, rng
        sample_count = scene.height_px * scene.width_px + _NOISE_PADDING
        self._noise = rng.standard_normal(sample_count, np.float32)
        self._stripe_period_px = rng.uniform(3, 14) * scene.height_px / 192
        levels = 255 * np.linspace(0, 1, 256) ** scene.optics.gamma + scene.optics.black_level
        self._tone_table = levels.clip(0, 255).round().astype(np.uint8)
        self._gain = 1.0
        self._target_mean: float | None = None
        self._previous_time_s = 0.0
        self._previous: NDArray[np.uint8] | None = None

    def capture(self, image: Map, time_s: float, *, dimmed: bool) -> NDArray[np.uint8]:
        optics = self._scene.optics
        if dimmed:
            image = np.minimum(image, 255) * 0.6
        if optics.exposure_time_constant_s:
            self._update_gain(image, time_s, optics.exposure_time_constant_s)
        if optics.stripe_level:
            rows = np.arange(len(image), dtype=np.float32)[:, None] / self._stripe_period_px
            stripes = np.sin(math.tau * (rows + self._rng.random()))
            image = image + optics.stripe_level / self._gain * stripes
        start = self._rng.integers(_NOISE_PADDING)
        noise = self._noise[start : start + image.size].reshape(image.shape)
        noise_level = optics.noise_level * self._gain**optics.noise_gain_exponent
        grey = cv2.addWeighted(image, self._gain, noise, noise_level, 0, dtype=cv2.CV_8U)
        if optics.gamma != 1 or optics.black_level:
            grey = cv2.LUT(grey, self._tone_table)
        if optics.temporal_smoothing and self._previous is not None:
            weight = optics.temporal_smoothing
            grey = cv2.addWeighted(self._previous, weight, grey, 1 - weight, 0)
        self._previous = np.asarray(grey, np.uint8)
        return self._previous.copy()

    def _update_gain(self, image: Map, time_s: float, time_constant_s: float) -> None:
        """A first-order loop that holds the mean level of the first frame."""
        mean = max(float(image[::4, ::4].mean()), 0.1)
        step_s, self._previous_time_s = time_s - self._previous_time_s, time_s
        if self._target_mean is None:
            self._target_mean = mean
        error = self._target_mean / (mean * self._gain)
        self._gain = min(self._gain * error ** (1 - math.exp(-step_s / time_constant_s)), _MAX_GAIN)
