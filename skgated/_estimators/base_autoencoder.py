"""What the two gated autoencoders share."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from .._data.column_stats import ColumnStats
from .._data.corruption import Corruption
from .._data.encoder import InputEncoder
from .._data.frames import column_names, write_frame
from .._data.inputs import InputStats
from .._data.optional_targets import declared_classes
from .._data.targets import Targets
from .._models.autoencoder import Autoencoder
from .._models.denoising import Denoising
from .._models.gating import FactoredGating, Gating, UnfactoredGating
from .._models.losses import LOSSES
from .._recipes.autoencoders import AutoencoderRecipe
from .._training.fit import TrainingPlan
from .._training.runner import Runner
from .._utils.patch_grid import Shape
from .._utils.sklearn_compat import StrOptions
from .._utils.validation import check_sample_weight
from .base import DATA_KIND, BaseGatedEstimator, has_minibatch_solver
from .diagnostics import AutoencoderDiagnostics
from .features import FeaturesMixin
from .prediction import FittedModel
from .state import Structure

_TOPOGRAPHY_DIMENSIONS = {None: None, "1d": 1, "2d": 2}


@dataclass(frozen=True, kw_only=True)
class AutoencoderStructure(Structure):
    """An autoencoder's sizes, its loss, and the constraints on its mappings."""

    loss: str
    tie_mappings: bool
    positive_mappings: bool

    def make_encoder(self, stats: ColumnStats) -> InputEncoder:
        return InputEncoder.from_stats(
            [stats[group] for group in self.column_groups],
            LOSSES[self.loss].distribution,
            self.is_table,
        )

    def attributes(self) -> dict[str, Any]:
        return super().attributes() | {"loss_": self.loss}

    def make_gating(
        self, x: InputStats, y: InputStats, filters: tuple[str, str]
    ) -> Gating:
        """Build the three-way core. `filters` names those of x and of y."""
        shared = x, y, self.n_hidden, self.tie_mappings, self.positive_mappings
        if self.n_factors is None:
            return UnfactoredGating(*shared)
        return FactoredGating(*shared, self.n_factors, filters)


StructureT = TypeVar("StructureT", bound=AutoencoderStructure)
ModelT = TypeVar("ModelT", bound=Autoencoder)


