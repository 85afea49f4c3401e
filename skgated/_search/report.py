"""The `cv_results_` of a search, and its warnings."""

from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

from .._utils.warnings import warn
from .folds import Folds
from .race import Candidate, mean_score


def cv_results(
    grid: list[dict[str, Any]],
    candidates: list[Candidate],
    best: Candidate,
    weights: dict[Candidate, float],
    folds: Folds,
) -> dict[str, Any]:
    """Return `cv_results_`."""
    scores = np.full((len(grid), len(folds)), np.nan)
    for row, candidate in zip(scores, candidates, strict=True):
        row[: len(candidate.trials)] = candidate.scores(folds)
    # Splits differ in difficulty, so compare with the best candidate on the same ones.
    top = scores[candidates.index(best)]
    means = mean_score(top) + np.array([mean_score(row - top) for row in scores])
    deviations = [mean_score((row - mean_score(row)) ** 2) ** 0.5 for row in scores]
    used = [candidate.params for candidate in candidates]
    own = [{n: each[n] for n in names} for names, each in zip(grid, used, strict=True)]
    results: dict[str, Any] = {"params": own}
    for name in sorted(set().union(*grid)):
        results[f"param_{name}"] = np.fromiter((each[name] for each in used), object)
    return results | {
        **{f"split{i}_test_score": column for i, column in enumerate(scores.T)},
        "mean_test_score": means,
        "std_test_score": np.array(deviations),
        "rank_test_score": rankdata(-np.nan_to_num(means, nan=-np.inf), "min"),
        "mean_fit_time": np.array([c.seconds for c in candidates]),
        "n_splits": np.array([len(c.trials) for c in candidates]),
        "weight": np.array([weights.get(c, 0.0) for c in candidates]),
    }


def report_problems(
    grid: list[dict[str, Any]],
    candidates: list[Candidate],
    best: Candidate,
    folds: Folds,
) -> None:
    """Warn if time ran out or a candidate failed.

    If every fit of the best candidate warned, repeat the warnings of its first fit.
    """
    if len(best.trials) < len(folds):
        warn(
            f"max_time ran out after {len(best.trials)} of {len(folds)} splits. Raise "
            "it: a first fit also compiles, and starts the workers of n_jobs.",
            ConvergenceWarning,
        )
    for params, candidate in zip(grid, candidates, strict=True):
        if candidate.error is not None:
            warn(f"The candidate {params} failed: {candidate.error}", FitFailedWarning)
    if all(trial.warnings for trial in best.trials):
        for warning in best.trials[0].warnings:
            warn(str(warning), type(warning))
