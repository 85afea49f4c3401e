"""Whether samples are images or signals, where their shape alone does not say."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._utils.patch_grid import Shape, resolve_channel_axis
from .correlations import MIN_CORRELATION, Correlations, exceeds

# The shortest signal in which a patch of 9 samples fits at a dilation of 2.
MIN_SIGNAL_LENGTH = 17
# A sample is elongated if one axis is 4 times the other. It is then no image if the
# short axis is under 8.
_ELONGATED = 4
_MIN_IMAGE_SIDE = 8
# With over 1,024 values on its shorter axis, a sample is an image.
_MAX_CHANNELS = 1024
# Neighbouring channels of a signal are under a third as correlated as successive times.
_MAX_ACROSS_CHANNELS = 1 / 3
# In a flattened image, a line's last pixel and the next line's first are not adjacent.
# Their correlation r must be under 0.8 times that of true neighbours. In small crops of
# photographs r stays high, so it is also enough if 1 - r doubles.
_MAX_AT_ROW_ENDS = 0.8
_COLOURS = 3
_MAX_EXTRA_COLUMNS = 2


def read_shape(
    read_sample: Callable[[], Any],
    shape: Shape,
    image_shape: Any,
    channel_axis: Any,
    patch_size: Any,
) -> tuple[Shape, int | None]:
    """Return the shape of a sample and its channel axis.

    `shape` is that in which samples came, and `read_sample` gives a few as flat rows if
    they are needed. The last three are the user's parameters.
    """
    patch_size = 1 if isinstance(patch_size, str) else patch_size
    is_undeclared = channel_axis == "auto" and np.ndim(patch_size) == 0
    n_values = math.prod(shape)
    if image_shape is not None:
        shape = tuple(image_shape)
    elif len(shape) == 1 and np.shape(patch_size) != (1,):
        shape, axis = _unflatten(read_sample())
        if len(shape) > 1 and channel_axis == "auto":
            return shape, axis
    if is_undeclared and len(shape) == 2 and math.prod(shape) == n_values:
        return shape, _channel_axis_of_two(read_sample, shape)
    if is_undeclared and len(shape) == 3 and shape[0] <= 4 < shape[2]:
        raise ValueError(
            f"Samples of shape {shape} seem to have their channels first. Set "
            "channel_axis=0 if so, and otherwise channel_axis=-1."
        )
    return shape, resolve_channel_axis(channel_axis, shape, patch_size)


def _unflatten(sample: Any) -> tuple[Shape, int | None]:
    """Read flat rows as square images if they are, and otherwise as signals."""
    n_values = sample.shape[1]
    length = Correlations.of(sample).row_length()
    if length is None:
        return (n_values,), None
    if 0 < n_values - length**2 <= _MAX_EXTRA_COLUMNS:
        raise ValueError(
            f"The rows of X look like flattened images of {length} x {length}, but "
            f"have {n_values} values. Drop the other columns, such as an index or the "
            f"label. If they are signals, set image_shape={(n_values,)}."
        )
    if n_values % length:
        return (n_values,), None
    # A periodic signal has such correlations too, but no break at the end of each row.
    correlations = Correlations.of(sample, length)
    neighbours = correlations.at_lag(correlations.pixel_step)
    at_ends = neighbours[length - 1 :: length]
    within, across = neighbours.mean(), at_ends.mean()
    is_broken = across < max(_MAX_AT_ROW_ENDS * within, 1 - 2 * (1 - within))
    if not (is_broken and exceeds(neighbours, at_ends)):
        return (n_values,), None
    height = n_values // length
    if height == length:
        return (length, length), None
    if height == _COLOURS * length:
        return (_COLOURS, length, length), 0
    if length == _COLOURS * height:
        return (height, height, _COLOURS), -1
    raise ValueError(
        f"The rows of X look like flattened images, with {length} values in each of "
        f"{height} lines. Give their shape, such as image_shape={(height, length)}. If "
        f"they are signals, set image_shape={(n_values,)}."
    )


def _channel_axis_of_two(read_sample: Callable[[], Any], shape: Shape) -> int | None:
    """Tell grey images, which have no channel axis, from signals with channels."""
    short, long = sorted(shape)
    axis = -1 if shape[0] == long else 0
    is_elongated = long >= _ELONGATED * short
    if long < MIN_SIGNAL_LENGTH or short == long or short > _MAX_CHANNELS:
        return None
    if is_elongated and short < _MIN_IMAGE_SIDE:
        return axis
    sample = read_sample()
    along, across = (_neighbour_correlation(sample, shape, a) for a in (axis + 1, axis))
    if along >= 2 * MIN_CORRELATION and across < _MAX_ACROSS_CHANNELS * along:
        return axis
    if not is_elongated:
        return None
    raise ValueError(
        f"Samples of shape {shape} may be grey images, or signals with {short} "
        f"channels. Set channel_axis=None for images, or channel_axis={axis} for "
        "signals."
    )


def _neighbour_correlation(sample: Any, shape: Shape, axis: int) -> float:
    columns = np.moveaxis(np.arange(math.prod(shape)).reshape(shape), axis, -1)
    return float(Correlations.of(sample[:, columns.ravel()]).by_lag[1])
