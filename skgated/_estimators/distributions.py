"""What a regressor, or an average of several, derives from its distribution."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import check_consistent_length, check_scalar

from .._data.numeric_targets import NumericTargets
from .._models.distribution import NODES, Distribution
from .._utils.arrays import chunks
from .._utils.validation import make_generator
from .explanation import (
    Blend,
    expected_values,
    feature_contributions,
    feature_interactions,
)
from .prediction import Members, blended_outputs
from .validation import read_numeric_y


class DistributionMixin(RegressorMixin):
    """Predicts and explains with a weighted sum of fitted models' outputs."""

    _members: Callable[[], Members]
    _prepare_members: Callable[[Any], tuple[Members, Any]]  # It also validates X.

    @property
    def _numeric_targets(self) -> NumericTargets:
        """The target's units, and the calibration of the sum."""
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
        found, targets = self._distribution(X), self._numeric_targets
        mean = targets.to_units(found.mean())
        if not return_std:
            return mean
        return mean, targets.scale * _in_chunks(found, Distribution.std, len(NODES))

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
        found = self._distribution(X)
        values = _in_chunks(found, lambda part: part.quantiles(levels), len(levels))
        return self._numeric_targets.to_units(values)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return the central interval that holds each row's target with a probability.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        coverage : float, default=0.9
            The probability, strictly between 0 and 1. An interval that ends at a common
            value, such as zero, covers more.

        Returns
        -------
        interval : ndarray of shape (n_samples, 2)
            Its lower and upper end, which belong to it.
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
        found, y, targets = (
            self._distribution(X),
            read_numeric_y(y),
            self._numeric_targets,
        )
        check_consistent_length(found.outputs, y)
        low, high = targets.bounds
        values = found.log_density(targets.standardize(y))
        values -= np.log(targets.scale) * ((low < y) & (y < high))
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
        found, rng = self._distribution(X), make_generator(random_state)
        values = _in_chunks(found, lambda part: part.sample(n_samples, rng), n_samples)
        return self._numeric_targets.to_units(values)

    @property
    def expected_value_(self) -> float:
        """The prediction for a typical row, from which contributions are measured."""
        blend = self._blend(self._members())
        return float(self._numeric_targets.to_units(expected_values(blend))[0])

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
        found = feature_contributions(
            self._blend(members), X, np.zeros(X.shape[0], int)
        )
        return self._numeric_targets.scale * found.astype(float, copy=False)

    def feature_interactions(self, X: Any, target: None = None) -> np.ndarray:
        """Return how strongly each two columns act together.

        An entry is the root mean square, over the rows, of the second derivative of the
        prediction by the two columns, each measured from its typical value. A term
        ``b * x1 * x2`` of standardised columns scores about b, and effects that add up
        score zero, however curved they are.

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
        found = feature_interactions(self._blend(members), X, None)
        return self._numeric_targets.scale * found

    def _blend(self, members: Members) -> Blend:
        return Blend(members, *self._numeric_targets.calibration)

    def _distribution(self, X: Any) -> Distribution:
        members, X = self._prepare_members(X)
        factor, shift = self._numeric_targets.calibration
        outputs = blended_outputs(members, X) * factor + shift
        return Distribution(members[0][1].model.head, outputs)


def _in_chunks(
    found: Distribution, function: Callable[[Distribution], np.ndarray], size: int
) -> np.ndarray:
    """Apply a function that needs `size` values for each row and component."""
    parts = chunks(len(found.outputs), 16 * size)
    return np.concatenate(
        [function(Distribution(found.head, found.outputs[p])) for p in parts]
    )
