"""`ColumnLayout.read` as ONNX nodes.

It has no rules of its own. What text is a number is the pattern that Python uses, and
the table of a column's spellings is filled by asking its `Levels`.
"""

import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto

from .._data.column_types import ColumnType
from .._data.levels import MISSING, UNKNOWN, Levels
from .._data.spelling import MISSING_TEXTS, NUMBER, loosen, spell, to_number
from .._data.table import Vocabulary
from .._estimators.base import BaseGatedEstimator
from .graph import Graph, Tensor

# From this opset on, ONNX has regular expressions.
_REGEX_OPSET = 20
_MISSING_TEXTS = [*MISSING_TEXTS, *(" " * n for n in range(9)), *"\t\n\r\xa0"]


class GraphRows(NamedTuple):
    """A float64 matrix of all columns, and for categories a vector of positions."""

    numbers: str
    positions: dict[int, str]
    levels: dict[int, Levels]


def read_rows(graph: Graph, model: Any, inputs: Sequence[Tensor]) -> GraphRows:
    """Return a model's input, from tensors of numbers or of text."""
    has_text = any(tensor.element_type == TensorProto.STRING for tensor in inputs)
    if not isinstance(model, BaseGatedEstimator):
        return GraphRows(graph.read(inputs), {}, {})
    layout = model._fitted_model().state.encoder.layout
    if not (has_text or layout.levels):
        return GraphRows(graph.read(inputs), {}, {})
    parts, positions, start = [], {}, 0
    for tensor in inputs:
        columns = range(
            start, start := start + (tensor.sample_shape[0] or layout.n_columns)
        )
        is_text = tensor.element_type == TensorProto.STRING
        if not is_text:
            parts.append(graph.read([tensor]))
        for i, j in enumerate(columns):
            if is_text or j in layout.levels:
                values = graph("Gather", tensor.name, i, axis=1)
            if is_text:
                numbers = _to_numbers(graph, values, layout.types[j])
                parts.append(graph("Unsqueeze", numbers, [1]))
            if j in layout.levels:
                find = _find_text if is_text else _find_numbers
                levels = layout.levels[j]
                positions[j] = find(graph, values, _spellings(levels), levels.gap)
    return GraphRows(graph.join(parts), positions, layout.levels)


def _to_numbers(graph: Graph, text: str, kind: int) -> str:
    """Return `to_number`. Where Python refuses a word, the runtime does."""
    if kind & ColumnType.NUMBERS and kind != ColumnType.NUMBERS:
        if graph.opset < _REGEX_OPSET:
            raise ValueError(
                f"A column that holds numbers as text needs ONNX opset {_REGEX_OPSET}, "
                f"but target_opset is {graph.opset}. Raise it, or leave it out."
            )
        is_number = graph("RegexFullMatch", text, pattern=NUMBER)
    elif kind & ColumnType.NUMBERS:
        is_number = graph("Equal", _find_text(graph, text, {}, MISSING), UNKNOWN)
    else:
        return graph(
            "Cast", _look_up(graph, text, "strings", {"": 0}, 0), to=TensorProto.DOUBLE
        )
    return graph(
        "Cast", graph("Where", is_number, text, np.array("nan")), to=TensorProto.DOUBLE
    )


def _spellings(levels: Levels) -> dict[str, int]:
    """Return the position of each level's spelling, and of its usual respellings."""
    if "" in levels.texts:
        raise ValueError(
            "The model knows categories that only one weighted row had, and does not "
            "keep their text. To export it, fit on repeated rows instead of weights."
        )
    forms = {"True", "False", "0", "1"}
    for text in levels.texts:
        bare = text.strip()
        cases = {bare, bare.lower(), bare.upper(), bare.title(), bare.capitalize()}
        cases |= {unicodedata.normalize(f, c) for f in ("NFC", "NFD") for c in cases}
        forms |= {
            text,
            *(f"{a}{c}{b}" for c in cases for a in ("", " ") for b in ("", " ")),
        }
        if not np.isnan(to_number(loose := loosen(text))):
            forms |= {loose, f"{loose}.0"}
    texts = sorted(form for form in forms if spell(form))
    vocabulary = Vocabulary("", ColumnType.CATEGORIES, texts, False)
    found = levels.find(vocabulary, np.arange(len(texts))).tolist()
    return {text: i for text, i in zip(texts, found, strict=True) if i != UNKNOWN}


def _find_text(graph: Graph, text: str, known: dict[str, int], gap: int) -> str:
    return _look_up(
        graph, text, "strings", known | dict.fromkeys(_MISSING_TEXTS, gap), UNKNOWN
    )


def _find_numbers(graph: Graph, values: str, known: dict[str, int], gap: int) -> str:
    """Match whole numbers exactly, and others as float32, as `loosen` does."""
    wholes, fractions = {np.iinfo(np.int64).min: UNKNOWN}, {0.0: UNKNOWN}
    for text, position in known.items():
        if text != loosen(text) or np.isnan(number := to_number(text)):
            continue
        if not text.lstrip("-").isdigit():
            fractions[float(np.float32(number))] = position
        elif abs(int(text)) < 2**63:
            wholes[int(text)] = position
    real, whole = (
        graph("Cast", values, to=t) for t in (TensorProto.DOUBLE, TensorProto.INT64)
    )
    is_whole = graph("Equal", real, graph("Cast", whole, to=TensorProto.DOUBLE))
    single = graph("Cast", values, to=TensorProto.FLOAT)
    positions = graph(
        "Where",
        is_whole,
        _look_up(graph, whole, "int64s", wholes, UNKNOWN),
        _look_up(graph, single, "floats", fractions, UNKNOWN),
    )
    return graph("Where", graph("Equal", real, real), positions, gap)


def _look_up(
    graph: Graph, values: str, kind: str, table: dict[Any, int], default: int
) -> str:
    keys: dict[str, Any] = {f"keys_{kind}": list(table)}
    return graph(
        "LabelEncoder",
        values,
        domain="ai.onnx.ml",
        values_int64s=list(table.values()),
        default_int64=default,
        **keys,
    )
