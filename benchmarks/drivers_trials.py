"""Measures each input path's effect on accuracy and CPU time. All footage is simulated.

python -m benchmarks.drivers_trials [--frames 10000] [--scenes 5] [--dehazing network]
"""

import argparse
import dataclasses
import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np

from calibration.camera.fit import fit_camera
from drivers.genicam.camera import read_mono, read_prism
from drivers.genicam.settings import GenICamSettings
from drivers.recording import read_recording, write_recording
from drivers.video import read_packets, read_video, write_video
from inference.alarms import AlarmKind
from inference.billet.monitor import BilletMonitor
from inference.billet.settings import BilletSettings
from inference.loop import InferenceLoop
from inference.tuyere.monitor import TuyereMonitor
from inference.tuyere.settings import TuyereSettings
from simulators.billet.frames import generate_blackbody_frames
from simulators.billet.scene import Scene, render_frames
from simulators.gentl.build import build_producer
from simulators.gentl.controls import NIR, PRISM, TUYERES, VISIBLE, update_camera_controls
from simulators.gentl.pixel_encoding import apply_bayer_filter
from simulators.gentl.scenes import decode_pattern_number
from simulators.tuyere.frames import FPS, generate_live_frames
from tests.drivers.rtsp_server import Publisher, RtspServer

WARM_UP_FRAME_COUNT, SCORED_FRAME_COUNT = 25, 25
BLOCKS_AT_S = 20


def read_frames(read, serial, producer, count, on_drop=lambda _: None, **settings):
    with closing(read(serial, GenICamSettings(producer=producer, **settings), on_drop)) as frames:
        yield from islice(frames, count)


def measure_pairing(producer, frames, serial, **layout):
    """Mismatched pairs, frames reported lost, and frames really lost."""
    update_camera_controls(producer, view="pattern", drop=0.05)
    lost, mismatched, sent, last = [], 0, 0, -1
    for frame in read_frames(read_prism, serial, producer, frames, lost.append, **layout):
        number = decode_pattern_number(frame.nir, frame.bits)
        mismatched += number != decode_pattern_number(frame.visible, frame.bits)
        sent, last = sent + (number - last) % 4096, number
    update_camera_controls(producer, drop=0)
    return mismatched, sum(lost), sent - frames


def capture_calibration_frames(producer):
    """As many darks, flats and blackbody points as the files' calibration has, through GenTL."""
    for frame in generate_blackbody_frames():
        update_camera_controls(producer, view=frame.kind, temperature_k=frame.temperature_k or 1300)
        exposures = {
            "exposure_visible_ms": frame.exposure_visible_ms,
            "exposure_nir_ms": frame.exposure_nir_ms,
        }
        (captured,) = read_frames(read_prism, PRISM, producer, 1, **exposures)
        yield dataclasses.replace(
            captured, name=frame.name, kind=frame.kind, temperature_k=frame.temperature_k
        )


def apply_bayer_sampling(frame):
    """The simulator's files have three colours in each pixel. A prism camera's sensor has one."""
    visible = cv2.cvtColor(apply_bayer_filter(frame.visible, "RGGB"), cv2.COLOR_BayerRGGB2RGB)
    return dataclasses.replace(frame, visible=visible)


def measure_temperature_errors(producer, directory, scenes, dehazing="physics"):
    """For each input path: the RMSE of the field over bare steel, and of its mean."""
    calibrations = {
        "full-colour files": fit_camera(generate_blackbody_frames()),
        "Bayer files": fit_camera(map(apply_bayer_sampling, generate_blackbody_frames())),
        "GenTL": fit_camera(capture_calibration_frames(producer)),
    }
    squared_errors = {input_path: [] for input_path in calibrations}
    loop = InferenceLoop()
    for seed in range(scenes):
        shots = list(
            islice(render_frames(Scene(seed=seed)), WARM_UP_FRAME_COUNT + SCORED_FRAME_COUNT)
        )
        # A camera does not know the casting speed.
        write_recording(directory, (dataclasses.replace(s.frame, speed_m_min=None) for s in shots))
        update_camera_controls(producer, view="plant", seed=seed)
        sources = {
            "full-colour files": read_recording(directory),
            "Bayer files": map(apply_bayer_sampling, read_recording(directory)),
            "GenTL": read_frames(read_prism, PRISM, producer, len(shots)),
        }
        for input_path, frames in sources.items():
            monitor = BilletMonitor(
                BilletSettings(dehazing=dehazing), calibrations[input_path], loop
            )
            for index, (frame, shot) in enumerate(zip(frames, shots, strict=True)):
                reading = monitor.process(frame)
                if index >= WARM_UP_FRAME_COUNT:
                    field = np.nanmean((monitor.field_k - shot.temperature_k)[shot.bare] ** 2)
                    squared_errors[input_path].append(
                        (field, (reading.surface_k - shot.surface_k) ** 2)
                    )
    return {
        input_path: np.sqrt(np.mean(values, axis=0))
        for input_path, values in squared_errors.items()
    }


