import dataclasses

import cv2
import numpy as np
import pytest

from core.errors import SourceError, UserError
from core.frames import PrismFrame
from drivers.recording import count_recording_frames, read_recording, write_recording

HEADER = "name,time_s,bits,exposure_visible_ms,exposure_nir_ms"


def make_frame(index, bits=12, **extra):
    counts = np.random.default_rng(index).integers(0, 2**bits, (4, 12, 20))
    counts = counts.astype(np.uint8 if bits == 8 else np.uint16)
    visible = np.dstack(counts[1:])
    return PrismFrame(f"{index:06}", index / 3, visible, counts[0], bits, 11.3, 4.6, **extra)


def assert_frames_equal(read, written):
    for actual, expected in zip(read, written, strict=True):
        np.testing.assert_equal(dataclasses.asdict(actual), dataclasses.asdict(expected))


@pytest.fixture
def recording(tmp_path):
    write_recording(tmp_path / "recording", map(make_frame, range(3)))
    return tmp_path / "recording"


@pytest.mark.parametrize("bits", [8, 12, 16])
def test_every_field_round_trips(tmp_path, bits):
    labels = {"speed_m_min": 1.234, "camera_c": -2.5, "camera_serial": "00123"}
    labels["sensor_settings"] = {"visible.Gain[DigitalRed]": 1.25, "visible.BayerPhase": "BayerRG"}
    written = [
        make_frame(0, bits, kind="blackbody", temperature_k=1273.15, **labels),
        make_frame(1, bits, kind="dark", gain_visible_db=0.0, gain_nir_db=6.0),
    ]
    write_recording(tmp_path, written)
    assert count_recording_frames(tmp_path) == 2
    assert_frames_equal(read_recording(tmp_path), written)


def test_the_visible_image_is_stored_as_rgb(recording):
    stored = cv2.imread(recording / "visible/000000.png", cv2.IMREAD_UNCHANGED)
    assert np.array_equal(stored[..., ::-1], make_frame(0).visible)


def test_an_index_saved_by_a_spreadsheet_and_tiff_images_read_the_same(recording):
    rows = [f"{i};{str(i / 3).replace('.', ',')};12;11,3;4,6;" for i in range(3)]
    text = "\r\n".join([HEADER.replace(",", ";").title() + ";Notes", *rows, ";;;;;"])
    (recording / "frames.csv").write_text(text, encoding="utf-8-sig")
    for path in list(recording.glob("*/*.png")):
        cv2.imwrite(path.with_suffix(".TIF"), cv2.imread(path, cv2.IMREAD_UNCHANGED))
        path.unlink()
    assert_frames_equal(read_recording(recording / "frames.csv"), map(make_frame, range(3)))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("", "lists no frames|no rows|no data"),
        ("000000,0,12,11.3,0", "line 2: exposure_nir_ms is 0"),
        ("000000,0,12,,4.6", "line 2: exposure_visible_ms is empty"),
        ("000000,0,12,11.3,4.6\n000001,1,twelve,11.3,4.6", "line 3: bits is 'twelve'"),
        ("000000,1,12,11.3,4.6\n000001,0,12,11.3,4.6", "line 3: time_s decreases"),
        ("000000,0,12,11.3,4.6\n000000,1,12,11.3,4.6", "twice"),
        ("000000,0,12,11.3,4.6\n000009,1,12,11.3,4.6", "no PNG or TIFF image named '000009'"),
        ("../visible/000000,0,12,11.3,4.6", "no PNG or TIFF image named"),
        ("000000,0,10,11.3,4.6", "10 bits end at 1023"),
    ],
)
def test_a_bad_index_is_rejected_before_any_frame(recording, rows, message):
    (recording / "frames.csv").write_text(f"{HEADER}\n{rows}\n")
    with pytest.raises(SourceError, match=message):
        next(read_recording(recording))


def test_an_ambiguous_index_gets_a_remedy_that_needs_no_option(recording):
    (recording / "frames.csv").write_text(HEADER.replace(",", ";") + "\n000000;0;12;1,125;4")
    with pytest.raises(SourceError, match=r"Save it as CSV in UTF-8, with decimal points\.$"):
        count_recording_frames(recording)


@pytest.mark.parametrize(
    ("band", "image", "message"),
    [
        ("nir", np.zeros((12, 21), np.uint16), "21×12 pixels"),
        ("nir", np.zeros((12, 20), np.uint8), "8 bits per sample"),
        ("nir", make_frame(0).visible, "in colour"),
        ("visible", make_frame(0).nir, "is grey"),
        ("nir", np.zeros((4100, 4100), np.uint8), "limit"),
    ],
)
def test_a_wrong_image_is_named(recording, band, image, message):
    cv2.imwrite(recording / band / "000001.png", image)
    with pytest.raises(SourceError, match=f"000001.png.*{message}"):
        list(read_recording(recording))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("fraction", [0, 0.02, 0.5, 0.9])
def test_a_truncated_image_is_named(recording, suffix, fraction):
    (recording / "visible/000001.png").unlink()
    data = cv2.imencode(suffix, make_frame(1).visible)[1].tobytes()
    (recording / f"visible/000001{suffix}").write_bytes(data[: round(fraction * len(data))])
    with pytest.raises(SourceError, match=f"000001{suffix} is corrupt"):
        list(read_recording(recording))


def test_one_flipped_bit_in_a_png_is_detected(recording):
    data = bytearray((recording / "nir/000002.png").read_bytes())
    data[len(data) // 2] ^= 1
    (recording / "nir/000002.png").write_bytes(data)
    with pytest.raises(SourceError, match="corrupt"):
        list(read_recording(recording))


@pytest.mark.parametrize("name", ["000000", "../outside"])
def test_a_failed_write_leaves_the_old_recording(recording, name):
    with pytest.raises(UserError, match="repeated, or is a path"):
        write_recording(recording, [make_frame(0), dataclasses.replace(make_frame(7), name=name)])
    assert_frames_equal(read_recording(recording), map(make_frame, range(3)))
    assert {path.name for path in recording.iterdir()} == {"frames.csv", "nir", "visible"}
