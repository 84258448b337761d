"""Fits a lance network to examples."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from calibration.lance.examples import Example
from core.progress import Progress, ignore_progress
from inference.tuyere.arrays import Image
from inference.tuyere.lance import to_network_input
from inference.tuyere.view import GRID_SIZE_PX

BATCH_SIZE = 16


def fit_network(
    network: nn.Module,
    examples: Sequence[Example],
    *,
    steps: int,
    seed: int,
    learning_rate: float = 4e-3,
    progress: Progress = ignore_progress,
) -> None:
    """Cross-entropy, as in the paper, plus a Dice term, because so few pixels are lance."""
    rng = np.random.default_rng(seed)
    network.train().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.03, fused=True)
    # Twice as fast where the CPU has it, and far slower where it must be emulated.
    bfloat16 = torch.cpu._is_avx512_bf16_supported()
    for step in range(steps):
        progress("Training", step / steps)
        warmup = min((step + 1) / (0.04 * steps + 1), 1.0)
        for group in optimiser.param_groups:
            group["lr"] = learning_rate * warmup * (1 + math.cos(math.pi * step / steps)) / 2
        images, truth = _sample_batch(
            [examples[i] for i in rng.integers(len(examples), size=BATCH_SIZE).tolist()], rng
        )
        with torch.autocast("cpu", enabled=bfloat16):
            logits = network(images)
        optimiser.zero_grad()
        _compute_loss(logits.float(), truth).backward()  # type: ignore[no-untyped-call]
        optimiser.step()
    network.eval().to(memory_format=torch.contiguous_format)


def _compute_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """`truth` has two channels: the lance, and where the label is valid."""
    lance, labelled = truth[:, :1], truth[:, 1:]
    probability, truth = logits.sigmoid() * labelled, lance * labelled
    overlap, total = (probability * truth).sum((1, 2, 3)), (probability + truth).sum((1, 2, 3))
    dice = ((2 * overlap + 20) / (total + 20)).mean()
    return functional.binary_cross_entropy_with_logits(logits, lance, labelled) + 0.1 * (1 - dice)


def _sample_batch(examples: Sequence[Example], rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    images, labels = zip(*(_augment_example(example, rng) for example in examples), strict=True)
    return (
        torch.from_numpy(to_network_input(np.stack(images))).permute(0, 3, 1, 2),
        torch.from_numpy(np.stack(labels) / np.float32(255)).permute(0, 3, 1, 2),
    )


def _augment_example(example: Example, rng: np.random.Generator) -> list[Image]:
    """The example as another camera might see it: its image and its label, channels last."""
    levels = 255 * np.linspace(0, 1, 256) ** math.exp(rng.normal(0, 0.2))
    table = (levels * rng.uniform(0.9, 1.1) + rng.normal(0, 6)).clip(0, 255).astype(np.uint8)
    image = cv2.LUT(cv2.merge(list(example.summary)), table)
    label = cv2.merge([example.lance, example.labelled * np.uint8(255)])
    middle = (GRID_SIZE_PX - 1) / 2
    # An arbitrary rotation blurs slightly, so half of the examples use right angles.
    angle = rng.uniform(0, 360) if rng.random() < 0.5 else 90.0 * rng.integers(4)
    rotation = cv2.getRotationMatrix2D((middle, middle), angle, 1.0)
    if rng.random() < 0.5:
        rotation[0] = (0, 0, GRID_SIZE_PX - 1) - rotation[0]
    return [
        cv2.warpAffine(
            layers, rotation, (GRID_SIZE_PX, GRID_SIZE_PX), borderMode=cv2.BORDER_REPLICATE
        )
        for layers in (image, label)
    ]
