"""Elementary functions as series, which Numba can vectorise, unlike libm."""

import math
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic, overload
from numpy.polynomial import Chebyshev, Polynomial

from .jit import OPTIONS, inlined

_LOG2_E = np.float32(1 / math.log(2))
_LN_2 = math.log(2)
_ONE, _TWO = np.float32(1), np.float32(2)
# Degree 6 gives 2**x to 3e-9 for |x| <= 1/2.
_EXP2 = Chebyshev.interpolate(np.exp2, 6, [-0.5, 0.5]).convert(kind=Polynomial).coef
# All series below are in the square of the argument, with the highest power first.
_EXP2_EVEN, _EXP2_ODD = (tuple(_EXP2[i::2][::-1].astype(np.float32)) for i in (0, 1))
# The Taylor series of 2**x gives it to 2e-16 there.
_TAYLOR = [_LN_2**n / math.factorial(n) for n in range(13)]
_TAYLOR_EVEN, _TAYLOR_ODD = (tuple(_TAYLOR[i::2][::-1]) for i in (0, 1))
_SIN = tuple(np.float32((-1) ** n / math.factorial(2 * n + 1)) for n in range(6))[::-1]
_COS = tuple(np.float32((-1) ** n / math.factorial(2 * n)) for n in range(7))[::-1]
_ATANH = tuple(np.float32(1 / (2 * n + 1)) for n in range(5))[::-1]
_ROOT_HALF_BITS = int(np.float32(0.5**0.5).view(np.int32))
# exp(-40) is negligible next to 1, yet products with it avoid slow denormals.
_CUTOFF = np.float32(40)
_DOUBLE_CUTOFF = 600.0


def _bitcast(source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(target))

    return intrinsic(lambda typing_context, value: (target(source), generate))


_float_from_bits = _bitcast(numba.int32, numba.float32)
_double_from_bits = _bitcast(numba.int64, numba.float64)
_bits_of_float = _bitcast(numba.float32, numba.int32)


@inlined
def _polynomial(coefficients: Any, x: Any) -> Any:
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


@inlined
def log(x: Any) -> Any:
    """Return the logarithm of a positive float32 that is not denormal."""
    bits = _bits_of_float(x)
    exponent = np.int32(bits - _ROOT_HALF_BITS) >> 23
    mantissa = _float_from_bits(np.int32(bits - (exponent << 23)))  # In [1/√2, √2).
    ratio = (mantissa - _ONE) / (mantissa + _ONE)
    atanh = ratio * _polynomial(_ATANH, ratio * ratio)
    return np.float32(np.int32(exponent)) * np.float32(_LN_2) + _TWO * atanh


@inlined
def cos_sin_pi(x: Any) -> tuple[Any, Any]:
    """Return the cosine and sine of pi times a float32 between -1 and 1."""
    half = x * np.float32(math.pi / 2)  # Half the angle needs fewer terms.
    cos, sin = _polynomial(_COS, half * half), half * _polynomial(_SIN, half * half)
    return cos * cos - sin * sin, _TWO * sin * cos


def exp_tail(z: Any) -> Any:
    """Return exp(-|z|) in the precision of `z`."""
    return math.exp(-abs(z))


def _exp_tail_float32(z: Any) -> Any:
    """Split the exponential into a power of two and a polynomial."""
    t = -_LOG2_E * (_CUTOFF if abs(z) > _CUTOFF else abs(z))
    exponent = np.rint(t)
    rest = t - exponent
    # Two short chains of multiplications run faster than one long one.
    square = rest * rest
    series = _polynomial(_EXP2_EVEN, square) + rest * _polynomial(_EXP2_ODD, square)
    return series * _float_from_bits(np.int32((np.int32(exponent) + 127) << 23))


def _exp_tail_float64(z: Any) -> Any:
    t = (-1 / _LN_2) * (_DOUBLE_CUTOFF if abs(z) > _DOUBLE_CUTOFF else abs(z))
    exponent = np.rint(t)
    rest = t - exponent
    square = rest * rest
    series = _polynomial(_TAYLOR_EVEN, square) + rest * _polynomial(_TAYLOR_ODD, square)
    return series * _double_from_bits((np.int64(np.int32(exponent)) + 1023) << 52)


@overload(exp_tail, jit_options=OPTIONS)
def _choose_exp_tail(z: Any) -> Any:
    return _exp_tail_float32 if z == numba.float32 else _exp_tail_float64
