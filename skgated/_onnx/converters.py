"""What skl2onnx asks of a model: a parser, a shape calculator and a converter.

The parser declares the outputs, the calculator fixes their types once those of the
inputs are known, and the converter writes the nodes. skl2onnx checks the names of their
parameters. All use of its private functions is in this module.
"""

from contextlib import suppress
from typing import Any, NoReturn

import numpy as np
from skl2onnx import _parse, update_registered_converter, update_registered_parser
from skl2onnx.common._registration import get_converter
from skl2onnx.common.data_types import (
    FloatTensorType,
    Int64TensorType,
    StringTensorType,
)
from skl2onnx.common.utils_sklearn import _process_options
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._classifier import GatedSoftmaxClassifier
from .._convolutional import ConvolutionalGatedSoftmaxClassifier
from .._mean_covariance import MeanCovarianceAutoencoder
from .._relational import RelationalAutoencoder
from ..feature_extraction import BagOfWarps, PatchEncoder
from ..preprocessing import ContrastNormalizer, PairTransformer
from . import forward
from .graph import Graph, element_type
from .inputs import check_inputs, real_type

CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "raw_scores": [True, False],
    "nocl": [True, False],
    "output_class_labels": [True, False],
}
_TRANSFORMS = {
    RelationalAutoencoder: forward.mapping_units,
    MeanCovarianceAutoencoder: forward.mean_covariance_units,
    ContrastNormalizer: forward.normalized_rows,
}


def register() -> None:
    """Tell skl2onnx of every estimator in skgated."""

    def add(cls: type, parser: Any, shape: Any, convert: Any, **options: Any) -> None:
        update_registered_converter(
            cls, _alias(cls), shape, convert, parser=parser, options=options or None
        )

    steps = _parse_classifier, _shape_classifier, _convert_classifier
    add(GatedSoftmaxClassifier, *steps, **CLASSIFIER_OPTIONS)
    add(ConvolutionalGatedSoftmaxClassifier, *steps, **CLASSIFIER_OPTIONS)
    for cls in _TRANSFORMS:
        add(cls, _parse_transformer, _shape_transformer, _convert_transformer)
    add(PairTransformer, _parse_pairs, _shape_halves, _convert_halves)
    for cls in PatchEncoder, BagOfWarps:
        update_registered_parser(cls, _refuse)
    # Pre-trained steps come frozen. Any support that skl2onnx has for that goes first.
    known = _parse.sklearn_parsers_map
    if not (
        FrozenEstimator in known or _parse._get_sklearn_operator_name(FrozenEstimator)
    ):
        update_registered_parser(FrozenEstimator, _parse_frozen)


def route_options(classifier: Any, own: dict, given: dict | None) -> dict:
    """Add `own` to skl2onnx's options, for the last step, with no ZipMap unless asked.

    Left to itself, skl2onnx hands zipmap even to steps that refuse it, like LinearSVC.
    """
    routed = _process_options(classifier, given) or {}
    routed = {key: value for key, value in routed.items() if not isinstance(key, str)}
    options: dict[str, Any] = {}
    while isinstance(classifier, Pipeline):
        options |= routed.get(id(classifier), {})
        classifier = classifier.steps[-1][1]
    options |= routed.get(type(classifier), {}) | routed.get(id(classifier), {}) | own
    alias = _parse._get_sklearn_operator_name(type(classifier))
    allowed = get_converter(alias).get_allowed_options() if alias else "passthrough"
    if allowed == "passthrough" or "zipmap" in (allowed or ()):
        options.setdefault("zipmap", False)
    return routed | {id(classifier): options}


def _alias(cls: type) -> str:
    return f"Skgated{cls.__name__}"


def _declare(scope: Any, model: Any, inputs: list[Any], n_outputs: int) -> Any:
    """Declare the model's own operator, with outputs whose types are yet to be set."""
    check_is_fitted(model)
    operator = scope.declare_local_operator(_alias(type(model)), model)
    operator.inputs = inputs
    for _ in range(n_outputs):
        variable = scope.declare_local_variable("variable", real_type(inputs)())
        operator.outputs.append(variable)
    return operator


# Classifiers.


def _parse_classifier(
    scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None
) -> Any:
    check_is_fitted(model)
    _labels(scope, model)  # Refuse odd labels before skl2onnx trips over them.
    options = scope.get_options(model, {"zipmap": True, "output_class_labels": False})
    if options["zipmap"] is not True or options["output_class_labels"]:
        return _parse._parse_sklearn_classifier(scope, model, inputs, custom_parsers)
    # ZipMap takes float32 alone.
    label, proba = _parse._parse_sklearn_simple_model(scope, model, inputs)
    single = FloatTensorType([None, len(model.classes_)])
    cast = scope.declare_local_operator("SklearnCast")
    cast.inputs.append(proba)
    cast.outputs.append(scope.declare_local_variable("float_probabilities", single))
    return _parse._apply_zipmap(True, scope, model, single, [label, *cast.outputs])


