"""The scikit-learn side that the two gated autoencoders share."""

import math
from abc import abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, check_non_negative

from .._data.column_stats import Columns
from .._data.dataset import Rows
from .._data.inputs import Inputs
from .._models.gating import FactoredGating, Gating, UnfactoredGating
from .._models.losses import LOSSES
from .._utils.arrays import CHUNK_SIZE, Array, Weights
from .._utils.memory import check_memory
from .._utils.persistence import fit_method
from .._utils.sklearn_compat import StrOptions, with_callbacks
from .base import GatedEstimator, has_minibatch_solver

_TOPOGRAPHIES = {None: None, "1d": 1, "2d": 2}


class GatedAutoencoder(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, GatedEstimator
):
    """Fitting, transforming and scoring, for a model from `_models.autoencoder`."""

    _parameter_constraints: dict[str, Any] = {
        **GatedEstimator._parameter_constraints,
        "corruption": [StrOptions({"auto", "mask", "gaussian", "flip"}), None],
        "loss": [StrOptions({"auto", *LOSSES})],
        "topography": [StrOptions({"1d", "2d"}), None],
        "normalize_filters": ["boolean"],
        "tie_mappings": ["boolean"],
        "positive_mappings": ["boolean"],
    }

    @abstractmethod
    def _group(self, columns: Columns) -> list[Columns]:
        """Split the columns into groups that get units of their own."""

    @abstractmethod
    def _usual_corruption_level(self, kind: str | None) -> float:
        """Return what corruption_level="auto" means for masking or Gaussian noise."""

    @fit_method
    @with_callbacks
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Learn to reconstruct the rows from corrupted copies.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, in any units.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.
        X_val : {array-like, sparse matrix} of shape (n_val, n_features), default=None
            Validation rows. They fill `validation_scores_`, and `early_stopping` uses
            them instead of holding out a part of `X`.
        y_val : None
            Ignored.
        sample_weight_val : array-like of shape (n_val,), default=None
            Their weights.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        self._check_ignored_y(X, y)
        resume = self.warm_start and self._is_fitted()
        rows = self._unlabelled(X, sample_weight, reset=not resume)
        validation = None
        if X_val is not None:
            validation = self._unlabelled(X_val, sample_weight_val, reset=False)
        elif sample_weight_val is not None:
            raise ValueError("sample_weight_val needs X_val: pass it too.")
        y = rows.y if y is None else y  # Scorers want some y.
        if validation is not None and y_val is None:
            y_val = validation.y
        given = {"X": X, "y": y, "sample_weight": sample_weight}
        given |= {
            "X_val": X_val,
            "y_val": y_val,
            "sample_weight_val": sample_weight_val,
        }
        self._train(rows, validation, resume=resume, given=given)
        return self

    @available_if(has_minibatch_solver)
    @fit_method
    @with_callbacks
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Make one pass over the rows, in minibatches, at a constant learning rate.

        The first call fixes the internal units, and what ``loss="auto"`` means.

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
        self : object
            The updated transformer.
        """
        self._check_ignored_y(X, y)
        resume = self._is_fitted()
        rows = self._unlabelled(X, sample_weight, reset=not resume, may_idle=resume)
        y = rows.y if y is None else y
        given = {"X": X, "y": y, "sample_weight": sample_weight}
        self._train(rows, resume=resume, one_pass=True, given=given)
        return self

    def transform(self, X: Any) -> Array:
        """Return the hidden units of each row, without corruption.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        hidden : ndarray of shape (n_samples, n_features_out)
            Values between 0 and 1: mapping or covariance units, then any mean units.
        """
        X = self._check_input(X)
        return self._map_rows(self._model().transform, X)

    def reconstruct(self, X: Any) -> Array:
        """Encode each row and decode it again, without corruption.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        reconstruction : ndarray of shape (n_samples, n_features)
            In the units of `X`. A relational model with ``symmetric=False`` was never
            trained to reconstruct the x half.
        """
        X = self._check_input(X)
        return self._to_user_units(self._map_rows(self._model().reconstruct, X))

    def score_samples(self, X: Any) -> Array:
        """Return how well the model fills in each row: higher for more normal rows.

        Each column (of y, for pairs) is predicted while it is masked, along with a
        fixed quarter of the others, whatever corruption the model was trained with.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            One minus the row's loss over the mean loss that a constant predictor had
            on the training rows. 1 is perfect, and 0 no better than the constant.
            Cross-entropy reads values beyond the training range as its ends.
        """
        X = self._check_input(X)
        model = self._model()
        baseline = model.y_loss.constant_loss() or 1.0
        return 1 - self._map_rows(model.imputation_loss, X) / baseline

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean of `score_samples`, by which a search can choose unlabelled.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Held-out rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.

        Returns
        -------
        score : float
            Higher is better. Models are comparable if they have the same `loss_`.
        """
        scores = self.score_samples(X)
        weight = self._check_weights(sample_weight, scores)
        return float(np.average(scores, weights=weight))

    def weight_tensor(self) -> Array:
        """Return the encoder's three-way weights, multiplied out if they are factored.

        Returns
        -------
        tensor : ndarray of shape (n_hidden, n_features_x, n_features_y)
            It acts on internal units, ``(X - input_offset_) * input_scale_``.
        """
        check_is_fitted(self)
        gating = self._model().gating
        shape = gating.n_hidden, len(gating.x_inputs), len(gating.y_inputs)
        check_memory(
            math.prod(shape) * self.mappings_.itemsize,
            what=f"A weight tensor of shape {shape}",
            remedy="Work with the filters and mappings_ instead.",
        )
        return gating.tensor(self._weights(self._dtype))

    def _check_ignored_y(self, X: Any, y: Any) -> None:
        """Warn if `y` seems to have been meant as more than an ignored target."""

    def _unlabelled(
        self, X: Any, sample_weight: Any, *, reset: bool, may_idle: bool = False
    ) -> Rows:
        X = self._validate(X, reset=reset)
        if self.loss == "multinomial":
            check_non_negative(X, f"{type(self).__name__} (loss='multinomial')")
        weight = self._check_weights(sample_weight, X, allow_all_zero=may_idle)
        return Rows.of(X, np.zeros(X.shape[0], np.int8), weight)

    def _prepare_labels(self, y: Array, weight: Array, *, resume: bool) -> None:
        self._check_weights(weight, y)

    def _chunk_rows(self, X: Any, y: Any, weight: Any, by_class: None) -> Rows:
        return self._unlabelled(X, weight, reset=False, may_idle=True)

    def _evidence(self, rows: Rows) -> tuple[Weights, Array]:
        """Return the fitted weights, and a sample of rows to judge them on."""
        n_rows = max(100, min(500, 8 * CHUNK_SIZE // self._model().row_size))
        return self._weights(rows.dtype), rows.sample(n_rows, seed=0).whole().x

    def _diagnose(self, seen: Rows, unseen: Rows) -> str | None:
        """Look at the gating units, since the loss can fall while they are useless."""
        if len(seen) < 100:  # Fewer rows are no evidence.
            return None
        units = self._model().transform(*self._evidence(seen))
        hidden = units[:, : len(self.hidden_bias_)]
        if hidden.size == 0:
            return None
        if np.mean(abs(hidden - 0.5) > 0.499) > 0.95:
            return (
                "has saturated: its gating units are nearly always 0 or 1. Lower "
                "learning_rate_init, or raise alpha."
            )
        if np.mean(hidden.std(axis=0) < 1e-3) > 0.9:
            return (
                "has gating units that are nearly constant, so their features say "
                "nothing. Lower alpha or corruption_level, or raise max_iter."
            )
        return None

    def _to_user_units(self, rows: Array, columns: slice = slice(None)) -> Array:
        rows /= self.input_scale_[columns]
        rows += self.input_offset_[columns]
        return rows

    def _choose_units(self, columns: Columns) -> None:
        groups = self._group(columns)
        self.loss_ = self.loss
        if self.loss == "auto":
            binary = all(group.looks_binary() for group in groups)
            self.loss_ = "cross_entropy" if binary else "squared_error"
        parts = [group.units(LOSSES[self.loss_].distribution) for group in groups]
        self._set_units(**{k: np.concatenate([p[k] for p in parts]) for k in parts[0]})

    def _requested_structure(self) -> dict[str, Any]:
        usual_factors = max(1, 4 * int(self.n_hidden))
        return {
            "n_hidden": self.n_hidden,
            "n_factors": usual_factors if self.n_factors == "auto" else self.n_factors,
            "loss": self.loss_ if self.loss == "auto" else self.loss,
            "tie_mappings": self.tie_mappings,
            "positive_mappings": self.positive_mappings,
        }

    def _gating(self, x: Inputs, y: Inputs, filter_names: tuple[str, str]) -> Gating:
        structure = self._structure
        shared = (
            x,
            y,
            structure["n_hidden"],
            structure["tie_mappings"],
            structure["positive_mappings"],
        )
        if structure["n_factors"] is None:
            return UnfactoredGating(*shared)
        return FactoredGating(
            *shared,
            n_factors=structure["n_factors"],
            filter_names=filter_names,
            topography=_TOPOGRAPHIES.get(self.topography),
            normalize=self.normalize_filters,
        )

    def _objective(self) -> Any:
        # Adam bounds its own steps.
        return replace(super()._objective(), clipped=self.solver == "sgd")

    def _auto(self, name: str, n_rows: int) -> float:
        if name == "max_iter":
            return max(400, round(40 * n_rows**0.5))
        if name == "corruption_level":
            kind = self._corruption_kind()
            return 0.1 if kind == "flip" else self._usual_corruption_level(kind)
        if self.solver == "adam":
            return 0.005
        # SGD's steps grow with the loss, which is a sum over the features.
        return 0.1 / Inputs(**self._inputs).spread

    def _corruption_kind(self) -> str | None:
        if self.corruption != "auto":
            return self.corruption
        return "gaussian" if self.loss_ == "squared_error" else "mask"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.positive_only = self.loss == "multinomial"
        return tags
