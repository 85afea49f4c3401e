"""Pairs of random dot images, the second a shifted copy of the first."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state, gen_batches

from skgated._utils.memory import check_memory
from skgated._utils.sklearn_compat import Interval, validate_params

# Pixels made at a time, which bounds the temporary memory.
_CHUNK_SIZE = 2**18


@validate_params(
    {
        "n_samples": [Interval(Integral, 1, None, closed="left")],
        "size": [Interval(Integral, 1, None, closed="left")],
        "density": [Interval(Real, 0, 1, closed="both")],
        "max_shift": [Interval(Integral, 0, None, closed="left")],
        "return_transformation": ["boolean"],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=True,
)
def make_shifted_dots(
    n_samples: int,
    *,
    size: int = 13,
    density: float = 0.1,
    max_shift: int = 1,
    return_transformation: bool = False,
    random_state: Any = None,
) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
    """Generate pairs of random dot images that differ by a cyclic shift.

    Neither image alone says anything about the shift, so a model that finds it has
    learned how the two are related.

    Parameters
    ----------
    n_samples : int
        Number of pairs.

    size : int, default=13
        Height and width of the images.

    density : float, default=0.1
        Probability that a pixel is 1.

    max_shift : int, default=1
        Shifts are uniform on ``-max_shift, ..., max_shift`` along each axis. It must
        be less than ``size / 2``, so that all shifts differ.

    return_transformation : bool, default=False
        Whether to return the shifts too.

    random_state : int, RandomState instance or None, default=None
        Pass an int for reproducible output.

    Returns
    -------
    pairs : ndarray of shape (n_samples, 2 * size * size), dtype float32
        Rows ``[x | y]`` of zeros and ones.

    shifts : ndarray of shape (n_samples, 2), dtype int
        Pixels down and to the right: ``y = np.roll(x, shift, axis=(0, 1))``. Only
        returned if `return_transformation` is True.

    Examples
    --------
    >>> import numpy as np
    >>> from skgated.datasets import make_shifted_dots
    >>> pairs, shifts = make_shifted_dots(5, return_transformation=True, random_state=0)
    >>> x, y = pairs[0].reshape(2, 13, 13)
    >>> np.array_equal(y, np.roll(x, shifts[0], axis=(0, 1)))
    True
    """
    if 2 * max_shift >= size:
        raise ValueError(
            f"With max_shift={max_shift} and size={size}, different cyclic shifts give "
            f"the same image. Lower max_shift to {(size - 1) // 2}, or raise size."
        )
    check_memory(8.0 * n_samples * size**2, what="The pairs", remedy="Lower n_samples.")
    rng = check_random_state(random_state)
    shifts = rng.randint(-max_shift, max_shift + 1, (n_samples, 2))

    pairs = np.empty((n_samples, 2, size, size), np.float32)
    for chunk in gen_batches(n_samples, max(1, _CHUNK_SIZE // size**2)):
        x, y = pairs[chunk, 0], pairs[chunk, 1]
        x[:] = rng.random_sample(x.shape) < density
        rows, columns = (np.arange(size) - shifts[chunk].T[:, :, None]) % size
        y[:] = x[np.arange(len(x))[:, None, None], rows[:, :, None], columns[:, None]]

    X = pairs.reshape(n_samples, -1)
    return (X, shifts) if return_transformation else X
