"""The outlier detector around a gated autoencoder."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, OutlierMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from .._data.blocks import Rows
from .._data.copies import copy_groups, deal
from .._data.levels import MISSING
from .._data.survey import Survey
from .._data.targets import Targets
from .._data.validated import ValidatedX
from .._models.errors import pair_errors, row_errors
from .._models.outlier_score import OutlierScore, quantile
from .._models.outlier_threshold import WeightedScores, auto_threshold, threshold_for
from .._models.relational import Relational
from .._recipes.autoencoders import for_outliers
from .._utils.arrays import Constant
from .._utils.persistence import StoredFormatMixin, check_parameters, fit_method, public
from .._utils.sklearn_compat import Interval
from .._utils.validation import check_sample_weight, make_generator
from .._utils.warnings import collect_warnings
from .base import AUTO
from .base_autoencoder import BaseGatedAutoencoder
from .mean_covariance import MeanCovarianceAutoencoder
from .prediction import FittedModel
from .relational import RelationalAutoencoder
from .state import FittedState
from .validation import check_some_weight, validate_once, validate_X

# The threshold comes from 10-fold cross-validation, stopped once 1,000 rows are scored.
# With fewer folds, a wide table's fold models are clearly worse than the final one.
_N_FOLDS = 10
_HELD_OUT_ROWS = 1000
# Training leaves out at most a tenth of the rows, and only those that score more than
# one standard deviation above the median.
_MAX_TRIMMED = 0.1
_TRIM_ABOVE = 1.0
# The score is fitted to a sample of at most 5,000 rows and 2 million values.
_SAMPLE_ROWS = 5000
_SAMPLE_VALUES = 2**21
# An unseen category gets an error of 2, the squared error of a wrong one-hot code. So
# does a new value in a constant column, which has no scale to measure it by.
_UNSEEN_ERROR = 2.0


@public("skgated")
class GatedOutlierDetector(
    OutlierMixin, MetaEstimatorMixin, StoredFormatMixin, BaseEstimator
):
    """Outlier detector that finds unusual rows, and says which columns make them so.

    A row is unusual if an autoencoder reconstructs it poorly, or cannot predict its
    columns from each other. It takes data frames with text and missing values, and
    scores both its training rows and new ones. The training rows may hold outliers: the
    most unusual are left out of training. The threshold is set by cross-validation, on
    rows that the autoencoder has not seen.

    Parameters
    ----------
    estimator : gated autoencoder, default=None
        None is a small `MeanCovarianceAutoencoder` that trains briefly, so that it does
        not learn the outliers. With a `RelationalAutoencoder`, a row is a pair, and is
        unusual if x explains y little better than unrelated images do. It cannot be a
        pipeline: put any preprocessing in front of the detector. ``topography="auto"``
        means "1d" here, which selects the paper's model on a table too.
    contamination : "auto" or float in (0, 0.5], default="auto"
        The fraction of rows to flag: of the training rows in `fit_predict`, and of new
        rows like them in `predict`. It sets `offset_`, and changes no score. "auto"
        puts the threshold two robust standard deviations above the median outlier score
        of held-out rows. For pairs, it is at most 70 % of the way from that median to
        the score of an unrelated pair. It flags at most 8 % of the held-out rows.
    random_state : int, RandomState instance or None, default=None
        Seeds the held-out rows and all fits. None takes that of `estimator`.

    Attributes
    ----------
    estimator_ : gated autoencoder
        The fitted autoencoder, which has trained on all but the most unusual rows.
    data_kind_ : {"table", "pixels", "sparse"}
        The kind of data that was used.
    resolved_params_ : dict
        The `estimator` that was used, unfitted, with values in place of "auto".
    offset_ : float
        ``decision_function = score_samples - offset_``.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had string column names.

    Notes
    -----
    Each kind of error is summed over the row. The logarithm of that sum is measured in
    robust standard deviations from that of a typical training row. The errors of the
    reconstruction, and of predicting each column while it is masked, always count, with
    a weight of 0.5 each. The following count only beyond 99 % of the training rows, and
    beyond the number of standard deviations in brackets. Each further one adds 5.

    - With under 32 columns, the prediction error relative to each column's usual error,
      which catches a single wrong cell (2).
    - The squared distance from the mean, which catches extreme values (3).
    - A Cauchy loss of that distance, in each column's standard deviations, which
      catches values in columns that seldom vary (3).
    - From 32 columns on, a very low reconstruction error, as of a blank image (2).

    A missing value is filled in and counts as typical, though it can make the rest of
    its row harder to predict. An unseen category, or a new value in a constant column,
    has the error of a wrong category.

    `fit` trains 4 autoencoders on 10,000 rows or more, and up to 13 on fewer. Copies of
    a row are held out together.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skgated import GatedOutlierDetector
    >>> detector = GatedOutlierDetector(random_state=0).fit(load_iris().data)
    >>> flowers = [[5.0, 3.4, 1.5, 0.2], [7.5, 3.4, 1.5, 0.2]]
    >>> detector.predict(flowers)
    array([ 1, -1])
    >>> int(detector.feature_contributions(flowers)[1].argmax())  # Sepal length.
    0
    """

    _parameter_constraints: dict[str, Any] = {
        "estimator": [MeanCovarianceAutoencoder, RelationalAutoencoder, None],
        "contamination": [Interval(Real, 0, 0.5, closed="right"), AUTO],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        contamination: float | str = "auto",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.estimator = estimator
        self.contamination = contamination
        self.random_state = random_state

    @fit_method
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn what ordinary rows are like.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, in any form that `estimator` takes. Some may be outliers.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.

        Returns
        -------
        self : object
            The fitted detector.
        """
        template = clone(self._template())
        check_parameters(template)
        rng = make_generator(self.random_state, template.random_state)
        template.set_params(random_state=int(rng.integers(2**31)))
        rows, data = validate_once(template, X, None, sample_weight)
        weight = data.weight
        check_some_weight(order := rng.permutation(np.flatnonzero(weight)))
        if template.topography == "auto":
            # The paper's model finds more outliers than a table's short fit does.
            template.set_params(topography="1d")
        if self.estimator is None:
            template.set_params(**for_outliers(len(order), data.X.shape[1]))
        # Resolve every "auto" once, so that all fits share the same settings.
        data = data.with_targets(Targets())
        params = template.get_params()
        problem = template._make_problem(
            Survey.of(data), rows.sample_shape, data, Targets(), False, params
        )
        template.set_params(**template._make_recipe(problem, params).as_params(params))

        sample = _Sample(rows, order, copy_groups(rows.matrix, order))
        kept = _without_unusual(template, sample, weight)
        fitted = template.fit(rows, None, kept)._fitted_model()
        score = _fit_score(fitted, sample, kept)
        scores = WeightedScores(_map_errors(fitted, rows.matrix, score), weight)
        new = _held_out_scores(template, score, sample, kept, weight) or scores
        if self.contamination == "auto":
            is_pair = isinstance(template, RelationalAutoencoder)
            threshold = auto_threshold(
                new, score.of_equal_errors() if is_pair else None
            )
        else:
            threshold = threshold_for(float(self.contamination), scores, new)

        self.estimator_, self._score, self.offset_ = template, asdict(score), -threshold
        rows.describe_to(self)
        return self

    def fit_predict(
        self, X: Any, y: Any = None, sample_weight: Any = None
    ) -> np.ndarray:
        """Fit, and tell which of the training rows are outliers.

        A `contamination` that is a fraction flags that share of them. `predict` may
        flag fewer, since an autoencoder fits its own rows better than new ones.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.

        Returns
        -------
        is_inlier : ndarray of shape (n_samples,)
            -1 for an outlier, and 1 for an ordinary row.
        """
        scores = -self.fit(X, y, sample_weight).score_samples(X)
        threshold: Any = -self.offset_
        if self.contamination != "auto":
            weight = check_sample_weight(sample_weight, len(scores))
            threshold = quantile(scores, 1 - float(self.contamination), weight)
        return np.where(scores > threshold, -1, 1)

    def score_samples(self, X: Any) -> np.ndarray:
        """Return minus the outlier score: the lower, the more unusual a row is.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            About 0 for a typical training row. Missing values count as typical.
        """
        return -_map_errors(*self._prepare(X), OutlierScore(**self._score))

    def decision_function(self, X: Any) -> np.ndarray:
        """Return ``score_samples(X) - offset_``, which is negative for an outlier.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            The lower, the more unusual.
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """Tell which rows are outliers.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        is_inlier : ndarray of shape (n_samples,)
            -1 for an outlier, and 1 for an ordinary row.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    def feature_contributions(self, X: Any, target: Any = None) -> np.ndarray:
        """Return how much each column makes each row unusual.

        A row's contributions add up to its outlier score, ``-score_samples(X)``, which
        is 0 for a typical row. Each term of the score is divided among the columns by
        how far their errors exceed their typical ones. In a pair, all contributions go
        to the columns of y.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        target : None
            Ignored.

        Returns
        -------
        contributions : ndarray of shape (n_samples, n_features)
            Positive where a value is unusual in its row, and 0 where it is missing.
        """
        return _map_errors(*self._prepare(X), OutlierScore(**self._score).contributions)

    @property
    def data_kind_(self) -> str:
        """The kind of data that `estimator_` took the rows for."""
        check_is_fitted(self)
        return self.estimator_.data_kind_

    @property
    def resolved_params_(self) -> dict[str, Any]:
        """The autoencoder that was used, unfitted and with no "auto" left in it."""
        check_is_fitted(self)
        params = self.estimator_.resolved_params_
        seed = {"random_state": self._template().random_state}
        return {"estimator": clone(self.estimator_).set_params(**params, **seed)}

    def _template(self) -> Any:
        return MeanCovarianceAutoencoder() if self.estimator is None else self.estimator

    def _prepare(self, X: Any) -> tuple[FittedModel, Any]:
        check_is_fitted(self)
        fitted = self.estimator_._fitted_model()
        types = fitted.state.encoder.layout.types
        return fitted, validate_X(self, X, reset=False, types=types).X

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(template := self._template(), BaseGatedAutoencoder):
            tags.input_tags = get_tags(template).input_tags
        return tags


