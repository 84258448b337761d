"""What a site may set for one tuyere. The defaults need no tuning."""

from typing import Self

from pydantic import Field, model_validator

from core.errors import UserError
from core.settings import Settings
from inference.tuyere.arrays import Image

MAX_LANCE_COUNT = 2


class Crop(Settings):
    """A rectangle in fractions of the frame or, if `right` and `bottom` exceed 1, in pixels."""

    left: float = Field(default=0, ge=0)
    top: float = Field(default=0, ge=0)
    right: float = 1
    bottom: float = 1

    @model_validator(mode="before")
    @classmethod
    def _accept_list(cls, value: object) -> object:
        if not isinstance(value, list | tuple):
            return value
        if len(value) != len(cls.model_fields):
            raise ValueError("give four numbers: left, top, right, bottom")
        return dict(zip(cls.model_fields, value, strict=True))

    @model_validator(mode="after")
    def _validate_edges(self) -> Self:
        if self.left >= self.right or self.top >= self.bottom:
            raise ValueError("right must be greater than left, and bottom greater than top")
        edges = (self.left, self.top, self.right, self.bottom)
        if max(edges) > 1 and (min(edges[2:]) <= 1 or any(edge % 1 for edge in edges)):
            raise ValueError("give all four edges as fractions from 0 to 1, or as whole pixels")
        return self

    def get_slices(self, grey: Image) -> tuple[slice, slice]:
        """The rows and columns of `grey` that it covers."""
        height, width = grey.shape
        x_scale, y_scale = (1, 1) if self.right > 1 else (width, height)
        left, right = round(self.left * x_scale), round(self.right * x_scale)
        top, bottom = round(self.top * y_scale), round(self.bottom * y_scale)
        if not (left < right <= width and top < bottom <= height):
            raise UserError(
                f"crop={left},{top},{right},{bottom} px is empty or outside the {width}×{height} "
                "frame. Correct `crop`."
            )
        return slice(top, bottom), slice(left, right)


class TuyereSettings(Settings):
    threshold_px: float | None = Field(default=None, gt=0)
    """A fixed blockage threshold, in pixels of the frame. Without it, it is automatic."""
    threshold_share: float = Field(default=0.25, ge=0.05, le=0.45)
    """The automatic threshold, as a fraction of this tuyere's baseline plume."""
    floor_share: float = Field(default=0.012, gt=0, le=0.2)
    """The automatic threshold is never under this fraction of the aperture."""
    fouling_limit: float = Field(default=0.4, ge=0.05, le=0.8)
    """Readings are bad when slag or deposit covers more than this fraction of the aperture."""
    low_fraction: float = Field(default=0.5, ge=0.1, le=0.85)
    """`pci-low` is raised when the plume stays under this fraction of its baseline."""
    coal_lance_count: int | None = Field(default=None, ge=1, le=MAX_LANCE_COUNT)
    """How many lances carry coal. By default, every lance in view does."""
    crop: Crop | None = None
    """This tuyere's part of a stream that shows several."""
