"""The variables that skl2onnx hands to a model: a matrix, a stack, or columns."""

from math import prod
from typing import Any

import numpy as np
from skl2onnx.common.data_types import (
    DoubleTensorType,
    FloatTensorType,
    StringTensorType,
)
from sklearn.utils.validation import check_is_fitted


def real_type(inputs: list[Any]) -> type:
    """Return the type of what is computed: float64 only if some input is."""
    double = any(isinstance(variable.type, DoubleTensorType) for variable in inputs)
    return DoubleTensorType if double else FloatTensorType


def check_inputs(model: Any, inputs: list[Any], *, numeric: bool = True) -> None:
    """Refuse inputs that the model would refuse, as far as their types tell."""
    check_is_fitted(model)
    name = type(model).__name__
    if numeric and any(isinstance(v.type, StringTensorType) for v in inputs):
        raise TypeError(f"{name} takes numbers, but is given text. Encode it first.")
    given = [variable.raw_name for variable in inputs]
    fitted = list(getattr(model, "feature_names_in_", []))
    if given != fitted and set(given) == set(fitted):
        raise ValueError(
            f"The columns come as {given}, but {name} was fitted on {fitted}. Put them "
            "in that order."
        )
    shapes = [tuple(variable.type.shape[1:]) for variable in inputs]
    sizes = [n for shape in shapes for n in shape]
    if not sizes or not all(isinstance(n, int | np.integer) for n in sizes):
        return  # Left open, and so to the runtime.
    shape = shapes[0] if len(shapes) == 1 else (sum(map(prod, shapes)),)
    flat = (model.n_features_in_,)
    image = getattr(model, "image_shape_", None)
    if shape != flat and (image is None or _squeezed(shape) != _squeezed(image)):
        raise ValueError(
            f"The input holds samples of shape {shape}, but {name} was fitted on "
            f"samples of shape {image or flat}. Export it with an X like its own."
        )


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [n for n in shape if n != 1]