class BaseGatedAutoencoder(
    FeaturesMixin,
    BaseGatedEstimator[AutoencoderRecipe, StructureT, Targets, ModelT],
):
    """Fitting, transforming and scoring, for a gated denoising autoencoder."""

    _parameter_constraints: dict[str, Any] = {
        **BaseGatedEstimator._parameter_constraints,
        "corruption": [StrOptions({"auto", "mask", "gaussian", "flip"}), None],
        "data_kind": DATA_KIND,
        "loss": [StrOptions({"auto", *LOSSES})],
        "topography": [StrOptions({"1d", "2d"}), None],
        "normalize_filters": ["boolean"],
        "tie_mappings": ["boolean"],
        "positive_mappings": ["boolean"],
    }
    _diagnostics = AutoencoderDiagnostics()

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
        y : array-like of shape (n_samples,), default=None
            Ignored, except by a `MeanCovarianceAutoencoder` with a `label_weight` over
            0, which takes classes or a numeric target.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.
        X_val : {array-like, sparse matrix} of shape (n_val, n_features), default=None
            Validation rows. They fill `validation_scores_`, and `early_stopping` uses
            them instead of holding out a part of `X`.
        y_val : array-like of shape (n_val,), default=None
            Their labels, if `y` is used.
        sample_weight_val : array-like of shape (n_val,), default=None
            Their weights.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        return self._fit(
            X,
            y,
            sample_weight,
            classes=declared_classes(y),
            X_val=X_val,
            y_val=y_val,
            sample_weight_val=sample_weight_val,
        )

    @available_if(has_minibatch_solver)
    def partial_fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, classes: Any = None
    ) -> Self:
        """Make one pass over the rows, in minibatches, at a constant learning rate.

        The inputs and their scales follow the rows, so the filters may change shape
        between calls. What ``loss="auto"`` means is settled once 30 rows have come.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,), default=None
            Ignored, except by a `MeanCovarianceAutoencoder` with a `label_weight` over
            0, which takes classes or a numeric target.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.
        classes : array-like of shape (n_classes,), default=None
            All labels that will ever be seen. Pass them in the first call, unless its
            `y` has them all.

        Returns
        -------
        self : object
            The updated transformer.
        """
        classes = declared_classes(y) if classes is None else classes
        return self._fit(X, y, sample_weight, streaming=True, classes=classes)

    def transform(self, X: Any) -> np.ndarray:
        """Return the hidden units of each row, without corruption.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        hidden : ndarray of shape (n_samples, n_features_out)
            Values between 0 and 1: mapping or covariance units, then any mean units.
            A model that has learned from labels subtracts each unit's training mean,
            so that a linear model needs no scaler.
        """
        return self._features(*self._prepare(X))

    def _features(self, fitted: FittedModel, rows: Any) -> np.ndarray:
        return fitted.map_rows(fitted.model.transform, rows)

    def reconstruct(self, X: Any) -> Any:
        """Encode each row and decode it again, without corruption.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        reconstruction : ndarray or dataframe of shape (n_samples, n_features)
            In the units of `X`, with missing values filled in. A data frame gives a
            data frame. A relational model with ``symmetric=False`` was never trained to
            reconstruct the x half.
        """
        fitted, rows = self._prepare(X)
        reconstruction = fitted.map_rows(fitted.model.reconstruct, rows)
        encoder = fitted.state.encoder
        if column_names(X) is None and not encoder.layout.levels:
            return encoder.inverse_transform(reconstruction)
        return write_frame(encoder.decode_table(reconstruction), like=X)

    def score_samples(self, X: Any) -> np.ndarray:
        """Return how well the model predicts each row's columns from the others.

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
            Missing values are left out of both losses.
            Cross-entropy clips values to the training range.
        """
        fitted, X = self._prepare(X)
        baseline = float(fitted.model.losses[1].constant_losses().sum()) or 1.0
        return 1 - fitted.map_rows(fitted.model.imputation_loss, X) / baseline

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean of `score_samples`, which lets a search run without labels.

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
        weight = check_sample_weight(sample_weight, len(scores))
        return float(np.average(scores, weights=weight))

    def weight_tensor(self) -> np.ndarray:
        """Return the encoder's three-way weights, multiplied out if they are factored.

        Returns
        -------
        tensor : ndarray of shape (n_hidden, n_features_x, n_features_y)
            It acts on scaled inputs, ``(X - input_offset_) * input_scale_``.
            With categories or missing values, both last axes are `input_names_`.
        """
        fitted = self._fitted_model()
        gating = fitted.model.gating
        shape = gating.n_hidden, len(gating.x_inputs), len(gating.y_inputs)
        fitted.check_tensor_fits(shape, "Work with the filters and mappings_ instead.")
        return gating.tensor(fitted.weights())

    def _structure_fields(
        self, recipe: AutoencoderRecipe, shape: Shape
    ) -> dict[str, Any]:
        """Return the fields that the structures of both autoencoders have."""
        return {
            "data_kind": recipe.data_kind,
            "sample_shape": shape,
            "n_hidden": recipe.n_hidden,
            "n_factors": recipe.n_factors,
            "n_bins": recipe.n_bins,
            "loss": recipe.loss,
            "tie_mappings": self.tie_mappings,
            "positive_mappings": self.positive_mappings,
        }

    def _make_plan(
        self, recipe: AutoencoderRecipe, model: ModelT, data: Runner, streaming: bool
    ) -> TrainingPlan:
        objective = Denoising(
            model,
            Corruption(recipe.corruption, float(recipe.corruption_level)),
            symmetric=getattr(self, "symmetric", False),
            normalize_filters=self.normalize_filters,
            clip_gradient=self.solver == "sgd",  # Adam bounds its own steps.
            one_copy=recipe.one_copy,
            rates=recipe.rates,
        )
        solver = self._solver(recipe, data, streaming)
        topography = _TOPOGRAPHY_DIMENSIONS[recipe.topography]
        return TrainingPlan(
            objective, solver, partial(model.initialize, topography=topography)
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.positive_only = self.loss == "multinomial"
        return tags
