"""Throughput of the inference server, and of one InferenceSession per camera, on each device.

    python -m benchmarks.inference_server [--cameras 42] [--paper] [--devices cpu cuda]

Each camera is a process, as a GenICam camera is, and submits its next sample as soon as it has a
result. `--paper` adds the networks at their papers' sizes, with random weights.
"""

import argparse
import asyncio
import multiprocessing
import tempfile
import time
from pathlib import Path

import numpy as np

from inference.batch_runner import find_cuda_error
from inference.loop import SHIPPED_MODELS
from inference.sessions import open_session, ort
from service.inference_server.client import TUYERE_POLICY, RemoteNetwork
from service.inference_server.supervisor import InferenceSupervisor

FREE_AXIS_LENGTH = 96
CONTEXT = multiprocessing.get_context("forkserver")


def export_paper_networks(directory):
    from calibration.dehaze.network import PAPER, DehazeNet, export_network
    from calibration.lance.model_file import write_model
    from calibration.lance.network import MultiScaleFcn

    lance, dehaze = directory / "lance-paper.onnx", directory / "dehaze-paper.onnx"
    write_model(MultiScaleFcn("paper"), lance)
    export_network(DehazeNet(PAPER), dehaze, data="none", trainable=False)
    return [lance, dehaze]


def create_sample(path):
    rng = np.random.default_rng(0)
    return {
        entry.name: rng.uniform(
            0, 0.1, [n if isinstance(n, int) else FREE_AXIS_LENGTH for n in entry.shape[1:]]
        ).astype(np.float32)
        for entry in open_session(path).get_inputs()
    }


def create_session_step(path, sample, device):
    """ONNX Runtime's defaults, except for one CPU thread for each process."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    if device == "cuda":
        ort.preload_dlls()
    provider = f"{device.upper()}ExecutionProvider"
    session = ort.InferenceSession(path, options, providers=[provider])
    assert session.get_providers()[0] == provider
    batch = {name: tensor[None] for name, tensor in sample.items()}
    for _ in range(3):
        session.run(None, batch)
    return lambda: session.run(None, batch)


def create_server_step(path, sample, address):
    network = RemoteNetwork(path, address, TUYERE_POLICY)
    while getattr(network.submit(*sample.values()), "deadline_at", None) is None:
        time.sleep(0.2)
    return lambda: network.submit(*sample.values()).result()


def run_camera(create_step, arguments, barrier, duration_s, results):
    try:
        step = create_step(*arguments)
    except BaseException:
        barrier.abort()
        raise
    barrier.wait()
    count, started_at = 0, time.monotonic()
    while (elapsed_s := time.monotonic() - started_at) < duration_s:
        step()
        count += 1
    results.put(count / elapsed_s)
    # Teardown must not compete with cameras that are still being measured.
    barrier.wait()


def measure_samples_per_s(create_step, arguments, options):
    barrier, results = CONTEXT.Barrier(options.cameras + 1), CONTEXT.SimpleQueue()
    cameras = [
        CONTEXT.Process(
            target=run_camera,
            args=(create_step, arguments, barrier, options.seconds, results),
            daemon=True,
        )
        for _ in range(options.cameras)
    ]
    for camera in cameras:
        camera.start()
    try:
        for _ in ("start", "end"):
            barrier.wait(options.timeout_s)
        return sum(results.get() for _ in cameras)
    finally:
        for camera in cameras:
            camera.kill()
            camera.join()


async def measure_server(path, sample, device, options):
    server = InferenceSupervisor(device)
    task = asyncio.create_task(server.run())
    try:
        await server.require_device()
        rate = await asyncio.to_thread(
            measure_samples_per_s, create_server_step, (path, sample, server.address), options
        )
        await asyncio.sleep(1)
        (statistics,) = server.heartbeat.statistics.values()
        assert server.restarts == 0
        return rate, statistics.batch_sizes.total / sum(statistics.batch_sizes.counts)
    finally:
        task.cancel()
        await asyncio.wait([task])
        server.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cameras", type=int, default=42)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--timeout-s", type=float, default=300)
    parser.add_argument("--paper", action="store_true")
    parser.add_argument("--devices", nargs="+", choices=["cpu", "cuda"])
    options = parser.parse_args()
    CONTEXT.set_forkserver_preload([RemoteNetwork.__module__, InferenceSupervisor.__module__])
    devices = options.devices or (["cpu"] if find_cuda_error() else ["cpu", "cuda"])
    print("| Network | Device | A session per camera (/s) | Server (/s) | Ratio | Mean batch |")
    with tempfile.TemporaryDirectory() as directory:
        paths = sorted(SHIPPED_MODELS.glob("*.onnx"))
        for path in paths + (export_paper_networks(Path(directory)) if options.paper else []):
            sample = create_sample(path)
            for device in devices:
                baseline = measure_samples_per_s(
                    create_session_step, (path, sample, device), options
                )
                rate, batch_size = asyncio.run(measure_server(path, sample, device, options))
                print(
                    f"| {path.stem} | {device} | {baseline:.0f} | {rate:.0f} "
                    f"| {rate / baseline:.2f} | {batch_size:.1f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
