"""`InputEncoder` as ONNX nodes: one function for each kind of block."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from .._data.blocks import Bins, Flags, Lookup, Numbers, OneHot
from .._data.encoder import InputEncoder
from .._data.levels import MISSING, UNKNOWN
from .graph import Graph
from .reading import GraphRows


def encode(graph: Graph, encoder: InputEncoder, rows: GraphRows) -> str:
    """Return `InputEncoder.encode`, with zeros for what is unknown."""
    x, blocks = rows.numbers, [b for b in encoder.layout.blocks if len(b.sources)]
    if not encoder.layout.is_identity:
        x = graph.join([_EXPAND[type(block)](graph, block, rows) for block in blocks])
    x = graph("Mul", graph("Sub", x, encoder.offset), encoder.scale)
    x = graph("Where", graph("Equal", x, x), x, 0.0)
    return graph("Min", graph("Max", x, encoder.limits[0]), encoder.limits[1])


def _numbers(graph: Graph, block: Numbers, rows: GraphRows) -> str:
    return graph("Gather", rows.numbers, block.columns, axis=1)


def _bins(graph: Graph, block: Bins, rows: GraphRows) -> str:
    (low, high), values = (
        block.edges,
        graph("Gather", rows.numbers, block.columns, axis=1),
    )
    code = graph("Div", graph("Sub", values, low), high - low)
    code = graph("Min", graph("Max", code, 0.0), 1.0)
    return graph("Where", graph("Equal", values, values), code, np.nan)


def _flags(graph: Graph, block: Flags, rows: GraphRows) -> str:
    flags = []
    for j in block.columns.tolist():
        if j in rows.positions:
            is_missing = graph(
                "Equal", graph("Unsqueeze", rows.positions[j], [1]), MISSING
            )
        else:
            values = graph.columns(rows.numbers, slice(j, j + 1))
            is_missing = graph("Not", graph("Equal", values, values))
        flags.append(graph("Cast", is_missing, to=TensorProto.DOUBLE))
    return graph.join(flags)


def _one_hot(graph: Graph, block: OneHot, rows: GraphRows) -> str:
    table = block.slots(rows.levels[block.column]).astype(np.int32)
    slots = graph("Gather", table[:, None], rows.positions[block.column])
    is_on = graph("Equal", slots, np.arange(len(block.sources), dtype=np.int32))
    code = graph("Cast", is_on, to=TensorProto.DOUBLE)
    return graph("Where", graph("Less", slots, np.int32(0)), np.nan, code)


def _lookup(graph: Graph, block: Lookup, rows: GraphRows) -> str:
    positions = np.append(np.arange(len(rows.levels[block.column])), [UNKNOWN, MISSING])
    return graph("Gather", block.values(positions, None), rows.positions[block.column])


_EXPAND: dict[type, Callable[[Graph, Any, GraphRows], str]] = {
    Numbers: _numbers,
    Bins: _bins,
    Flags: _flags,
    OneHot: _one_hot,
    Lookup: _lookup,
}
