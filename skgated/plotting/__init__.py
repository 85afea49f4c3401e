"""Pictures of fitted models. Needs matplotlib, which the "plot" extra installs.

Each function draws on one matplotlib axes. A model may stand alone, or inside a
:class:`~sklearn.pipeline.Pipeline`, a patch encoder or a search. Steps in front of it,
such as whitening, are undone, so that pictures are in pixel space.
"""

from ._evidence import plot_evidence
from ._filters import plot_analogies, plot_filter_pairs, plot_filters
from ._scores import plot_search, plot_training_curve

__all__ = [
    "plot_analogies",
    "plot_evidence",
    "plot_filter_pairs",
    "plot_filters",
    "plot_search",
    "plot_training_curve",
]
