"""skgated's estimators as steps of a model that skl2onnx converts.

For each, skl2onnx asks for a parser, which declares the outputs; a shape calculator,
which fixes their types once those of the inputs are known; and a converter, which
writes the nodes. It checks the names of their parameters.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from copy import copy
from dataclasses import replace
from numbers import Integral
from typing import Any, NoReturn

import skl2onnx
from onnx import TensorProto, TypeProto, helper
from skl2onnx.common import data_types
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.validation import check_is_fitted

from .._utils.pairs import pair_slices
from .._utils.pipelines import pipeline_steps, transforming_steps, without_passthrough
from ..preprocessing import PairTransformer
from . import wrappers
from .graph import ML_VERSIONS, Graph, Tensor
from .inputs import check_inputs, real_type
from .outputs import CLASSIFIER_OPTIONS, ClassifierOutputs, name_outputs
from .reading import read_rows
from .regression import OUTPUT_NAMES, mean_and_std
from .steps import CLASSIFIERS, REFUSED, REGRESSORS, TRANSFORMERS, refuse

_TENSOR_TYPES: dict[int, type] = {
    TensorProto.FLOAT: data_types.FloatTensorType,
    TensorProto.DOUBLE: data_types.DoubleTensorType,
    TensorProto.INT64: data_types.Int64TensorType,
    TensorProto.STRING: data_types.StringTensorType,
}
# The ids of the steps whose `transform` is wanted. skl2onnx does not tell a parser.
_TRANSFORMING: ContextVar[set[int]] = ContextVar("transforming")


def register() -> None:
    """Tell skl2onnx of every estimator in skgated."""

    def add(cls: type, parser: Any, shape: Any, convert: Any, **options: Any) -> None:
        skl2onnx.update_registered_converter(
            cls, _alias(cls), shape, convert, parser=parser, options=options or None
        )

    steps = _parse_classifier, _shape_classifier, _convert_classifier
    for cls in CLASSIFIERS:
        add(cls, *steps, **CLASSIFIER_OPTIONS)
    for regressor in REGRESSORS:
        add(
            regressor,
            _parse_regressor,
            _shape_regressor,
            _convert_regressor,
            return_std=[True, False],
        )
    add(ClassifierOutputs, None, _shape_outputs, _convert_outputs)
    for transformer in (TRANSFORMERS.keys() - CLASSIFIERS) | {_Features}:
        add(transformer, _parse_transformer, _shape_transformer, _convert_transformer)
    add(_Wrapped, _parse_wrapped, _shape_wrapped, _convert_wrapped)
    add(PairTransformer, _parse_pairs, _shape_halves, _convert_halves)
    for refused in REFUSED:
        skl2onnx.update_registered_parser(refused, _refuse)
    skl2onnx.update_registered_parser(FrozenEstimator, _parse_frozen)


def convert(estimator: Any, example: Any, own: dict, arguments: dict) -> Any:
    """Convert with skl2onnx. A classifier gets `own`, and no ZipMap unless asked."""
    register()
    estimator = without_passthrough(estimator)
    token = _TRANSFORMING.set({id(step) for step in transforming_steps(estimator)})
    try:
        return _convert(estimator, example, own, arguments)
    finally:
        _TRANSFORMING.reset(token)


def _convert(estimator: Any, example: Any, own: dict, arguments: dict) -> Any:
    given = arguments.get("options") or {}
    *steps, last = pipeline_steps(estimator) or [None]
    if isinstance(last, REGRESSORS):
        estimator = make_pipeline(*steps, last) if not given else estimator
        routed = _for_last_step(estimator, {"return_std": True} | own, given)
        return skl2onnx.to_onnx(estimator, example, **arguments | {"options": routed})
    if not is_classifier(estimator):
        return skl2onnx.to_onnx(estimator, example, **arguments)
    if wrappers.is_wrapper(last):
        named = {
            k.rpartition("__")[2]: v for k, v in given.items() if isinstance(k, str)
        }
        for key in type(last), id(estimator), id(last):
            named |= given.get(key, {})
        if unknown := named.keys() - CLASSIFIER_OPTIONS:
            raise ValueError(
                f"With a {type(last).__name__}, give the options {sorted(unknown)} by "
                "the class or the id of their step."
            )
        given = {k: v for k, v in given.items() if not isinstance(k, str)}
        model = _Wrapped(steps, ClassifierOutputs(last, **named | own))
        defaults = {"name": type(estimator).__name__}
        options = {"options": given | model.options()}
        return skl2onnx.to_onnx(model, example, **defaults | arguments | options)

    def convert_with(options: dict) -> Any:
        routed = _for_last_step(estimator, options, given)
        return skl2onnx.to_onnx(estimator, example, **arguments | {"options": routed})

    if "zipmap" not in repr([own, given]):
        with suppress(NameError):  # How skl2onnx says that a model lacks an option.
            return convert_with(own | {"zipmap": False})
    return convert_with(own)


def _for_last_step(model: Any, own: dict, given: dict) -> dict:
    """Add `own` to skl2onnx's options, whose keys are either all names or none.

    The step always gets an entry, or skl2onnx would hand it zipmap, which some refuse.
    """
    path: list[str] = []
    inherited: dict = {}
    while isinstance(model, Pipeline):
        inherited |= given.get(id(model), {})
        name, model = model.steps[-1]
        path.append(name)
    if any(isinstance(key, str) for key in given):
        entry: dict = {"__".join(path): {}} if path else {}
        return entry | given | {"__".join([*path, k]): v for k, v in own.items()}
    inherited |= given.get(type(model), {}) | given.get(id(model), {})
    return given | {id(model): inherited | own}


def _alias(cls: type) -> str:
    return f"Skgated{cls.__name__}"


def _tensors(variables: list[Any]) -> list[Tensor]:
    """Describe skl2onnx's variables in skgated's terms."""
    return [
        Tensor(
            variable.full_name,
            type(variable.type)([None]).to_onnx_type().tensor_type.elem_type,
            tuple(
                int(n) if isinstance(n, Integral) else None
                for n in variable.type.shape[1:]
            ),
            column=variable.raw_name,
        )
        for variable in variables
    ]


def _real(variables: list[Any]) -> type:
    return _TENSOR_TYPES[real_type(_tensors(variables))]


def _variable_type(declared: TypeProto) -> Any:
    """Turn an ONNX type of a classifier's output into skl2onnx's."""
    if declared.HasField("sequence_type"):
        key = _TENSOR_TYPES[declared.sequence_type.elem_type.map_type.key_type]([None])
        row = data_types.DictionaryType(key, data_types.FloatTensorType())
        return data_types.SequenceType(row)
    shape = [dim.dim_value or None for dim in declared.tensor_type.shape.dim]
    return _TENSOR_TYPES[declared.tensor_type.elem_type](shape)


@contextmanager
def _writing(scope: Any, container: Any) -> Iterator[Graph]:
    """Yield a graph, and then copy its nodes into skl2onnx's container."""
    graph = Graph(container.target_opset, scope.get_unique_variable_name)
    yield graph
    for tensor in graph.constants.values():
        content = list(tensor.string_data) or tensor  # It drops a tensor's strings.
        container.add_initializer(tensor.name, tensor.data_type, tensor.dims, content)
    for node in graph.nodes:
        container.add_node(
            node.op_type,
            list(node.input),
            list(node.output),
            op_domain=node.domain,
            op_version=ML_VERSIONS.get(node.op_type),
            name=scope.get_unique_operator_name(node.op_type),
            **{a.name: helper.get_attribute_value(a) for a in node.attribute},
        )


