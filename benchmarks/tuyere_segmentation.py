"""Aperture, lance and coal against the truth, on held-out simulated scenes passed through H.264.

python benchmarks/tuyere_segmentation.py [--baselines STEPS] [--scenes N]

With --baselines, the multi-scale FCN and the three plain ones are each trained for STEPS batches
on the same examples, and join the table.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from calibration.lance.scores import score_masks
from drivers.video import read_video, write_video
from inference.loop import InferenceLoop
from inference.tuyere import lance
from inference.tuyere.binarise import segment_coal, segment_dark_pixels
from inference.tuyere.monitor import TuyereMonitor
from inference.tuyere.settings import TuyereSettings
from inference.tuyere.view import ApertureRectifier
from simulators.tuyere.frames import render_frames
from simulators.tuyere.render import Renderer
from simulators.tuyere.scene import HELD_OUT_PLUMES, create_random_scene

BANDS = (0.0, 0.05, 0.1, 0.15, 0.2, 0.3)


def train_baselines(steps, directory):
    import torch

    from calibration.lance.examples import simulate_examples
    from calibration.lance.model_file import write_model
    from calibration.lance.network import MultiScaleFcn, PlainFcn
    from calibration.lance.training import fit_network

    torch.set_num_threads(1)
    torch.manual_seed(0)
    examples = simulate_examples(steps, seed=0)
    networks = {f"FCN-{stride}s": PlainFcn(stride) for stride in (32, 16, 8)}
    for name, network in (networks | {"Multi-scale FCN": MultiScaleFcn()}).items():
        fit_network(network, examples, steps=steps, seed=0)
        write_model(network, directory / f"{name}.onnx")
        yield f"{name}, {steps} steps", directory / f"{name}.onnx"


def evaluate_models(plumes, scenes, models, directory):
    loop, pairs, bands, errors = InferenceLoop(), defaultdict(list), defaultdict(list), []
    for seed in range(9000, 9000 + scenes):
        renderer = Renderer(scene := create_random_scene(seed, plumes=plumes))
        write_video(directory / "scene.mp4", render_frames(renderer, 2.4), fps=15, crf=26)
        frames = list(read_video(directory / "scene.mp4"))
        truth, true_coal = renderer.get_lance_mask(), renderer.get_coal_mask()
        monitor = TuyereMonitor(TuyereSettings(), loop)
        for frame in frames:
            monitor.process(frame)
        masks = monitor.get_masks()
        found_lance, found_coal = masks.lance, masks.coal
        pairs["Shipped, as the monitor's mask"].append((found_lance / 255, truth))
        pairs["Coal, as the monitor's mask"].append((found_coal / 255, true_coal))
        pairs["An empty lance mask"].append((np.zeros(truth.shape), truth))
        aperture = monitor.aperture
        true_centre = np.add(scene.centre_px, renderer.shift_px)
        errors.append(np.hypot(*(true_centre - (aperture.x, aperture.y))))
        view = ApertureRectifier(aperture, truth.shape)
        view.select_filters(frames[-1].grey)
        stabilised = [view.rectify(frame.grey).stabilised for frame in frames[-15::2]]
        for name, path in models.items():
            network = loop.load(path, lance.KIND, lance.FORMAT_VERSION)
            probability = network.submit(
                lance.to_network_input(lance.summarise_frames(stabilised))
            ).result()[0][0]
            pairs[name].append((view.warp_to_frame(probability), truth))
        unmasked = view.inside & ~view.warp_to_grid(found_lance)
        for band in BANDS if not scene.optics.deposit_cover else ():
            dark = segment_dark_pixels(stabilised[-1], view.inside, view.power_table, band=band)
            bands[band].append((view.warp_to_frame(segment_coal(dark, unmasked)) / 255, true_coal))
    print(f"\nPlumes: {', '.join(plumes)}; {scenes} scenes")
    print("| Mask | Pixel accuracy | IoU | MAE |\n|---|---|---|---|")
    for name, found in pairs.items():
        result = score_masks(found)
        print(f"| {name} | {result.pixel_accuracy:.2%} | {result.iou:.3f} | {result.mae:.4f} |")
    print(
        "Coal IoU by Bernsen band:",
        {band: round(score_masks(bands[band]).iou, 3) for band in BANDS},
    )
    print("Aperture centre error, px (median, 95%):", np.quantile(errors, (0.5, 0.95)).round(2))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baselines", type=int, metavar="STEPS")
    parser.add_argument("--scenes", type=int, default=200)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        models = (
            dict(train_baselines(arguments.baselines, directory)) if arguments.baselines else {}
        )
        models["Shipped"] = lance.SHIPPED_MODEL
        evaluate_models(HELD_OUT_PLUMES, arguments.scenes, models, directory)
        evaluate_models(("heavy",), arguments.scenes // 4, models, directory)


if __name__ == "__main__":
    main()
