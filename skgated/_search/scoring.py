"""A user's scorer, with the rows and the metadata that it is given."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from sklearn import config_context
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import get_routing_for_object

from .._utils.warnings import warn


class Score(NamedTuple):
    """A score, or NaN and the reason."""

    value: float = math.nan
    error: str = "the scorer returned NaN."


@dataclass(frozen=True)
class Scoring:
    """A scorer, with X as the user passed it. Per-row `metadata` is split like X."""

    scorer: Callable[..., float]
    X: Any
    y: np.ndarray
    metadata: dict[str, Any]

    def score(self, model: Any, rows: np.ndarray) -> Score:
        """Score a fitted model on some rows."""
        return self.score_on(model, _take(self.X, rows), rows)

    def score_on(self, model: Any, X: Any, rows: np.ndarray) -> Score:
        """Score a model on `X`, against the targets and metadata of `rows`."""
        metadata = {
            name: _take(indexable(value)[0], rows) if self._is_by_row(value) else value
            for name, value in self.metadata.items()
        }
        try:
            return Score(float(self.scorer(model, X, self.y[rows], **metadata)))
        except ValueError as error:
            if not (hasattr(model, "classes_") and accepts(self.scorer, "labels")):
                return Score(error=str(error))
        # Metrics such as the log loss need `labels` if these rows lack some class.
        metadata["labels"] = model.classes_
        try:
            with config_context(enable_metadata_routing=True):
                return Score(float(self.scorer(model, X, self.y[rows], **metadata)))
        except ValueError as error:
            return Score(error=str(error))

    def check_signature(self) -> None:
        """Refuse a callable that cannot be called as a scorer."""
        try:
            signature(self.scorer).bind("estimator", "X", "y", **self.metadata)
        except TypeError as error:
            raise ValueError(
                f"scoring must take (estimator, X, y): {error}. If it is a metric of "
                "labels and predictions, wrap it in sklearn.metrics.make_scorer."
            ) from error

    def _is_by_row(self, value: Any) -> bool:
        if isinstance(value, list | tuple):
            return len(value) == len(self.y)
        return getattr(value, "shape", ())[:1] == (len(self.y),)


def is_metric(scorer: Any) -> bool:
    """Tell whether `make_scorer` made a scorer, which then needs only predictions."""
    return hasattr(scorer, "set_score_request")


def accepts(scorer: Any, name: str) -> bool:
    """Tell whether a scorer, or the metric inside it, has a parameter."""
    if is_metric(scorer):
        return get_routing_for_object(scorer).score.requests.get(name, 0) != 0
    return name in signature(scorer).parameters


def weight_metadata(scorer: Any, sample_weight: np.ndarray) -> dict[str, Any]:
    """Return what a scorer gets without metadata routing, as in `GridSearchCV`."""
    if accepts(scorer, "sample_weight"):
        return {"sample_weight": sample_weight}
    warn("scoring has no parameter sample_weight, so the scores are unweighted.")
    return {}


def report_undefined(scores: list[Score]) -> None:
    """Warn if some splits have no score, and raise an error if none has."""
    if failed := [score for score in scores if math.isnan(score.value)]:
        message = (
            f"scoring gave no score on {len(failed)} of {len(scores)} splits. The "
            f"default, scoring=None, works on any. The cause: {failed[0].error}"
        )
        if len(failed) == len(scores):
            raise ValueError(message)
        warn(message)


def _take(X: Any, rows: np.ndarray) -> Any:
    """Return some rows of a list, a matrix or a data frame, in the same form."""
    if isinstance(X, list | tuple):
        return [X[i] for i in rows]
    taken = nw.from_native(X, pass_through=True, allow_series=True)[rows]
    return nw.to_native(taken, pass_through=True)
