"""The outputs of an exported classifier, under the options that skl2onnx defines."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper

from . import forward
from .graph import Graph, Tensor

CLASSIFIER_OPTIONS: dict[str, list[Any]] = {
    "zipmap": [True, False, "columns"],
    "raw_scores": [True, False],
    "nocl": [True, False],
    "output_class_labels": [True, False],
}


@dataclass(frozen=True, eq=False)
class ClassifierOutputs:
    """The form in which a classifier's labels and probabilities leave the graph."""

    classifier: Any
    zipmap: bool | str = False
    raw_scores: bool = False
    nocl: bool = False
    output_class_labels: bool = False

    def __post_init__(self) -> None:
        for name, allowed in CLASSIFIER_OPTIONS.items():
            if (value := getattr(self, name)) not in allowed:
                raise ValueError(f"{name} must be one of {allowed}, not {value!r}.")
        if self.zipmap and self.output_class_labels:
            raise RuntimeError(
                "output_class_labels=True cannot be combined with zipmap, whose output "
                "already names the classes. Leave one of them out."
            )

    @property
    def labels(self) -> np.ndarray:
        """The classes in one of ONNX's two types of label: text or int64."""
        classes = self.classifier.classes_
        if self.nocl:
            return np.arange(len(classes))
        labels = classes.tolist()
        if all(isinstance(label, str) for label in labels):
            return np.array(labels)
        if classes.dtype.kind in "biuf" and all(-(2**63) <= n < 2**63 for n in labels):
            return classes.astype(np.int64)
        raise ValueError(
            f"ONNX labels are strings or 64-bit integers, but the classes are "
            f"{classes!r}. Export with the option nocl=True, which gives positions in "
            "classes_."
        )

    def declare(self, real: int) -> list[ValueInfoProto]:
        """Return the names and types of the outputs, given the type of real numbers."""
        tensor, labels = helper.make_tensor_value_info, self.labels
        label_type = (
            TensorProto.STRING if labels.dtype.kind == "U" else TensorProto.INT64
        )
        label = tensor("output_label" if self.zipmap else "label", label_type, [None])
        if self.zipmap == "columns":
            classes = labels if self.nocl else self.classifier.classes_
            whole = classes.dtype.kind in "biu"
            names = [f"i{int(c)}" if whole else f"s{c}" for c in classes]
            return [label, *(tensor(name, real, [None]) for name in names)]
        if self.zipmap:
            number = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
            row = helper.make_map_type_proto(label_type, number)
            rows = helper.make_sequence_type_proto(row)
            return [label, helper.make_value_info("output_probability", rows)]
        outputs = [label, tensor("probabilities", real, [None, len(labels)])]
        if self.output_class_labels:
            outputs.append(tensor("class_labels", label_type, [len(labels)]))
        return outputs

    def predict(self, graph: Graph, inputs: list[Tensor], real: int) -> tuple[str, str]:
        """Return the predicted labels, and the matrix of probabilities or scores."""
        scores = forward.class_scores(graph, self.classifier, inputs)
        best = graph("ArgMax", scores, axis=1, keepdims=0)
        if self.raw_scores:
            matrix = forward.decisions(graph, self.classifier, scores)
        else:
            matrix = graph("Softmax", scores, axis=1)
        return self.name(graph, best, matrix, real)

    def name(self, graph: Graph, best: str, matrix: str, real: int) -> tuple[str, str]:
        """Turn positions into labels, and give the matrix the type `real`."""
        return graph("Gather", self.labels, best), graph("Cast", matrix, to=real)

    def arrange(self, graph: Graph, label: str, matrix: str) -> list[str]:
        """Turn the results of `predict` into the outputs that `declare` lists."""
        labels = self.labels
        if self.zipmap == "columns":
            columns = [graph("Gather", matrix, i, axis=1) for i in range(len(labels))]
            return [label, *columns]
        if self.zipmap:
            kind = "strings" if labels.dtype.kind == "U" else "int64s"
            keys: dict[str, Any] = {f"classlabels_{kind}": labels.tolist()}
            single = graph("Cast", matrix, to=TensorProto.FLOAT)  # All ZipMap takes.
            return [label, graph("ZipMap", single, domain="ai.onnx.ml", **keys)]
        if self.output_class_labels:
            return [label, matrix, graph("Identity", labels)]
        return [label, matrix]


def name_outputs(graph: Graph, values: list[str], names: list[str]) -> None:
    """Give values the names under which they leave the graph."""
    for value, name in zip(values, names, strict=True):
        # Identity cannot pass on ZipMap's dictionaries, so that node is renamed.
        zipped = [n for n in graph.nodes if n.op_type == "ZipMap" and value in n.output]
        if zipped:
            zipped[0].output[0] = name
        else:
            graph("Identity", value, output=name)