def measure_alarm_time_s(producer, seed, blocks_at_s=BLOCKS_AT_S):
    update_camera_controls(producer, view="plant", seed=seed, blocks_at_s=blocks_at_s)
    monitor = TuyereMonitor(TuyereSettings(), InferenceLoop())
    with closing(read_frames(read_mono, TUYERES[0], producer, (blocks_at_s + 10) * FPS)) as frames:
        for frame in frames:
            reading = monitor.process(frame)
            if reading and AlarmKind.PCI_BLOCKAGE in reading.conditions:
                return round(frame.time_s, 1)
    return None


def measure_cpu_s(work):
    started = time.process_time()
    work()
    return time.process_time() - started


def count_decoded_frames(video):
    with av.open(video) as container:
        container.streams.video[0].codec_context.thread_count = 1
        return sum(1 for _ in container.decode(video=0))


def measure_video_costs(video, streams=16, packets=150):
    """Reading a file, and receiving RTSP packets, each as a ratio to bare decoding."""
    frames = count_decoded_frames(video)
    ratios = []
    for _ in range(5):
        decode_s = measure_cpu_s(lambda: count_decoded_frames(video))
        ratios.append(measure_cpu_s(lambda: sum(1 for _ in read_video(video))) / decode_s)

    def receive(url):
        with closing(read_packets(url)) as stream:
            return sum(1 for _ in islice(stream, packets))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with RtspServer(port) as server:
        urls = [server.get_url(f"T{number}") for number in range(streams)]
        with Publisher(dict.fromkeys(urls, video)), ThreadPoolExecutor(streams) as pool:
            receive_s = measure_cpu_s(lambda: list(pool.map(receive, urls)))
    return np.median(ratios), receive_s / (streams * packets) / (decode_s / frames)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=10_000, help="pairs for each layout")
    parser.add_argument("--scenes", type=int, default=5)
    parser.add_argument("--dehazing", choices=["physics", "network"], default="physics")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        producer = build_producer(directory / "simulated.cti")
        update_camera_controls(producer, paced=False)

        for title, serial, layout in [
            ("two streams", PRISM, {}),
            ("two devices", VISIBLE, {"nir_serial": NIR}),
        ]:
            mismatched, counted, lost = measure_pairing(producer, options.frames, serial, **layout)
            print(
                f"{title}, 5% of each stream lost: {mismatched} of {options.frames} pairs "
                f"mismatched; {counted} frames counted as lost, of {lost}"
            )
        errors = measure_temperature_errors(
            producer, directory / "recording", options.scenes, options.dehazing
        )
        for input_path, (field_k, mean_k) in errors.items():
            print(f"RMSE from {input_path}: field {field_k:.2f} K, surface mean {mean_k:.2f} K")
        times_s = [measure_alarm_time_s(producer, seed) for seed in range(options.scenes)]
        print(f"Lances blocked at {BLOCKS_AT_S} s alarm through GenTL at {times_s} s")

        write_video(directory / "tuyere.mp4", islice(generate_live_frames(0), 20 * FPS), fps=FPS)
        reading, receiving = measure_video_costs(directory / "tuyere.mp4")
        print(f"CPU over bare decoding: a file {reading:.2f}×, receiving RTSP {receiving:.2f}×")


if __name__ == "__main__":
    main()