def _write(graph: Graph, value: str, variable: Any) -> None:
    """Give an skl2onnx variable a value, in the variable's type."""
    (tensor,) = _tensors([variable])
    graph("Cast", value, output=tensor.name, to=tensor.element_type)


def _declare(scope: Any, model: Any, inputs: list[Any], names: Sequence[str]) -> Any:
    """Declare the model's own operator, with outputs whose types are yet to be set."""
    check_is_fitted(model)
    operator = scope.declare_local_operator(_alias(type(model)), model)
    operator.inputs = inputs
    for name in names:
        variable = scope.declare_local_variable(name, _real(inputs)())
        operator.outputs.append(variable)
    return operator


def _parse_inner(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any) -> Any:
    """Parse a wrapped estimator, for which skl2onnx has no public function."""
    try:
        from skl2onnx._parse import _parse_sklearn
    except ImportError as error:
        raise ImportError(
            f"With skl2onnx {skl2onnx.__version__}, skgated cannot export a "
            "PairTransformer or FrozenEstimator beside other libraries' steps "
            f"({error}). Upgrade skgated, or install an earlier skl2onnx."
        ) from error
    return _parse_sklearn(scope, model, inputs, custom_parsers)


# Classifiers. Meta-estimators expect two outputs, so a second operator arranges them.


