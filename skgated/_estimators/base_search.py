"""What the estimators that choose their own settings share."""

import math
import time
from abc import ABCMeta, abstractmethod
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.metrics import check_scoring, get_scorer_names
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.validation import check_is_fitted

from .._data.survey import Survey
from .._recipes.recipe import Problem
from .._search.blending import blend_weights
from .._search.folds import Folds, make_splits
from .._search.race import Candidate, Race
from .._search.report import cv_results, report_problems
from .._search.scoring import Scoring, is_metric, report_undefined, weight_metadata
from .._utils.persistence import StoredFormatMixin, check_parameters, fit_method
from .._utils.progress import Progress
from .._utils.sklearn_compat import Interval, StrOptions
from .._utils.validation import make_generator, sample_shape
from .base import AUTO, BaseGatedEstimator
from .prediction import Members
from .validation import (
    check_sample_shape,
    check_some_weight,
    validate_once,
    validate_X,
)

# Drop a candidate whose weight is under 2 % of the largest, to predict faster.
_NEGLIGIBLE_WEIGHT = 0.02


class BaseGatedSearch(
    MetaEstimatorMixin, StoredFormatMixin, BaseEstimator, metaclass=ABCMeta
):
    """Cross-validates with successive halving, and keeps the best fold models."""

    _parameter_constraints: dict[str, Any] = {
        "param_grid": [dict, list, AUTO],
        "cv": ["cv_object"],
        "scoring": [StrOptions(set(get_scorer_names())), callable, None],
        "max_time": [Interval(Real, 0, None, closed="neither"), None],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }
    _default_estimator: type
    # With metadata routing, request `groups` by default, as a group splitter does.
    __metadata_request__fit = {"groups": True}

    def __init__(
        self,
        estimator: Any = None,
        *,
        cv: Any = 5,
        max_time: float | None = None,
        n_jobs: int | None = None,
        param_grid: Any = "auto",
        scoring: Any = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.param_grid = param_grid
        self.scoring = scoring
        self.random_state = random_state
        self.verbose = verbose

    @fit_method
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        **params: Any,
    ) -> Self:
        """Cross-validate the candidates, and weight the fold models of the best.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, in any form that `estimator` takes.
        y : array-like of shape (n_samples,)
            Their labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights, in training and calibration. `scoring` gets them if its
            metric takes them, or with metadata routing if it requests them.
        groups : array-like of shape (n_samples,), default=None
            Their groups, for the splitter.
        **params : dict
            With metadata routing, what the scorer or the splitter requests.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        deadline = time.perf_counter() + (self.max_time or math.inf)
        template = clone(self._template()).set_callbacks()
        check_parameters(template)
        for_splitter, for_scorer = self._route(sample_weight, groups, params)
        rng = make_generator(self.random_state, template.random_state)
        rows, data = validate_once(template, X, y, sample_weight)
        targets = template._make_targets(data, None, False, None)
        encoded = data.with_targets(targets)
        check_some_weight(encoded.labeled())
        seed = int(rng.integers(2**31))
        splits = make_splits(
            self.cv, X, data.X, data.y, encoded.y, encoded.weight, for_splitter, seed
        )
        head = template._make_head(targets)
        folds = Folds(
            rows, data.y, data.weight, targets, head, encoded.y, encoded.weight, splits
        )
        scoring = None
        if self.scoring is not None:
            scorer = check_scoring(template, self.scoring)
            if for_scorer is None:
                for_scorer = weight_metadata(scorer, data.weight)
            scoring = Scoring(scorer, indexable(X)[0], folds.plain_y, for_scorer)
            self._try_scoring(scoring, folds)

        # Guess the kind of data from all rows, but size the models for one fold's rows.
        fold = replace(encoded, index=folds.splits[0][0])
        survey = Survey.of(encoded)
        problem = template._make_problem(
            survey, rows.sample_shape, fold, targets, False, template.get_params()
        )
        if self.param_grid == "auto":
            grid = _auto_grid(template, self._auto_candidates(template, problem))
        else:
            grid = list(ParameterGrid(self.param_grid))
        self._pin(template, problem)
        candidates = [_candidate(template, params, len(folds), rng) for params in grid]
        if not candidates:
            raise ValueError("param_grid is empty. Give candidates, or use 'auto'.")

        with Progress(type(self).__name__, enabled=bool(self.verbose)) as progress:
            race = Race(folds, scoring, self.n_jobs, deadline, progress)
            finalists = race.run(candidates)
        report_undefined([t.score for t in finalists[0].trials if t.score])
        weights = _weigh(finalists, folds)

        self._finish(weights, folds)
        self.estimators_ = [t.model for c in weights for t in c.trials]
        for model in self.estimators_:
            model._store_as_trained()
        self.estimator_weights_ = np.array(
            [weight / len(c.trials) for c, weight in weights.items() for _ in c.trials]
        )
        self.cv_results_ = cv_results(grid, candidates, finalists[0], weights, folds)
        self.best_index_ = candidates.index(finalists[0])
        self.best_params_ = self.cv_results_["params"][self.best_index_]
        self.resolved_params_ = as_params(grid)
        self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])
        self.n_splits_ = len(folds)
        folds.rows.describe_to(self)
        report_problems(grid, candidates, finalists[0], folds)
        return self

    @property
    def feature_importances_(self) -> np.ndarray:
        """The weighted mean of the importances in the fold models."""
        check_is_fitted(self)
        importances = [model.feature_importances_ for model in self.estimators_]
        return np.average(importances, axis=0, weights=self.estimator_weights_)

    @property
    def data_kind_(self) -> str:
        """The kind of data that the fold models with the largest weight trained on."""
        check_is_fitted(self)
        return self.estimators_[0].data_kind_

    def get_metadata_routing(self) -> MetadataRouter:
        """Return what `fit` takes itself, and passes to the splitter and the scorer.

        Returns
        -------
        routing : MetadataRouter
            See scikit-learn's guide to metadata routing.
        """
        router = MetadataRouter(owner=self).add_self_request(self)
        router.add(
            splitter=self.cv,
            method_mapping=MethodMapping().add(caller="fit", callee="split"),
        )
        scorer = self.scoring and check_scoring(self._template(), self.scoring)
        return router.add(
            scorer=scorer,
            method_mapping=MethodMapping().add(caller="fit", callee="score"),
        )

    def _route(
        self, sample_weight: Any, groups: Any, params: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any] | None]:
        """Return the metadata for the splitter and for the scorer.

        The scorer's is None if it should get the sample weights, provided that it
        accepts them.
        """
        own = {} if groups is None else {"groups": groups}
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(
                self, "fit", sample_weight=sample_weight, **own, **params
            )
            for_scorer = {n: v for n, v in routed.scorer.score.items() if v is not None}
            return own | routed.splitter.split, for_scorer
        if params:
            raise ValueError(
                f"fit got {sorted(params)}, which only metadata routing can pass on. "
                "Call sklearn.set_config(enable_metadata_routing=True), and have the "
                "scorer or the splitter request them."
            )
        return own, {} if sample_weight is None else None

    def _template(self) -> Any:
        return self._default_estimator() if self.estimator is None else self.estimator

    @abstractmethod
    def _auto_candidates(self, template: Any, problem: Problem) -> list[dict[str, Any]]:
        """Return the recipe's candidates."""

    @abstractmethod
    def _guess(self, folds: Folds, y: np.ndarray) -> tuple[Any, Any]:
        """Return a dummy model to test a scorer, and an X for which it predicts y."""

    @abstractmethod
    def _finish(self, weights: dict[Candidate, float], folds: Folds) -> None:
        """Set the attributes that describe the target."""

    def _pin(self, template: Any, problem: Problem) -> None:
        """Fix `data_kind`, so that the folds cannot guess differently."""
        template.set_params(data_kind=problem.traits.kind)

    def _try_scoring(self, scoring: Scoring, folds: Folds) -> None:
        """Refuse, before any training, a scorer that can score none of the splits."""
        if not is_metric(scoring.scorer):
            scoring.check_signature()
            return
        rng, scores = np.random.default_rng(0), []
        for _, rows in folds.splits:
            # Some guesses are right and some wrong, or a ratio might be undefined.
            guesses = folds.encoded[rows]
            guesses[::2] = rng.permutation(guesses[::2])
            scores.append(scoring.score_on(*self._guess(folds, guesses), rows))
            if not math.isnan(scores[-1].value):
                return
        report_undefined(scores)

    def _members(self) -> Members:
        check_is_fitted(self)
        models = [model._fitted_model() for model in self.estimators_]
        return list(zip(self.estimator_weights_.tolist(), models, strict=True))

    def _prepare_members(self, X: Any) -> tuple[Members, Any]:
        members = self._members()
        states = [fitted.state for _, fitted in members]
        # A numeric column may be empty in one fold, whose model then ignores it.
        types = np.bitwise_or.reduce([state.encoder.layout.types for state in states])
        rows = validate_X(self, X, reset=False, types=types).X
        check_sample_shape(sample_shape(X), states[0].structure.sample_shape)
        return members, rows

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(template := self._template(), BaseGatedEstimator):
            tags.input_tags = get_tags(template).input_tags
        return tags


