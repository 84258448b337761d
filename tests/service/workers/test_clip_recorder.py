import numpy as np

from core.frames import Frame
from drivers.video import get_video_info
from service.workers.clips import ClipRecorder
from tests.service.harness import wait_until


def test_a_clip_of_large_raw_frames_spans_the_time_before_and_after(tmp_path):
    saved = []
    recorder = ClipRecorder(saved.append)
    image = np.full((1080, 1440), 90, np.uint8)
    for index in range(45 * 15):
        if index == 35 * 15:
            recorder.request(tmp_path / "clip.mp4")
        recorder.add(Frame(index / 15, image), index / 15, after_gap=False)
    recorder.finish()
    wait_until(lambda: saved)
    assert 29.5 < get_video_info(saved[0]).duration_s < 31
