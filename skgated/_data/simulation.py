"""Rows that resemble the training rows, from an encoder's statistics alone."""

import numpy as np
from scipy.special import ndtri

from .blocks import Bins, Rows
from .encoder import InputEncoder
from .levels import MISSING, UNKNOWN


def numeric_quantiles(encoder: InputEncoder, levels: np.ndarray) -> np.ndarray:
    """Return each column's quantiles at its own `levels`, or NaN if it has no numbers.

    A column without bins is taken to be Gaussian.
    """
    layout = encoder.layout
    numbers, first = np.full(levels.shape, np.nan), slice(len(layout.numeric))
    x = ndtri(levels[:, layout.numeric]) * encoder.inputs.std[first]
    with np.errstate(over="ignore"):
        numbers[:, layout.numeric] = encoder.offset[first] + x / encoder.scale[first]
    for bins, inputs in layout.each(Bins):
        for j in np.unique(bins.columns):
            numbers[:, j] = bins.quantiles(j, encoder.offset[inputs], levels[:, j])
    return numbers


def simulate_rows(encoder: InputEncoder, n_rows: int, rng: np.random.Generator) -> Rows:
    """Draw rows whose columns are independent, and each spread as in training."""
    layout = encoder.layout
    numbers = numeric_quantiles(encoder, rng.random((n_rows, layout.n_columns)))
    if not layout.is_identity:
        numbers[rng.random(numbers.shape) < encoder.missing_fractions()] = np.nan
    positions = {}
    for j, levels in layout.levels.items():
        weight = np.append(levels.weight, [levels.rest, levels.missing]) + 1e-300
        choices = np.append(np.arange(len(levels)), [UNKNOWN, MISSING])
        positions[j] = rng.choice(choices, n_rows, p=weight / weight.sum())
    return Rows(numbers, positions, layout.levels)
