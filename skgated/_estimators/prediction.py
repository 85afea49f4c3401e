"""Applying a fitted model to rows, a chunk at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from .. import _ops
from .._data.blocks import Lookup, Rows
from .._data.compact import CompactEncoder
from .._data.dataset import Dataset, Encoder
from .._data.sparse_encoder import SparseEncoder, is_wide_and_sparse
from .._models.base import Model
from .._models.sparse_rows import fold_in, for_sparse_rows
from .._models.tensors import FactoredTensor, WeightTensor
from .._utils.arrays import (
    Array,
    Weights,
    chunk_budget,
    chunks,
    even_chunks,
    result_dtype,
    to_numpy,
)
from .._utils.device import check_device, move
from .._utils.memory import check_memory
from .._utils.parallel import in_threads
from .._utils.progress import Progress
from .state import FittedState, StructureT, TargetsT

ModelT = TypeVar("ModelT", bound=Model)

# The most working memory for one thread, in numbers, however large the model is.
_MAX_THREAD_BUDGET = 2**24
# Under 32 rows, expanding them is faster than filling a table of responses.
_MIN_LOOKUP_ROWS = 32


@dataclass(frozen=True)
class FittedModel(Generic[StructureT, TargetsT, ModelT]):
    """A network with its fitted state, and the estimator's settings for predictions."""

    model: ModelT
    state: FittedState[StructureT, TargetsT]
    name: str
    device: str | None
    verbose: bool

    def weights(self, dtype: Any = None, device: str | None = None) -> Weights:
        """Return the weights, by default in their stored type. Do not modify them."""
        dtype = self.state.dtype if dtype is None else dtype
        return {
            name: move(np.asarray(value, dtype), device)
            for name, value in self.state.training.weights.items()
        }

    def map_rows(
        self,
        function: Callable[..., Array],
        X: Any,
        *others: np.ndarray,
        encoder: Encoder | None = None,
        finish: Callable[[np.ndarray, Rows], np.ndarray] | None = None,
    ) -> np.ndarray:
        """Apply ``function(weights, x, *others)`` to encoded chunks of X.

        `finish` then gets each result, along with those rows as the layout reads them.
        """
        check_device(device := self.device)
        n_rows, dtype = X.shape[0], result_dtype(X.dtype)
        weights, encoder = self.weights(dtype, device), encoder or self.state.encoder
        layout = self.state.encoder.layout

        def apply(chunk: slice) -> np.ndarray:
            arrays = encoder.transform(X, chunk, dtype), *(a[chunk] for a in others)
            result = to_numpy(function(weights, *(move(a, device) for a in arrays)))
            return result if finish is None else finish(result, layout.read(X, chunk))

        row_size = self.model.row_size
        if isinstance(encoder, SparseEncoder):
            row_size += encoder.row_size(X)
        elif isinstance(encoder, CompactEncoder):
            row_size += 4 * encoder.width - len(encoder.inputs)
        if device is None:
            n_weights = sum(weight.size for weight in weights.values())
            budget = min(chunk_budget(n_weights), _MAX_THREAD_BUDGET)
            parts = even_chunks(n_rows, row_size, budget)
        else:
            parts = list(chunks(n_rows, row_size, device))
        with (
            Progress(self.name, enabled=self.verbose) as progress,
            in_threads(apply, parts, enabled=device is None) as results,
        ):
            for chunk, result in zip(parts, results, strict=True):
                if chunk.start == 0:
                    out = allocate((n_rows, *result.shape[1:]), dtype)
                out[chunk] = result
                progress.advance(chunk.stop / n_rows)
        return out

    def check_tensor_fits(self, shape: tuple[int, ...], remedy: str) -> None:
        """Refuse to multiply out a weight tensor that is too large for memory."""
        n_bytes = math.prod(shape) * np.dtype(self.state.dtype).itemsize
        check_memory(n_bytes, what=f"A weight tensor of shape {shape}", remedy=remedy)


Members: TypeAlias = Sequence[tuple[float, FittedModel]]


def blended_outputs(members: Members, X: Any) -> np.ndarray:
    """Return the weighted sum of the members' outputs, normalised again."""
    total = sum(w * predict_outputs(fitted, X) for w, fitted in members)
    return members[0][1].model.head.normalize(total)


def predict_sample(fitted: FittedModel, sample: Dataset) -> np.ndarray:
    """Return the outputs for some rows of a fit, as their own encoder reads them."""
    fitted = replace(fitted, verbose=False)
    if not any(fitted.state.encoder.layout.each(Lookup)):
        return predict_outputs(fitted, sample.X[sample.index]).astype(float)
    weights, model = fitted.weights(sample.dtype), fitted.model
    return np.vstack(
        [model.outputs(weights, b.x) for b in sample.chunks(model.row_size)]
    )


def predict_outputs(fitted: FittedModel, X: Any) -> np.ndarray:
    """Return the head's outputs."""
    return map_projected(fitted, X, lambda model, *args: model.forward(*args)[0])


def map_projected(
    fitted: FittedModel, X: Any, function: Callable[[Any, Weights, Any], Array]
) -> np.ndarray:
    """Apply ``function(model, weights, projected)`` to a gated softmax model's rows.

    Sparse rows and the bins and categories of a table are not expanded, if possible.
    """
    model, state, encoder = fitted.model, fitted.state, None
    if isinstance(model.layer, FactoredTensor) and can_look_up(fitted, X):
        return map_responses(fitted, X, ["filters"], partial(function, model))
    if (
        fitted.device is None
        and state.encoder.layout.is_identity
        and is_wide_and_sparse(X)
        and isinstance(model.layer, WeightTensor)
    ):
        model, encoder = for_sparse_rows(model), SparseEncoder(state.encoder)
        weights = fitted.weights(result_dtype(X.dtype))
        fold_in(model, weights, encoder.background)
        state = replace(state, training=replace(state.training, weights=weights))
        fitted = replace(fitted, model=model, state=state)
    return fitted.map_rows(
        lambda weights, x: function(model, weights, model.layer.project(weights, x)),
        X,
        encoder=encoder,
    )


def can_look_up(fitted: FittedModel, X: Any) -> bool:
    """Tell whether `map_responses` is possible, and faster than expanding the rows."""
    return (
        fitted.device is None
        and not fitted.state.encoder.layout.is_identity
        and X.shape[0] >= _MIN_LOOKUP_ROWS
        and _ops.is_compiled()
    )


def map_responses(
    fitted: FittedModel,
    X: Any,
    names: list[str],
    function: Callable[[Weights, Array], Array],
) -> np.ndarray:
    """Apply ``function(weights, responses)``, with bins and categories looked up.

    The responses are those of the filters `names`, side by side.
    """
    from .._ops.tables.lookups import make_responder

    encoder, dtype = CompactEncoder(fitted.state.encoder), result_dtype(X.dtype)
    weights = fitted.weights(dtype)
    filters = np.vstack([weights[name] for name in names])
    respond = make_responder(encoder.codes(dtype), filters.T)
    return fitted.map_rows(lambda w, x: function(w, respond(x)), X, encoder=encoder)


def allocate(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Return an empty output, if it fits in memory."""
    check_memory(
        math.prod(shape) * np.dtype(dtype).itemsize,
        what=f"An output of shape {shape}",
        remedy="Pass fewer rows at a time.",
    )
    return np.empty(shape, dtype)
