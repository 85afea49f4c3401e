"""The linear classifier by which all features are judged."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression


class Readout(NamedTuple):
    """Accuracies in per cent, and the C that gave them."""

    validation: float
    test: float
    C: float


def logistic_penalty(C: Any) -> dict[str, Any]:
    """Return the parameter that stands for C: since scikit-learn 1.10, its inverse."""
    return (
        {"alpha": 1 / C} if "alpha" in LogisticRegression().get_params() else {"C": C}
    )


def read_out(
    H: np.ndarray,
    y: np.ndarray,
    H_test: np.ndarray,
    y_test: np.ndarray,
    n_val: int,
    Cs: Sequence[float] = (0.003, 0.01, 0.03, 0.1, 0.3, 1, 10),
    max_iter: int = 200,
) -> Readout:
    """Choose C on the last `n_val` rows, refit on all, and score the test rows.

    C rises, from warm starts, until the validation accuracy falls clearly. The features
    are standardised in place, since they can take gigabytes.
    """
    mean, std = H[:10_000].mean(axis=0), H[:10_000].std(axis=0)
    for features in H, H_test:
        features -= mean
        features /= std + 0.01 * std.mean() + 1e-12
    model = LogisticRegression(max_iter=max_iter, warm_start=True)
    best = None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        for C in Cs:
            model.set_params(**logistic_penalty(C)).fit(H[:-n_val], y[:-n_val])
            accuracy = model.score(H[-n_val:], y[-n_val:])
            if best is None or accuracy > best[0]:
                best = accuracy, C, model.coef_.copy(), model.intercept_.copy()
            elif accuracy < best[0] - 10 / n_val:
                break
        accuracy, C, model.coef_, model.intercept_ = best
        model.set_params(**logistic_penalty(C)).fit(H, y)
    return Readout(100 * accuracy, 100 * model.score(H_test, y_test), C)
