"""An outlier score made of several kinds of error, and each column's part in it."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from .errors import RowError

# The upper quartile of a normal distribution, in standard deviations.
_QUARTILE = 0.6745
# Added to a total error, so that an exact fit has a logarithm.
_TINY = 1e-9
# The spread of log errors is at least 0.01, or rounding would set equal rows apart.
_MIN_SPREAD = 0.01
# Beyond the 1st and 99th percentiles of the training rows, an error adds to the score
# with a slope of 5.
_TAIL = 0.01
_TAIL_SLOPE = 5.0
# From 32 columns on, typical rows have similar errors, and one that is far easier to
# reconstruct, such as a blank image, is unusual too. With fewer, it is merely central.
_MANY_COLUMNS = 32
# A column's usual error counts as at least 2 % of the mean over the columns.
_MIN_USUAL_ERROR = 0.02


class _Term(NamedTuple):
    """How one of the `row_errors` enters the score.

    `slope` is its weight for every row. The steeper tail penalty starts at least
    `below` or `above` standard deviations from a typical row, and never if that is
    infinite. `relative` divides each column's error by its usual one.
    """

    kind: RowError
    slope: float = 0.0
    below: float = np.inf
    above: float = np.inf
    relative: bool = False


_ROW_TERMS = (
    _Term(RowError.RECONSTRUCTION, slope=0.5, below=2),
    _Term(RowError.IMPUTATION, slope=0.5),
    # Finds one wrong cell beside columns that are unpredictable anyway.
    _Term(RowError.IMPUTATION, above=2, relative=True),
    _Term(RowError.DISTANCE, above=3),
    _Term(RowError.CAUCHY_DISTANCE, above=3),
)


def quantile(values: np.ndarray, level: float, weight: np.ndarray) -> np.ndarray:
    """Return a weighted quantile along the first axis."""
    return np.quantile(values, level, axis=0, weights=weight, method="inverted_cdf")


def upper_spread(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Estimate a standard deviation from the median and the upper quartile."""
    median, quartile = (quantile(values, level, weight) for level in (0.5, 0.75))
    return np.maximum((quartile - median) / _QUARTILE, _MIN_SPREAD)


@dataclass(frozen=True)
class OutlierScore:
    """A sum of terms that are all 0 for a typical row.

    Term t multiplies each column's error of kind ``kinds[t]`` by ``scales[t]``.
    ``typical[t]`` holds those errors for a typical row, and the term is

        r = log(sum(errors) / sum(typical[t]))
        slope[t] * r + tail_slope[t] * (distance from r to the interval usual[:, t])
    """

    kinds: np.ndarray
    scales: np.ndarray
    typical: np.ndarray
    slope: np.ndarray
    tail_slope: np.ndarray
    usual: np.ndarray

    @classmethod
    def for_rows(cls, errors: np.ndarray, weight: np.ndarray) -> Self:
        """Fit the score to the `row_errors` of training rows, summed by column."""
        fields = zip(*_ROW_TERMS, strict=True)
        kinds, slope, below, above, relative = map(np.array, fields)
        if errors.shape[2] < _MANY_COLUMNS:
            below[:] = np.inf
        else:  # In a wide table, ordinary rows often use a column that seldom varies.
            above[relative] = np.inf
        means = _column_means(errors[:, kinds], weight)
        floor = _MIN_USUAL_ERROR * means.mean(axis=1, keepdims=True) + _TINY
        scales = np.where(relative[:, None], 1 / (means + floor), 1.0)
        errors = errors[:, kinds] * scales
        typical = _typical_errors(errors, weight)
        ratios = _log_ratios(errors, typical)
        spread = upper_spread(ratios, weight)
        low = np.minimum(quantile(ratios, _TAIL, weight), -below * spread)
        high = np.maximum(quantile(ratios, 1 - _TAIL, weight), above * spread)
        usual = np.stack([low, high])
        return cls(kinds, scales, typical, slope / spread, _TAIL_SLOPE / spread, usual)

    @classmethod
    def for_pairs(cls, errors: np.ndarray, weight: np.ndarray) -> Self:
        """Fit the score to the two `pair_errors`. It is the log of their ratio."""
        typical, slope = _typical_errors(errors, weight), np.array([1.0, -1.0])
        usual = np.outer([-np.inf, np.inf], [1, 1])
        return cls(np.arange(2), np.ones((2, 1)), typical, slope, np.zeros(2), usual)

    def __call__(self, errors: np.ndarray) -> np.ndarray:
        """Return each row's score, which is higher the more unusual the row is."""
        return self._terms(errors[:, self.kinds] * self.scales).sum(axis=1)

    def of_equal_errors(self) -> float:
        """Return the score when all errors are the same, as in an unrelated pair."""
        return float(self(np.ones((1, *self.typical.shape)))[0])

    def contributions(self, errors: np.ndarray) -> np.ndarray:
        """Share out each term by how far each column's error exceeds a typical one."""
        errors = errors[:, self.kinds] * self.scales
        excess = np.nan_to_num(errors - self.typical)
        total, typical_total = excess.sum(axis=2), self.typical.sum(axis=1) + _TINY
        # Where the total is the typical one, the quotient is the term's derivative.
        is_typical = abs(total) < 1e-9 * typical_total
        quotient = self._terms(errors) / np.where(is_typical, 1, total)
        quotient = np.where(is_typical, self.slope / typical_total, quotient)
        return np.einsum("nt,ntd->nd", quotient, excess)

    def _terms(self, errors: np.ndarray) -> np.ndarray:
        ratios = _log_ratios(errors, self.typical)
        outside = abs(ratios - np.clip(ratios, *self.usual))
        return self.slope * ratios + self.tail_slope * outside


def _column_means(errors: np.ndarray, weight: np.ndarray) -> np.ndarray:
    counts = np.tensordot(weight, ~np.isnan(errors), 1)
    return np.tensordot(weight, np.nan_to_num(errors), 1) / np.where(counts, counts, 1)


def _typical_errors(errors: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the columns' mean errors, scaled to add up to the median total."""
    means = _column_means(errors, weight)
    medians = quantile(_totals(errors, means), 0.5, weight)
    return means * (medians / np.maximum(means.sum(axis=1), _TINY))[:, None]


def _totals(errors: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """Add up each row's errors. A missing value has the typical error."""
    return np.where(np.isnan(errors), typical, errors).sum(axis=2)


def _log_ratios(errors: np.ndarray, typical: np.ndarray) -> np.ndarray:
    return np.log((_totals(errors, typical) + _TINY) / (typical.sum(axis=1) + _TINY))
