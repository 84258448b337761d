"""The array types of this package."""

from typing import Any

from numpy.typing import NDArray

Image = NDArray[Any]
"""uint8, (height, width)."""
Mask = NDArray[Any]
"""uint8, (height, width), 0 or 255."""
Floats = NDArray[Any]
