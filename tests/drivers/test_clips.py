import base64

import av
import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from core.errors import UserError
from drivers.clips import write_clip
from drivers.video import read_packets, read_video


def test_h264_is_copied_from_the_first_keyframe_and_still_decodes_live(tmp_path, video):
    packets = list(read_packets(video))
    write_clip(tmp_path / "clip.mp4", packets[7:])
    live = [frame for packet in packets for frame in packet.decode()]
    clip = list(read_video(tmp_path / "clip.mp4"))
    assert [frame.time_s for frame in clip] == pytest.approx(np.arange(30) / 15)
    assert all(np.array_equal(a.grey, b.grey) for a, b in zip(clip, live[30:], strict=True))


@pytest.fixture(params=["copied", "mjpeg", "ten-bit", "reconnected", "frames"])
def items(request, tmp_path, video, encode_video, frames):
    """Sixty packets or frames."""
    match request.param:
        case "copied":
            return list(read_packets(video))
        case "mjpeg":
            return list(read_packets(encode_video(tmp_path / "a.avi", "mjpeg", "yuvj422p")))
        case "ten-bit":
            path = encode_video(tmp_path / "a.mkv", pixel_format="yuv420p10le", preset="ultrafast")
            return list(read_packets(path))
        case "reconnected":
            return list(read_packets(video))[30:] + list(read_packets(video))[:30]
    return frames[30:] + frames[:30]


def test_any_source_gives_a_clip_that_replays(tmp_path, items):
    write_clip(tmp_path / "clip.mp4", items)
    times_s = [frame.time_s for frame in read_video(tmp_path / "clip.mp4")]
    assert times_s == pytest.approx(np.arange(60) / 15, abs=0.002)
    with av.open(tmp_path / "clip.mp4") as container:
        codec = container.streams.video[0].codec_context
        assert codec.name == "h264"
        assert codec.pix_fmt in ("yuv420p", "yuvj420p")


def test_chromium_plays_copied_and_encoded_clips(tmp_path, program, camera_video, frames):
    play = """async data => {
        const video = Object.assign(document.createElement("video"), {muted: true});
        video.src = "data:video/mp4;base64," + data;
        await video.play();
        video.currentTime = 3.8;
        await new Promise((done, fail) => { video.onended = done; video.onerror = fail; });
        return [video.videoHeight, video.videoWidth, video.duration];
    }"""
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=offline)
        page = browser.new_page()
        for items in (list(read_packets(camera_video)), frames):
            write_clip(tmp_path / "clip.mp4", items)
            data = base64.b64encode((tmp_path / "clip.mp4").read_bytes()).decode()
            assert page.evaluate(play, data) == pytest.approx([*frames[0].grey.shape, 4], abs=0.1)
        browser.close()


def test_a_clip_needs_a_keyframe(tmp_path, video):
    with pytest.raises(UserError, match="no keyframe"):
        write_clip(tmp_path / "clip.mp4", list(read_packets(video))[1:20])
    assert not list(tmp_path.iterdir())
