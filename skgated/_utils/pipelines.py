"""Looking inside pipelines and other wrappers."""

from collections.abc import Iterator
from copy import copy
from typing import Any, NamedTuple, Self

from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

THRESHOLDS = FixedThresholdClassifier, TunedThresholdClassifierCV


class Threshold(NamedTuple):
    """The rule of a threshold wrapper around a fitted `estimator`.

    It predicts ``classes_[positive]`` if that class's probability is at least `value`.
    With `on_scores`, its `decision_function` is compared instead.
    """

    estimator: Any
    positive: int
    value: float
    on_scores: bool

    @classmethod
    def of(cls, wrapper: Any) -> Self:
        """Read the rule of one of the `THRESHOLDS`."""
        check_fitted(wrapper)
        estimator = getattr(wrapper, "estimator_", wrapper.estimator)
        on_scores = wrapper.response_method == "decision_function" or not hasattr(
            estimator, "predict_proba"
        )
        if isinstance(wrapper, FixedThresholdClassifier):
            value, label = wrapper.threshold, wrapper.pos_label
            value = (0 if on_scores else 0.5) if value == "auto" else value
        else:
            value, label = wrapper.best_threshold_, _positive_label(wrapper)
        positive = 1 if label is None else estimator.classes_.tolist().index(label)
        return cls(estimator, positive, float(value), on_scores)


def _positive_label(tuned: Any) -> Any:
    """Return the label above a tuned threshold, which depends on the scorer."""
    probe = copy(tuned).set_params(response_method="auto")
    probe.estimator_ = DummyClassifier().fit([[0], [0]], tuned.classes_)
    probe.best_threshold_ = 0.0
    return probe.predict([[0]])[0]


def check_fitted(estimator: Any) -> None:
    """Refuse an unfitted estimator. A fixed threshold needs only a fitted model."""
    if isinstance(estimator, FixedThresholdClassifier):
        estimator = getattr(estimator, "estimator_", estimator.estimator)
    check_is_fitted(estimator)


def explained_steps(estimator: Any) -> tuple[list[Any], Threshold | None]:
    """Return the steps, with threshold wrappers opened, and the outermost rule."""
    steps, threshold = pipeline_steps(estimator), None
    while steps and isinstance(steps[-1], THRESHOLDS):
        rule = Threshold.of(steps.pop())
        steps, threshold = steps + pipeline_steps(rule.estimator), threshold or rule
    return steps, threshold


def pipeline_steps(estimator: Any, *, unwrap: bool = True) -> list[Any]:
    """Return the estimators that rows pass through, in order.

    With `unwrap`, frozen estimators and refitted searches give the model they hold.
    """
    if isinstance(estimator, Pipeline):
        return [
            s
            for _, step in estimator.steps
            for s in pipeline_steps(step, unwrap=unwrap)
        ]
    if unwrap and isinstance(estimator, FrozenEstimator):
        return pipeline_steps(estimator.estimator)
    if unwrap and hasattr(estimator, "best_estimator_"):
        return pipeline_steps(estimator.best_estimator_)
    return [] if estimator is None or isinstance(estimator, str) else [estimator]


def transforming_steps(estimator: Any) -> Iterator[Any]:
    """Yield the estimators, at any depth, whose `transform` a fitted model calls."""
    steps = pipeline_steps(estimator)
    if steps and is_classifier(estimator):
        for inner in _predictors(steps.pop()):
            yield from transforming_steps(inner)
    yield from _with_parts(steps)


def _predictors(wrapper: Any) -> list[Any]:
    """Return the fitted models inside a threshold, a calibrator or an ensemble."""
    calibrated = [c.estimator for c in getattr(wrapper, "calibrated_classifiers_", [])]
    if isinstance(wrapper, THRESHOLDS):
        return [getattr(wrapper, "estimator_", wrapper.estimator)]
    final = [getattr(wrapper, "final_estimator_", None)]
    return calibrated or [
        e
        for e in [*getattr(wrapper, "estimators_", []), *final]
        if isinstance(e, Pipeline)
    ]


def _with_parts(steps: list[Any]) -> Iterator[Any]:
    for step in steps:
        yield step
        unions = getattr(step, "transformers_", getattr(step, "transformer_list", []))
        for part in [
            *(entry[1] for entry in unions),
            getattr(step, "transformer_", None),
        ]:
            yield from _with_parts(pipeline_steps(part))


def without_passthrough(estimator: Any) -> Any:
    """Drop "passthrough" steps, except a last one, which marks a transformer."""
    if not isinstance(estimator, Pipeline):
        return estimator
    *inner, last = [(name, without_passthrough(s)) for name, s in estimator.steps]
    steps = [(name, s) for name, s in inner if s not in (None, "passthrough")] + [last]
    return estimator if steps == estimator.steps else Pipeline(steps)


def names_after(steps: list[Any]) -> Any:
    """Return the names of the columns that leave fitted steps, or None if unknown."""
    names = None
    for step in steps:
        try:
            names = step.get_feature_names_out(names)
        except AttributeError:  # Also if a part of the step lacks the method.
            names = None
    return names
