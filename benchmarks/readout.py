"""The linear classifiers by which features are judged."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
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
    _standardize(H, H_test)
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


def read_out_by_ridge(
    H: np.ndarray, y: np.ndarray, H_test: np.ndarray, y_test: np.ndarray, n_val: int
) -> Readout:
    """Do as `read_out`, by ridge regression on the square roots of the features.

    Pooled features are so correlated that logistic regression does not converge in the
    time that encoding takes. RidgeClassifier would form the Gram matrix for each C.
    """
    _standardize(np.sqrt(H, out=H), np.sqrt(H_test, out=H_test))
    targets = np.eye(y.max() + 1, dtype=H.dtype)[y]
    targets -= targets.mean(axis=0)

    def solve(gram: np.ndarray, rows: slice, C: float) -> np.ndarray:
        system = gram.copy()
        system[np.diag_indices_from(system)] += 1 / C
        factor = cho_factor(system.T, overwrite_a=True, check_finite=False)
        return cho_solve(factor, H[rows].T @ targets[rows], check_finite=False)

    def accuracy(rows: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
        return 100 * np.mean((rows @ weights).argmax(axis=1) == labels)

    gram, H_val = H[:-n_val].T @ H[:-n_val], H[-n_val:]
    validation, C = max(
        (accuracy(H_val, y[-n_val:], solve(gram, slice(-n_val), C)), C)
        for C in (np.array([50, 12, 3]) / H.shape[1]).tolist()
    )
    gram += H_val.T @ H_val
    return Readout(validation, accuracy(H_test, y_test, solve(gram, slice(None), C)), C)


def _standardize(H: np.ndarray, H_test: np.ndarray) -> None:
    mean, std = H[:10_000].mean(axis=0), H[:10_000].std(axis=0)
    for features in H, H_test:
        features -= mean
        features /= std + 0.01 * std.mean() + 1e-12
