"""A gated model seen from the pixels, through the steps that stand in front of it."""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ._arrays import Array
from ._classifier import GatedSoftmaxClassifier
from ._estimator import GatedEstimator
from ._relational import RelationalAutoencoder
from .preprocessing import ContrastNormalizer, PairTransformer


def find_model(estimator: Any) -> tuple[Any, list[Any], tuple[int, ...] | None]:
    """Return the first gated model inside, the steps before it, and the patch shape."""
    steps = _flatten(estimator)
    for position, step in enumerate(steps):
        if isinstance(step, GatedEstimator):
            return step, steps[:position], None
        if hasattr(step, "encoder_") and hasattr(step, "patch_shape_"):
            return *find_model(step.encoder_)[:2], step.patch_shape_
    raise ValueError(
        f"Found no gated model in {type(estimator).__name__}. Pass a fitted skgated "
        "estimator, or a fitted pipeline, search or patch encoder that holds one."
    )


def _flatten(estimator: Any) -> list[Any]:
    if isinstance(estimator, FrozenEstimator):
        return _flatten(estimator.estimator)
    if isinstance(estimator, Pipeline):
        return [part for _, step in estimator.steps for part in _flatten(step)]
    if hasattr(estimator, "best_estimator_"):
        return _flatten(estimator.best_estimator_)
    return [] if estimator in (None, "passthrough") else [estimator]


class PixelSpace:
    """Carries a fitted model's filters and outputs back to the input's pixels."""

    def __init__(self, estimator: Any) -> None:
        self.model, self.steps, self.patch_shape = find_model(estimator)
        check_is_fitted(self.model)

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

    def filters(self, kind: Any, max_filters: int) -> Array:
        """Return filters as the patterns of pixels that they stand for.

        A filter is a direction in the model's input, and goes back through the inverse
        of each step. After whitening, that shows its shape without the high-frequency
        emphasis that whitening adds.
        """
        kinds = self._filters_by_kind(max_filters)
        kind = next(iter(kinds)) if kind is None else kind
        if kind not in kinds:
            listed = [key for key in kinds if key is not None]
            raise ValueError(f"kind must be None or one of {listed}, not {kind!r}.")
        filters = kinds[kind][:max_filters]
        if not isinstance(self.model, RelationalAutoencoder):
            return self._patterns(filters)
        width, side = self.model.n_features_x_, "xy".index(kind)
        rows = np.zeros((len(filters), self.model.n_features_in_))
        np.split(rows, [width], axis=1)[side][:] = filters
        patterns = self._patterns(rows)
        if patterns.shape != rows.shape:
            width = patterns.shape[1] // 2
        return np.split(patterns, [width], axis=1)[side]

    def analogy(self, pairs: Array, x: Array) -> Array:
        """Return what the model makes of x, given example pairs."""
        queries = np.hstack([x, x])
        for step in self.steps:
            pairs, queries = (np.asarray(step.transform(a)) for a in (pairs, queries))
        queries = queries[:, : self.model.n_features_x_]
        answers = np.hstack([queries, self.model.analogy(pairs, queries)])
        return _undo(self.steps, answers)[:, x.shape[1] :]

    def _filters_by_kind(self, max_filters: int) -> dict[Any, Array]:
        model = self.model
        if hasattr(model, "tensor_"):
            share = max(1, max_filters // len(model.classes_))
            by_class = zip(model.classes_.tolist(), model.tensor_, strict=True)
            return {None: np.vstack(model.tensor_[:, :share]), **dict(by_class)}
        if isinstance(model, GatedSoftmaxClassifier):
            return {None: model.filters_}
        names = {"x": "x_filters_", "y": "y_filters_", "mean": "mean_filters_"}
        if model.hidden_bias_.size:
            names = {"covariance": "filters_", **names}
        kinds = {kind: getattr(model, name, ()) for kind, name in names.items()}
        if not (kinds := {kind: f for kind, f in kinds.items() if len(f)}):
            raise ValueError(
                "An unfactored autoencoder has no filters. Set n_factors, or look at "
                "weight_tensor()."
            )
        return kinds

    def _patterns(self, directions: Array) -> Array:
        directions = directions / self.model.input_scale_
        origin = _undo(self.steps, np.zeros_like(directions[:1]))
        return _undo(self.steps, directions) - origin


def _undo(steps: list[Any], rows: Array) -> Array:
    for step in reversed(steps):
        if isinstance(step, PairTransformer):
            inner = _flatten(step.transformer_)
            rows = np.hstack([_undo(inner, half) for half in np.hsplit(rows, 2)])
        elif hasattr(step, "inverse_transform"):
            rows = np.asarray(step.inverse_transform(rows))
        elif not isinstance(step, ContrastNormalizer):  # It leaves pixels in place.
            raise ValueError(
                f"Cannot draw in pixel space, because {type(step).__name__} has no "
                "inverse_transform. Pass only the steps after it."
            )
    return rows
