"""Choosing a new model's encoder from its training rows."""

from dataclasses import replace

import numpy as np

from .._data.bins import bin_code, choose_bins
from .._data.column_stats import ColumnStats
from .._data.encoder import InputEncoder
from .._data.fences import no_fences
from .._data.survey import Survey
from .._training.runner import Runner
from .state import Structure


def fit_encoder(structure: Structure, survey: Survey, data: Runner) -> InputEncoder:
    """Find the extreme values, and then the scales and the bins of the others."""
    stats, layout, numeric = survey.stats, survey.layout, survey.numeric
    rows, weight = survey.dense_sample()
    fences = no_fences(layout.n_columns)
    fences[:, numeric] = structure.find_fences(rows[:, numeric], stats[numeric])
    has_extreme = np.stack([stats.low < fences[0], stats.high > fences[1]])
    if has_extreme.any():
        stats = data.column_stats(fences)  # Again, without the extreme values.
    encoder = structure.make_encoder(stats[numeric]).with_limits(
        fences[:, numeric], has_extreme[:, numeric], structure.is_table
    )

    means = survey.means
    std = np.sqrt(np.clip(means * (1 - means), 0, 1))
    if structure.n_bins is not None:
        ordinary = np.where((stats.low <= rows) & (rows <= stats.high), rows, np.nan)
        binned, edges = choose_bins(
            ordinary[:, numeric], weight, layout.numeric, structure.n_bins
        )
        layout = replace(layout, binned=binned, edges=edges)
        bins = ColumnStats.measure(bin_code(rows[:, binned], edges), weight)
        means, std = np.append(bins.mean, means), np.append(bins.std, std)
    return encoder.with_layout(layout, means, std)
