"""Pixel formats, by the Pixel Format Naming Convention (PFNC), unpacked into arrays of counts."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

import cv2
import numpy as np
from harvesters.util.pfnc import Dictionary, dict_by_ints, dict_by_names
from numpy.typing import NDArray

from core.frames import Counts

_NAME = re.compile(r"(Mono|Bayer(?:RG|GR|GB|BG)|RGBa?|BGRa?)(8|10|12|14|16)(p|Packed)?")
# OpenCV's two-letter constants name another corner of the tile: its BayerBG is a camera's BayerRG.
# These interpolate linearly, which keeps counts proportional to light.
_TO_RGB = {
    "BayerRG": cv2.COLOR_BayerRGGB2RGB,
    "BayerGR": cv2.COLOR_BayerGRBG2RGB,
    "BayerGB": cv2.COLOR_BayerGBRG2RGB,
    "BayerBG": cv2.COLOR_BayerBGGR2RGB,
    "RGBa": cv2.COLOR_RGBA2RGB,
    "BGR": cv2.COLOR_BGR2RGB,
    "BGRa": cv2.COLOR_BGRA2RGB,
}


@dataclass(frozen=True, slots=True)
class PixelFormat:
    name: str
    layout: str
    bits: int
    packing: str
    """"p" is a plain stream of bits; "Packed" is GigE Vision's two pixels in three bytes."""

    @property
    def is_colour(self) -> bool:
        return self.layout != "Mono"

    @property
    def channels(self) -> int:
        return len(self.layout) if self.layout.startswith(("RGB", "BGR")) else 1

    def get_size_bytes(self, width: int, height: int, padding_bytes: int) -> int:
        """The byte count that `unpack` reads. The last row need not be padded."""
        if not padding_bytes:
            return self._count_bytes(width * height)
        return (self._count_bytes(width) + padding_bytes) * height - padding_bytes

    def unpack(
        self, data: NDArray[np.uint8], width: int, height: int, padding_bytes: int
    ) -> Counts:
        """A copy: (height, width), or (height, width, channels)."""
        rows, pixels = (height, width) if padding_bytes else (1, width * height)
        row_bytes = self._count_bytes(pixels)
        lines: Any = np.ndarray(
            (rows, row_bytes), np.uint8, data, 0, (row_bytes + padding_bytes, 1)
        )
        if self.packing:
            group_bytes = 5 if (self.bits, self.packing) == (10, "p") else 3
            padded_groups = np.pad(lines, ((0, 0), (0, -row_bytes % group_bytes)))
            # harvesters' unpacking is correct; its buffer length calculation is not.
            expanded = Dictionary.get_proxy(f"Mono{self.bits}{self.packing}").expand(
                padded_groups.ravel()
            )
            samples = expanded.reshape(rows, -1)[:, :pixels]
        else:
            samples = lines.copy().view(np.uint8 if self.bits == 8 else "<u2")
        shape = (height, width) if self.channels == 1 else (height, width, self.channels)
        return cast(Counts, np.ascontiguousarray(samples).reshape(shape))

    def to_rgb(self, image: Counts) -> Counts:
        if self.layout == "RGB":
            return image
        return cast(Counts, cv2.cvtColor(image, _TO_RGB[self.layout]))

    def to_grey(self, image: Counts) -> NDArray[np.uint8]:
        grey = cv2.cvtColor(self.to_rgb(image), cv2.COLOR_RGB2GRAY) if self.is_colour else image
        return cast(NDArray[np.uint8], cv2.convertScaleAbs(grey, alpha=255 / (2**self.bits - 1)))

    def _count_bytes(self, pixels: int) -> int:
        stored_bits = {"p": self.bits, "Packed": 12, "": 8 if self.bits == 8 else 16}[self.packing]
        return -(-pixels * self.channels * stored_bits // 8)


@cache
def get_pixel_format(name_or_code: str | int) -> PixelFormat | None:
    """None for one that is not supported, such as YUV."""
    name = dict_by_ints.get(name_or_code, "") if isinstance(name_or_code, int) else name_or_code
    # Before PFNC, plain RGB8 was called RGB8Packed.
    match = _NAME.fullmatch(name.replace("8Packed", "8"))
    if match is None or match[0] not in dict_by_names:
        return None
    parsed = PixelFormat(name, match[1], int(match[2]), match[3] or "")
    return (
        None if parsed.packing and (parsed.channels > 1 or parsed.bits not in (10, 12)) else parsed
    )
