"""Rows of a table with one number for all the bins or categories of a column.

A compact row starts with the dense inputs, as an `InputEncoder` makes them. Then it has
a position for each binned or one-hot column, or NaN if the value is unknown. A binned
number's position is the sum of its unscaled bin inputs, such as 2.5 half-way through
the third bin. A category's position is the index of its one-hot input, plus one.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .. import _ops
from .blocks import Bins, OneHot
from .encoder import InputEncoder
from .inputs import InputStats

_CODED = Bins, OneHot


class Codes(NamedTuple):
    """What compiled code must know to read compact rows.

    `dense` lists the dense inputs. Coded column j has the inputs from ``starts[j]`` to
    ``stops[j]``, and the first `n_binned` of them are binned. The filters' responses to
    each position are tabulated in `n_rows` rows, and column j's start at
    ``first_rows[j]``. Dropout draws one number for each of the user's `n_columns`, and
    `columns` says which draw applies to each entry of a compact row.
    """

    dense: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    n_binned: int
    offset: np.ndarray
    scale: np.ndarray
    n_rows: int
    first_rows: np.ndarray
    n_columns: int
    columns: np.ndarray


@dataclass(frozen=True)
class CompactEncoder:
    """Turns the user's rows into compact ones that stand for the inputs of `full`."""

    full: InputEncoder

    @property
    def inputs(self) -> InputStats:
        """The inputs that the rows stand for."""
        return self.full.inputs

    @property
    def width(self) -> int:
        """The length of a compact row."""
        return len(self._dense) + len(self._runs)

    def codes(self, dtype: Any) -> Codes:
        """Describe the rows, for weights of a type."""
        dense, inputs = self._dense, self.inputs
        starts, stops = self._runs.T.copy()
        columns = np.arange(len(inputs)) if inputs.columns is None else inputs.columns
        # A column has a row for each position, and a last one that is read with gain 0.
        rows = np.cumsum(np.append(len(dense), stops - starts + 2))
        # `transform` has scaled the dense inputs, whose scales could overflow `dtype`.
        scaling = np.array([self.full.offset, self.full.scale])
        scaling[:, dense] = 0
        offset, scale = scaling.astype(dtype)
        return Codes(
            dense,
            starts,
            stops,
            sum(len(bins.runs) for bins, _ in self.full.layout.each(Bins)),
            offset,
            scale,
            int(rows[-1]),
            rows[:-1],
            inputs.n_columns,
            columns[np.append(dense, starts)].astype(np.uintp),
        )

    def transform(self, X: Any, index: np.ndarray | slice, dtype: Any) -> np.ndarray:
        """Read some rows of X, and return them in compact form."""
        full, dense = self.full, self._dense
        rows = full.layout.read(X, index, full.is_training)
        blocks = [b for b in full.layout.blocks if not isinstance(b, _CODED)]
        x = np.hstack([block.expand(rows) for block in blocks], dtype=float)
        x = _ops.rescale(x, full.offset[dense], full.scale[dense], dtype)
        _ops.limit(x, full.limits.take(dense, axis=1), 0.0)
        positions = [block.compact(rows) for block, _ in self._coded]
        out = np.empty((len(x), self.width), dtype)
        return np.concatenate([x, *positions], axis=1, out=out)

    @cached_property
    def _coded(self) -> list[tuple[Bins | OneHot, slice]]:
        return [*self.full.layout.each(Bins), *self.full.layout.each(OneHot)]

    @cached_property
    def _runs(self) -> np.ndarray:
        runs = [inputs.start + block.runs for block, inputs in self._coded]
        return np.vstack([np.empty((0, 2), np.intp), *runs])

    @cached_property
    def _dense(self) -> np.ndarray:
        is_dense = np.ones(len(self.inputs), bool)
        for _, inputs in self._coded:
            is_dense[inputs] = False
        return np.flatnonzero(is_dense)
