"""The aperture's shape."""

import math
from dataclasses import dataclass

import numpy as np

from inference.tuyere.arrays import Floats


@dataclass(frozen=True)
class Ellipse:
    """In pixels, with (0, 0) at the centre of the top left one."""

    x: float
    y: float
    major: float
    """Half of the long axis."""
    minor: float
    angle_rad: float = 0.0

    @property
    def radius(self) -> float:
        """Of the circle with the same area."""
        return math.sqrt(self.major * self.minor)

    def get_shape_matrix(self) -> Floats:
        """The symmetric 2 × 2 matrix that stretches the unit circle to this shape."""
        cos, sin = math.cos(self.angle_rad), math.sin(self.angle_rad)
        rotation = np.array([[cos, -sin], [sin, cos]])
        return np.asarray(rotation * (self.major, self.minor) @ rotation.T)

    def translate(self, dx: float, dy: float) -> Ellipse:
        return Ellipse(self.x + dx, self.y + dy, self.major, self.minor, self.angle_rad)

    def scale(self, x_factor: float, y_factor: float) -> Ellipse:
        """Where it lies after the image is resized by these factors."""
        x, y = (self.x + 0.5) * x_factor - 0.5, (self.y + 0.5) * y_factor - 0.5
        if x_factor == y_factor:
            return Ellipse(x, y, self.major * x_factor, self.minor * x_factor, self.angle_rad)
        axes, (major, minor), _ = np.linalg.svd(self.get_shape_matrix() * [[x_factor], [y_factor]])
        return Ellipse(x, y, float(major), float(minor), math.atan2(axes[1, 0], axes[0, 0]))
