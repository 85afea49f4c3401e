"""scikit-learn's wrappers that change a classifier's answers: thresholds, calibration.

A wrapper holds one or more classifiers, its `Leaf`s. The exporter converts each, and
`predict` here turns their outputs into the wrapper's.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

import numpy as np
import sklearn
from onnx import TensorProto, helper
from sklearn.base import BaseEstimator, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.feature_selection import SelectorMixin
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import FeatureUnion

from .._utils.pipelines import THRESHOLDS, Threshold, check_fitted, pipeline_steps
from .graph import Graph
from .steps import CLASSIFIERS

# From scikit-learn 1.10 on, calibration starts from predict_proba where there is one.
_CALIBRATES_PROBABILITIES = tuple(map(int, sklearn.__version__.split(".")[:2])) >= (
    1,
    10,
)
# The classifiers whose raw scores in ONNX are known to be their decision_function.
_KNOWN_SCORES = *CLASSIFIERS, LogisticRegression
# The other meta-estimators that skl2onnx exports rightly around gated models.
_HOLDERS = ColumnTransformer, FeatureUnion, VotingClassifier
_HOLDERS_OF_ARRAYS = (
    BaggingClassifier,
    MultiOutputRegressor,
    OneVsRestClassifier,
    StackingClassifier,
)


def is_wrapper(model: Any) -> bool:
    """Tell whether this module exports a model. skl2onnx has its own sigmoid curves."""
    if not isinstance(model, CalibratedClassifierCV):
        return isinstance(model, THRESHOLDS)
    inner = pipeline_steps(model.estimator)
    is_foreign = len(inner) < 2 and not any(
        isinstance(step, _KNOWN_SCORES) or is_wrapper(step) for step in inner
    )
    return not (is_foreign and model.method == "sigmoid")


class Leaf(NamedTuple):
    """Steps that end in a classifier, of which the probabilities or scores are needed.

    With two classes, a score d is needed as ``[-d, d]``.
    """

    steps: list[Any]
    raw_scores: bool


def check_holder(model: Any, is_frame: bool) -> None:
    """Refuse a step for skl2onnx if it holds a model that it would export wrongly."""
    params: dict[str, Any] = getattr(model, "get_params", dict)()
    held = [m for m in params.values() if isinstance(m, BaseEstimator)]
    for inner in filter(is_wrapper, held):
        _refuse(model, f"it holds a {type(inner).__name__}. Make that the outermost")
    if not any(map(_is_ours, held)):
        return
    if isinstance(model, _HOLDERS_OF_ARRAYS) and is_frame:
        _refuse(model, "it cannot be given a data frame. Fit it on an array")
    if set(getattr(model, "stack_method_", [])) - {"predict_proba"}:
        _refuse(model, "it stacks other outputs. Set stack_method='predict_proba'")
    is_selector = isinstance(model, SelectorMixin) and not is_classifier(model)
    if not (is_selector or isinstance(model, _HOLDERS + _HOLDERS_OF_ARRAYS)):
        _refuse(model, "its results cannot be reproduced. Export the model inside it")


def _is_ours(model: Any) -> bool:
    return type(model).__module__.partition(".")[0] == "skgated"


def leaves(estimator: Any, raw_scores: bool = False) -> Iterator[Leaf]:
    """Yield the classifiers inside wrappers, in the order in which `predict` reads."""
    *steps, last = pipeline_steps(estimator)
    check_fitted(last)
    if isinstance(last, THRESHOLDS):
        rule = Threshold.of(last)
        inner = [(rule.estimator, raw_scores)]
        if rule.on_scores != raw_scores:
            inner.append((rule.estimator, rule.on_scores))
    elif is_wrapper(last):
        if raw_scores:
            _refuse(last, "it has no decision_function. Leave out raw_scores")
        inner = [(m.estimator, _has_scores(m)) for m in last.calibrated_classifiers_]
    else:
        if raw_scores and not isinstance(last, _KNOWN_SCORES):
            _refuse(last, "inside a wrapper, its decision_function may be misread")
        yield Leaf([*steps, last], raw_scores)
        return
    for member, raw in inner:
        for leaf in leaves(member, raw):
            yield leaf._replace(steps=[*steps, *leaf.steps])


def predict(
    graph: Graph, estimator: Any, matrices: Iterator[str], raw_scores: bool, real: int
) -> tuple[str, str]:
    """Return the predicted positions and the matrix, given those of the `leaves`."""
    last = pipeline_steps(estimator)[-1]
    if isinstance(last, THRESHOLDS):
        rule = Threshold.of(last)
        judged = matrix = predict(graph, rule.estimator, matrices, raw_scores, real)[1]
        if rule.on_scores != raw_scores:
            judged = predict(graph, rule.estimator, matrices, rule.on_scores, real)[1]
        is_below = graph(
            "Less", graph("Gather", judged, rule.positive, axis=1), rule.value
        )
        return graph("Where", is_below, 1 - rule.positive, rule.positive), matrix
    if is_wrapper(last):
        members = last.calibrated_classifiers_
        parts = [_calibrated(graph, member, matrices, real) for member in members]
        matrix = graph("Div", graph("Sum", *parts), float(len(parts)))
    else:
        matrix = graph("Cast", next(matrices), to=TensorProto.DOUBLE)
    return graph("ArgMax", matrix, axis=1, keepdims=0), matrix


def _has_scores(member: Any) -> bool:
    """Tell whether a calibrator reads its estimator's decision_function."""
    if _CALIBRATES_PROBABILITIES:
        return not hasattr(member.estimator, "predict_proba")
    return hasattr(member.estimator, "decision_function")


