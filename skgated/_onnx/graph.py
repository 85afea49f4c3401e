"""Writing ONNX nodes as expressions."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

# From here on, axes are inputs of ReduceSum and Unsqueeze, and Softmax takes one axis.
OLDEST_OPSET = 13
# The version of the domain ai.onnx.ml that each of its operators needs.
ML_VERSIONS = {"ZipMap": 1, "LabelEncoder": 2}


class Tensor(NamedTuple):
    """A batch in a graph. `column` is the user's name for it, if it is one column."""

    name: str
    element_type: int
    sample_shape: tuple[int | None, ...]
    column: str | None = None


class Names:
    """Makes unique identifiers, the same that skl2onnx makes of column names."""

    def __init__(self, reserved: Sequence[str] = ()) -> None:
        self._used, self._counts = set(reserved), Counter[str]()

    def __call__(self, stem: str) -> str:
        """Return `stem` as an identifier, with a number if it is taken."""
        name = stem = re.sub(r"^(?=[0-9])|[^\w+]", "_", stem)
        while name in self._used:
            self._counts[stem] += 1
            name = f"{stem}{self._counts[stem]}"
        self._used.add(name)
        return name


class Graph:
    """Collects nodes and constants. A value is the name of a tensor.

    Arithmetic is in float64 whatever comes in. Class scores are large and nearly
    equal, and raw columns may be far from zero: float32 would lose both differences.
    """

    def __init__(self, opset: int, new_name: Callable[[str], str]) -> None:
        if opset < OLDEST_OPSET:
            raise ValueError(
                f"skgated's models need ONNX opset {OLDEST_OPSET} or later, but "
                f"target_opset is {opset}. Raise it, or leave it out."
            )
        self.opset = opset
        self.nodes: list[NodeProto] = []
        self.constants: dict[bytes, TensorProto] = {}  # By content, to store each once.
        self._new_name = new_name

    def __call__(
        self, kind: str, *inputs: Any, output: str | None = None, **attributes: Any
    ) -> str:
        """Apply the ONNX operator `kind` to values, arrays, numbers or lists."""
        names = [a if isinstance(a, str) else self._constant(a) for a in inputs]
        output = output or self._new_name(f"{kind}_output")
        node = helper.make_node(
            kind, names, [output], self._new_name(kind), **attributes
        )
        self.nodes.append(node)
        return output

    def read(self, tensors: Sequence[Tensor], to: int = TensorProto.DOUBLE) -> str:
        """Return flat rows of the type `to`, from a matrix, a stack or columns."""
        parts = [self("Cast", tensor.name, to=to) for tensor in tensors]
        return self.join([self("Flatten", part, axis=1) for part in parts])

    def join(self, parts: Sequence[str]) -> str:
        """Put matrices side by side."""
        return parts[0] if len(parts) == 1 else self("Concat", *parts, axis=1)

    def columns(self, rows: str, part: slice) -> str:
        """Return ``rows[:, part]``, for a slice with a start and a stop."""
        return self("Slice", rows, [part.start], [part.stop], [1])

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        if array.dtype.kind != "f":
            return self._initializer(array)
        with np.errstate(over="ignore"):
            single = array.astype(np.float32)
        # Most weights were trained in float32, and so take half the room in the file.
        if np.array_equal(single, array, equal_nan=True):
            return self("Cast", self._initializer(single), to=TensorProto.DOUBLE)
        return self._initializer(array)

    def _initializer(self, array: np.ndarray) -> str:
        is_text = array.dtype.kind == "U"
        tensor = numpy_helper.from_array(array.astype(object) if is_text else array)
        content = tensor.SerializeToString()
        if content not in self.constants:
            tensor.name = self._new_name("constant")
            self.constants[content] = tensor
        return self.constants[content].name
