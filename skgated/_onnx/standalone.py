"""Export of skgated's own estimators, and pipelines of them, with onnx alone."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from onnx import ModelProto, TensorProto, defs, helper
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import check_is_fitted

from .._utils.pairs import pair_slices
from .._utils.pipelines import check_fitted, pipeline_steps
from ..preprocessing import PairTransformer
from . import wrappers
from .graph import ML_VERSIONS, Graph, Names, Tensor
from .inputs import check_inputs, real_type
from .outputs import ClassifierOutputs, name_outputs
from .reading import read_rows
from .regression import OUTPUT_NAMES, mean_and_std
from .steps import CLASSIFIERS, REFUSED, REGRESSORS, TRANSFORMERS, refuse

DEFAULT_OPSET = 21


def foreign_steps(estimator: Any, is_frame: bool) -> Iterator[Any]:
    """Yield the steps that only skl2onnx can convert, and refuse those it cannot."""
    for step in pipeline_steps(estimator):
        if isinstance(step, REFUSED):
            refuse(step)
        if type(step) is PairTransformer:
            check_is_fitted(step)
            yield from foreign_steps(step.transformer_, False)
        elif wrappers.is_wrapper(step):
            for leaf in wrappers.leaves(step):
                yield from foreign_steps(make_pipeline(*leaf.steps), is_frame)
        elif type(step) not in (*CLASSIFIERS, *REGRESSORS, *TRANSFORMERS):
            wrappers.check_holder(step, is_frame)
            yield step
        is_frame = False


def build_model(
    estimator: Any,
    example: Any,
    options: dict[str, Any],
    target_opset: Any = None,
    name: str | None = None,
) -> ModelProto:
    """Convert an estimator that has no foreign steps. `options` are its last's."""
    if isinstance(target_opset, dict):
        target_opset = target_opset.get("")
    opset = DEFAULT_OPSET if target_opset is None else target_opset
    if opset > (newest := defs.onnx_opset_version()):
        raise RuntimeError(
            f"target_opset is {opset}, but the installed onnx package knows opsets up "
            f"to {newest}. Lower it, or upgrade onnx."
        )
    steps, columns = pipeline_steps(estimator), _columns(example)
    real = real_type(columns)
    form = None
    if is_classifier(estimator):
        check_fitted(steps[-1])
        form = ClassifierOutputs(steps.pop(), **options)
    outputs = form.declare(real) if form else []
    if regressor := steps and type(steps[-1]) in REGRESSORS and steps.pop():
        names = OUTPUT_NAMES[: 1 + options.get("return_std", True)]
        outputs = [helper.make_tensor_value_info(n, real, [None, 1]) for n in names]

    new_name = Names([output.name for output in outputs] or ["variable"])
    graph = Graph(opset, new_name)
    inputs = [tensor._replace(name=new_name(tensor.name)) for tensor in columns]
    features = _transform(graph, steps, inputs)
    if form:
        values = form.arrange(graph, *_classify(graph, form, features, real))
    elif regressor:
        check_inputs(regressor, features)
        results = mean_and_std(graph, regressor, features, len(outputs) > 1)
        values = [graph("Cast", result, to=real) for result in results]
    else:
        values = [graph.read(features, real)]
        shape = [None, _width(features)]
        outputs = [helper.make_tensor_value_info("variable", real, shape)]
    name_outputs(graph, values, [output.name for output in outputs])

    declared = [
        helper.make_tensor_value_info(t.name, t.element_type, [None, *t.sample_shape])
        for t in inputs
    ]
    constants = list(graph.constants.values())
    name = name or type(estimator).__name__
    ml = max(ML_VERSIONS.get(node.op_type, 0) for node in graph.nodes)
    opsets = {"": opset, "ai.onnx.ml": ml} if ml else {"": opset}
    return helper.make_model_gen_version(
        helper.make_graph(graph.nodes, name, declared, outputs, constants),
        opset_imports=[helper.make_opsetid(*entry) for entry in opsets.items()],
        producer_name="skgated",
    )


def _classify(
    graph: Graph, form: ClassifierOutputs, inputs: list[Tensor], real: int
) -> tuple[str, str]:
    """Return the labels and the matrix of a gated classifier, or of its wrapper."""
    if not wrappers.is_wrapper(form.classifier):
        check_inputs(form.classifier, inputs)
        return form.predict(graph, inputs, real)
    matrices = []
    for (*steps, last), raw_scores in wrappers.leaves(form.classifier, form.raw_scores):
        leaf = ClassifierOutputs(last, raw_scores=raw_scores, nocl=True)
        features = _transform(graph, steps, inputs)
        matrices.append(_classify(graph, leaf, features, TensorProto.DOUBLE)[1])
    found = wrappers.predict(
        graph, form.classifier, iter(matrices), form.raw_scores, real
    )
    return form.name(graph, *found, real)


def _columns(example: Any) -> list[Tensor]:
    """Describe an array as one input, or a pandas data frame as one a column."""
    if not is_pandas_dataframe(example):
        return [Tensor("X", _element_type(example), example.shape[1:])]
    return [
        Tensor(name, _element_type(column.to_numpy()), (1,), column=name)
        for name, column in example.items()
    ]


def _element_type(values: np.ndarray) -> int:
    if values.dtype.kind not in "biuf":
        return TensorProto.STRING
    return helper.np_dtype_to_tensor_dtype(values.dtype)


def _width(tensors: list[Tensor]) -> int:
    return sum(int(np.prod(np.array(tensor.sample_shape))) for tensor in tensors)


def _transform(graph: Graph, steps: list[Any], inputs: list[Tensor]) -> list[Tensor]:
    """Apply transformers in turn. As in Python, each rounds to the input's type."""
    real = real_type(inputs)
    for step in steps:
        check_inputs(step, inputs)
        if type(step) is PairTransformer:
            inputs = _transform_pairs(graph, step, graph.read(inputs, real), real)
        elif type(step) in TRANSFORMERS:
            rows = TRANSFORMERS[type(step)](graph, step, read_rows(graph, step, inputs))
            width = len(step.get_feature_names_out())
            inputs = [Tensor(graph("Cast", rows, to=real), real, (width,))]
        else:
            raise ValueError(f"{type(step).__name__} must be a pipeline's last step.")
    return inputs


def _transform_pairs(graph: Graph, model: Any, rows: str, real: int) -> list[Tensor]:
    x, y, *odd = (
        Tensor(graph.columns(rows, part), real, (part.stop - part.start,))
        for part in pair_slices(model.n_features_in_)
    )
    steps = pipeline_steps(model.transformer_)
    return [*_transform(graph, steps, [x]), *_transform(graph, steps, [y]), *odd]
