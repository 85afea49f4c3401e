"""Writing ONNX nodes as expressions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

# From here on, axes are inputs of ReduceSum and Unsqueeze, and Softmax takes one axis.
OLDEST_OPSET = 13


class Graph:
    """Adds nodes to an skl2onnx container. A value is the name of a tensor.

    Arithmetic is in float64 whatever comes in. Class scores are large and nearly
    equal, and raw columns may be far from zero: float32 would lose both differences.
    """

    def __init__(self, scope: Any, container: Any) -> None:
        if container.target_opset < OLDEST_OPSET:
            raise ValueError(
                f"skgated's models need ONNX opset {OLDEST_OPSET} or later, but "
                f"target_opset is {container.target_opset}. Raise it, or leave it out."
            )
        self._scope, self._container = scope, container

    def __call__(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Apply the ONNX operator `kind` to values, arrays, numbers or lists."""
        names = [a if isinstance(a, str) else self._constant(a) for a in inputs]
        output = self._scope.get_unique_variable_name(kind.lower())
        self._add_node(kind, names, output, **attributes)
        return output

    def read(self, variables: Sequence[Any], to: int = TensorProto.DOUBLE) -> str:
        """Return flat rows of the type `to`, from a matrix, a stack or columns."""
        parts = [self("Cast", variable.full_name, to=to) for variable in variables]
        return self.join([self("Flatten", part, axis=1) for part in parts])

    def write(self, value: str, variable: Any) -> None:
        """Give an skl2onnx variable a value, in the variable's type."""
        self._add_node("Cast", [value], variable.full_name, to=element_type(variable))

    def join(self, parts: Sequence[str]) -> str:
        """Put matrices side by side."""
        return parts[0] if len(parts) == 1 else self("Concat", *parts, axis=1)

    def columns(self, rows: str, start: int, stop: int) -> str:
        """Return ``rows[:, start:stop]``."""
        return self("Slice", rows, [start], [stop], [1])

    def _add_node(
        self, kind: str, inputs: list[str], output: str, **attributes: Any
    ) -> None:
        name = self._scope.get_unique_operator_name(kind)
        self._container.add_node(kind, inputs, output, name=name, **attributes)

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        if array.dtype.kind != "f":
            return self._initializer(array)
        with np.errstate(over="ignore"):
            single = array.astype(np.float32)
        # Most weights were trained in float32, and so take half the room in the file.
        if np.array_equal(single, array):
            return self("Cast", self._initializer(single), to=TensorProto.DOUBLE)
        return self._initializer(array)

    def _initializer(self, array: np.ndarray) -> str:
        name = self._scope.get_unique_variable_name("constant")
        if array.dtype.kind == "U":
            text = [item.encode() for item in array.ravel().tolist()]
            self._container.add_initializer(name, TensorProto.STRING, array.shape, text)
        else:
            tensor = numpy_helper.from_array(array)
            self._container.add_initializer(name, tensor.data_type, array.shape, tensor)
        return name


def element_type(variable: Any) -> int:
    """Return ONNX's code for the type of an skl2onnx variable's entries."""
    return type(variable.type)([None]).to_onnx_type().tensor_type.elem_type
