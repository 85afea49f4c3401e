"""Converting weights when `partial_fit` changes the inputs, to keep the outputs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from .blocks import Bins, OneHot, Rows
from .encoder import InputEncoder
from .levels import MISSING, UNKNOWN

# When a column's range widens, its weights grow to keep the same slope, but only if
# the factor is at most 4. Otherwise a slope learned on the narrow range would swamp all
# other columns. A binned column's weights never grow, because its bins can represent
# what was learned, and a drifting column widens often.
_MAX_GROWTH = 4
# An input keeps its offset until its mean has moved by a quarter of its deviation, and
# its scale until that is off by a quarter. Autoencoders cannot fully undo a change.
_TOLERANCE = 0.25
_N_PROBES = 400


@dataclass(frozen=True)
class InputChange:
    """The old inputs are about ``matrix @ new + shift``.

    `origin` has the old input that each new one continues, or -1.
    """

    matrix: sparse.csr_array
    shift: np.ndarray
    origin: np.ndarray

    @classmethod
    def between(cls, old: InputEncoder, new: InputEncoder, values: np.ndarray) -> Self:
        """Relate encoders with the same levels, on each column's typical `values`."""
        origin = _match(old, new)
        kept, sources = np.flatnonzero(origin >= 0), origin[origin >= 0]
        with np.errstate(over="ignore"):
            growth = old.scale[sources] / new.scale[kept]
        # The weights of an input that never varied are still the initial ones.
        binned = [bins.columns for bins, _ in new.layout.each(Bins)]
        most = np.where(np.isin(new.layout.sources[kept], binned), 1, _MAX_GROWTH)
        is_exact = (growth <= most) & (old.inputs.std[sources] > 0)
        growth = np.where(is_exact, growth, 1)
        shape = len(old.offset), len(new.offset)
        matrix = sparse.csr_array((growth, (sources, kept)), shape)
        shift = np.zeros(shape[0])
        shift[sources] = (
            growth * (new.offset[kept] - old.offset[sources]) * new.scale[kept]
        )
        if not new.layout.is_identity:
            low, high = old.limits.copy()
            widened = sources[~is_exact]
            low[widened], high[widened] = (
                old.inputs.low[widened],
                old.inputs.high[widened],
            )
            probes = _probes(new, values)
            x, before = (np.nan_to_num(e.encode(probes, float)) for e in (new, old))
            errors = np.clip(before, low, high) - x @ matrix.T - shift
            matrix += _regress(errors, x, old.layout.sources, new.layout.sources, shift)
        return cls(matrix, shift, origin)

    def filters(self, filters: np.ndarray) -> np.ndarray:
        """Return filters, whose last axis is the inputs, that read the new inputs."""
        flat = filters.reshape(-1, filters.shape[-1])
        return (flat @ self.matrix.astype(flat.dtype)).reshape(
            *filters.shape[:-1], len(self.origin)
        )

    def by_input(self, values: np.ndarray, default: np.ndarray | float) -> np.ndarray:
        """Give each new input its old value on the last axis, or else `default`."""
        return np.where(self.origin >= 0, values.take(self.origin, axis=-1), default)

    def mean_over(self, groups: np.ndarray) -> Self:
        """Average over the rows of `groups`, if each column is one input."""
        growth, shift = (
            a[groups].mean(axis=0) for a in (self.matrix.diagonal(), self.shift)
        )
        return type(self)(
            sparse.diags_array(growth, format="csr"), shift, np.arange(len(shift))
        )


def steady(new: InputEncoder, old: InputEncoder) -> InputEncoder:
    """Give the new encoder the old offsets and scales, where those still fit."""
    origin = _match(old, new)
    offset, scale = old.offset[origin], old.scale[origin]
    with np.errstate(over="ignore"):
        is_centred = abs(offset - new.offset) * new.scale <= _TOLERANCE * new.inputs.std
        is_scaled = abs(scale / new.scale - 1) <= _TOLERANCE
    # A Bernoulli input must span exactly 1.
    is_scaled &= ~np.isclose(new.inputs.high - new.inputs.low, 1)
    return new.with_units(
        np.where(is_centred & (origin >= 0), offset, new.offset),
        np.where(is_scaled & (origin >= 0), scale, new.scale),
    )


def _match(old: InputEncoder, new: InputEncoder) -> np.ndarray:
    """Return the old input that has the name of each new one, or -1."""
    if old.layout.is_identity and new.layout.is_identity:
        return np.arange(len(new.offset))
    columns = range(new.layout.n_columns)
    known = {name: i for i, name in enumerate(old.layout.names(columns))}
    return np.array([known.pop(name, -1) for name in new.layout.names(columns)])


def _probes(encoder: InputEncoder, values: np.ndarray) -> Rows:
    """Return rows that cover each column's values. The last row is all missing."""
    layout, cycle = encoder.layout, np.arange(_N_PROBES)
    numbers = values[cycle % len(values)]
    positions = {j: np.full(_N_PROBES, UNKNOWN) for j in layout.levels}
    for block, _ in layout.each(OneHot):
        levels = layout.levels[block.column]
        others = np.arange(min(len(levels), _N_PROBES))
        choices = [UNKNOWN], levels.positions_of(block.keys), others
        positions[block.column] = np.resize(np.concatenate(choices), _N_PROBES)
    numbers[-1] = np.nan
    for column in positions.values():
        column[-1] = MISSING
    return Rows(numbers, positions, layout.levels)


def _regress(
    errors: np.ndarray,
    x: np.ndarray,
    old: np.ndarray,
    new: np.ndarray,
    shift: np.ndarray,
) -> sparse.csr_array:
    """Explain each old input's errors by the new inputs of its column.

    `old` and `new` give the column of each input. The intercepts are added to `shift`.
    """
    correction = sparse.lil_array((len(old), len(new)))
    for column in np.unique(old[abs(errors).max(axis=0) > 1e-9]):
        rows, inputs = np.flatnonzero(old == column), np.flatnonzero(new == column)
        design = np.column_stack([x[:, inputs], np.ones(len(x))])
        solution = np.linalg.lstsq(design, errors[:, rows], rcond=1e-3)[0]
        correction[np.ix_(rows, inputs)] = solution[:-1].T
        shift[rows] += solution[-1]
    return correction.tocsr()
