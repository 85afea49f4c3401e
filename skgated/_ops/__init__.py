"""The few fused operations that sit between matrix products.

`plain` states each operation for any array namespace. `compiled` repeats it for
NumPy arrays in one pass over memory, and is tested against `plain`. The names
exported here choose between the two.
"""

import os
from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from types import ModuleType
from typing import Any, TypeVar, cast

import numpy as np

from .._utils.parallel import run_to_completion
from .._utils.warnings import warn
from . import plain

_Operation = TypeVar("_Operation", bound=Callable[..., Any])


@cache
def _numpy_backend() -> ModuleType:
    """Import Numba on first use, so that importing skgated stays quick."""
    # glibc returns freed memory to the system, and faults it in again at every step,
    # until it has once freed a block of that size. It adapts to blocks under 32 MiB.
    np.empty(31 * 2**20, np.uint8)
    try:
        return run_to_completion(_import_backend)
    except Exception as error:
        warn(
            "skgated cannot load its compiled kernels, and uses slower NumPy code. The "
            f"cause is {type(error).__name__}: {error}. Upgrade or reinstall Numba, or "
            "set NUMBA_DISABLE_JIT=1 to do without it and this warning.",
            RuntimeWarning,
        )
        return plain


def _import_backend() -> ModuleType:
    # The kernels cannot run in the interpreter.
    disabled = os.environ.get("NUMBA_DISABLE_JIT") == "1"
    if disabled or import_module("numba").config.DISABLE_JIT:
        return plain
    return import_module(".compiled", __name__)


def is_compiled() -> bool:
    """Tell whether the kernels can be used."""
    return _numpy_backend() is not plain


def _fused(operation: _Operation) -> _Operation:
    @wraps(operation)
    def dispatch(array: Any, *args: Any) -> Any:
        backend = _numpy_backend() if isinstance(array, np.ndarray) else plain
        return getattr(backend, operation.__name__)(array, *args)

    return cast(_Operation, dispatch)


adam_step = _fused(plain.adam_step)
add_columns = _fused(plain.add_columns)
add_products_by_row = _fused(plain.add_products_by_row)
add_rows = _fused(plain.add_rows)
bin_positions = _fused(plain.bin_positions)
box_muller = _fused(plain.box_muller)
column_sums = _fused(plain.column_sums)
equalize_lengths = _fused(plain.equalize_lengths)
lazy_adam_step = _fused(plain.lazy_adam_step)
limit = _fused(plain.limit)
mask = _fused(plain.mask)
momentum_step = _fused(plain.momentum_step)
multiply_add = _fused(plain.multiply_add)
outer_by_class = _fused(plain.outer_by_class)
product_by_class = _fused(plain.product_by_class)
rescale = _fused(plain.rescale)
select_entries = _fused(plain.select_entries)
softplus_sum = _fused(plain.softplus_sum)
sigmoid = _fused(plain.sigmoid)
split_gain_gradient = _fused(plain.split_gain_gradient)
split_product_gradient = _fused(plain.split_product_gradient)
sum_outer_products = _fused(plain.sum_outer_products)
take_entries = _fused(plain.take_entries)
thin_residuals = _fused(plain.thin_residuals)
