"""A small plant on real protocols, with fault injection. Tests and benchmarks share them."""

import itertools
import shutil
from contextlib import ExitStack, contextmanager, suppress

import onnx
import psutil

from drivers.video import write_video
from inference.loop import SHIPPED_MODELS
from simulators.gentl.build import build_producer
from simulators.gentl.controls import update_camera_controls
from simulators.tuyere.frames import generate_live_frames
from tests.drivers.rtsp_server import Publisher, RtspServer
from tests.service.harness import Service, find_free_port

PASSWORD = "hunter2"
# Each tuyere has a worker to itself. The first two are blocked from the start.
TABLES = """
[[tuyere]]
id = "rtsp"
source = "{url}"
model = "lance.onnx"

[[tuyere]]
id = "genicam"
source = "genicam://SIM-TUYERE-1"
genicam.producer = "simulated.cti"

[[tuyere]]
id = "unaffected"
source = "flowing.mp4"
loop = true
"""


def film_tuyere(path, seconds, *, seed=1, **events):
    write_video(path, itertools.islice(generate_live_frames(seed, **events), seconds * 15), fps=15)
    return path


class FaultRig:
    def __init__(self, directory, extra_tables=""):
        self._directory, self._extra_tables = directory, extra_tables

    def __enter__(self):
        directory = self._directory
        blocked = film_tuyere(directory / "blocked.mp4", 8, blocks_at_s=0, start_s=10)
        film_tuyere(directory / "flowing.mp4", 8)
        self.model = shutil.copy(SHIPPED_MODELS / "lance.onnx", directory / "lance.onnx")
        self.producer = build_producer(directory / "simulated.cti")
        update_camera_controls(self.producer, blocks_at_s=0)
        with ExitStack() as stack:
            self.server = stack.enter_context(
                RtspServer(find_free_port(), user="ann", password=PASSWORD)
            )
            stack.enter_context(Publisher({self.server.get_url("1"): blocked}))
            tables = TABLES.format(url=self.server.get_url("1")) + self._extra_tables
            self.service = stack.enter_context(
                Service(directory, tables, server="video_workers = 2")
            )
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()


# Each fault lasts for its `with` block, and yields the id of the affected camera.


@contextmanager
def unplug_camera(rig):
    update_camera_controls(rig.producer, "SIM-TUYERE-1", fault="unplug")
    yield "genicam"
    update_camera_controls(rig.producer, "SIM-TUYERE-1", fault="none")


@contextmanager
def kill_rtsp_server(rig):
    rig.server.kill()
    yield "rtsp"
    rig.server.start()


@contextmanager
def freeze_rtsp_server(rig):
    rig.server.freeze()
    yield "rtsp"
    rig.server.resume()


@contextmanager
def kill_worker(rig):
    rig.service.get_worker("rtsp").kill()
    yield "rtsp"


@contextmanager
def freeze_worker(rig):
    worker = rig.service.get_worker("rtsp")
    worker.suspend()
    yield "rtsp"
    with suppress(psutil.NoSuchProcess):
        worker.resume()


@contextmanager
def corrupt_model(rig):
    """The model still loads, but returns NaN. The worker is killed, so that it reloads the file."""
    model = onnx.load(rig.model)
    for weights in model.graph.initializer:
        if weights.data_type == onnx.TensorProto.FLOAT and weights.dims:
            nan_weights = onnx.numpy_helper.to_array(weights) * float("nan")
            if nan_weights.ndim > 1 or nan_weights.size == 1:
                weights.CopyFrom(onnx.numpy_helper.from_array(nan_weights, weights.name))
    onnx.save(model, rig.model)
    rig.service.get_worker("rtsp").kill()
    yield "rtsp"
    rig.service.wait_for_reading("/v1/tuyeres/rtsp", reason=lambda reason: "non-finite" in reason)
    shutil.copy(SHIPPED_MODELS / "lance.onnx", rig.model)


FAULTS = [
    unplug_camera,
    kill_rtsp_server,
    freeze_rtsp_server,
    kill_worker,
    freeze_worker,
    corrupt_model,
]
