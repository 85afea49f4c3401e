"""Plots of fitted models. Needs matplotlib, which the "plot" extra installs.

Each function draws on one matplotlib axes. A model may be passed directly, or inside a
:class:`~sklearn.pipeline.Pipeline`, a patch encoder, a search or a threshold wrapper.
Preprocessing steps, such as whitening, are inverted to show images in pixel space.
"""

from ._contributions import plot_contributions
from ._evidence import plot_evidence
from ._filters import plot_analogies, plot_filter_pairs, plot_filters
from ._interactions import plot_interactions
from ._intervals import plot_intervals
from ._scores import plot_search, plot_training_curve

__all__ = [
    "plot_analogies",
    "plot_contributions",
    "plot_evidence",
    "plot_filter_pairs",
    "plot_filters",
    "plot_interactions",
    "plot_intervals",
    "plot_search",
    "plot_training_curve",
]
