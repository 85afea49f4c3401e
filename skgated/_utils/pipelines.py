"""Looking inside pipelines and other wrappers."""

from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline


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


def names_after(steps: list[Any]) -> Any:
    """Return the names of the columns that leave fitted steps, or None if unknown."""
    names = None
    for step in steps:
        try:
            names = step.get_feature_names_out(names)
        except AttributeError:  # Also if a part of the step lacks the method.
            names = None
    return names