def _parse_classifier(
    scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None
) -> Any:
    check_is_fitted(model)
    if id(model) in _TRANSFORMING.get(()):
        return _parse_transformer(scope, _Features(model), inputs)
    form = ClassifierOutputs(model, **scope.get_options(model, {"zipmap": True}))
    plain = replace(form, zipmap=False, output_class_labels=False)
    real = real_type(_tensors(inputs))
    rearranged = form.zipmap or form.output_class_labels
    operators = [(model, plain), (form, form)] if rearranged else [(model, form)]
    for owner, outputs in operators:
        operator = scope.declare_local_operator(_alias(type(owner)), owner)
        operator.inputs = inputs
        for output in outputs.declare(real):
            is_inner = form.output_class_labels and outputs is plain
            name = f"inner_{output.name}" if is_inner else output.name
            variable = scope.declare_local_variable(name, _variable_type(output.type))
            operator.outputs.append(variable)
        inputs = list(operator.outputs)
    return inputs


def _plain_outputs(model: Any, *holders: Any) -> ClassifierOutputs:
    """Read the options from the scope or the container: meta-estimators use either."""
    options = [holder.get_options(model) for holder in holders]
    raw_scores, nocl = (any(o.get(k) for o in options) for k in ("raw_scores", "nocl"))
    return ClassifierOutputs(model, raw_scores=raw_scores, nocl=nocl)


def _shape_classifier(operator: Any) -> None:
    model, inputs = operator.raw_operator, _tensors(operator.inputs)
    check_inputs(model, inputs)
    declared = _plain_outputs(model, operator.scope_inst).declare(real_type(inputs))
    for variable, output in zip(operator.outputs, declared, strict=True):
        variable.type = _variable_type(output.type)
        variable.type.shape[0] = operator.inputs[0].get_first_dimension()


def _convert_classifier(scope: Any, operator: Any, container: Any) -> None:
    form = _plain_outputs(operator.raw_operator, scope, container)
    with _writing(scope, container) as graph:
        values = form.predict(graph, _tensors(operator.inputs), TensorProto.DOUBLE)
        for value, variable in zip(values, operator.outputs, strict=True):
            _write(graph, value, variable)


def _shape_outputs(operator: Any) -> None:
    declared = operator.raw_operator.declare(real_type(_tensors(operator.inputs)))
    for variable, output in zip(operator.outputs, declared, strict=True):
        variable.type = _variable_type(output.type)


def _convert_outputs(scope: Any, operator: Any, container: Any) -> None:
    with _writing(scope, container) as graph:
        values = operator.raw_operator.arrange(graph, *operator.input_full_names)
        name_outputs(graph, values, operator.output_full_names)


# Regressors. Meta-estimators expect one output, so the deviation is an option.


def _parse_regressor(
    scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None
) -> Any:
    with_std = scope.get_options(model, {"return_std": False})["return_std"]
    return _declare(scope, model, inputs, OUTPUT_NAMES[: 1 + with_std]).outputs


def _shape_regressor(operator: Any) -> None:
    check_inputs(operator.raw_operator, _tensors(inputs := operator.inputs))
    for variable in operator.outputs:
        variable.type = _real(inputs)([inputs[0].get_first_dimension(), 1])


def _convert_regressor(scope: Any, operator: Any, container: Any) -> None:
    inputs, outputs = _tensors(operator.inputs), operator.outputs
    with _writing(scope, container) as graph:
        values = mean_and_std(graph, operator.raw_operator, inputs, len(outputs) > 1)
        for value, variable in zip(values, outputs, strict=True):
            _write(graph, value, variable)


# Thresholds and calibration. skl2onnx ignores the first, and cannot give frames to the
# second, so a model that ends in one of them is converted under another class.


class _Wrapped:
    """Some steps and a wrapper. Each leaf ends in a copy, which has its own options."""

    def __init__(self, steps: list[Any], form: ClassifierOutputs) -> None:
        self.steps, self.form = steps, form
        self.leaves = [
            leaf._replace(steps=[*leaf.steps[:-1], copy(leaf.steps[-1])])
            for leaf in wrappers.leaves(form.classifier, form.raw_scores)
        ]

    def options(self) -> dict:
        return {
            id(steps[-1]): {"zipmap": False} | ({"raw_scores": True} if raw else {})
            for steps, raw in self.leaves
        }


