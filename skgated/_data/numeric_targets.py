"""Standardising a numeric `y`, and finding its bounds, long tail and outliers."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from .targets import Targets

# The least or greatest value is a bound if it has at least 3 rows and 2 % of the
# weight. Unless it has 10 % of the weight, it must also weigh as much as its neighbour.
_BOUND_SHARE, _BOUND_ROWS, _SURE_BOUND_SHARE = 0.02, 3, 0.1
# The tail is long if the median is within 0.3 standard deviations of the least value,
# and under half of the rows are equal. The network then predicts the fourth root.
_LONG_TAIL, _ROOT = 0.3, 4
# Training clips a value that is 4 times as far from the median as the third farthest
# on its side, or as the farthest 0.5 %. Such an outlier is called *wild* here.
_WILD_RATIO, _WILD_RANK, _WILD_SHARE = 4.0, 3, 0.005
# Up to 10 values, and 1 % of the rows, are also wild if 20 times as far as all others.
_GAP_RATIO, _GAP_RANK, _GAP_SHARE = 20.0, 10, 0.01
# The farthest values are not wild if together they have a twentieth of the rows.
_COMMON_SHARE = 0.05
# `partial_fit` stores the first 100 targets, and refits these statistics to all of
# them. After that, it clips nothing within 10 standard deviations.
_YOUNG_ROWS = 100
_STREAM_LIMIT = 10.0
# For target encoding, these standardised values act as classes. Each row is shared
# between the two nearest to its target.
ANCHORS = np.array([-1.5, -0.5, 0.5, 1.5, 3.5])


@dataclass(frozen=True)
class NumericTargets(Targets):
    """Targets as ``(y - center) / scale``, after clipping y to the `limits`.

    With a `root` over 1, y is first replaced by that root of its excess over `origin`.
    `tail_scale` is then the standard deviation of y itself.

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
    root: int = 1
    origin: float = 0.0
    tail_scale: float = 1.0
    widening: float = 0.0
    first_rows: np.ndarray | None = None

    @classmethod
    def fit(cls, values: np.ndarray, weight: np.ndarray, n_rows: np.ndarray) -> Self:
        """Describe values that may repeat, given the weight and the rows of each."""
        values, weight, n_rows = _merge_equal(values, weight, n_rows)
        total, ends = float(weight.sum()), [0, -1]
        shares = weight / total
        neighbours = shares[np.clip([1, len(shares) - 2], 0, len(shares) - 1)]
        least = np.clip(neighbours, _BOUND_SHARE, _SURE_BOUND_SHARE)
        is_bound = (shares[ends] >= least) & (n_rows[ends] >= _BOUND_ROWS)
        bounds = np.where(is_bound | (len(values) == 1), values[ends], _natural(values))
        clipped = np.clip(values, *(limits := _limits(values, weight)))
        mode_share = float(shares.max())
        found = cls(*_moments(clipped, weight), limits, bounds, 0.0, total, mode_share)
        excess = clipped[np.searchsorted(np.cumsum(shares), 0.5)] - clipped[0]
        if excess < _LONG_TAIL * found.scale and mode_share < 0.5:
            origin = float(max(bounds[0], clipped[0] - excess / 10))
            found = replace(found, root=_ROOT, origin=origin, tail_scale=found.scale)
            center, scale = _moments(found._take_root(clipped), weight)
            found = replace(found, center=center, scale=scale)
        steps = np.diff(found._take_root(values))
        return replace(found, step=float(steps.min()) if len(steps) else 0.0)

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
        reach = self._undo_root(center + _STREAM_LIMIT * scale * np.array([-1, 1]))
        is_passed = [values.min() < self.bounds[0], values.max() > self.bounds[1]]
        return replace(
            self,
            center=float(center),
            scale=float(scale),
            limits=np.sort([*self.limits, *reach])[[0, -1]],
            bounds=np.where(is_passed, _natural(values), self.bounds),
            step=float(
                np.diff(np.unique(self._take_root(values))).min(initial=self.step)
            ),
            total_weight=float(total),
        )

    @classmethod
    def start_stream(
        cls, values: np.ndarray, weight: np.ndarray, n_rows: np.ndarray
    ) -> Self:
        """Describe a stream's first rows, and keep them while few or all equal."""
        rows = np.stack(_merge_equal(values, weight, n_rows))
        is_young = n_rows.sum() < _YOUNG_ROWS or rows.shape[1] == 1
        return replace(cls.fit(*rows), first_rows=rows if is_young else None)

    @property
    def n_classes(self) -> int:
        """The number of `ANCHORS`, which stand in for classes in a lookup."""
        return len(ANCHORS)

    def standardize(self, y: np.ndarray) -> np.ndarray:
        """Return values in the network's units."""
        return (self._take_root(y) - self.center) / self.scale

    def to_units(self, z: np.ndarray) -> np.ndarray:
        """Undo `standardize`. A bound comes back exactly."""
        low, high = self.standardize(self.bounds)
        y = np.clip(self._undo_root(self.center + self.scale * z), *self.bounds)
        return np.where(
            z <= low, self.bounds[0], np.where(z >= high, self.bounds[1], y)
        )

    @property
    def mean_units(self) -> tuple[float, float]:
        """The origin and the unit in which the head gives means and deviations."""
        return (
            (self.center, self.scale)
            if self.root == 1
            else (self.origin, self.tail_scale)
        )

    def mean_to_units(self, mean: np.ndarray) -> np.ndarray:
        """Return the head's means in the units of y."""
        origin, unit = self.mean_units
        return np.clip(origin + unit * mean, *self.bounds)

    @np.errstate(divide="ignore")
    def log_slope(self, y: np.ndarray) -> np.ndarray | float:
        """Return the log of the derivative of `standardize`."""
        if self.root == 1:
            return -np.log(self.scale)
        return (1 / self.root - 1) * np.log(abs(y - self.origin)) - np.log(
            self.root * self.scale
        )

    def _take_root(self, y: np.ndarray) -> np.ndarray:
        return signed_power(y - self.origin, 1 / self.root)

    def _undo_root(self, roots: np.ndarray) -> np.ndarray:
        return self.origin + signed_power(roots, self.root)

    def encode(self, y: Any, weight: np.ndarray, name: str) -> tuple[Any, np.ndarray]:
        y = np.clip(np.asarray(y, float), *self.limits)
        return self.standardize(np.clip(y, *self.bounds)), weight

    def attributes(self) -> dict[str, Any]:
        return {"_targets": asdict(self)}

    @classmethod
    def restore(cls, attributes: Mapping[str, Any]) -> Self:
        return cls(**attributes["_targets"])


