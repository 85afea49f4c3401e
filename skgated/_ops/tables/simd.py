"""Sums of the short rows of matrices, in explicit vector instructions.

LLVM vectorises a loop for long runs: on a row of 48 numbers, its checks for overlap
and its remainder take longer than the arithmetic. Nothing here checks bounds.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

from ..._utils.arrays import Array
from ..jit import inlined

# LLVM splits a vector that is wider than the processor's registers.
_LANES = 8


@inlined
def add_scaled(target: Array, i: int, scale: Any, source: Array, j: int) -> None:
    """Add `scale` times row j of `source` to row i of `target`."""
    n = target.shape[1]
    for block in range(n // _LANES):
        _add_lanes((target, i), (scale, (source, j)), _LANES * block)
    for f in range(n - n % _LANES, n):
        target[i, f] += scale * source[j, f]


@inlined
def add_two(target: Array, i: int, a: Any, b: Any, source: Array, j: int) -> None:
    """Add `a` times row j of `source`, and `b` times its next row, to row i."""
    n = target.shape[1]
    for block in range(n // _LANES):
        _add_lanes((target, i), (a, (source, j), b, (source, j + 1)), _LANES * block)
    for f in range(n - n % _LANES, n):
        target[i, f] += a * source[j, f] + b * source[j + 1, f]


@inlined
def add_product(
    target: Array, i: int, left: Array, j: int, right: Array, k: int
) -> None:
    """Add row j of `left` times row k of `right` to row i of `target`."""
    n = target.shape[1]
    for block in range(n // _LANES):
        _add_lanes((target, i), ((left, j), (right, k)), _LANES * block)
    for f in range(n - n % _LANES, n):
        target[i, f] += left[j, f] * right[k, f]


def _type_lanes(typing_context: Any, target: Any, factors: Any, start: Any) -> Any:
    """Add the product of each two factors to `target`, on the lanes from `start` on.

    An operand is a matrix in row-major order with the number of a row, or a scalar.
    """
    dtype, scalars = target[0].dtype, numba.types.real_domain
    matrices = [kind[0] for kind in (target, *factors) if kind not in scalars]
    if any(matrix.layout != "C" or matrix.dtype != dtype for matrix in matrices):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(context.get_value_type(dtype), _LANES)

        def address(kind: Any, operand: Any) -> Any:
            array, row = (builder.extract_value(operand, i) for i in range(2))
            matrix = context.make_array(kind[0])(context, builder, array)
            row = context.cast(builder, row, kind[1], numba.intp)
            offset = builder.mul(row, builder.extract_value(matrix.shape, 1))
            element = builder.gep(matrix.data, [builder.add(offset, args[2])])
            return builder.bitcast(element, vector.as_pointer())

        def load(kind: Any, operand: Any) -> Any:
            if kind not in scalars:
                return builder.load(address(kind, operand), align=1)
            scalar = context.cast(builder, operand, kind, dtype)
            zeros = ir.VectorType(ir.IntType(32), _LANES)(None)
            first = builder.insert_element(vector(None), scalar, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, zeros)

        total = load(target, args[0])
        loaded = [
            load(k, builder.extract_value(args[1], i)) for i, k in enumerate(factors)
        ]
        for left, right in zip(loaded[::2], loaded[1::2], strict=True):
            product = builder.fmul(left, right, flags=["contract"])
            total = builder.fadd(total, product, flags=["contract"])
        builder.store(total, address(target, args[0]), align=1)
        return context.get_dummy_value()

    return numba.void(target, factors, numba.intp), generate


_add_lanes: Any = intrinsic(_type_lanes)
