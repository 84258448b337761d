"""What the service relies on, for every driver alike."""

import gc
import signal
import threading
import traceback
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from itertools import islice, pairwise

import numpy as np
import psutil
import pytest

from core.errors import SourceError
from core.frames import Frame
from drivers.genicam.settings import GenICamSettings
from drivers.recording import read_recording, write_recording
from drivers.video import read_video
from simulators.billet.frames import generate_live_frames
from simulators.gentl.controls import NIR, PRISM, TUYERES, VISIBLE, update_camera_controls


@dataclass
class Source:
    open_present: Callable
    open_absent: Callable


@pytest.fixture(
    params=["file", "rtsp", "recording", "viky", "tuyere camera", "two streams", "two devices"]
)
def source(request, tmp_path):
    kind, fixture = request.param, request.getfixturevalue
    if kind == "file":
        video = fixture("video")
        return Source(lambda: read_video(video), lambda: read_video(tmp_path / "no.mp4"))
    if kind == "rtsp":
        url = fixture("rtsp_server").get_url
        return Source(lambda: read_video(url("T01")), lambda: read_video(url("T02")))
    if kind == "recording":
        write_recording(tmp_path, islice(generate_live_frames(0), 12))
        return Source(lambda: read_recording(tmp_path), lambda: read_recording(tmp_path / "no"))

    producer = fixture("viky_producer" if kind == "viky" else "producer")
    from drivers.genicam.camera import read_mono, read_prism

    if kind != "viky":
        update_camera_controls(producer, view="plant")
    read, serial, extra = {
        "viky": (read_mono, "0", {"frame_rate_hz": 50}),
        "tuyere camera": (read_mono, TUYERES[0], {}),
        "two streams": (read_prism, PRISM, {}),
        "two devices": (read_prism, VISIBLE, {"nir_serial": NIR}),
    }[kind]
    settings = GenICamSettings(producer=producer, **extra)
    return Source(
        lambda: read(serial, settings, lambda _: None),
        lambda: read("absent", settings, lambda _: None),
    )


def get_images(frame):
    return [frame.grey] if isinstance(frame, Frame) else [frame.visible, frame.nir]


def test_frames_are_timed_from_zero_and_belong_to_the_caller(source):
    # More frames than any driver has buffers.
    with closing(source.open_present()) as frames:
        captured = [(frame, [p.copy() for p in get_images(frame)]) for frame in islice(frames, 12)]
    assert len(captured) == 12
    assert captured[0][0].time_s == 0
    for (before, _), (after, _) in pairwise(captured):
        assert after.time_s > before.time_s
    assert not np.array_equal(captured[0][1][0], captured[-1][1][0])
    for frame, copies in captured:
        for image, copy in zip(get_images(frame), copies, strict=True):
            assert np.array_equal(image, copy)
            assert image.flags.c_contiguous
            assert image.flags.writeable
        if isinstance(frame, Frame):
            assert (frame.grey.ndim, frame.grey.dtype) == (2, np.uint8)
        else:
            assert frame.visible.shape == (*frame.nir.shape, 3)
            assert 0 < frame.nir.max() < 2**frame.bits
            assert (frame.exposure_visible_ms, frame.exposure_nir_ms) == (11.3, 4.6)


def test_closing_releases_everything_and_the_source_opens_again(source):
    def open_and_close():
        frames = source.open_present()
        next(frames)
        frames.close()
        return frames

    def count_resources():
        return psutil.Process().num_fds(), threading.active_count(), signal.getsignal(signal.SIGINT)

    open_and_close()
    gc.collect()
    before = count_resources()
    closed = [open_and_close() for _ in range(2)]
    assert count_resources() == before
    assert list(closed[0]) == []


def test_an_absent_source_fails_on_first_iteration_without_side_effects(source):
    frames = source.open_absent()
    with pytest.raises(SourceError, match=r"\. [A-Z].*\.$") as caught:
        next(frames)
    assert "hunter" not in "".join(traceback.format_exception(caught.value))
    with closing(source.open_present()) as frames:
        assert next(frames).time_s == 0
