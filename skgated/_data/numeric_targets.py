"""The map from a numeric `y` to standardised targets, and the bounds that it shows."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from .targets import Targets

# The least or the greatest value is a bound if 2 % of the weight, and 3 rows, have it.
_BOUND_SHARE, _BOUND_ROWS = 0.02, 3
# Training clips a value that is 4 times as far from the median as the third farthest
# on its side, or as the farthest 0.5 %. Long tails stay, and a wild value does not.
_WILD_RATIO, _WILD_RANK, _WILD_SHARE = 4.0, 3, 0.005
# A stream keeps its first 100 targets, and is described anew from all of them. After
# that, it clips nothing within 10 standard deviations.
_YOUNG_ROWS = 100
_STREAM_LIMIT = 10.0
# A column of many levels looks up how near its rows' targets are to these values.
ANCHORS = np.array([-1.5, -0.5, 0.5, 1.5, 3.5])


@dataclass(frozen=True)
class NumericTargets(Targets):
    """Targets as ``(y - center) / scale``, after clipping y to the `limits`.

    No prediction passes the `bounds`. `step` is the least difference between two
    targets. `mode_share` is the commonest value's share of the weight, and `widening`
    the log of the factor that calibrates the intervals.
    """

    center: float
    scale: float
    limits: np.ndarray
    bounds: np.ndarray
    step: float
    total_weight: float
    mode_share: float
    widening: float = 0.0
    first_rows: np.ndarray | None = None

    @classmethod
    def fit(cls, values: np.ndarray, weight: np.ndarray, n_rows: np.ndarray) -> Self:
        """Describe values that may repeat, given the weight and the rows of each."""
        values, inverse = np.unique(values, return_inverse=True)
        weight, n_rows = (np.bincount(inverse, a) for a in (weight, n_rows))
        n_rows = np.maximum(n_rows, weight)  # A weight of 3 is 3 rows.
        is_bound = (weight >= _BOUND_SHARE * weight.sum()) & (n_rows >= _BOUND_ROWS)
        is_bound |= len(values) == 1
        bounds = np.where(is_bound[[0, -1]], values[[0, -1]], _natural(values))
        limits = _limits(values, weight)
        # Dividing by the range first keeps the squares of any finite values finite.
        clipped = np.clip(values, *limits)
        span = (clipped[-1] - clipped[0]) or abs(clipped[0]) or 1.0
        unit = (clipped - clipped[0]) / span
        mean = np.average(unit, weights=weight)
        scale = span * (np.average((unit - mean) ** 2, weights=weight) ** 0.5 or 1)
        step = np.diff(values).min() if len(values) > 1 else 0.0
        center = float(clipped[0] + span * mean)
        total = float(weight.sum())
        mode_share = float(weight.max() / total)
        return cls(center, float(scale), limits, bounds, float(step), total, mode_share)

    def update(
        self, values: np.ndarray, weight: np.ndarray, n_rows: np.ndarray
    ) -> Self:
        """Take in further targets. The network has to follow a change of the units."""
        if self.first_rows is not None:
            rows = np.hstack([self.first_rows, [values, weight, n_rows]])
            return replace(self.start_stream(*rows), widening=self.widening)
        total = self.total_weight + weight.sum()
        z = self.standardize(np.clip(values, *self.limits))
        mean = weight @ z / total
        variance = (self.total_weight + weight @ z**2) / total - mean**2
        center, scale = self.center + self.scale * mean, self.scale * variance**0.5
        reach = center + _STREAM_LIMIT * scale * np.array([-1, 1])
        is_passed = [values.min() < self.bounds[0], values.max() > self.bounds[1]]
        return replace(
            self,
            center=float(center),
            scale=float(scale),
            limits=np.sort([*self.limits, *reach])[[0, -1]],
            bounds=np.where(is_passed, _natural(values), self.bounds),
            step=float(np.diff(np.unique(values)).min(initial=self.step)),
            total_weight=float(total),
        )

    @classmethod
    def start_stream(
        cls, values: np.ndarray, weight: np.ndarray, n_rows: np.ndarray
    ) -> Self:
        """Describe a stream's first rows, and keep them while few or all equal."""
        values, inverse = np.unique(values, return_inverse=True)
        rows = np.stack([values, *(np.bincount(inverse, a) for a in (weight, n_rows))])
        is_young = n_rows.sum() < _YOUNG_ROWS or len(values) == 1
        return replace(cls.fit(*rows), first_rows=rows if is_young else None)

    @property
    def n_classes(self) -> int:
        """The number of `ANCHORS`, which stand in for classes in a lookup."""
        return len(ANCHORS)

    def standardize(self, y: np.ndarray) -> np.ndarray:
        """Return values in the network's units."""
        return (y - self.center) / self.scale

    def to_units(self, z: np.ndarray) -> np.ndarray:
        """Undo `standardize`. A bound comes back exactly."""
        low, high = self.standardize(self.bounds)
        y = np.clip(self.center + self.scale * z, *self.bounds)
        return np.where(
            z <= low, self.bounds[0], np.where(z >= high, self.bounds[1], y)
        )

    def encode(self, y: Any, weight: np.ndarray, name: str) -> tuple[Any, np.ndarray]:
        return self.standardize(np.clip(np.clip(y, *self.limits), *self.bounds)), weight

    def attributes(self) -> dict[str, Any]:
        return {"_targets": asdict(self)}

    @classmethod
    def restore(cls, attributes: Mapping[str, Any]) -> Self:
        return cls(**attributes["_targets"])


def _natural(values: np.ndarray) -> np.ndarray:
    """Return the bounds of values that pile up at neither end."""
    return np.array([0 if values.min() >= 0 else -np.inf, np.inf])


def _limits(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the range beyond which sorted, distinct values are wild."""
    median = values[np.searchsorted(np.cumsum(weight), weight.sum() / 2)]
    reaches = []
    for side in -1, 1:
        distances, weights = side * (values - median)[::-side], weight[::-side]
        if n_values := np.count_nonzero(distances > 0):
            totals = np.cumsum(weights[:n_values])
            rank = max(
                _WILD_RANK - 1, np.searchsorted(totals, _WILD_SHARE * totals[-1])
            )
            # A value that a twentieth of the rows have is never wild.
            rank = min(rank, np.searchsorted(totals, 0.05 * weight.sum()), n_values - 1)
            reaches.append(distances[rank])
        else:
            reaches.append(0.0)
    return median + _WILD_RATIO * max(reaches) * np.array([-1, 1])
