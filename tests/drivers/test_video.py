import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import av
import cv2
import numpy as np
import pytest

from core.errors import SourceError, UserError
from core.frames import Frame
from drivers.video import get_video_info, read_packets, read_video, write_video


def compute_mean_difference(first, second):
    return np.abs(first.grey.astype(float) - second.grey).mean()


def test_write_read_round_trip(video, frames):
    read = list(read_video(video))
    assert [frame.time_s for frame in read] == pytest.approx([frame.time_s for frame in frames])
    assert read[15].time_s == 1
    assert max(map(compute_mean_difference, read, frames, strict=False)) < 3
    info = get_video_info(video)
    assert (info.height, info.width, info.fps, info.frame_count) == (*frames[0].grey.shape, 15, 60)


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format"),
    [
        ("a.mp4", "libx264", "yuv420p"),
        ("ten-bit.mkv", "libx264", "yuv420p10le"),
        ("a.ts", "libx264", "yuv420p"),
        ("reordered.avi", "libx264", "yuv420p"),
        ("no-timestamps.h264", "libx264", "yuv420p"),
        ("100%d sure: é.avi", "mjpeg", "yuvj422p"),
        ("a.avi", "mpeg4", "yuv420p"),
        ("raw.avi", "rawvideo", "bgr24"),
        ("a.mkv", "ffv1", "gray"),
    ],
)
def test_any_format_gives_full_range_grey_with_correct_timestamps(
    tmp_path, encode_video, frames, name, codec, pixel_format
):
    fast = {"preset": "superfast"} if codec == "libx264" else {}
    read = list(read_video(encode_video(tmp_path / name, codec, pixel_format, **fast)))
    assert [frame.time_s for frame in read] == pytest.approx(np.arange(60) / 15, abs=0.002)
    assert max(map(compute_mean_difference, read, frames, strict=False)) < 3


def test_metadata_in_a_windows_code_page_is_accepted(tmp_path, encode_video):
    path = encode_video(tmp_path / "a.avi", "mpeg4")
    content = path.read_bytes()
    assert b"Lavf" in content
    path.write_bytes(content.replace(b"Lavf", "Düse".encode("cp1252")))
    assert len(list(read_video(path))) == get_video_info(path).frame_count == 60


def test_an_unknown_codec_is_rejected(tmp_path, encode_video):
    path = encode_video(tmp_path / "a.avi", "mpeg4")
    path.write_bytes(path.read_bytes().replace(b"FMP4", b"QQQQ"))
    with pytest.raises(SourceError, match=r"Use H\.264"):
        next(read_video(path))


def test_gaps_in_a_file_are_kept(tmp_path, frames):
    write_video(tmp_path / "gap.mp4", frames[:5] + frames[50:], fps=15)
    times_s = [frame.time_s for frame in read_video(tmp_path / "gap.mp4")]
    assert times_s[4:6] == pytest.approx([4 / 15, 50 / 15])


def test_time_continues_across_a_timestamp_reset(tmp_path, encode_video):
    path = encode_video(tmp_path / "joined.ts", bf="0", preset="ultrafast")
    path.write_bytes(path.read_bytes() * 2)
    times_s = [frame.time_s for frame in read_video(path)]
    assert times_s == pytest.approx(np.arange(120) / 15, abs=0.002)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp"])
def test_a_still_is_one_frame(tmp_path, frames, suffix):
    cv2.imwrite(tmp_path / f"still%d.{suffix}", np.dstack([frames[0].grey] * 3))
    (still,) = read_video(tmp_path / f"still%d.{suffix}")
    assert still.time_s == 0
    assert compute_mean_difference(still, frames[0]) < 2


def test_an_odd_size_grows_by_a_pixel(tmp_path):
    write_video(tmp_path / "odd.mp4", [Frame(0, np.full((33, 47), 250, np.uint8))], fps=15)
    (frame,) = read_video(tmp_path / "odd.mp4")
    assert frame.grey.shape == (34, 48)
    assert abs(frame.grey.mean() - 250) < 1


def test_a_failed_write_leaves_the_old_file(tmp_path, frames):
    path = tmp_path / "a.mp4"
    path.write_text("old")
    for bad in ([], [*frames[:3], Frame(1, np.zeros((8, 8), np.uint8))]):
        with pytest.raises(UserError, match=r"no frames|size changed"):
            write_video(path, bad, fps=15)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["own", "a.ts", "a.vob", "a.mkv", "a.avi"])
