"""Choosing a new model's encoder from its training rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from .._data.bins import bin_code, choose_bins
from .._data.column_stats import ColumnStats
from .._data.encoder import InputEncoder, read_rows
from .._data.fences import no_fences
from .._data.layout import ColumnLayout
from .._data.targets import Targets
from .._training.runner import Runner
from .state import DataSummary, StructureT

# Fences and bins come from a sample of at most 2,000 rows and 500,000 values.
_SAMPLE_ROWS = 2000
_SAMPLE_VALUES = 2**19


def fit_encoder(
    structure: StructureT, targets: Targets, data: Runner, streaming: bool
) -> tuple[StructureT, InputEncoder]:
    """Return the structure with every "auto" resolved, and its encoder."""
    stats = data.column_stats()
    layout, means = ColumnLayout.choose(stats, data.category_counts(), streaming)
    numeric: Any = slice(None) if layout.is_identity else layout.numeric  # No copies.
    fences = no_fences(layout.n_columns)
    n_rows = int(np.clip(_SAMPLE_VALUES // layout.n_columns, 1, _SAMPLE_ROWS))
    sample = data.sample(n_rows, seed=0)
    rows = read_rows(sample.X, sample.index).astype(float)
    fences[:, numeric] = structure.find_fences(rows[:, numeric], stats[numeric])
    has_extreme = np.stack([stats.low < fences[0], stats.high > fences[1]])
    if has_extreme.any():
        stats = data.column_stats(fences)  # Again, without the extreme values.
    has_categories = len(layout.coded) > 0
    summary = DataSummary(
        stats[numeric],
        len(data),
        has_categories,
        targets,
        streaming,
        sparse.issparse(sample.X),
    )
    structure = structure.resolve(summary)
    encoder = structure.make_encoder(summary.stats)
    encoder = encoder.with_limits(fences[:, numeric], has_extreme[:, numeric])

    std = np.sqrt(np.clip(means * (1 - means), 0, 1))
    if structure.n_bins is not None:
        weight = sample.weight[sample.index]
        ordinary = np.where((stats.low <= rows) & (rows <= stats.high), rows, np.nan)
        binned, edges = choose_bins(
            ordinary[:, numeric], weight, layout.numeric, structure.n_bins
        )
        layout = replace(layout, binned=binned, edges=edges)
        bins = ColumnStats.measure(bin_code(rows[:, binned], edges), weight)
        means, std = np.append(bins.mean, means), np.append(bins.std, std)
    return structure, encoder.with_layout(layout, means, std)
