"""`InputEncoder` and the reading of tables, as ONNX nodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto

from .._data.encoder import InputEncoder
from .._data.layout import ColumnLayout
from .._estimators.base import BaseGatedEstimator
from .graph import Graph, Tensor

# The key of any text that is not a known category. No number or hash is likely to be
# it.
_UNSEEN = -0.123456789


def read_rows(graph: Graph, model: Any, inputs: Sequence[Tensor]) -> str:
    """Return a model's input as a float64 matrix, with keys in place of text."""
    if all(tensor.element_type != TensorProto.STRING for tensor in inputs):
        return graph.read(inputs)
    assert isinstance(model, BaseGatedEstimator)
    layout = model._fitted_model().state.encoder.layout
    parts, column = [], 0
    for tensor in inputs:
        width = tensor.sample_shape[0] or layout.n_columns
        if tensor.element_type != TensorProto.STRING:
            parts.append(graph.read([tensor]))
        else:
            for j in range(width):
                text = graph.columns(tensor.name, slice(j, j + 1))
                parts.append(_read_text(graph, text, layout, column + j))
        column += width
    return graph.join(parts)


def _read_text(graph: Graph, text: str, layout: ColumnLayout, column: int) -> str:
    if column in layout.numeric:
        is_empty = graph("Equal", _position(graph, text, [""]), 0)
        text = graph("Where", is_empty, np.array("nan"), text)
        return graph("Cast", text, to=TensorProto.DOUBLE)
    own = (layout.coded == column) & ~np.isnan(layout.keys)
    keys, labels = layout.keys[own].tolist(), layout.texts[own].tolist()
    labels = [label or f"{key:.15g}" for key, label in zip(keys, labels, strict=True)]
    position = _position(graph, text, [*labels, ""])  # Empty text is a missing value.
    return graph("Gather", [*keys, np.nan, _UNSEEN], position)


def _position(graph: Graph, text: str, known: list[str]) -> str:
    """Return the position of text in a list, or that list's length."""
    return graph(
        "LabelEncoder",
        text,
        domain="ai.onnx.ml",
        keys_strings=known,
        values_int64s=list(range(len(known))),
        default_int64=len(known),
    )


def encode(graph: Graph, encoder: InputEncoder, rows: str) -> str:
    """Return `InputEncoder.transform`, with zeros for what is unknown."""
    x = graph("Sub", _expand(graph, encoder.layout, rows), encoder.offset)
    x = graph("Mul", x, encoder.scale)
    x = graph("Where", graph("Equal", x, x), x, 0.0)
    return graph("Min", graph("Max", x, encoder.limits[0]), encoder.limits[1])


def _expand(graph: Graph, layout: ColumnLayout, rows: str) -> str:
    """Return `ColumnLayout.expand`."""
    if layout.is_identity:
        return rows

    def equal(a: Any, b: Any) -> str:
        return graph("Cast", graph("Equal", a, b), to=TensorProto.DOUBLE)

    def block_sums(code: str) -> str:
        membership = np.eye(len(layout.blocks[0]))[layout.blocks[1]]
        sums = graph("MatMul", code, membership)
        return graph("Gather", sums, layout.blocks[1], axis=1)

    parts = []
    if len(layout.numeric):
        parts.append(graph("Gather", rows, layout.numeric, axis=1))
    if len(layout.binned):
        (low, high), values = layout.edges, graph("Gather", rows, layout.binned, axis=1)
        code = graph("Div", graph("Sub", values, low), high - low)
        code = graph("Min", graph("Max", code, 0.0), 1.0)
        parts.append(graph("Where", graph("Equal", values, values), code, np.nan))
    if len(layout.flagged):
        values = graph("Gather", rows, layout.flagged, axis=1)
        parts.append(graph("Sub", 1.0, equal(values, values)))
    if len(layout.coded):
        values = graph("Gather", rows, layout.coded, axis=1)
        code = equal(values, layout.keys)
        is_other = graph("Sub", equal(values, values), block_sums(code))
        code = graph("Add", code, graph("Mul", is_other, 1.0 * np.isnan(layout.keys)))
        parts.append(
            graph("Where", graph("Greater", block_sums(code), 0.0), code, np.nan)
        )
    return graph.join(parts)
