"""The plot of the candidates that a cross-validated estimator has compared."""

import textwrap
from typing import Any

import numpy as np

from ._canvas import PLAIN, get_axes, label_bands, value_text

_MOST_CANDIDATES = 12
_LABEL_WIDTH = 44
_AVERAGED, _OTHER = "#b2182b", "0.45"


def draw_candidates(search: Any, score_label: str, ax: Any) -> Any:
    """Draw a line for each candidate, the best first, with its settings and splits."""
    results = search.cv_results_
    means, ranks = results["mean_test_score"], results["rank_test_score"]
    order = np.argsort(ranks, kind="stable")[:_MOST_CANDIDATES]
    scores = np.transpose(
        [results[f"split{i}_test_score"] for i in range(search.n_splits_)]
    )
    # Splits differ in difficulty, so each is measured from the best candidate's score.
    scores += search.best_score_ - scores[search.best_index_]

    ax, lines = get_axes(ax), np.arange(len(order))
    colors = np.where(results["weight"][order] > 0, _AVERAGED, _OTHER)
    heights = lines.repeat(search.n_splits_)
    ax.scatter(
        scores[order],
        heights,
        marker="|",
        color=_OTHER,
        label="a split, relative to the best",
    )
    ax.scatter(means[order], lines, color=colors, label="mean", zorder=3)
    labels = [_settings(results, i) for i in order]
    label_bands(ax.yaxis, labels, fontsize="x-small")
    ax.set_ylim(len(order) - 0.5, -0.5)
    fates = [_fate(results, i) for i in order]
    label_bands(ax.secondary_yaxis("right").yaxis, fates, fontsize="small")
    ax.grid(axis="y", color="0.9")
    ax.set_axisbelow(True)
    ax.locator_params(axis="x", nbins=4)
    ax.set_xlabel(score_label, **PLAIN)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, fontsize="small")
    if len(order) < len(means):
        ax.set_ylabel(f"the best {len(order)} of {len(means)} candidates")
    return ax


def _settings(results: dict[str, Any], candidate: int) -> str:
    """Format a candidate's settings, without those that all candidates share."""
    texts = [
        f"{name}={value_text(value)}"
        for name, value in results["params"][candidate].items()
        if len(set(map(repr, results[f"param_{name}"]))) > 1
    ]
    return textwrap.fill(", ".join(texts) or "the estimator's settings", _LABEL_WIDTH)


def _fate(results: dict[str, Any], candidate: int) -> str:
    n_splits, weight = results["n_splits"][candidate], results["weight"][candidate]
    if n_splits == 0:
        return "no result"
    return (
        f"{n_splits} split{'s' * int(n_splits > 1)}"
        + f"\nweight {weight:.2f}" * int(weight > 0)
    )
