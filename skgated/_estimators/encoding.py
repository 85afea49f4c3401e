"""Choosing a new model's encoder from its training rows."""

from dataclasses import replace

import numpy as np
from sklearn.utils import gen_batches

from .._data.bins import bin_code, choose_bins
from .._data.column_stats import ColumnStats
from .._data.encoder import InputEncoder
from .._data.survey import Survey
from .._training.runner import Runner
from .state import Structure

_CHUNK_VALUES = 2**18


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
        chunks = gen_batches(
            len(survey.rows), max(1, _CHUNK_VALUES // (len(binned) + 1))
        )
        bins = ColumnStats.merge(
            ColumnStats.measure(
                bin_code(survey.rows[rows, binned], edges), survey.weight[rows]
            )
            for rows in chunks
        )
        means, std = np.append(bins.mean, means), np.append(bins.std, std)
    return encoder.with_layout(layout, means, std)
