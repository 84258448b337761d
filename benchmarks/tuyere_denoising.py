"""The paper's noise test (section 4.1) on simulated frames: σ = 15 plus stripes.

python benchmarks/tuyere_denoising.py [CLEAN.png...]

The paper does not give its stripes, so several kinds are tried. Each baseline gets its best size.
"""

import sys
from dataclasses import replace

import cv2
import numpy as np
from scipy import signal

from inference.tuyere import preprocess
from simulators.tuyere.render import Renderer
from simulators.tuyere.scene import HELD_OUT_PLUMES, Optics, create_random_scene

STRIPES = {
    "sine, 4 px, ±15": lambda rows, rng: 15 * np.sin(rows * np.pi / 2 + 0.7),
    "sine, 8 px, ±15": lambda rows, rng: 15 * np.sin(rows * np.pi / 4 + 0.7),
    "sine, 19 px, ±15": lambda rows, rng: 15 * np.sin(rows * np.pi / 9.5),
    "square, 10 px, ±10": lambda rows, rng: np.where(rows % 10 < 5, 10, -10),
    "random rows, σ 10": lambda rows, rng: rng.normal(0, 10, rows.shape),
}
BASELINES = {
    "Mean 3×3": lambda noisy: [cv2.blur(noisy, (3, 3))],
    "Median 3×3": lambda noisy: [cv2.medianBlur(noisy, 3)],
    "Low-pass": lambda noisy: [cv2.GaussianBlur(noisy, (0, 0), s) for s in (1, 1.5, 2, 3)],
    "Wiener": lambda noisy: [signal.wiener(noisy.astype(float), size) for size in (3, 5, 7)],
}


def denoise_adaptively(noisy):
    if frequency := preprocess.find_stripe_frequency(noisy):
        noisy = preprocess.remove_stripes(noisy, frequency)
    return preprocess.denoise(noisy, preprocess.estimate_noise_level(noisy))


def compute_psnr(clean, result):
    return 10 * np.log10(255**2 / np.mean((clean.astype(float) - result) ** 2))


def main():
    scenes = (create_random_scene(seed, plumes=HELD_OUT_PLUMES) for seed in range(10))
    cleans = [cv2.imread(path, cv2.IMREAD_GRAYSCALE) for path in sys.argv[1:]] or [
        Renderer(replace(scene, optics=Optics(noise_level=0.5))).render(0) for scene in scenes
    ]
    rng = np.random.default_rng(0)
    print("| Stripes |", " | ".join(BASELINES), "| Ours | Margin |\n" + "|---" * 7 + "|")
    for name, stripes in STRIPES.items():
        scores = []
        for clean in cleans:
            offsets = stripes(np.arange(len(clean))[:, None], rng) + rng.normal(0, 15, clean.shape)
            noisy = (clean + offsets).clip(0, 255).round().astype(np.uint8)
            best = [
                max(compute_psnr(clean, r) for r in results(noisy))
                for results in BASELINES.values()
            ]
            scores.append([*best, compute_psnr(clean, denoise_adaptively(noisy))])
        means = np.mean(scores, axis=0)
        cells = " | ".join(f"{score:.1f}" for score in means)
        print(f"| {name} | {cells} | {means[-1] - means[:-1].max():+.1f} |")


if __name__ == "__main__":
    main()
