"""What a stream remembers of its numeric columns, in place of its rows."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .column_stats import ColumnStats
from .encoder import InputEncoder
from .simulation import numeric_quantiles
from .survey import Survey

# Each column keeps 128 quantiles, or fewer if that makes over 65,536 in all. With under
# 10, they would tell nothing.
_MAX_QUANTILES, _MIN_QUANTILES = 128, 10
_MAX_VALUES = 2**16


@dataclass(frozen=True)
class Summary:
    """Statistics of `n_rows` rows, and quantiles of each column on its own.

    The model's inputs were last chosen after `n_fitted_rows` of them.
    """

    stats: ColumnStats
    quantiles: np.ndarray
    n_rows: int
    n_fitted_rows: int

    @classmethod
    def of(cls, survey: Survey) -> Self:
        """Summarise a stream's first batch."""
        weight = survey.weight[:, None] * np.ones(len(survey.types))
        quantiles = _resample(survey.rows, weight, survey.n_rows)
        return cls(survey.raw_stats, quantiles, survey.n_rows, survey.n_rows)

    @classmethod
    def from_encoder(cls, encoder: InputEncoder, n_rows: int, weight: float) -> Self:
        """Estimate the summary of the rows to which `fit` has fitted an encoder."""
        layout, missing = encoder.layout, encoder.missing_fractions()
        numeric, first = layout.numeric, slice(len(layout.numeric))
        inputs, offset, scale = (
            encoder.inputs[first],
            encoder.offset[first],
            encoder.scale[first],
        )
        # Two values give the largest variance that a mean and a range allow. A scaled
        # deviation under 1 is that of a column which mostly holds one value.
        span = np.maximum(inputs.high - inputs.low, 1e-300)
        is_flag = np.isclose(inputs.std**2, -inputs.low * inputs.high) & (
            inputs.std > 0
        )
        fields = np.zeros((9, layout.n_columns))
        fields[:7, numeric] = [
            offset + inputs.low / scale,
            offset + inputs.high / scale,
            offset,
            inputs.std / scale,
            np.where(is_flag, inputs.high / span, np.maximum(1 - inputs.std**2 / 2, 0)),
            np.where(is_flag, -inputs.low / span, 0),
            np.zeros(len(numeric)),
        ]
        fields[7:] = weight * (1 - missing), weight * missing
        n_quantiles = _n_quantiles(layout.n_columns)
        levels = (np.arange(n_quantiles) + 0.5) / max(1, n_quantiles)
        quantiles = numeric_quantiles(
            encoder, np.tile(levels[:, None], layout.n_columns)
        )
        quantiles = np.clip(quantiles, fields[0], fields[1])
        return cls(ColumnStats(*fields), quantiles, n_rows, n_rows)

    @classmethod
    def from_stored(cls, stats: dict[str, Any], **others: Any) -> Self:
        """Undo `dataclasses.asdict`."""
        return cls(ColumnStats(**stats), **others)

    def add(self, batch: Survey) -> Self:
        """Return the summary after another batch."""
        n_rows, quantiles = self.n_rows + batch.n_rows, self.quantiles
        if len(quantiles):
            shares = batch.weight[:, None] * ~np.isnan(batch.rows)
            shares /= np.maximum(shares.sum(axis=0), 1e-300)
            old = np.broadcast_to(self.stats.weight / len(quantiles), quantiles.shape)
            weight = np.vstack([old, shares * batch.raw_stats.weight])
            quantiles = _resample(np.vstack([quantiles, batch.rows]), weight, n_rows)
        stats = ColumnStats.merge([self.stats, batch.raw_stats])
        return replace(self, stats=stats, quantiles=quantiles, n_rows=n_rows)

    def describe(self, batch: Survey) -> Survey:
        """Return the survey of the latest batch, with the statistics of all rows."""
        rows = self.quantiles if len(self.quantiles) else batch.rows
        weight = np.ones(len(rows))

        def measure(fences: np.ndarray) -> ColumnStats:
            """Take the columns that have extreme values from their quantiles."""
            is_cut = (self.stats.low < fences[0]) | (self.stats.high > fences[1])
            cut = vars(ColumnStats.measure(rows, weight, fences))
            exact = vars(self.stats)
            return ColumnStats(**{n: np.where(is_cut, cut[n], exact[n]) for n in cut})

        return replace(
            batch,
            n_rows=self.n_rows,
            rows=rows,
            weight=weight,
            raw_stats=self.stats,
            stats=self.stats,
            measure=measure,
        )


def _n_quantiles(n_columns: int) -> int:
    n_quantiles = min(_MAX_QUANTILES, _MAX_VALUES // n_columns)
    return n_quantiles if n_quantiles >= _MIN_QUANTILES else 0


def _resample(values: np.ndarray, weight: np.ndarray, seed: int) -> np.ndarray:
    """Return evenly spaced weighted quantiles of each column, or NaN if it is empty.

    A random offset lets a small batch move them as much as it should on average.
    """
    n_quantiles, n_columns = _n_quantiles(values.shape[1]), values.shape[1]
    if n_quantiles == 0:
        return np.empty((0, n_columns))
    order = np.argsort(values, axis=0, kind="stable")  # NaN goes last.
    values = np.take_along_axis(values, order, axis=0)
    below = np.cumsum(
        np.take_along_axis(weight, order, axis=0) * ~np.isnan(values), axis=0
    )
    below = np.divide(below, below[-1], out=np.ones_like(below), where=below[-1] > 0)
    offset = np.random.default_rng(seed).uniform(0.001, 0.999)
    levels = (np.arange(n_quantiles)[:, None] + offset) / n_quantiles
    # Adding each column's number to its shares makes one search serve all columns.
    columns = np.arange(n_columns)
    found = np.searchsorted((below + columns).ravel(order="F"), levels + columns)
    return values.ravel(order="F")[found]