class _Sample(NamedTuple):
    """The training rows, prepared for cross-validation.

    `order` lists those of positive weight in random order. `copies` gives each of these
    a group, which it shares with its duplicates.
    """

    rows: ValidatedX
    order: np.ndarray
    copies: np.ndarray

    def hold_out(
        self, autoencoder: Any, weight: np.ndarray, n_folds: int
    ) -> Iterator[tuple[FittedModel, np.ndarray]]:
        """Yield a clone that has trained without a fold, and that fold's rows."""
        folds = deal(self.copies, np.zeros(len(self.order)), n_folds)
        for fold in np.unique(folds):
            others = weight.copy()
            others[own := self.order[folds == fold]] = 0
            if others.any():
                # Fewer rows need more epochs for the same number of updates.
                n_epochs = round(autoencoder.max_iter * n_folds / (n_folds - 1))
                model = clone(autoencoder).set_params(max_iter=n_epochs)
                with collect_warnings():  # Only the final model may warn.
                    model.fit(self.rows, None, others)
                yield model._fitted_model(), own


def _without_unusual(
    autoencoder: Any, sample: _Sample, weight: np.ndarray
) -> np.ndarray:
    """Return the weights, with zeros for the most unusual rows.

    Each half of the rows is judged by the other's model, since a small table's
    outliers would be memorised.
    """
    values = np.zeros(len(weight))
    for fitted, own in sample.hold_out(autoencoder, weight, 2):
        score = _fit_score(fitted, sample._replace(order=own), weight)
        values[own] = _map_errors(fitted, sample.rows.matrix[own], score)
    scores = WeightedScores(values, weight)
    limit = max(scores.quantile(1 - _MAX_TRIMMED), scores.fence(_TRIM_ABOVE))
    return weight * (values <= limit)


