"""Choosing a new model's encoder from its training rows."""

from dataclasses import replace

import numpy as np

from .._data.bins import bin_code, choose_bins
from .._data.column_stats import ColumnStats
from .._data.encoder import InputEncoder
from .._data.survey import Survey
from .._training.runner import Runner
from .state import Structure


def fit_encoder(structure: Structure, survey: Survey, data: Runner) -> InputEncoder:
    """Find the scales, the limits and the bins of the columns."""
    if (fences := structure.shared_fences(survey)) is not None:
        survey = survey.with_fences(fences, data)
    layout, numeric = survey.layout, survey.numeric
    encoder = structure.make_encoder(survey.stats[numeric]).with_limits(
        survey.fences[:, numeric], survey.has_extreme[:, numeric], structure.is_table
    )

    means = survey.means
    std = np.sqrt(np.clip(means * (1 - means), 0, 1))
    if structure.n_bins is not None:
        binned, edges = choose_bins(
            survey.ordinary_rows(), survey.weight, layout.numeric, structure.n_bins
        )
        layout = replace(layout, binned=binned, edges=edges)
        bins = ColumnStats.measure(
            bin_code(survey.rows[:, binned], edges), survey.weight
        )
        means, std = np.append(bins.mean, means), np.append(bins.std, std)
    return encoder.with_layout(layout, means, std)
