"""How the columns of a sample are correlated, whatever their units and origins.

These are rank correlations, so extreme values do not affect them either.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import fft
from scipy.stats import rankdata

from .._data.table import read_rows

# Use at most 8,192 adjacent columns, and as many rows as give 400,000 values.
_MAX_COLUMNS = 8192
_MAX_VALUES = 400_000
# An image has at least 6 rows of 6 pixels.
MIN_SIDE = 6
# Neighbouring pixels must correlate by 0.05. Digits on a noisy background have 0.12.
MIN_CORRELATION = 0.05
# A difference of two mean correlations counts from 4 standard errors on.
_MIN_T = 4
# `of_fourth_partner` examines at most 256 columns.
_MAX_PROBES = 256


@dataclass(frozen=True)
class Correlations:
    """The ranks in each column, centred and of norm 1. A constant column is all 0."""

    ranks: np.ndarray

    @classmethod
    def of(cls, sample: Any, step: int = 1) -> Self:
        """Rank the `dense_window` of some rows."""
        rows = dense_window(sample, step)
        if len(rows) == 1:  # A stream's single row can only be compared with itself.
            ranks = rankdata(np.nan_to_num(rows), axis=1)
            return cls((ranks - ranks.mean()) / max(ranks.std(), 1e-9))
        is_missing = np.isnan(rows)
        ranks = rankdata(np.where(is_missing, np.inf, rows), axis=0)
        ranks = np.where(is_missing, 0, ranks - (np.sum(~is_missing, axis=0) + 1) / 2)
        return cls(ranks / np.maximum(np.linalg.norm(ranks, axis=0), 1e-9))

    def at_lag(self, lag: int) -> np.ndarray:
        """Return the correlation of each column with the one `lag` further on."""
        return np.einsum("ij,ij->j", self.ranks[:, :-lag], self.ranks[:, lag:])

    @cached_property
    def by_lag(self) -> np.ndarray:
        """The mean of `at_lag` over the pairs of varying columns, for every lag."""
        sums, counts = map(_autocorrelation, (self.ranks, self._varies[None]))
        return sums / np.maximum(counts, 1)

    @property
    def pixel_step(self) -> int:
        """The lag from a pixel to the next: 3 if that fits interleaved colours best."""
        # The columns of a one-hot code are negatively correlated, and colours are not.
        return 3 if self.by_lag[3] > self.by_lag[1] > 0 else 1

    def row_length(self) -> int | None:
        """Return the number of values in a row of an image, or None for no image.

        In a flattened image, a pixel resembles the next one and the one a row later
        about equally, and more than it does those between them or two rows later.
        """
        mean, n_columns = self.by_lag, self.ranks.shape[1]
        if n_columns < MIN_SIDE**2 or mean[self.pixel_step] < MIN_CORRELATION:
            return None
        lags = np.arange(MIN_SIDE, n_columns // MIN_SIDE + 1)
        is_peak = (mean[lags] > mean[lags - 1]) & (mean[lags] >= mean[lags + 1])
        if not is_peak.any():
            return None
        rise = mean[lags] - np.minimum.accumulate(mean)[lags]
        length = int(lags[is_peak][np.argmax((mean[lags] + rise)[is_peak])])
        trough = int(mean[:length].argmin())
        near = [self.pixel_step, length]
        weaker, stronger = sorted(mean[near] - mean[trough])
        is_image = (
            weaker >= stronger / 2
            and mean[2 * length] < mean[length]
            and all(exceeds(self.at_lag(n), self.at_lag(trough)) for n in near)
        )
        return length if is_image else None

    def of_fourth_partner(self) -> float:
        """Return the median column's fourth largest correlation, minus chance level.

        A pixel has four close neighbours, in whatever order the columns come.
        """
        ranks = self.ranks[:, self._varies]
        if ranks.shape[1] < 5:
            return 0.0
        shuffled = np.random.default_rng(0).permuted(ranks, axis=0)
        probes = slice(None, None, -(-ranks.shape[1] // _MAX_PROBES))
        found, by_chance = (
            np.median(np.partition(r[:, probes].T @ r, -5)[:, -5])  # One is itself.
            for r in (ranks, shuffled)
        )
        return float(found - by_chance)

    @cached_property
    def _varies(self) -> np.ndarray:
        return np.asarray(self.ranks.any(axis=0))


def dense_window(sample: Any, step: int = 1) -> np.ndarray:
    """Return the middle columns as a dense array, starting at a multiple of `step`."""
    start = max(0, sample.shape[1] - _MAX_COLUMNS) // 2 // step * step
    window = sample[:, start : start + _MAX_COLUMNS]
    return read_rows(window, slice(_MAX_VALUES // window.shape[1])).astype(float)


def exceeds(a: np.ndarray, b: np.ndarray) -> bool:
    """Tell whether the mean of `a` is above that of `b` by 4 standard errors."""
    error = np.sqrt(a.var() / len(a) + b.var() / len(b))
    return bool(a.mean() - b.mean() > _MIN_T * error + 1e-9)


def _autocorrelation(rows: np.ndarray) -> np.ndarray:
    size = fft.next_fast_len(2 * rows.shape[1], real=True)
    power = np.sum(abs(fft.rfft(rows, size)) ** 2, axis=0)
    return fft.irfft(power, size)[: rows.shape[1]]
