"""Mapping a model's filters back to pixels, through the preprocessing steps."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    RobustScaler,
    StandardScaler,
)
from sklearn.utils.validation import check_is_fitted

from .._data.blocks import Bins, Numbers
from .._data.encoder import InputEncoder
from .._estimators.base import BaseGatedEstimator
from .._estimators.base_search import BaseGatedSearch
from .._estimators.convolutional import ConvolutionalGatedSoftmaxClassifier
from .._estimators.relational import RelationalAutoencoder
from .._models.gated_softmax import GatedSoftmax
from .._models.mean_covariance import MeanCovariance
from .._models.tensors import FullTensor
from .._utils.arrays import Array
from .._utils.pairs import split_pairs
from .._utils.pipelines import explained_steps, pipeline_steps
from ..feature_extraction import BagOfWarps, PatchEncoder
from ..preprocessing import PairTransformer


class PixelSpace:
    """Maps a fitted model's filters and outputs back to the input's pixels.

    `model` is the first gated model inside the estimator. `steps` stand between it and
    the pixels, which are those of a patch of `patch_shape` if it is a patch encoder's.
    `grid` is that of a convolutional model, and otherwise None. `is_signal` says that
    patches have one axis, and perhaps channels.
    """

    def __init__(self, estimator: Any) -> None:
        if (found := _find_model(estimator)) is None:
            raise ValueError(
                f"Found no gated model in {type(estimator).__name__}. Pass a fitted "
                "skgated estimator, or a fitted pipeline, patch encoder or refitted "
                "search that holds one."
            )
        self.model, self.steps, patches = found
        self.patch_shape = patches and patches.patch_shape_
        self.is_signal = isinstance(patches, PatchEncoder) and len(patches.stride_) == 1
        self.fitted = self.model._fitted_model()
        self.grid = None
        if isinstance(self.model, ConvolutionalGatedSoftmaxClassifier):
            self.grid = self.fitted.state.structure.grid
            self.patch_shape = self.grid.patch_shape
            self.is_signal = len(self.grid.size) == 1

    def require_pairs(self, caller: str) -> None:
        """Refuse models that do not relate two images of one size."""
        if not isinstance(self.model, RelationalAutoencoder):
            raise TypeError(
                f"{caller} needs a RelationalAutoencoder, not a "
                f"{type(self.model).__name__}. Use plot_filters."
            )
        if 2 * self.model.n_features_x_ != self.model.n_features_in_:
            raise ValueError(
                f"{caller} needs x and y of one width. Draw their filters apart, with "
                "plot_filters and kind='x' or 'y'."
            )

    @property
    def n_inputs(self) -> int:
        """The width of a row of pixels."""
        return _undo(self.steps, np.zeros((1, self.model.n_features_in_))).shape[1]

    @property
    def has_class_filters(self) -> bool:
        """Whether the model is an unfactored classifier, with filters by class."""
        model = self.fitted.model
        return isinstance(model, GatedSoftmax) and isinstance(
            model.layer.tensor, FullTensor
        )

    @property
    def classifies_table(self) -> bool:
        """Whether the model is a classifier that took its rows for a table."""
        is_classifier = isinstance(self.fitted.model, GatedSoftmax)
        return is_classifier and self.fitted.state.structure.is_table

    @property
    def is_drawn_by_value(self) -> bool:
        """Whether the model's own columns are shown, with cells for their values.

        Bins of whitened components are not: those filters go back to the pixels.
        """
        layout = self.fitted.state.encoder.layout
        if not all(isinstance(block, Numbers | Bins) for block in layout.blocks):
            return True
        mixing = [s for s in self.steps if not isinstance(s, OneToOneFeatureMixin)]
        can_undo = mixing and all(hasattr(s, "inverse_transform") for s in mixing)
        return not (layout.is_identity or can_undo)

    def filters(self, kind: Any) -> Array:
        """Return one kind of filters, as they act on the model's inputs."""
        kinds = self._filters_by_kind()
        if kind is None:
            return next(iter(kinds.values()))
        if kind not in list(kinds):
            listed = [key for key in kinds if key is not None]
            choices = f"None or one of {listed}" if listed else "None"
            raise ValueError(f"For this model kind must be {choices}, not {kind!r}.")
        return kinds[kind]

    def patterns(self, filters: Array, kind: Any) -> Array:
        """Return filters of a kind as the patterns of pixels that they stand for.

        A filter is a direction in the model's input, and goes back through the inverse
        of each step. After whitening, that shows its shape without the high-frequency
        emphasis that whitening adds. The steps in front of a convolutional model act on
        whole images, and cannot be undone for a patch.
        """
        encoder = self.fitted.state.encoder
        if self.grid is not None:
            return encoder[self.grid.patches()[0]].inverse_direction(filters)
        rows = np.zeros((1 + len(filters), len(encoder.inputs)))
        rows[1:, self._side(kind, rows.shape[1])] = filters
        _add_slopes_of_bins(rows, encoder)
        pixels = _undo(self.steps, encoder.inverse_direction(rows))
        return (pixels[1:] - pixels[0])[:, self._side(kind, pixels.shape[1])]

    def standardized_patterns(self, filters: Array, kind: Any) -> Array:
        """Return `patterns`, with each column in units of its own spread."""
        layout, n_inputs = self.fitted.state.encoder.layout, filters.shape[1]
        n_columns = n_inputs if layout.is_identity else len(layout.numeric)
        units = self.patterns(np.eye(n_columns, n_inputs), kind)
        spread = np.linalg.norm(units, axis=0)
        return self.patterns(filters, kind) / np.where(spread > 0, spread, 1)

    def unscale(self, rows: Array) -> Array:
        """Undo the steps in front of the model, if they only rescale each column."""
        scalers = StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler
        are_scalers = all(isinstance(step, scalers) for step in self.steps)
        return _undo(self.steps, rows) if are_scalers else rows

    def feature_names(self, kind: Any) -> Array | None:
        """Return the names of the columns that `patterns` returns, if they have any."""
        if self.grid is not None:
            return None
        names = getattr([*self.steps, self.model][0], "feature_names_in_", None)
        return None if names is None else names[self._side(kind, len(names))]

    def analogy(self, pairs: Array, x: Array) -> Array:
        """Return what the model makes of x, given example pairs."""
        queries = np.hstack([x, x])
        with warnings.catch_warnings():  # Columns are taken in the fitted order.
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            for step in self.steps:
                pairs, queries = (
                    np.asarray(step.transform(rows.copy())) for rows in (pairs, queries)
                )
            queries = queries[:, : self.model.n_features_x_]
            answers = np.hstack([queries, self.model.analogy(pairs, queries)])
        return _undo(self.steps, answers)[:, x.shape[1] :]

    def _side(self, kind: Any, width: int) -> slice:
        """Return the columns that a kind of filter reads, in rows of that width."""
        if not isinstance(self.model, RelationalAutoencoder):
            return slice(None)
        unchanged = width == self.model.n_features_in_
        split = self.model.n_features_x_ if unchanged else width // 2
        return slice(split, None) if kind == "y" else slice(split)

    def _filters_by_kind(self) -> dict[Any, Array]:
        model, weights = self.fitted.model, self.fitted.state.training.weights
        if self.has_class_filters:
            return dict(
                zip(self.model.classes_.tolist(), weights["tensor"], strict=True)
            )
        if isinstance(model, GatedSoftmax):
            return {None: weights["filters"]}
        labels = {"filters": "covariance", "x_filters": "x", "y_filters": "y"}
        names = model.gating.filter_inputs if model.gating.n_hidden else []
        kinds = {labels[name]: weights[name] for name in names}
        if isinstance(model, MeanCovariance) and model.n_mean:
            kinds["mean"] = weights["mean_filters"]
        if not kinds:
            raise ValueError(
                "An unfactored autoencoder has no filters. Set n_factors, or look at "
                "weight_tensor()."
            )
        return kinds


