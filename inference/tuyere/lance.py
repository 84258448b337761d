"""Segments the lance with the paper's FCN."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from inference.loop import SHIPPED_MODELS, InferenceLoop, Request, Tensor
from inference.tuyere.arrays import Floats, Image, Mask
from inference.tuyere.view import GRID_SIZE_PX, compute_unit_positions

KIND = "lance model"
FORMAT_VERSION = 1
SHIPPED_MODEL = SHIPPED_MODELS / "lance.onnx"
_AVERAGED_OUTPUTS = 4
_REFRESH_WINDOWS = 15
_RIM_DISTANCE = 0.88


def summarise_frames(stabilised: Sequence[Image]) -> Image:
    """The mean, darkest and brightest of a second's images: uint8, (3, GRID, GRID).

    Coal and lance are equally dark, but only the coal varies in time.
    """
    stack = np.array(stabilised)
    mean = stack.sum(axis=0, dtype=np.uint16) // len(stack)
    return np.stack([mean.astype(np.uint8), stack.min(axis=0), stack.max(axis=0)])


def to_network_input(summary: Image) -> Tensor:
    return np.asarray(summary.astype(np.float32) / 128 - 1, np.float32)


class LanceSegmenter:
    """Averages the network's outputs, since the plume hides a different part each time."""

    def __init__(self, loop: InferenceLoop, model: Path | None) -> None:
        self.network = loop.load(model or SHIPPED_MODEL, KIND, FORMAT_VERSION)
        self.probability: Image = np.zeros((GRID_SIZE_PX, GRID_SIZE_PX), np.uint8)
        """Of each grid pixel being lance, from 0 to 255."""
        self._is_site_model = model is not None
        self._request: Request | None = None
        self._output_count = 0
        self._windows_to_wait = 0

    def reset_average(self) -> None:
        """The lance has moved, or can now be seen better: the next output replaces the average."""
        self._output_count = self._windows_to_wait = 0

    def submit_window(self, stabilised: Sequence[Image]) -> None:
        """Call once a window. The network runs each time at first, and then rarely."""
        self._windows_to_wait -= 1
        if self._windows_to_wait <= 0:
            self._request = self.network.submit(to_network_input(summarise_frames(stabilised)))
            self._output_count = min(self._output_count + 1, _AVERAGED_OUTPUTS)
            self._windows_to_wait = (
                _REFRESH_WINDOWS if self._output_count == _AVERAGED_OUTPUTS else 0
            )

    def collect_output(self) -> bool:
        """Take the network's output. Returns whether there was one."""
        if self._request is None:
            return False
        output, self._request = self._request.result()[0][0], None
        latest, weight = cv2.convertScaleAbs(output, alpha=255), 1 / max(self._output_count, 1)
        self.probability = cv2.addWeighted(latest, weight, self.probability, 1 - weight, 0)
        return True

    def select_lances(self, scene_probability: Floats) -> Mask:
        """The regions of `probability` that reach the rim, and that the scene network supports.

        The FCN marks spots inside an opaque plume. A site's model may know lances that the scene
        network does not, so its regions need no support.
        """
        count, components = cv2.connectedComponents(threshold_probability(self.probability))
        labels = np.asarray(components, np.intp)
        at_rim = np.abs(compute_unit_positions(GRID_SIZE_PX)) > _RIM_DISTANCE
        selected = np.bincount(labels[at_rim], minlength=count) > 0
        if not self._is_site_model:
            sampled = labels[::2, ::2].ravel()
            support = np.bincount(sampled, scene_probability.ravel(), count)
            selected &= support > 0.15 * np.bincount(sampled, minlength=count)
        selected[0] = False
        return np.asarray((selected * np.uint8(255)).take(labels))


def threshold_probability(probability: Image) -> Mask:
    return cv2.threshold(probability, 127, 255, cv2.THRESH_BINARY)[1]
