import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("genicam")

from drivers.genicam.pixels import get_pixel_format
from simulators.gentl.pixel_encoding import MONO_FORMATS, encode_image


@pytest.mark.parametrize(
    ("name", "data", "counts"),
    [
        ("Mono12", "bc0a2301", [0xABC, 0x123]),
        ("Mono12Packed", "ab3c12", [0xABC, 0x123]),
        ("Mono12p", "bc3a12", [0xABC, 0x123]),
        ("Mono10Packed", "ff1380", [0x3FF, 0x201]),
        ("Mono10p", "ff07000080", [0x3FF, 0x001, 0x000, 0x200]),
    ],
)
def test_known_bytes(name, data, counts):
    raw = np.frombuffer(bytes.fromhex(data), np.uint8)
    assert get_pixel_format(name).get_size_bytes(len(counts), 1, 0) == raw.size
    assert get_pixel_format(name).unpack(raw, len(counts), 1, 0).tolist() == [counts]


@given(st.sampled_from(list(MONO_FORMATS)), st.integers(1, 9), st.integers(1, 5), st.integers(0, 5))
def test_any_size_and_padding(name, pairs, height, padding):
    image = np.random.default_rng(pairs).integers(0, 4096, (height, 2 * pairs), np.uint16)
    pixel_format = get_pixel_format(MONO_FORMATS[name])
    data = np.frombuffer(encode_image(image, name, padding), np.uint8)
    assert pixel_format.get_size_bytes(2 * pairs, height, padding) == data.size - padding
    unpacked = pixel_format.unpack(data[: data.size - padding], 2 * pairs, height, padding)
    assert np.array_equal(unpacked, image >> (12 - pixel_format.bits))
    assert not np.shares_memory(unpacked, data)


def test_bayer_rg_has_red_in_its_corner():
    mosaic = np.tile(np.array([[900, 500], [500, 100]], np.uint16), (3, 3))
    assert (get_pixel_format("BayerRG12").to_rgb(mosaic) == [900, 500, 100]).all()


def test_high_bit_depth_images_become_full_range_grey():
    counts = np.array([[0, 2056, 4095]], np.uint16)
    assert get_pixel_format("Mono12").to_grey(counts).tolist() == [[0, 128, 255]]


@pytest.mark.parametrize("name", ["YUV422_8", "RGB10p", "Mono8s", 12345])
def test_other_formats_are_unsupported(name):
    assert get_pixel_format(name) is None
