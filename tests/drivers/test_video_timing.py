"""Frame times and geometry in files as recorders export them."""

from pathlib import Path

import av
import numpy as np
import pytest

from core.errors import SourceError, UserError
from core.frames import Frame
from drivers.clips import write_clip
from drivers.packet_clock import PacketClock
from drivers.video import get_video_info, read_packets, read_video, write_video

CASES = Path(__file__).with_name("cases")


def read_times(path, **options):
    warnings = []
    frames = read_video(path, on_warning=warnings.append, **options)
    return np.array([frame.time_s for frame in frames]), " ".join(warnings)


@pytest.mark.parametrize(
    ("name", "frame_count", "warning"),
    [
        ("clamped-dts.mp4", 450, "stop advancing at 15.1 s. Time continues at the measured 15 fps"),
        ("timestamp-reset.ts", 450, "are reset at 11.9 s. Time continues at the measured 15 fps"),
        ("cut-end.ts", 420, "is truncated at 28.0 s"),
    ],
)
def test_time_continues_at_the_measured_rate_with_a_warning(name, frame_count, warning):
    times_s, warnings = read_times(CASES / name)
    assert times_s == pytest.approx(np.arange(frame_count) / 15)
    assert warning in warnings


def test_a_file_with_no_timing_needs_fps(tmp_path, encode_video):
    for path in (
        CASES / "raw-no-timing.h264",
        encode_video(tmp_path / "a.mjpeg", "mjpeg", "yuvj420p"),
    ):
        assert get_video_info(path).fps is None
        with pytest.raises(SourceError, match="--fps"):
            read_times(path)
        times_s, warnings = read_times(path, fps=15)
        assert times_s == pytest.approx(np.arange(len(times_s)) / 15)
        assert not warnings


def test_a_rate_from_the_bitstream_is_reported(tmp_path, encode_video):
    _, warnings = read_times(encode_video(tmp_path / "a.h264", preset="ultrafast"))
    assert "15 fps that its encoder states" in warnings


def test_a_long_gap_is_kept_and_reported(tmp_path, frames):
    write_video(
        tmp_path / "gap.mp4",
        [*frames[:10], *(Frame(600 + f.time_s, f.grey) for f in frames[:10])],
        fps=15,
    )
    times_s, warnings = read_times(tmp_path / "gap.mp4")
    assert times_s[10] == 600
    assert "no frames for" in warnings


def test_fps_replaces_the_timestamps(video):
    assert read_times(video, fps=10)[0] == pytest.approx(np.arange(60) / 10)
    with pytest.raises(UserError, match="fps=nan"):
        read_times(video, fps=float("nan"))


def test_a_truncated_segment_before_a_restart_is_skipped(tmp_path, encode_video):
    path = encode_video(tmp_path / "a.ts", bf="0", preset="ultrafast")
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 376 * 188] + content)
    times_s, warnings = read_times(path)
    assert len(times_s) > 85
    assert np.diff(times_s).max() < 0.14
    assert "are reset" in warnings


@pytest.mark.parametrize(
    ("timestamps", "is_live", "expected"),
    [
        ([5000, 5100, 5200, 0, 100], False, [0, 100, 200, 300, 400]),
        ([0, 100, 101, 102, 103, 203], False, [0, 100, 200, 300, 400, 500]),
        ([0, 100, 200, 500, 501, 502, 600], False, [0, 100, 200, 500, 501, 502, 600]),
        ([0, 100, 60_000], False, [0, 100, 60_000]),
        ([0, 100, 60_000], True, [0, 100, 200]),
        ([0, 100, None, 300], False, [0, 100, 200, 300]),
    ],
    ids=["reset", "clamped", "backlog", "gap in a file", "jump in a stream", "missing"],
)
def test_the_clock_repairs_only_faults(timestamps, is_live, expected):
    clock = PacketClock("video", 0.001, 25, lambda _: None, is_live=is_live)
    assert [clock.advance(timestamp) for timestamp in timestamps] == expected


def test_the_sample_aspect_ratio_is_applied():
    path = CASES / "anamorphic-half-sar.mp4"
    assert next(read_video(path)).grey.shape == (192, 240)
    assert get_video_info(path).width == 240


@pytest.mark.parametrize("rotation_deg", [90, 180, -90])
def test_rotation_is_applied_and_survives_in_a_clip(tmp_path, camera_video, rotation_deg):
    path = tmp_path / "rotated.mp4"
    with av.open(camera_video) as source, av.open(path, "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        stream.set_display_rotation(rotation_deg)
        for packet in (packet for packet in source.demux(video=0) if packet.size):
            packet.stream = stream
            output.mux(packet)
    expected = np.rot90(next(read_video(camera_video)).grey, rotation_deg // 90)
    packets = list(read_packets(path))[:5]
    assert np.array_equal(packets[0].decode()[0].grey, expected)
    write_clip(tmp_path / "clip.mp4", packets)
    assert np.abs(next(read_video(tmp_path / "clip.mp4")).grey - expected.astype(int)).mean() < 3


def test_an_extreme_aspect_ratio_is_rejected(tmp_path):
    write_video(tmp_path / "strip.mp4", [Frame(0, np.zeros((16, 16_000), np.uint8))], fps=15)
    with pytest.raises(SourceError, match="16000×16 pixels, over the aspect ratio limit"):
        next(read_video(tmp_path / "strip.mp4"))


def test_decoding_the_same_packet_again_returns_its_frames(camera_video):
    for packet in read_packets(camera_video):
        assert packet.decode() is packet.decode()
        assert len(packet.decode()) == 1
