"""Encodes images as camera payloads, following the Pixel Format Naming Convention."""

import re

import numpy as np
from harvesters.util.pfnc import dict_by_names
from numpy.typing import NDArray

from simulators.gentl.scenes import BITS, Image

_DEPTHS = ("8", "10", "12", "10Packed", "12Packed", "10p", "12p")
MONO_FORMATS = {name: int(dict_by_names[name]) for name in (f"Mono{depth}" for depth in _DEPTHS)}
COLOUR_FORMATS = {
    name: int(dict_by_names[name])
    for name in (f"Bayer{tile}{depth}" for tile in ("RG", "GR", "GB", "BG") for depth in _DEPTHS)
}
_TILES = {"RG": "RGGB", "GR": "GRBG", "GB": "GBRG", "BG": "BGGR"}


def encode_image(image: Image, format_name: str, padding_bytes: int) -> bytes:
    match = re.fullmatch(r"(?:Mono|Bayer(..))(\d+)(\w*)", format_name)
    assert match
    tile, bits, packing = match[1], int(match[2]), match[3]
    counts = np.right_shift(apply_bayer_filter(image, _TILES[tile]) if tile else image, BITS - bits)
    # Without padding, packed pixels run on from one row into the next.
    rows = _pack_counts(counts if padding_bytes else counts.reshape(1, -1), bits, packing)
    return np.pad(rows, ((0, 0), (0, padding_bytes)), constant_values=0xA5).tobytes()


def apply_bayer_filter(colour: Image, tile: str) -> Image:
    """Sample an RGB image as a Bayer sensor does. `tile` is its top left corner, such as "RGGB"."""
    raw = np.empty(colour.shape[:2], np.uint16)
    for index, letter in enumerate(tile):
        row, column = divmod(index, 2)
        raw[row::2, column::2] = colour[row::2, column::2, "RGB".index(letter)]
    return raw


def _pack_counts(counts: Image, bits: int, packing: str) -> NDArray[np.uint8]:
    if bits == 8:
        return counts.astype(np.uint8)
    as_bytes = np.ascontiguousarray(counts, "<u2").view(np.uint8)
    if packing == "p":
        stream = np.unpackbits(as_bytes, axis=1, bitorder="little").reshape(len(counts), -1, 16)
        return np.packbits(stream[..., :bits].reshape(len(counts), -1), axis=1, bitorder="little")
    if packing == "Packed":
        # Each pixel's top eight bits, with the low bits of both in the byte between them.
        high, low = np.divmod(counts, 2 ** (bits - 8))
        triples = [high[:, ::2], low[:, ::2] | low[:, 1::2] << 4, high[:, 1::2]]
        return np.stack(triples, axis=-1).astype(np.uint8).reshape(len(counts), -1)
    return as_bytes