def _labels(scope: Any, model: Any) -> np.ndarray:
    """Return the classes in one of ONNX's two types of label: text or int64."""
    classes = model.classes_
    if scope.get_options(model, {"nocl": False})["nocl"]:
        return np.arange(len(classes))
    labels = classes.tolist()
    if all(isinstance(label, str) for label in labels):
        return np.array(labels)
    if classes.dtype.kind in "biuf" and all(-(2**63) <= n < 2**63 for n in labels):
        return classes.astype(np.int64)
    raise ValueError(
        f"ONNX labels are strings or 64-bit integers, but the classes are {classes!r}. "
        "Export with the option nocl=True, which gives positions in classes_."
    )


def _shape_classifier(operator: Any) -> None:
    model, inputs = operator.raw_operator, operator.inputs
    check_inputs(model, inputs)
    labels, n_rows = (
        _labels(operator.scope_inst, model),
        inputs[0].get_first_dimension(),
    )
    label_type = StringTensorType if labels.dtype.kind == "U" else Int64TensorType
    operator.outputs[0].type = label_type([n_rows])
    operator.outputs[1].type = real_type(inputs)([n_rows, len(labels)])


def _convert_classifier(scope: Any, operator: Any, container: Any) -> None:
    graph, model = Graph(scope, container), operator.raw_operator
    scores = forward.class_scores(graph, model, graph.read(operator.inputs))
    best = graph("ArgMax", scores, axis=1, keepdims=0)
    graph.write(graph("Gather", _labels(scope, model), best), operator.outputs[0])
    # Meta-estimators set the option in either place.
    if any(s.get_options(model).get("raw_scores") for s in (scope, container)):
        graph.write(forward.decisions(graph, model, scores), operator.outputs[1])
    else:
        graph.write(graph("Softmax", scores, axis=1), operator.outputs[1])


# Autoencoders and the contrast normaliser.


def _parse_transformer(
    scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None
) -> Any:
    operator = _declare(scope, model, inputs, 1)
    # A ColumnTransformer that follows needs the width already.
    operator.outputs[0].type.shape = [None, len(model.get_feature_names_out())]
    return operator.outputs


def _shape_transformer(operator: Any) -> None:
    model, inputs = operator.raw_operator, operator.inputs
    check_inputs(model, inputs)
    shape = [inputs[0].get_first_dimension(), len(model.get_feature_names_out())]
    operator.outputs[0].type = real_type(inputs)(shape)


def _convert_transformer(scope: Any, operator: Any, container: Any) -> None:
    graph, model = Graph(scope, container), operator.raw_operator
    rows = _TRANSFORMS[type(model)](graph, model, graph.read(operator.inputs))
    graph.write(rows, operator.outputs[0])


# Pairs. Their own operator only splits the rows.


def _parse_pairs(
    scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None
) -> Any:
    check_is_fitted(model)
    split = _declare(scope, model, inputs, len(_part_widths(model)))
    _type_halves(split)
    x, y, *odd = split.outputs
    join = scope.declare_local_operator("SklearnConcat")
    for half in x, y:  # skl2onnx stores equal weights once.
        outputs = _parse._parse_sklearn(
            scope, model.transformer_, [half], custom_parsers
        )
        # Clusterers put a label before what their transform gives.
        join.inputs.append(outputs[-1])
    join.inputs.extend(odd)
    joined = real_type(inputs)([None, None])
    with suppress(AttributeError, ValueError):  # Not every transformer has names.
        joined.shape[1] = len(model.get_feature_names_out())
    join.outputs.append(scope.declare_local_variable("variable", joined))
    return join.outputs


def _part_widths(model: Any) -> list[int]:
    half, odd = divmod(model.n_features_in_, 2)
    return [half, half, 1] if odd else [half, half]


def _type_halves(operator: Any) -> None:
    """Pass on text and int64, which encoders need, and make all else real."""
    inputs, kind = operator.inputs, real_type(operator.inputs)
    for kept in StringTensorType, Int64TensorType:
        if all(isinstance(variable.type, kept) for variable in inputs):
            kind = kept
    widths = _part_widths(operator.raw_operator)
    for part, width in zip(operator.outputs, widths, strict=True):
        part.type = kind([None, width])


def _shape_halves(operator: Any) -> None:
    _type_halves(operator)
    text = isinstance(operator.outputs[0].type, StringTensorType)
    check_inputs(operator.raw_operator, operator.inputs, numeric=not text)


def _convert_halves(scope: Any, operator: Any, container: Any) -> None:
    graph, start = Graph(scope, container), 0
    rows = graph.read(operator.inputs, element_type(operator.outputs[0]))
    for part in operator.outputs:
        stop = start + part.type.shape[1]
        graph.write(graph.columns(rows, start, stop), part)
        start = stop


# The rest.


def _parse_frozen(
    scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None
) -> Any:
    scope.add_options(id(model.estimator), (scope.options or {}).get(id(model)))
    return _parse._parse_sklearn(scope, model.estimator, inputs, custom_parsers)


def _refuse(
    scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None
) -> NoReturn:
    raise NotImplementedError(
        f"{type(model).__name__} cannot be exported to ONNX. Export its encoder_ and "
        "the steps after it separately, and cut and pool the patches in the calling "
        "program. Or store the whole pipeline with pickle, joblib or skops."
    )