def _parse_wrapped(
    scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None
) -> Any:
    def through(steps: list[Any], variables: list[Any]) -> list[Any]:
        for step in steps:  # Clusterers put a label before what their transform gives.
            variables = _parse_inner(scope, step, variables, custom_parsers)[-1:]
        return variables

    declared = model.form.declare(real_type(_tensors(inputs)))
    outputs = [
        scope.declare_local_variable(o.name, _variable_type(o.type)) for o in declared
    ]
    features = through(model.steps, inputs)
    matrices = [through(leaf.steps, features)[0] for leaf in model.leaves]
    operator = scope.declare_local_operator(_alias(_Wrapped), model)
    operator.inputs, operator.outputs = matrices, outputs
    return outputs


def _shape_wrapped(operator: Any) -> None:
    """Leave the outputs as the parser has declared them."""


def _convert_wrapped(scope: Any, operator: Any, container: Any) -> None:
    form, matrices = operator.raw_operator.form, iter(operator.input_full_names)
    real = (
        TensorProto.FLOAT
        if form.zipmap is True
        else _tensors(operator.outputs)[1].element_type
    )
    with _writing(scope, container) as graph:
        found = wrappers.predict(
            graph, form.classifier, matrices, form.raw_scores, real
        )
        values = form.arrange(graph, *form.name(graph, *found, real))
        name_outputs(graph, values, operator.output_full_names)


# Transformers.


class _Features(FrozenEstimator):
    """A classifier in a transformer's place. skl2onnx finds converters by class."""


def _parse_transformer(
    scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None
) -> Any:
    operator = _declare(scope, model, inputs, ["variable"])
    # A ColumnTransformer that follows needs the width already.
    operator.outputs[0].type.shape = [None, len(model.get_feature_names_out())]
    return operator.outputs


def _shape_transformer(operator: Any) -> None:
    model, inputs = operator.raw_operator, operator.inputs
    check_inputs(pipeline_steps(model)[0], _tensors(inputs))
    shape = [inputs[0].get_first_dimension(), len(model.get_feature_names_out())]
    operator.outputs[0].type = _real(inputs)(shape)


def _convert_transformer(scope: Any, operator: Any, container: Any) -> None:
    (model,) = pipeline_steps(operator.raw_operator)
    with _writing(scope, container) as graph:
        rows = read_rows(graph, model, _tensors(operator.inputs))
        _write(graph, TRANSFORMERS[type(model)](graph, model, rows), *operator.outputs)


# Pairs. Their own operator only splits the rows.


def _parse_pairs(
    scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None
) -> Any:
    check_is_fitted(model)
    split = _declare(
        scope, model, inputs, ["variable"] * len(pair_slices(model.n_features_in_))
    )
    _type_halves(split)
    x, y, *odd = split.outputs
    join = scope.declare_local_operator("SklearnConcat")
    for half in x, y:  # skl2onnx stores equal weights once.
        outputs = _parse_inner(scope, model.transformer_, [half], custom_parsers)
        # Clusterers put a label before what their transform gives.
        join.inputs.append(outputs[-1])
    join.inputs.extend(odd)
    joined = _real(inputs)([None, None])
    with suppress(AttributeError, ValueError):  # Not every transformer has names.
        joined.shape[1] = len(model.get_feature_names_out())
    join.outputs.append(scope.declare_local_variable("variable", joined))
    return join.outputs


def _type_halves(operator: Any) -> None:
    """Pass on text and int64, which encoders need, and make all else real."""
    inputs, kind = operator.inputs, _real(operator.inputs)
    for kept in data_types.StringTensorType, data_types.Int64TensorType:
        if all(isinstance(variable.type, kept) for variable in inputs):
            kind = kept
    parts = pair_slices(operator.raw_operator.n_features_in_)
    for variable, part in zip(operator.outputs, parts, strict=True):
        variable.type = kind([None, part.stop - part.start])


def _shape_halves(operator: Any) -> None:
    _type_halves(operator)
    text = isinstance(operator.outputs[0].type, data_types.StringTensorType)
    check_inputs(operator.raw_operator, _tensors(operator.inputs), numeric=not text)


def _convert_halves(scope: Any, operator: Any, container: Any) -> None:
    element_type = _tensors(operator.outputs)[0].element_type
    parts = pair_slices(operator.raw_operator.n_features_in_)
    with _writing(scope, container) as graph:
        rows = graph.read(_tensors(operator.inputs), element_type)
        for variable, part in zip(operator.outputs, parts, strict=True):
            _write(graph, graph.columns(rows, part), variable)


# The rest.


def _parse_frozen(
    scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None
) -> Any:
    scope.add_options(id(model.estimator), (scope.options or {}).get(id(model)))
    return _parse_inner(scope, model.estimator, inputs, custom_parsers)


def _refuse(
    scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None
) -> NoReturn:
    refuse(model)
