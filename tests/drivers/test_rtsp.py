import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import islice

import numpy as np
import pytest

from core.errors import SourceError
from drivers.clips import write_clip
from drivers.video import read_packets, read_video
from tests.drivers.rtsp_server import Publisher, RtspServer


def assert_password_is_hidden(error, capfd):
    assert error.__context__ is None
    assert "hunter" not in "".join([*traceback.format_exception(error), *capfd.readouterr()])


def test_a_stream_delivers_the_published_frames_and_makes_a_clip(
    rtsp_server, camera_video, tmp_path
):
    published = [frame.grey.tobytes() for frame in read_video(camera_video)]
    with closing(read_packets(rtsp_server.get_url("T01"))) as stream:
        packets = list(islice(stream, 12))
    assert packets[0].keyframe
    frames = [frame for packet in packets for frame in packet.decode()]
    numbers = [published.index(frame.grey.tobytes()) for frame in frames]
    assert numbers == [(numbers[0] + step) % 60 for step in range(12)]
    assert np.diff([frame.time_s for frame in frames[1:]]) == pytest.approx(1 / 15, abs=0.001)

    write_clip(tmp_path / "clip.mp4", packets)
    replayed = [frame.grey.tobytes() for frame in read_video(tmp_path / "clip.mp4")]
    assert replayed == [published[number] for number in numbers]


@pytest.mark.parametrize(
    ("codec", "pixel_format", "options"),
    [
        ("libx264", "yuv420p", {"preset": "veryfast"}),
        ("libx265", "yuv420p", {"preset": "ultrafast", "x265-params": "log-level=0:pools=none"}),
        ("mjpeg", "yuvj420p", {"huffman": "default", "force_duplicated_matrix": "1"}),
    ],
    ids=["reordered H.264", "H.265", "MJPEG"],
)
def test_other_encodings_stream_too(
    program, find_free_port, tmp_path, encode_video, codec, pixel_format, options
):
    program("mediamtx")
    video = encode_video(tmp_path / "a.mp4", codec, pixel_format, **options)
    published = np.array([frame.grey for frame in read_video(video)], int)
    with (
        RtspServer(find_free_port()) as server,
        Publisher({server.get_url("T01"): video}),
        closing(read_video(server.get_url("T01"), on_warning=pytest.fail)) as stream,
    ):
        frames = list(islice(stream, 15))
    assert np.diff([frame.time_s for frame in frames[5:]]) == pytest.approx(1 / 15, abs=0.001)
    for frame in frames:
        assert np.abs(published - frame.grey).mean(axis=(1, 2)).min() < 0.1


def test_a_killed_server_is_an_error_and_a_restarted_one_serves_again(rtsp_server, capfd):
    packets = read_packets(rtsp_server.get_url("T01"))
    next(packets)
    rtsp_server.kill()
    with pytest.raises(SourceError, match=r"rtsp://\*\*\*@127") as lost:
        list(packets)
    with pytest.raises(SourceError, match="refused") as refused:
        next(read_packets(rtsp_server.get_url("T01")))
    assert_password_is_hidden(lost.value, capfd)
    assert_password_is_hidden(refused.value, capfd)

    rtsp_server.start()
    while True:
        with suppress(SourceError), closing(read_video(rtsp_server.get_url("T01"))) as frames:
            assert next(frames).time_s == 0
            break
        time.sleep(0.2)


def test_a_frozen_server_is_an_error_and_other_threads_run_meanwhile(rtsp_server, capfd):
    packets = read_packets(rtsp_server.get_url("T01"))
    next(packets)
    rtsp_server.freeze()
    iteration_count = 0
    with ThreadPoolExecutor(2) as pool:
        futures = [
            pool.submit(list, packets),
            pool.submit(next, read_packets(rtsp_server.get_url("T01"))),
        ]
        while not all(wait.done() for wait in futures):
            iteration_count += not threading.Event().wait(0.01)
    assert iteration_count > 20
    for wait in futures:
        assert isinstance(wait.exception(), SourceError)
        assert "response" in str(wait.exception())
        assert_password_is_hidden(wait.exception(), capfd)


def test_a_wrong_password_is_named_but_not_shown(rtsp_server, capfd):
    url = rtsp_server.get_url("T01").replace("hunter", "hunter3")
    with pytest.raises(SourceError, match="user name and password") as caught:
        next(read_packets(url))
    assert_password_is_hidden(caught.value, capfd)
