"""How well lance masks match their labels: the paper's Eqs. 5 and 6, and IoU."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from calibration.lance.examples import Example
from inference.loop import InferenceLoop
from inference.tuyere.arrays import Floats
from inference.tuyere.lance import FORMAT_VERSION, KIND, to_network_input


@dataclass(frozen=True)
class Scores:
    pixel_accuracy: float
    """Optimistic: few pixels are lance, so an empty mask scores well."""
    iou: float
    """The mean over frames."""
    mae: float


def score_masks(pairs: Iterable[tuple[Floats, Floats]]) -> Scores:
    """Each pair is a frame's predicted probabilities and its boolean truth."""
    rows = []
    for probability, truth in pairs:
        found = probability > 0.5
        union = np.count_nonzero(found | truth)
        iou = np.count_nonzero(found & truth) / union if union else 1.0
        rows.append((np.mean(found == truth), iou, np.abs(probability - truth).mean()))
    return Scores(*np.mean(rows, axis=0).tolist())


def score_model(path: Path, examples: Sequence[Example]) -> Scores:
    """On the network's own grid, which is the square around the aperture."""
    network = InferenceLoop().load(path, KIND, FORMAT_VERSION)
    return score_masks(
        (
            network.submit(to_network_input(e.summary)).result()[0][0][e.labelled],
            e.lance[e.labelled] > 127,
        )
        for e in examples
    )
