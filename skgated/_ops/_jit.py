"""How kernels are compiled, and an exponential that the compiler can vectorise."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic, overload

# Reordering sums lets loops vectorise. The flags that assume away NaN and infinity
# stay off, so that divergence shows. Kernels are serial: a second pool of threads
# would fight BLAS's.
_OPTIONS: Any = {
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "nogil": True,
}

_LOG2_E = np.float32(1 / math.log(2))
_LN_2 = math.log(2)
_TAYLOR = tuple(np.float32(1 / math.factorial(n)) for n in range(7, -1, -1))
# exp(-40) is nothing beside 1, yet products with it stay clear of slow denormals.
_CUTOFF = np.float32(40)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use, and cache it if any folder can be written."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return numba.njit(**_OPTIONS)(function)


def _type_bitcast(typing_context: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(numba.float32))

    return numba.float32(numba.int32), generate


_float_from_bits: Any = intrinsic(_type_bitcast)


def exp_tail(z: Any) -> Any:
    """Return exp(-|z|) in the precision of `z`."""
    return math.exp(-abs(z))


def _exp_tail_float32(z: Any) -> Any:
    """Split exp(t) into a power of two and a polynomial: libm's call is scalar."""
    t = -_CUTOFF if abs(z) > _CUTOFF else -abs(z)
    power = np.rint(t * _LOG2_E)
    rest = t - power * np.float32(_LN_2)
    series = np.float32(0)
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    return series * _float_from_bits(np.int32((np.int32(power) + 127) << 23))


@overload(exp_tail, jit_options=_OPTIONS)
def _choose_exp_tail(z: Any) -> Any:
    return _exp_tail_float32 if z == numba.float32 else exp_tail