def _auto_grid(template: Any, candidates: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the recipe's candidates, without the parameters that the user has set."""
    params, defaults = template.get_params(), type(template)().get_params()
    free = {"unlabeled"} | {
        name
        for name, default in defaults.items()
        if isinstance(params[name], type(default)) and params[name] == default
    }
    grid: list[dict[str, Any]] = []
    for candidate in candidates:
        if (kept := {n: v for n, v in candidate.items() if n in free}) not in grid:
            grid.append(kept)
    return grid


def as_params(grid: list[dict[str, Any]]) -> dict[str, Any]:
    return {"param_grid": [{n: [v] for n, v in params.items()} for params in grid]}


def _candidate(
    template: Any, params: dict[str, Any], n_splits: int, rng: np.random.Generator
) -> Candidate:
    fixed = ["categorical_features", "unlabeled"]
    if params.get("unlabeled") in (None, getattr(template, "unlabeled", None)):
        fixed.pop()
    for name in params.keys() & fixed:
        raise ValueError(
            f"param_grid cannot vary {name}, since the data is read only once. Set it "
            "on the estimator."
        )
    check_parameters(estimator := clone(template).set_params(**params))
    seeds = rng.integers(2**31, size=n_splits).tolist()
    return Candidate(estimator, [params.get("random_state", seed) for seed in seeds])


def _weigh(finalists: list[Candidate], folds: Folds) -> dict[Candidate, float]:
    """Return the weight of each candidate worth averaging, the largest first."""
    truth = folds.truth(range(len(finalists[0].trials)))
    weights = blend_weights(
        folds.head, np.array([c.outputs for c in finalists]), *truth
    )
    # If no model has learned anything, all weights may be zero. Keep the best one.
    weights[0] = max(weights[0], np.finfo(np.float32).eps)
    weights[weights < _NEGLIGIBLE_WEIGHT * weights.max()] = 0
    if not folds.head.has_temperature:
        weights /= weights.sum()
    order = np.argsort(-weights, kind="stable")
    return {finalists[i]: float(weights[i]) for i in order if weights[i]}