def _fit_score(
    fitted: FittedModel, sample: _Sample, weight: np.ndarray
) -> OutlierScore:
    matrix, order = sample.rows.matrix, sample.order
    n_rows = np.clip(_SAMPLE_VALUES // matrix.shape[1], 1, _SAMPLE_ROWS)
    chosen = order[weight[order] > 0][:n_rows]
    errors = _map_errors(fitted, matrix[chosen], lambda errors: errors)
    is_pair = isinstance(fitted.model, Relational)
    fit = OutlierScore.for_pairs if is_pair else OutlierScore.for_rows
    return fit(errors.astype(float), weight[chosen])


def _held_out_scores(
    autoencoder: Any,
    score: OutlierScore,
    sample: _Sample,
    kept: np.ndarray,
    weight: np.ndarray,
) -> WeightedScores | None:
    """Return the scores of rows under clones that have not trained on them."""
    rows, values = sample.order[:0], np.empty(0)
    for fitted, own in sample.hold_out(autoencoder, kept, _N_FOLDS):
        rows = np.append(rows, own := own[:_SAMPLE_ROWS])
        values = np.append(values, _map_errors(fitted, sample.rows.matrix[own], score))
        if len(rows) >= _HELD_OUT_ROWS:
            break
    return WeightedScores(values, weight[rows]) if len(rows) else None


def _map_errors(
    fitted: FittedModel, X: Any, function: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Compute the errors by column for each chunk of X, and apply a function."""
    errors: Any = partial(row_errors, fitted.model)
    if isinstance(fitted.model, Relational):
        references = Constant(fitted.state.buffers["references"])
        errors = partial(pair_errors, fitted.model, references=references)
    return fitted.map_rows(
        errors, X, finish=lambda e, rows: function(_by_column(e, rows, fitted.state))
    )


def _by_column(errors: np.ndarray, rows: Rows, state: FittedState) -> np.ndarray:
    """Add up the errors of each column's inputs. They are NaN for a missing value."""
    errors, encoder, layout = errors.astype(float), state.encoder, state.encoder.layout
    if state.structure.is_table:
        constant = np.searchsorted(layout.numeric, encoder.constant_columns)
        is_same = np.isclose(
            rows.numbers[:, encoder.constant_columns], encoder.offset[constant]
        )
        errors[:, :, constant] += _UNSEEN_ERROR * ~is_same[:, None]
    if layout.is_identity:
        return errors
    counted = layout.sum_by_column(1.0 - np.isnan(errors[:, 0])) > 0
    by_input = np.nan_to_num(errors).reshape(-1, errors.shape[2])
    sums = layout.sum_by_column(by_input).reshape(*errors.shape[:2], -1)
    others = np.full(rows.numbers.shape, np.nan)
    for j, positions in rows.positions.items():
        others[positions != MISSING, j] = _UNSEEN_ERROR
    return np.where(counted[:, None], sums, others[:, None])
