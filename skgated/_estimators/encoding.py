"""Choosing a model's encoder from its training rows."""

from collections.abc import Sequence

from .._data.blocks import Block
from .._data.encoder import InputEncoder
from .._data.layout import ColumnLayout
from .._data.survey import Survey
from .state import Structure


def fit_encoder(
    structure: Structure, survey: Survey, old: Sequence[Block] = ()
) -> InputEncoder:
    """Find the inputs, their scales and their limits. `old` are a stream's blocks."""
    if (fences := structure.shared_fences(survey)) is not None:
        survey = survey.with_fences(fences)
    layout, numeric = ColumnLayout.fit(survey, structure.n_bins, old), survey.numeric
    encoder = structure.make_encoder(survey.stats[numeric]).with_limits(
        survey.fences[:, numeric], survey.has_extreme[:, numeric], structure.margin
    )
    return encoder.with_layout(layout, [b.moments(survey) for b in layout.blocks[1:]])
