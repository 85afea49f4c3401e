"""Warnings that a fit was given the wrong data, or has learned nothing useful."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import entr
from sklearn.exceptions import ConvergenceWarning

from .._models.losses import log_loss
from .._recipes.autoencoders import MIN_WHOLE_IMAGE
from .._training.monitor import Monitor
from .._training.runner import Runner
from .._utils.arrays import CHUNK_SIZE
from .._utils.pairs import check_pairs_are_joined, named_width
from .._utils.warnings import warn
from .matching import MAX_HELD_OUT
from .prediction import FittedModel, predict_outputs

# Fewer training or held-out rows than these are too little evidence for a warning.
_MIN_ROWS = 100
_MIN_HOLDOUT = 15
# More rows than these would take time, and change few verdicts.
_MAX_ROWS = 500
# Chance is 0.5, and a model that has learned the transformations is near 1.
_MIN_PAIR_PREFERENCE = 0.7
_N_MISMATCHES = 5
# From 20 pairs on, a tenth is held out, or a quarter while that is under 15.
_MIN_PAIRS_TO_SPARE = 20
_FEW = 10


def warn_if_minus_one_marks_rows(labels: np.ndarray, totals: np.ndarray) -> None:
    """Warn if most rows are labelled -1, and the others 0, 1, 2 and so on."""
    distinct = np.unique(labels).tolist()
    if len(distinct) < 3 or distinct != list(range(-1, len(distinct) - 1)):
        return
    if 2 * totals[labels == -1].sum() > totals.sum():
        warn(
            "Most rows have the label -1, which is taken as a class. If it marks rows "
            "without a label, set unlabeled=-1."
        )


def warn_if_unconverged(monitor: Monitor, n_epochs: int, expects_tol: bool) -> None:
    """Warn if a fit never began, or was to stop by `tol` and ran out of epochs."""
    if n_epochs and not monitor.losses and monitor.time_used() >= 1:
        warn(
            f"{monitor.name} used up max_time={monitor.max_time} before its first "
            "update. Raise it: a first fit also spends some seconds compiling.",
            ConvergenceWarning,
        )
    ran_out = monitor.losses and not monitor.converged and monitor.time_used() < 1
    if expects_tol and monitor.tol is not None and ran_out:
        warn(
            f"{monitor.name} was still improving by more than tol={monitor.tol} after "
            f"{len(monitor.losses)} epochs. Raise max_iter or tol, or set tol=None to "
            "run exactly max_iter epochs.",
            ConvergenceWarning,
        )


class Diagnostics:
    """The checks that are particular to one kind of model. By default, none."""

    category: type[Warning] = UserWarning

    def check_arguments(self, estimator: Any, X: Any, y: Any) -> None:
        """Refuse arguments that are valid, but probably not what was meant."""

    def check_new_fit(self, estimator: Any) -> None:
        """Warn of a guess that a new fit makes, once X is validated."""

    def n_holdout(self, n_rows: int) -> int:
        """Return how many rows `find_fault` needs held out of a minibatch fit."""
        return 0

    def find_fault(
        self, fitted: FittedModel, seen: Runner, unseen: Runner
    ) -> str | None:
        """Say what is wrong with what `fit` learned, if anything, and the remedy."""
        return None


class ClassifierDiagnostics(Diagnostics):
    """Compares the predictions on training rows with the shares of the classes."""

    category = ConvergenceWarning

    def find_fault(
        self, fitted: FittedModel, seen: Runner, unseen: Runner
    ) -> str | None:
        if len(seen) < _MIN_ROWS:
            return None
        sample = seen.sample(_MAX_ROWS, seed=0).compact()
        y, weight = sample.y, sample.weight / sample.total_weight
        log_proba = predict_outputs(replace(fitted, verbose=False), sample.X)
        loss = log_loss(log_proba, y, weight)
        accuracy = weight @ (log_proba.argmax(axis=1) == y)
        shares = np.bincount(y, weight)
        # A sample cannot judge a class of which it holds only a few rows.
        if (1 - shares.max()) * len(sample) < _FEW:
            return None
        if loss < 0.99 * entr(shares).sum() or accuracy > shares.max() + 0.02:
            return None
        return (
            "predicts its own training rows no better than the class shares do. Likely "
            "causes are too high an alpha, sparsity, learning_rate_init or "
            "corruption_level, too low a max_iter, labels in another order than the "
            "rows, or columns that say nothing about them."
        )


class AutoencoderDiagnostics(Diagnostics):
    """Looks at the gating units, since the loss can fall while they are useless."""

    def find_fault(
        self, fitted: FittedModel, seen: Runner, unseen: Runner
    ) -> str | None:
        n_hidden = fitted.model.gating.n_hidden
        if len(seen) < _MIN_ROWS or n_hidden == 0:
            return None
        units = fitted.model.transform(
            fitted.weights(seen.dtype), _sample(fitted, seen)
        )
        if np.mean(abs(units[:, :n_hidden] - 0.5) > 0.499) > 0.95:
            advice = "Lower learning_rate_init, or raise alpha."
            if fitted.model.inputs.n_columns >= MIN_WHOLE_IMAGE:
                advice += (
                    " If the rows are whole photographs, learn from their patches "
                    "instead, with skgated.feature_extraction.PatchEncoder(pooling=3)."
                )
            return f"has saturated: its gating units are nearly always 0 or 1. {advice}"
        if np.mean(units[:, :n_hidden].std(axis=0) < 1e-3) > 0.9:
            return (
                "has gating units that are nearly constant, so their features say "
                "nothing. Lower alpha or corruption_level, or raise max_iter."
            )
        return None


class RelationalDiagnostics(AutoencoderDiagnostics):
    """Also checks that the rows are pairs, and that the model tells true ones apart."""

    def check_arguments(self, estimator: Any, X: Any, y: Any) -> None:
        if estimator.n_features_x is None:  # Otherwise the user has said what X holds.
            check_pairs_are_joined(estimator, X, y)

    def check_new_fit(self, estimator: Any) -> None:
        width = estimator.n_features_in_
        if (
            not (estimator.n_features_x or named_width(estimator))
            and width % 2
            and width > 1
        ):
            warn(
                f"X has an odd number of columns, {width}, so the first {width // 2} "
                "are taken as x. Set n_features_x to say where x ends."
            )

    def n_holdout(self, n_rows: int) -> int:
        # A model that has memorised its pairs prefers them too, so others are needed.
        n_held_out = max(n_rows // 10, min(_MIN_HOLDOUT, n_rows // 4))
        return min(MAX_HELD_OUT, n_held_out) if n_rows >= _MIN_PAIRS_TO_SPARE else 0

    def find_fault(
        self, fitted: FittedModel, seen: Runner, unseen: Runner
    ) -> str | None:
        fault = super().find_fault(fitted, seen, unseen)
        if fault or len(seen) < _MIN_ROWS or len(unseen) < _MIN_HOLDOUT:
            return fault
        model, weights = fitted.model, fitted.weights(unseen.dtype)
        x, y = model.split(_sample(fitted, unseen))
        true, *mismatched = (
            model.imputation_loss(weights, np.hstack([np.roll(x, lag, axis=0), y]))
            for lag in range(1 + _N_MISMATCHES)
        )
        if np.mean(true < mismatched) >= _MIN_PAIR_PREFERENCE:
            return None
        return (
            "explains true pairs hardly better than mismatched ones, so its mapping "
            "units say little, although its match score may still work. Check that "
            "each row is [x | y], with x ending at n_features_x. If so, give more "
            "pairs or raise max_iter, and whiten natural images first."
        )


def _sample(fitted: FittedModel, data: Runner) -> np.ndarray:
    """Return a sample of rows, which is smaller if they would take much memory."""
    n_rows = max(_MIN_ROWS, min(_MAX_ROWS, 8 * CHUNK_SIZE // fitted.model.row_size))
    return data.sample(n_rows, seed=0).as_batch().x
