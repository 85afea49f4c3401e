"""Families of random transformations of a square patch.

A point is (row, column), measured from the centre of the patch, whose outermost pixels
are at plus and minus `radius`. Every family has:

- `source_radius`: the largest distance from the centre, per axis, of a source point;
- `draw(n, rng)`: the parameters of n transformations, as returned to the user;
- `source_points(params, points)`: the inverse map under each transformation, from
  points (2, n_points) of y to their source points (n, 2, n_points) in x.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import RandomState

MAX_STRETCH = 1.15


@dataclass
class Translation:
    """Shifts by whole pixels."""

    radius: float
    max_shift: int

    @property
    def source_radius(self) -> float:
        return self.radius + self.max_shift

    def draw(self, n: int, rng: RandomState) -> np.ndarray:
        return rng.randint(-self.max_shift, self.max_shift + 1, (n, 2))

    def source_points(self, params: np.ndarray, points: np.ndarray) -> np.ndarray:
        return points - params[:, :, None]


@dataclass
class Rotation:
    """Rotations about the centre."""

    radius: float
    max_angle: float

    @property
    def source_radius(self) -> float:
        angle = np.radians(min(self.max_angle, 45))
        return self.radius * (np.cos(angle) + np.sin(angle))

    def draw(self, n: int, rng: RandomState) -> np.ndarray:
        return rng.uniform(-self.max_angle, self.max_angle, n)

    def source_points(self, params: np.ndarray, points: np.ndarray) -> np.ndarray:
        return _rotation_matrices(-params) @ points


@dataclass
class Affine:
    """A stretch along two perpendicular axes, then a rotation, then a shift."""

    radius: float
    max_shift: int
    max_angle: float

    @property
    def source_radius(self) -> float:
        return np.sqrt(2) * (self.radius + self.max_shift) * MAX_STRETCH

    def draw(self, n: int, rng: RandomState) -> np.ndarray:
        axes = _rotation_matrices(rng.uniform(0, 180, n))
        stretch = (axes * MAX_STRETCH ** rng.uniform(-1, 1, (n, 1, 2))) @ axes.mT
        rotation = _rotation_matrices(rng.uniform(-self.max_angle, self.max_angle, n))
        shift = rng.uniform(-self.max_shift, self.max_shift, (n, 2, 1))
        return np.concatenate([rotation @ stretch, shift], axis=2)

    def source_points(self, params: np.ndarray, points: np.ndarray) -> np.ndarray:
        return np.linalg.inv(params[:, :, :2]) @ (points - params[:, :, 2:])


class Discontinuity(Translation):
    """A line through the patch, and a separate shift on each side of it."""

    def draw(self, n: int, rng: RandomState) -> np.ndarray:
        first, second = super().draw(n, rng), super().draw(n, rng)
        angle = rng.uniform(0, 2 * np.pi, n)
        offset = rng.uniform(-self.radius, self.radius, n)
        return np.column_stack([first, second, np.cos(angle), np.sin(angle), offset])

    def source_points(self, params: np.ndarray, points: np.ndarray) -> np.ndarray:
        first, second, normal, offset = np.split(params, [2, 4, 6], axis=1)
        on_first_side = (normal @ points < offset)[:, None]
        return points - np.where(on_first_side, first[:, :, None], second[:, :, None])


Family = Translation | Rotation | Affine | Discontinuity


def _rotation_matrices(degrees: np.ndarray) -> np.ndarray:
    """Return matrices (n, 2, 2) that rotate a displayed image anticlockwise."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.column_stack([cos, -sin, sin, cos]).reshape(-1, 2, 2)
