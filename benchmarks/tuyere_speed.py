"""CPU per tuyere frame: decoding alone, and decoding with the monitor.

python benchmarks/tuyere_speed.py [VIDEO...]
"""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import cv2

from drivers.video import read_video, write_video
from inference.loop import InferenceLoop
from inference.tuyere.monitor import TuyereMonitor
from inference.tuyere.settings import TuyereSettings
from simulators.tuyere.frames import render_frames
from simulators.tuyere.render import Renderer
from simulators.tuyere.scene import Optics, create_ordinary_scene

SCENES = {
    "192×240": (create_ordinary_scene(11), 60),
    "192×240, little noise": (
        replace(create_ordinary_scene(11), optics=Optics(noise_level=0.5)),
        60,
    ),
    "192×240, σ = 15 and stripes": (
        replace(create_ordinary_scene(11), optics=Optics(noise_level=15, stripe_level=15)),
        30,
    ),
    "1080×1920": (create_ordinary_scene(11, height_px=1080, width_px=1920), 8),
}


def measure_cpu_ms_per_frame(video, process):
    start, count = time.process_time(), 0
    for frame in read_video(video):
        process(frame)
        count += 1
    return (time.process_time() - start) * 1000 / count


def report_video(name, video, loop):
    alone = min(measure_cpu_ms_per_frame(video, lambda frame: None) for _ in range(3))
    both = min(
        measure_cpu_ms_per_frame(video, TuyereMonitor(TuyereSettings(), loop).process)
        for _ in range(3)
    )
    print(f"| {name} | {alone:.2f} ms | {both:.2f} ms | {both / alone:.1f}× |")


def main():
    cv2.setNumThreads(1)
    loop = InferenceLoop()
    print("| Video | Decoding | With the monitor | Ratio |\n|---|---|---|---|")
    for path in map(Path, sys.argv[1:]):
        report_video(path.name, path, loop)
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name, (scene, seconds) in SCENES.items() if len(sys.argv) == 1 else ():
            write_video(
                Path(temporary_directory, "a.mp4"), render_frames(Renderer(scene), seconds), fps=15
            )
            report_video(name, Path(temporary_directory, "a.mp4"), loop)


if __name__ == "__main__":
    main()
