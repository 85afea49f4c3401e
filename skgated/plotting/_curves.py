"""Filters of signals as small curves, with a line for each channel."""

from typing import Any

import numpy as np

from .._utils.arrays import Array
from .._utils.patch_grid import Shape
from ._canvas import get_axes, signed

_LEGEND_ROWS = 12
# The length of the default colour cycle. Further channels change the line style.
_N_COLORS = 10
_STYLES = "-", "--", ":", "-."


def show_curves(filters: Array, dilations: Shape, n_columns: int, ax: Any) -> Any:
    """Draw filters of shape (n, dilations, length, channels), row r around y = r."""
    n_filters, n_dilations, length, n_channels = filters.shape
    rows, columns = np.divmod(np.arange(n_filters), n_columns)
    # A NaN after each piece breaks the line.
    steps = np.append(np.arange(length), np.nan)
    times = steps + (length + 1) * np.arange(n_dilations)[:, None]
    width = np.nanmax(times) or 1
    x = columns[:, None, None] + 0.06 + 0.88 * times / width
    padding = (0, 0), (0, 0), (0, 1), (0, 0)
    heights = np.pad(signed(filters) - 0.5, padding, constant_values=np.nan)
    y = rows[:, None, None, None] - 0.85 * heights

    ax = get_axes(ax)
    ax.hlines(rows, columns + 0.06, columns + 0.94, color="0.8", linewidth=0.6)
    ax.vlines(range(1, n_columns), -0.5, rows[-1] + 0.5, color="0.6", linewidth=0.6)
    for channel in range(n_channels):
        style = _STYLES[channel // _N_COLORS % len(_STYLES)]
        values, label = y[..., channel].ravel(), f"channel {channel}"
        ax.plot(x.ravel(), values, style, c=f"C{channel}", lw=1, label=label)
    ax.set(xlim=(0, n_columns), ylim=(rows[-1] + 0.5, -0.5), xticks=[], yticks=[])
    listed = f", at dilations {', '.join(map(str, dilations))}" * (n_dilations > 1)
    ax.set_xlabel(f"position in the patch{listed}")
    if n_channels > 1:
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        ax.legend(ncols=-(-n_channels // _LEGEND_ROWS), fontsize="small", **place)
    return ax
