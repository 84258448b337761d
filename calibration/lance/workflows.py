"""The two ways to a lance model: from simulation alone, and from a site's videos."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from calibration.lance.examples import Example, simulate_examples
from calibration.lance.model_file import read_model, write_model
from calibration.lance.network import MultiScaleFcn
from calibration.lance.scores import Scores, score_model
from calibration.lance.site import extract_site_examples
from calibration.lance.training import fit_network
from core.errors import UserError
from core.progress import Progress, ignore_progress
from inference.loop import InferenceLoop
from inference.tuyere.lance import FORMAT_VERSION, KIND, SHIPPED_MODEL

SHIPPED_STEPS = 12_000
ADAPTATION_STEPS = 400


@dataclass(frozen=True)
class Adaptation:
    labelling: str
    held_out: str
    training_count: int
    validation_count: int
    old: Scores
    new: Scores

    def format_report(self) -> str:
        lines = [
            f"Trained on {self.training_count} frames, {self.labelling}.",
            f"Scored on {self.validation_count} held-out frames: {self.held_out}.",
            "Model  IoU    Pixel accuracy  MAE",
            *(
                f"{name}    {scores.iou:.3f}  {scores.pixel_accuracy:<14.2%}  {scores.mae:.4f}"
                for name, scores in (("old", self.old), ("new", self.new))
            ),
        ]
        if self.new.iou < self.old.iou:
            lines.append("The new model is no better. Keep the old one, or give more videos.")
        return "\n".join(lines)


def train_on_simulation(
    out: Path, *, steps: int | None = None, seed: int = 0, progress: Progress = ignore_progress
) -> None:
    """With the defaults, this makes the shipped model."""
    steps = steps or SHIPPED_STEPS
    _seed_torch(seed)
    examples = simulate_examples(steps, seed, progress)
    network = MultiScaleFcn()
    fit_network(network, examples, steps=steps, seed=seed, progress=progress)
    write_model(network, out, {"data": f"{steps} simulated scenes", "seed": str(seed)})


def adapt_to_site(
    videos: Sequence[Path],
    out: Path,
    *,
    labels: Path | None = None,
    base: Path | None = None,
    steps: int | None = None,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> Adaptation:
    """Train `base` further on most of the videos, and score both models on the rest."""
    base, steps = base or SHIPPED_MODEL, steps or ADAPTATION_STEPS
    InferenceLoop().load(base, KIND, FORMAT_VERSION)
    _seed_torch(seed)
    network = read_model(base)
    training, held_out, held_out_name = _split_examples(
        extract_site_examples(videos, labels, progress)
    )
    old = score_model(base, held_out)
    # Half of each batch stays simulated, so that a lance the site has not shown is still found.
    replay_examples = simulate_examples(steps, seed, progress)
    rng = np.random.default_rng(seed)
    site = [training[i] for i in rng.integers(len(training), size=10 * len(replay_examples))]
    fit_network(
        network,
        site + 10 * replay_examples,
        steps=steps,
        seed=seed,
        learning_rate=2e-4,
        progress=progress,
    )
    labelling = "with the labels given" if labels else "model-labelled from what stays still"
    write_model(network, out, {"data": f"{len(training)} site frames, {labelling}"})
    new = score_model(out, held_out)
    return Adaptation(labelling, held_out_name, len(training), len(held_out), old, new)


def _split_examples(
    by_video: dict[Path, list[Example]],
) -> tuple[list[Example], list[Example], str]:
    """The last quarter of the videos is held out; of a single video, its last quarter."""
    videos = list(by_video)
    if len(videos) == 1:
        examples = by_video[videos[0]]
        if len(examples) < 2:
            raise UserError("One frame cannot both train and score a model. Give at least two.")
        cut = len(examples) * 3 // 4
        return examples[:cut], examples[cut:], f"the end of {videos[0].name}, the only video"
    cut = len(videos) * 3 // 4
    training, held_out = (
        [example for video in part for example in by_video[video]]
        for part in (videos[:cut], videos[cut:])
    )
    return training, held_out, ", ".join(video.name for video in videos[cut:])


def _seed_torch(seed: int) -> None:
    torch.manual_seed(seed)
    # Sums depend on the number of threads, and so small a network gains little from more.
    torch.set_num_threads(1)
