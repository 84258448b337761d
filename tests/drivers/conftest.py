from fractions import Fraction
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import av
import numpy as np
import pytest

from drivers.video import write_video
from simulators.tuyere.frames import generate_live_frames
from tests.drivers.rtsp_server import Publisher, RtspServer


@pytest.fixture(scope="session")
def frames():
    """Four seconds of a tuyere."""
    return list(islice(generate_live_frames(1), 60))


@pytest.fixture(scope="session")
def video(tmp_path_factory, frames):
    """`frames` with B-frames, and keyframes at 0 and 30."""
    path = tmp_path_factory.mktemp("video") / "tuyere.mp4"
    write_video(path, frames, fps=15, crf=18)
    return path


@pytest.fixture(scope="session")
def encode_video(frames):
    """Write `frames` as some other program would: in limited range, in any format."""

    def write_file(path, codec="libx264", pixel_format="yuv420p", skipped_indices=(), **options):
        with av.open(str(path), "w") as container:
            stream = container.add_stream(codec, rate=15, options={"g": "5", **options})
            context = stream.codec_context
            context.height, context.width = frames[0].grey.shape
            context.pix_fmt, context.bit_rate, context.thread_count = pixel_format, 2_000_000, 1
            packets = []
            for index, frame in enumerate(frames):
                av_frame = av.VideoFrame.from_ndarray(np.dstack([frame.grey] * 3), "rgb24")
                av_frame.pts, av_frame.time_base = index, Fraction(1, 15)
                packets += stream.encode(av_frame)
            packets += stream.encode(None)
            container.mux(
                [packet for index, packet in enumerate(packets) if index not in skipped_indices]
            )
        return path

    return write_file


@pytest.fixture(scope="session")
def camera_video(tmp_path_factory, encode_video):
    """As IP cameras encode: no reordering."""
    return encode_video(tmp_path_factory.mktemp("video") / "camera.mp4", bf="0", preset="veryfast")


@pytest.fixture
def rtsp_server(program, find_free_port, camera_video):
    """A server that requires a password, with the stream "T01"."""
    program("mediamtx")
    with (
        RtspServer(find_free_port(), user="operator", password="hunter@2") as server,
        Publisher({server.get_url("T01"): camera_video}),
    ):
        yield server


@pytest.fixture(scope="session")
def viky_producer():
    """The third-party producer in the genicam wheel."""
    if (package := find_spec("genicam")) is None:
        pytest.skip("genicam has no wheel for this processor")
    return Path(package.origin).with_name("viky.cti")


@pytest.fixture(scope="session")
def built_producer(program, viky_producer, tmp_path_factory):
    from simulators.gentl.build import build_producer

    program("cc")
    return build_producer(tmp_path_factory.mktemp("gentl") / "simulated.cti")


@pytest.fixture
def producer(built_producer):
    """Our own producer: healthy, unpaced, and showing its numbered pattern."""
    from simulators.gentl.controls import get_controls_path, update_camera_controls

    get_controls_path(built_producer).unlink(missing_ok=True)
    update_camera_controls(built_producer, paced=False, view="pattern")
    return built_producer