def _calibrator_input(graph: Graph, method: str, proba: str, real: int) -> str:
    """Return what a calibrator is given in place of probabilities."""
    if method == "temperature" and not _CALIBRATES_PROBABILITIES:
        return graph("Log", graph("Add", graph("Max", proba, 0.0), 1e-12))
    if method == "isotonic" or not _CALIBRATES_PROBABILITIES:
        return proba
    least = float(np.finfo(helper.tensor_dtype_to_np_dtype(real)).eps)
    proba = graph("Min", graph("Max", proba, least), 1 - least)
    if method == "sigmoid":
        proba = graph("Div", proba, graph("Sub", 1.0, proba))
    return graph("Log", proba)


def _calibrated(graph: Graph, member: Any, matrices: Iterator[str], real: int) -> str:
    """Return the probabilities of one of `calibrated_classifiers_`."""
    scores = predict(graph, member.estimator, matrices, _has_scores(member), real)[1]
    known, n_classes = member.estimator.classes_.tolist(), len(member.classes)
    if member.method not in ("sigmoid", "isotonic", "temperature"):
        _refuse(CalibratedClassifierCV(), f"its method {member.method!r} is unknown")
    if len(known) < n_classes:
        _refuse(CalibratedClassifierCV(), "a fold lacks a class. Use stratified folds")
    if not _has_scores(member):
        scores = _calibrator_input(graph, member.method, scores, real)
    if member.method == "temperature":
        beta = float(member.calibrators[0].beta_)
        return graph("Softmax", graph("Mul", scores, beta), axis=1)
    curve = _sigmoid if member.method == "sigmoid" else _isotonic
    columns = [
        curve(graph, calibrator, graph.columns(scores, slice(c, c + 1)))
        for c, calibrator in enumerate(member.calibrators, start=int(n_classes == 2))
    ]
    if n_classes == 2:
        return graph.join([graph("Sub", 1.0, columns[0]), columns[0]])
    # A row of zeros becomes uniform.
    proba = graph("Add", graph.join(columns), np.finfo(float).tiny)
    return graph("Div", proba, graph("ReduceSum", proba, [1], keepdims=1))


def _sigmoid(graph: Graph, calibrator: Any, x: str) -> str:
    z = graph("Add", graph("Mul", x, float(calibrator.a_)), float(calibrator.b_))
    return graph("Div", 1.0, graph("Add", graph("Exp", z), 1.0))


def _isotonic(graph: Graph, calibrator: Any, x: str) -> str:
    """Interpolate between the knots, as a sum of ramps."""
    knots, values = (
        np.asarray(a, float)
        for a in (calibrator.X_thresholds_, calibrator.y_thresholds_)
    )
    knots, values = np.append(knots, knots[-1] + 1), np.append(values, values[-1])
    ramps = graph("Div", graph("Sub", x, knots[:-1]), np.diff(knots))
    ramps = graph("Min", graph("Max", ramps, 0.0), 1.0)
    return graph("Add", graph("MatMul", ramps, np.diff(values)[:, None]), values[0])


def _refuse(model: Any, reason: str) -> NoReturn:
    raise NotImplementedError(
        f"{type(model).__name__} cannot be exported to ONNX here: {reason}."
    )