def fit_numeric_targets(
    fitted: NumericTargets | None, totals: tuple[Any, Any, Any], streaming: bool
) -> NumericTargets:
    """Describe the targets of a call, given their `Dataset.target_totals`."""
    if fitted is not None and streaming:
        return fitted.update(*totals) if len(totals[0]) else fitted
    return (NumericTargets.start_stream if streaming else NumericTargets.fit)(*totals)


def signed_power(values: np.ndarray, power: float) -> np.ndarray:
    """Raise the absolute values to a power, and keep their signs."""
    return values if power == 1 else np.copysign(abs(values) ** power, values)


def _merge_equal(values: np.ndarray, *totals: np.ndarray) -> list[np.ndarray]:
    """Return the sorted, distinct values, and the sums of `totals` for each."""
    values, inverse = np.unique(values, return_inverse=True)
    return [values, *(np.bincount(inverse, total) for total in totals)]


def _moments(values: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    """Return the mean and the deviation of sorted values, without an overflow."""
    span = (values[-1] - values[0]) or abs(values[0]) or 1.0
    unit = (values - values[0]) / span
    mean = np.average(unit, weights=weight)
    std = np.average((unit - mean) ** 2, weights=weight) ** 0.5 or 1
    return float(values[0] + span * mean), float(span * std)


def _natural(values: np.ndarray) -> np.ndarray:
    """Return the default bounds: 0 below if no value is negative, and else none."""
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
            common = np.searchsorted(totals, _COMMON_SHARE * weight.sum())
            rank = min(rank, common, n_values - 1)
            top = distances[: min(n_values, _GAP_RANK + 1)]
            is_gap = top[:-1] / _GAP_RATIO > top[1:]
            is_gap &= totals[: len(is_gap)] <= _GAP_SHARE * weight.sum()
            reaches.append(distances[max([rank, *(np.flatnonzero(is_gap) + 1)])])
        else:
            reaches.append(0.0)
    return median + _WILD_RATIO * max(reaches) * np.array([-1, 1])
