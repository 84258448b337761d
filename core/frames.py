"""What cameras deliver.

`time_s` is on the source's monotonic clock: its origin is arbitrary and it never runs backwards.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.uint8] | NDArray[np.uint16]
CalibrationKind = Literal["dark", "flat", "blackbody", "steel"]


@dataclass(frozen=True, slots=True)
class Frame:
    """One video image."""

    time_s: float
    grey: NDArray[np.uint8]
    """(height, width), full range: 0 is black and 255 white."""


@dataclass(frozen=True, slots=True)
class PrismFrame:
    """The two images that a prism camera takes at one instant, in linear sensor counts."""

    name: str
    time_s: float
    visible: Counts
    """(height, width, 3), in RGB order."""
    nir: Counts
    """(height, width)."""
    bits: int
    exposure_visible_ms: float
    exposure_nir_ms: float
    speed_m_min: float | None = None
    camera_c: float | None = None
    camera_serial: str | None = None
    gain_visible_db: float | None = None
    gain_nir_db: float | None = None
    kind: CalibrationKind | None = None
    temperature_k: float | None = None
    """The blackbody's temperature or, when `kind` is "steel", a pyrometer's value."""
    sensor_settings: dict[str, float | str] | None = None
    """Every gain, black level and Bayer phase read back from the camera, by name."""
