"""What a regressor, or an average of several, derives from its distribution."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import check_consistent_length, check_scalar

from .._data.numeric_targets import NumericTargets
from .._models.distribution import Distribution
from .._models.mixture import NODES
from .._utils.arrays import chunks
from .._utils.validation import make_generator
from .explanation import (
    expected_values,
    feature_contributions,
    feature_interactions,
)
from .prediction import FittedModel, Members, predict_outputs
from .validation import read_numeric_y


class DistributionMixin(RegressorMixin):
    """Predicts and explains the weighted mean of fitted models' predictions."""

    _members: Callable[[], Members]
    _prepare_members: Callable[[Any], tuple[Members, Any]]  # It also validates X.

    @property
    def _numeric_targets(self) -> NumericTargets:
        """The target's units, and the calibration."""
        return NumericTargets.restore(self.__dict__)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the mean of each row's predictive distribution.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        return_std : bool, default=False
            Also return the distribution's standard deviation.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
            The predictions.
        std : ndarray of shape (n_samples,)
            Only with `return_std`. For a range, prefer `predict_interval`, which allows
            for skew and bounds.
        """
        members, X = self._prepare_members(X)
        means = (w * f.model.head.explained(_outputs(f, X))[:, 0] for w, f in members)
        targets = self._numeric_targets
        mean = targets.mean_to_units(sum(means, np.zeros(1)))
        if not return_std:
            return mean
        std = self._map(members, X, lambda found, _: found.std(), len(NODES))
        return mean, targets.mean_units[1] * std

    def predict_quantiles(self, X: Any, quantiles: Any) -> np.ndarray:
        """Return quantiles of each row's predictive distribution, which never cross.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        quantiles : float or array-like of shape (n_quantiles,)
            Their levels, strictly between 0 and 1.

        Returns
        -------
        values : ndarray of shape (n_samples, n_quantiles)
            In the order of `quantiles`.
        """
        levels = np.atleast_1d(np.asarray(quantiles, float))
        if levels.ndim > 1 or not (len(levels) and np.all((levels > 0) & (levels < 1))):
            raise ValueError(
                "quantiles must be levels strictly between 0 and 1, such as [0.1, 0.5, "
                f"0.9], not {quantiles!r}."
            )
        values = self._map(
            *self._prepare_members(X),
            lambda found, _: found.quantiles(levels),
            len(levels),
        )
        return self._numeric_targets.to_units(values)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return a central prediction interval for each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        coverage : float, default=0.9
            The probability that the interval holds the target, strictly between 0 and
            1. An interval that ends at a common value, such as zero, covers more.

        Returns
        -------
        interval : ndarray of shape (n_samples, 2)
            The lower and upper ends, both inclusive.
        """
        check_scalar(
            coverage,
            "coverage",
            Real,
            min_val=0,
            max_val=1,
            include_boundaries="neither",
        )
        return self.predict_quantiles(X, [(1 - coverage) / 2, (1 + coverage) / 2])

    def log_likelihood(self, X: Any, y: Any) -> np.ndarray:
        """Return the log density of each target, under its row's distribution.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their targets.

        Returns
        -------
        log_density : ndarray of shape (n_samples,)
            The density is per unit of y. At a bound, such as zero or a cap, it is the
            log probability of that value instead, and beyond a bound minus infinity.
        """
        (members, X), y = self._prepare_members(X), read_numeric_y(y)
        check_consistent_length(np.empty(X.shape[0]), y)
        targets = self._numeric_targets
        z, (low, high) = targets.standardize(y), targets.bounds
        values = self._map(members, X, lambda found, rows: found.log_density(z[rows]))
        values += np.where((low < y) & (y < high), targets.log_slope(y), 0)
        return np.where((y < low) | (y > high), -np.inf, values)

    def sample_y(
        self, X: Any, n_samples: int = 1, random_state: Any = None
    ) -> np.ndarray:
        """Draw targets from each row's predictive distribution.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            The rows.
        n_samples : int, default=1
            The number of draws for each row.
        random_state : int, RandomState instance or None, default=None
            Seeds the draws.

        Returns
        -------
        samples : ndarray of shape (n_rows, n_samples)
            Independent draws. They are not rounded, even if the targets were counts.
        """
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        rng = make_generator(random_state)
        values = self._map(
            *self._prepare_members(X),
            lambda found, _: found.sample(n_samples, rng),
            n_samples,
        )
        return self._numeric_targets.to_units(values)

    @property
    def expected_value_(self) -> float:
        """The prediction for a typical row, from which contributions are measured."""
        means = (w * expected_values([(1.0, f)])[0] for w, f in self._members())
        return float(self._numeric_targets.mean_to_units(sum(means, np.zeros(()))))

    def feature_contributions(self, X: Any, target: None = None) -> np.ndarray:
        """Return how much each column raises each row's prediction.

        These are integrated gradients. A row's contributions add up to its prediction
        less `expected_value_`. A column's bins, categories and missing values count
        towards the column.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        target : None
            Ignored.

        Returns
        -------
        contributions : ndarray of shape (n_samples, n_features)
            In the target's units.
        """
        members, X = self._prepare_members(X)
        picks = np.zeros(X.shape[0], int)
        parts = (w * feature_contributions([(1.0, f)], X, picks) for w, f in members)
        return self._numeric_targets.mean_units[1] * sum(parts, np.zeros(1))

    def feature_interactions(self, X: Any, target: None = None) -> np.ndarray:
        """Return how strongly each two columns act together.

        An entry is the root mean square, over the rows, of the second derivative of the
        prediction by the two columns, each measured from its typical value. A term
        ``b * x1 * x2`` of standardised columns scores from about b / 2 to b. Effects
        that are additive score zero, even if they are nonlinear.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows. A few hundred are enough.
        target : None
            Ignored.

        Returns
        -------
        interactions : ndarray of shape (n_features, n_features)
            In the target's units. It is symmetric, with zeros on the diagonal.
        """
        members, X = self._prepare_members(X)
        groups = [(share, [(1.0, fitted)]) for share, fitted in members]
        return self._numeric_targets.mean_units[1] * feature_interactions(
            groups, X, None
        )

    def _map(
        self,
        members: Members,
        X: Any,
        function: Callable[[Distribution, slice], np.ndarray],
        size: int = 1,
    ) -> np.ndarray:
        """Apply a function to the rows' distributions, in chunks that bound the memory.

        `size` is the number of values that it needs for each row and component.
        """
        shares, head = [share for share, _ in members], members[0][1].model.head
        size = max(size, len(NODES)) if head.root > 1 else size
        results, widening = [], self._numeric_targets.widening
        for rows in chunks(X.shape[0], 8 * len(members)):
            outputs = np.array([_outputs(fitted, X[rows]) for _, fitted in members])
            for part in chunks(outputs.shape[1], 8 * len(members) * size):
                found = Distribution.of(head, list(outputs[:, part]), shares, widening)
                own = slice(rows.start + part.start, rows.start + part.stop)
                results.append(function(found, own))
        return np.concatenate(results)


def _outputs(fitted: FittedModel, X: Any) -> np.ndarray:
    return predict_outputs(fitted, X).astype(float, copy=False)
