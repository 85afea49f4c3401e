"""A table's filters as a heat map, with a named cell for each value that matters."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._data.blocks import Bins, Rows
from .._data.encoder import InputEncoder
from .._data.levels import MISSING
from .._utils.arrays import Array
from ._canvas import MOST_LABELS, get_axes, label_bands, number_text, shorten, signed

# A binned column is shown at the edges nearest to these quantiles of the training rows.
_QUANTILES = 0.1, 0.5, 0.9
# The most rows or columns drawn, so that their names fit a figure of the default size.
_STRONGEST = 32


def responses_by_value(
    filters: Array, encoder: InputEncoder, columns: Any, undo: Callable[[Array], Array]
) -> tuple[Array, Array, Array]:
    """Return how filters respond to each column, with names and a usual size for each.

    A category and a missing value get a cell each, beside their column. A column with
    bins gets cells for a low, a middle and a high value, and any other number one cell.
    `undo` takes rows to the units in which the values are named.
    """
    layout, names = encoder.layout, encoder.layout.names(columns)
    is_binned, cells = np.zeros(len(names), bool), []
    for bins, inputs in layout.each(Bins):
        for column in np.unique(bins.columns):
            own = np.flatnonzero(layout.sources[: inputs.stop] == column)
            is_binned[own] = True
            edges = np.unique(bins.edges[:, bins.columns == column])
            below = 1 - encoder.offset[own[1:]]  # The share of the rows.
            values = np.unique(edges[np.searchsorted(below, _QUANTILES)])
            numbers = np.zeros((len(values), layout.n_columns))
            numbers[:, column] = values
            positions = dict.fromkeys(layout.levels, np.full(len(values), MISSING))
            x = encoder.encode(Rows(numbers, positions, layout.levels), float)
            responses = x[:, own] @ filters[:, own].T
            for value, response in zip(
                undo(numbers)[:, column], responses, strict=True
            ):
                cells.append(
                    (column, response, f"{columns[column]}={number_text(value)}", 0.5)
                )
    cells += [
        (layout.sources[i], filters[:, i], names[i], encoder.inputs.std[i])
        for i in np.flatnonzero(~is_binned)
    ]
    sources, responses, labels, sizes = map(np.array, zip(*cells, strict=True))
    order = np.argsort(sources, kind="stable")
    return responses[order].T, labels[order], sizes[order]


def show_table(rows: Array, names: Array | None, sizes: Any, ax: Any) -> Any:
    """Draw signed rows as a heat map. Of many named columns, draw the strongest."""
    ax, xlabel = get_axes(ax), "feature"
    if names is not None and len(names) > MOST_LABELS:
        strength = np.linalg.norm(rows, axis=0) * sizes
        kept = np.sort(np.argsort(-strength, kind="stable")[:_STRONGEST])
        xlabel = f"the strongest {len(kept)} of {len(names)}"
        rows, names = rows[:, kept], names[kept]
    elif names is not None:
        xlabel = ""
    scale = {"cmap": "RdBu_r", "vmin": 0, "vmax": 1}
    image = ax.imshow(signed(rows), aspect="auto", interpolation="nearest", **scale)
    bar = ax.figure.colorbar(image, ax=ax, label="weight over the filter's largest")
    bar.set_ticks([0, 0.5, 1], labels=["−1", "0", "1"])
    ax.locator_params(integer=True, min_n_ticks=1)
    ax.set(xlabel=xlabel, ylabel="filter")
    if names is not None:
        size = "small" if len(names) <= _STRONGEST else "x-small"
        label_bands(ax.xaxis, [shorten(n) for n in names], rotation=90, fontsize=size)
    return ax