def _find_model(estimator: Any) -> tuple[Any, list[Any], Any] | None:
    """Return the first gated model, the steps before it, and any patch encoder."""
    steps = explained_steps(estimator)[0]
    for position, step in enumerate(steps):
        if isinstance(step, BaseGatedEstimator):
            return step, steps[:position], None
        if isinstance(step, BaseGatedSearch):
            check_is_fitted(step)
            return step.estimators_[0], steps[:position], None
        if isinstance(step, PatchEncoder | BagOfWarps):
            check_is_fitted(step)
            if found := _find_model(step.encoder_):
                return *found[:2], found[2] or step
        elif isinstance(step, PairTransformer):
            check_is_fitted(step)
            if found := _find_model(step.transformer_):
                return found
    return None


def _add_slopes_of_bins(filters: Array, encoder: InputEncoder) -> None:
    """Add to each column's weight the mean slope that its bins give over its range."""
    for bins, own in encoder.layout.each(Bins):
        inputs = np.searchsorted(encoder.layout.numeric, bins.columns)
        ranges = (encoder.inputs.high - encoder.inputs.low)[inputs]
        np.add.at(filters.T, inputs, (filters[:, own] * encoder.scale[own] / ranges).T)


def _undo(steps: list[Any], rows: Array) -> Array:
    for step in reversed(steps):
        if isinstance(step, PairTransformer):
            inner = pipeline_steps(step.transformer_)
            x, y, *odd = split_pairs(rows)
            rows = np.hstack([_undo(inner, x), _undo(inner, y), *odd])
        elif hasattr(step, "inverse_transform"):
            rows = np.asarray(step.inverse_transform(rows))
        elif not isinstance(step, OneToOneFeatureMixin):  # It leaves pixels in place.
            raise ValueError(
                f"Cannot draw in pixel space, because {type(step).__name__} has no "
                "inverse_transform. Pass only the steps after it."
            )
    return rows
