"""Families of random transformations of a square patch.

A point is (row, column), measured from the centre of the patch, whose outermost pixels
are at plus and minus `radius`. Every family has:

- `reach`: how far from the centre, along either axis, a pixel of y can come from;
- `draw(n, rng)`: n transformations, in the form in which users get them;
- `sources(drawn, points)`: where in x the points (2, n_points) of y come from under
  each transformation, as an array (n, 2, n_points).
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
    def reach(self) -> float:
        return self.radius + self.max_shift

    def draw(self, n: int, rng: RandomState) -> np.ndarray:
        return rng.randint(-self.max_shift, self.max_shift + 1, (n, 2))

    def sources(self, drawn: np.ndarray, points: np.ndarray) -> np.ndarray:
        return points - drawn[:, :, None]


@dataclass
class Rotation:
    """Rotations about the centre."""

    radius: float
    max_angle: float

    @property
    def reach(self) -> float:
        angle = np.radians(min(self.max_angle, 45))
        return self.radius * (np.cos(angle) + np.sin(angle))

    def draw(self, n: int, rng: RandomState) -> np.ndarray:
        return rng.uniform(-self.max_angle, self.max_angle, n)

    def sources(self, drawn: np.ndarray, points: np.ndarray) -> np.ndarray:
        return _rotation_matrices(-drawn) @ points


@dataclass
class Affine:
    """A stretch along two perpendicular axes, then a rotation, then a shift."""

    radius: float
    max_shift: int
    max_angle: float

    @property
    def reach(self) -> float:
        return np.sqrt(2) * (self.radius + self.max_shift) * MAX_STRETCH

    def draw(self, n: int, rng: RandomState) -> np.ndarray:
        axes = _rotation_matrices(rng.uniform(0, 180, n))
        stretch = (axes * MAX_STRETCH ** rng.uniform(-1, 1, (n, 1, 2))) @ axes.mT
        rotation = _rotation_matrices(rng.uniform(-self.max_angle, self.max_angle, n))
        shift = rng.uniform(-self.max_shift, self.max_shift, (n, 2, 1))
        return np.concatenate([rotation @ stretch, shift], axis=2)

    def sources(self, drawn: np.ndarray, points: np.ndarray) -> np.ndarray:
        return np.linalg.inv(drawn[:, :, :2]) @ (points - drawn[:, :, 2:])


class Discontinuity(Translation):
    """A line through the patch, and a separate shift on each side of it."""

    def draw(self, n: int, rng: RandomState) -> np.ndarray:
        first, second = super().draw(n, rng), super().draw(n, rng)
        angle = rng.uniform(0, 2 * np.pi, n)
        offset = rng.uniform(-self.radius, self.radius, n)
        return np.column_stack([first, second, np.cos(angle), np.sin(angle), offset])

    def sources(self, drawn: np.ndarray, points: np.ndarray) -> np.ndarray:
        first, second, normal, offset = np.split(drawn, [2, 4, 6], axis=1)
        on_first_side = (normal @ points < offset)[:, None]
        return points - np.where(on_first_side, first[:, :, None], second[:, :, None])


Family = Translation | Rotation | Affine | Discontinuity


def _rotation_matrices(degrees: np.ndarray) -> np.ndarray:
    """Return matrices (n, 2, 2) that turn a displayed image anticlockwise."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.column_stack([cos, -sin, sin, cos]).reshape(-1, 2, 2)
