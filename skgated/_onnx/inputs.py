"""The tensors that a model is given: a matrix, a stack, or a data frame's columns."""

from collections.abc import Sequence
from math import prod
from typing import Any

from onnx import TensorProto
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from .._estimators.base import BaseGatedEstimator
from .._estimators.base_search import BaseGatedSearch
from .._utils.patch_grid import holds_images
from .graph import Tensor


def real_type(inputs: Sequence[Tensor]) -> int:
    """Return the type of what is computed: float64 only if some input is."""
    double = any(tensor.element_type == TensorProto.DOUBLE for tensor in inputs)
    return TensorProto.DOUBLE if double else TensorProto.FLOAT


def check_inputs(model: Any, inputs: Sequence[Tensor], *, numeric: bool = True) -> None:
    """Refuse inputs that the model would refuse, as far as their types tell."""
    check_is_fitted(model)
    name = type(model).__name__
    if isinstance(model, BaseGatedSearch):
        model = model.estimators_[0]
    is_gated = isinstance(model, BaseGatedEstimator)
    if (
        numeric
        and not is_gated
        and any(tensor.element_type == TensorProto.STRING for tensor in inputs)
    ):
        raise TypeError(f"{name} takes numbers, but is given text. Encode it first.")
    given = [tensor.column for tensor in inputs]
    fitted = list(getattr(model, "feature_names_in_", []))
    if given != fitted and set(given) == set(fitted):
        raise ValueError(
            f"The columns come as {given}, but {name} was fitted on {fitted}. Put them "
            "in that order."
        )
    shapes: list[Any] = [tensor.sample_shape for tensor in inputs]
    sizes = [n for shape in shapes for n in shape]
    if not sizes or None in sizes:
        return  # Left open, and so to the runtime.
    shape = shapes[0] if len(shapes) == 1 else (sum(map(prod, shapes)),)
    flat = (model.n_features_in_,)
    image = model.image_shape_ if get_tags(model).input_tags.three_d_array else None
    if not (holds_images(shape, image) if image else shape == flat):
        raise ValueError(
            f"The input holds samples of shape {shape}, but {name} was fitted on "
            f"samples of shape {image or flat}. Export it with an X like its own."
        )
