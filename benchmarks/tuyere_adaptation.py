"""`train lance` on a simulated site whose lances are unlike any in training: pale, thin and bent.

python benchmarks/tuyere_adaptation.py

Both adapted models are scored against the truth of the held-out videos.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

from calibration.lance.scores import score_model
from calibration.lance.site import extract_site_examples
from calibration.lance.workflows import adapt_to_site
from core.progress import ignore_progress
from inference.tuyere.lance import SHIPPED_MODEL
from service.reports.tuyere_simulation import write_simulation
from simulators.tuyere.events import Events
from simulators.tuyere.scene import create_ordinary_scene


def main():
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        videos, masks = [directory / f"tuyere{seed}.mp4" for seed in range(8)], directory / "masks"
        for seed, video in enumerate(videos):
            scene = create_ordinary_scene(seed)
            lance = replace(scene.lances[0], length=1.3, width=0.12, bend=0.7, glow=0.45)
            write_simulation(video, replace(scene, lances=(lance,)), Events(), 15, masks=masks)
        adapt_to_site(videos, directory / "With labels.onnx", labels=masks)
        adapt_to_site(videos, directory / "Model-labelled.onnx")
        held_out = [
            e
            for found in extract_site_examples(videos[6:], masks, ignore_progress).values()
            for e in found
        ]
        for model in (SHIPPED_MODEL, *sorted(directory.glob("*.onnx"))):
            print(model.stem, score_model(model, held_out))


if __name__ == "__main__":
    main()