@pytest.mark.parametrize("fraction", [0.3, 0.7])
def test_a_truncated_file_gives_its_complete_frames_and_a_warning(
    tmp_path, video, encode_video, name, fraction
):
    codec = {"a.ts": "libx264", "a.vob": "libx264"}.get(name, "mpeg4")
    complete_path = video if name == "own" else encode_video(tmp_path / name, codec)
    truncated_path = tmp_path / f"cut{complete_path.suffix}"
    truncated_path.write_bytes(
        complete_path.read_bytes()[: round(fraction * complete_path.stat().st_size)]
    )
    expected = {frame.time_s: frame for frame in read_video(complete_path)}
    warnings = []
    frames = list(read_video(truncated_path, on_warning=warnings.append))
    assert 60 * fraction - 15 < len(frames) < 60
    assert not any(compute_mean_difference(frame, expected[frame.time_s]) for frame in frames)
    assert len(warnings) == 1
    assert "truncated at" in warnings[0]


@pytest.mark.parametrize(
    ("name", "fraction"), [("index-last.mp4", 0.7), ("a.mkv", 0.001), ("a.avi", 0.001)]
)
def test_a_truncated_file_with_no_readable_frame_is_rejected(
    tmp_path, encode_video, name, fraction
):
    path = encode_video(tmp_path / name, "mpeg4")
    path.write_bytes(path.read_bytes()[: round(fraction * path.stat().st_size)])
    with pytest.raises(SourceError, match=f"{name} is corrupt"):
        list(read_video(path))


@pytest.mark.parametrize("source", ["video", "camera_video"])
def test_corrupt_data_raises_instead_of_yielding_a_concealed_frame(tmp_path, request, source):
    video = request.getfixturevalue(source)
    reference = list(read_video(video))
    with av.open(video) as container:
        packet_ranges = [(p.pos, p.size) for p in container.demux(video=0) if p.size > 300]
    for offset, size in packet_ranges[1:-1:6]:
        data = bytearray(video.read_bytes())
        data[offset + size // 3 : offset + size] = bytes(size - size // 3)
        (tmp_path / "damaged.mp4").write_bytes(data)
        read = []
        with pytest.raises(SourceError, match=r"corrupt at about \d"):
            read.extend(read_video(tmp_path / "damaged.mp4"))
        assert not any(map(compute_mean_difference, read, reference, strict=False))


@pytest.mark.parametrize(("suffix", "profile"), [("mp4", "high"), ("ts", "baseline")])
def test_frames_that_depend_on_a_lost_reference_are_skipped(
    tmp_path, encode_video, suffix, profile
):
    options = {"bf": "0", "g": "20", "preset": "veryfast", "profile": profile}
    reference = {
        f.time_s: f for f in read_video(encode_video(tmp_path / f"sound.{suffix}", **options))
    }
    read = list(
        read_video(encode_video(tmp_path / f"lossy.{suffix}", skipped_indices=[25, 26], **options))
    )
    assert [round(frame.time_s * 15) for frame in read] == [*range(25), *range(40, 60)]
    assert not any(compute_mean_difference(frame, reference[frame.time_s]) for frame in read)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("empty.mp4", b""),
        ("notes.txt", b"These are notes, and no video.\n" * 200),
        ("page.mp4", b"<html>Please log in</html>"),
        ("cut.png", cv2.imencode(".png", np.eye(200, dtype=np.uint8))[1].tobytes()[:150]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_non_video_file_is_rejected_with_its_name(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SourceError, match=name):
        list(read_video(tmp_path / name))


def test_a_directory_and_an_oversized_image_are_rejected(tmp_path):
    with pytest.raises(SourceError, match="not a file"):
        list(read_video(tmp_path))
    cv2.imwrite(tmp_path / "huge.png", np.zeros((4100, 4100), np.uint8))
    with pytest.raises(SourceError, match="4096×4096"):
        list(read_video(tmp_path / "huge.png"))


def test_packets_decode_on_another_thread_after_the_file_has_closed(video):
    packets = list(read_packets(video))
    assert packets[0].keyframe
    assert packets[0].time_s == 0
    assert all(a.time_s < b.time_s for a, b in pairwise(packets))
    assert sum(packet.size_bytes for packet in packets) < video.stat().st_size
    threads = threading.active_count()
    with ThreadPoolExecutor(1) as pool:
        decoded = pool.submit(lambda: [f for p in packets for f in p.decode()]).result()
    assert threading.active_count() == threads
    assert not any(
        compute_mean_difference(a, b) for a, b in zip(decoded, read_video(video), strict=True)
    )


def test_after_skipped_packets_frames_resume_at_the_next_keyframe(video):
    reference = {frame.time_s: frame for frame in read_video(video)}
    packets = list(read_packets(video))
    decoded = [frame for packet in packets[:10] + packets[12:] for frame in packet.decode()]
    assert [frame.time_s for frame in decoded if frame.time_s > 0.8] == list(reference)[30:]
    assert not any(compute_mean_difference(frame, reference[frame.time_s]) for frame in decoded)
