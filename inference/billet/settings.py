"""A strand's measurement settings."""

import math
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from core.settings import Settings

Fraction = Annotated[float, Field(ge=0, le=1)]
Thermometry = Literal["one-band", "two-colour", "four-band"]
Travel = Literal["down", "up", "left", "right"]
Coordinate = Annotated[float, Field(ge=-1, le=2)]
Point = tuple[Coordinate, Coordinate]

_MIN_CORNER_AREA = 1e-3


class Rectangle(Settings):
    """In fractions of the image's width and height, from its top left corner."""

    left: Fraction = 0.0
    """Its left edge."""
    top: Fraction = 0.0
    """Its top edge."""
    right: Fraction = 1.0
    """Its right edge."""
    bottom: Fraction = 1.0
    """Its bottom edge."""

    @model_validator(mode="after")
    def _check_area(self) -> Self:
        if self.left >= self.right or self.top >= self.bottom:
            raise ValueError("left must be less than right, and top less than bottom")
        return self

    def to_slices(self, shape: tuple[int, ...]) -> tuple[slice, slice]:
        """The rows and columns that it overlaps in an image of this `shape`."""
        return (
            slice(int(self.top * shape[0]), math.ceil(self.bottom * shape[0])),
            slice(int(self.left * shape[1]), math.ceil(self.right * shape[1])),
        )


class Region(Rectangle):
    """A rectangle of the image or, with `geometry`, of the strand."""

    across_mm: tuple[float, float] | None = None
    """Its start and end across the strand, from the first corner of `geometry`."""
    along_mm: tuple[float, float] | None = None
    """Its start and end downstream, from the first corner of `geometry`."""

    @model_validator(mode="after")
    def _check_spans(self) -> Self:
        if any(span and span[0] >= span[1] for span in (self.across_mm, self.along_mm)):
            raise ValueError("across_mm and along_mm must be [start, end], with start below end")
        return self


class Geometry(Settings):
    """A rectangle of known size on the strand's face, with two sides along the travel."""

    corners: tuple[Point, Point, Point, Point]
    """Each [x, y], in fractions of the image, in order around it: the upstream pair first."""
    width_mm: float = Field(ge=10, le=5000)
    """From the first corner to the second."""
    length_mm: float = Field(ge=10, le=10_000)
    """From the second corner to the third."""

    @model_validator(mode="after")
    def _check_convex(self) -> Self:
        points = [complex(*corner) for corner in self.corners]
        sides = [points[index] - points[index - 1] for index in range(4)]
        areas = [(sides[index - 1].conjugate() * sides[index]).imag for index in range(4)]
        if not (min(areas) > _MIN_CORNER_AREA or max(areas) < -_MIN_CORNER_AREA):
            raise ValueError("corners must be in order around a convex quadrilateral")
        return self


class BilletSettings(Settings):
    emissivity: float = Field(default=0.85, ge=0.05, le=1)
    """The steel's, in the NIR band."""
    emissivity_uncertainty: float = Field(default=0.05, ge=0, le=0.5)
    """The 95% half-width of `emissivity`. It applies until a reference has measured the level."""
    emissivity_ratio: float | None = Field(default=None, ge=0.5, le=2)
    """Red over NIR emissivity. If omitted, it is estimated from the clear zone."""
    travel: Travel = "down"
    """The steel's direction of travel in the image. `geometry` overrides it."""
    crop: Rectangle | None = None
    """The part of the image that shows this strand."""
    geometry: Geometry | None = None
    """Maps the image to the strand's plane, in millimetres."""
    regions: dict[str, Region] = Field(default_factory=dict, max_length=64)
    """Named parts of the image, each published with its own temperature."""
    profile_points: int = Field(default=16, ge=1, le=256)
    """The number of steps in the cross profile."""
    trim_k: float = Field(default=0.0, ge=-100, le=100)
    """Added to every temperature, to agree with a reference pyrometer."""
    trim_uncertainty_k: float | None = Field(default=None, ge=0, le=100)
    """The 95% half-width of `trim_k`. It replaces `emissivity_uncertainty`."""
    trim_reference_k: float | None = Field(default=None, ge=700, le=1900)
    """The temperature at which `trim_k` was measured. If set, the correction scales with T²."""
    trim_time: datetime | None = None
    """When the reference measured `trim_k`."""
    thermometry: Thermometry = "one-band"
    """The conversion from dehazed radiance to temperature. One band is the most accurate."""
    emissivity_degree: int = Field(default=1, ge=0, le=2)
    """Of the polynomial in wavelength that four-band thermometry fits."""
    dehazing: Literal["network", "filter", "physics", "off"] = "network"
    """`filter` omits the network, `physics` the droplet filter too, and `off` everything."""
    commissioned: str = ""
    """Any label, such as a date. Change it, with the window clean, to reset the site model."""

    @model_validator(mode="after")
    def _check_regions(self) -> Self:
        for name, region in self.regions.items():
            if not name:
                raise ValueError("a region's name must not be empty")
            if (region.across_mm or region.along_mm) and self.geometry is None:
                raise ValueError(f"regions.{name} is in millimetres, which needs geometry")
        return self
