"""The gated softmax classifier that chooses its own settings."""

import math
import time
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
from .._recipes import convolutional, plain
from .._recipes.recipe import Problem
from .._search.blending import blend_weights
from .._search.folds import Folds, make_splits
from .._search.race import Candidate, Race
from .._search.report import cv_results, report_problems
from .._search.scoring import Scoring, is_metric, report_undefined, weight_metadata
from .._utils.arrays import log_softmax
from .._utils.persistence import StoredFormatMixin, check_parameters, fit_method, public
from .._utils.progress import Progress
from .._utils.sklearn_compat import Interval, StrOptions
from .._utils.validation import make_generator, sample_shape
from .base import AUTO
from .base_classifier import BaseGatedClassifier
from .class_explanations import ClassExplanationMixin
from .convolutional import ConvolutionalGatedSoftmaxClassifier
from .gated_softmax import GatedSoftmaxClassifier
from .prediction import Members, blended_outputs
from .probabilities import LogProbaClassifierMixin, round_certain
from .validation import (
    check_sample_shape,
    check_some_weight,
    validate_once,
    validate_X,
)

# A candidate with less than this share of the largest weight is not worth its cost.
_NEGLIGIBLE_WEIGHT = 0.02


@public("skgated")
class GatedSoftmaxClassifierCV(
    ClassExplanationMixin,
    LogProbaClassifierMixin,
    MetaEstimatorMixin,
    StoredFormatMixin,
    BaseEstimator,
):
    """Gated softmax classifier that tunes itself, and averages its fold models.

    Candidate settings are compared by cross-validation. The worse half is dropped after
    a fifth of the splits, and again after two fifths, but three always go on. Nothing
    is refitted: a prediction is a weighted sum of the log probabilities of their fold
    models. Out-of-fold predictions fix the weights, which also calibrates them.

    Parameters
    ----------
    estimator : gated classifier, default=None
        A `GatedSoftmaxClassifier` or `ConvolutionalGatedSoftmaxClassifier`. None is the
        former, with its defaults. Other steps go before this class, in a `Pipeline`.
        Rows that it marks as `unlabeled` train every fold model, and validate none.
        A candidate with ``unlabeled=None`` ignores them, and "auto" has one.
    param_grid : "auto", dict or list of dicts, default="auto"
        The candidates, as for `GridSearchCV`. "auto" is a short list that suits the
        data. It varies K, F, the penalties, input dropout, and bins or pre-training,
        but no parameter that `estimator` sets to other than its default.
    cv : int, cross-validation splitter or iterable, default=5
        An integer gives shuffled, stratified folds, which keep any `groups` together,
        or else the copies of a row. If a split's training rows lack a class, they get
        all its rows, of any group.
    scoring : str, callable or None, default=None
        The score that ranks the candidates. None is minus the log loss after
        temperature scaling. The weights always minimise the log loss.
    max_time : float or None, default=None
        An approximate time limit for `fit`, in seconds. Fewer candidates are tried, and
        if even one takes too long, its training is shortened.
    n_jobs : int, default=None
        The number of fits to run in parallel, as in joblib. It changes no result unless
        there is a time limit.
    random_state : int, RandomState instance or None, default=None
        Seeds the folds and every fit. None takes that of `estimator`.
    verbose : int, default=0
        If positive, show progress: a bar in a terminal or notebook, else plain lines.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    data_kind_ : {"table", "pixels", "sparse"}
        The kind of data that the fold models with the largest weight trained on.
    resolved_params_ : dict
        The `param_grid` that was used. Each fold model has its own `resolved_params_`.
    estimators_ : list of classifiers
        The fold models, those with the largest weight first.
    estimator_weights_ : ndarray of shape (n_estimators,)
        Their weights. The sum is an inverse temperature, and need not be one.
    best_params_ : dict
        The settings of the candidate with the best score.
    best_score_ : float
        Its mean validation score. The average of the models usually does better.
    best_index_ : int
        Its position in `cv_results_`.
    cv_results_ : dict of arrays
        A row for each candidate, as in `GridSearchCV`, with values in place of "auto".
        "n_splits" counts the splits that it ran on, and "weight" is its part in the
        average. If it was dropped, its "mean_test_score" is the best one, less its
        shortfall on those splits.
    n_splits_ : int
        The number of splits.
    expected_value_ : float or ndarray of shape (n_classes,)
        The log odds of a typical row, from which `feature_contributions` are measured.
    feature_importances_ : ndarray of shape (n_features_in_,)
        The weighted mean of those of the fold models.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had string column names.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skgated import GatedSoftmaxClassifierCV
    >>> X, y = load_wine(return_X_y=True)
    >>> model = GatedSoftmaxClassifierCV(cv=3, random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.93
    True
    """

    _parameter_constraints: dict[str, Any] = {
        "estimator": [
            GatedSoftmaxClassifier,
            ConvolutionalGatedSoftmaxClassifier,
            None,
        ],
        "param_grid": [dict, list, AUTO],
        "cv": ["cv_object"],
        "scoring": [StrOptions(set(get_scorer_names())), callable, None],
        "max_time": [Interval(Real, 0, None, closed="neither"), None],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }
    # With metadata routing, groups come here unasked, as they do to a group splitter.
    __metadata_request__fit = {"groups": True}

    def __init__(
        self,
        estimator: Any = None,
        *,
        param_grid: Any = "auto",
        cv: Any = 5,
        scoring: Any = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.cv = cv
        self.scoring = scoring
        self.max_time = max_time
        self.n_jobs = n_jobs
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
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights, in training, scoring and calibration.
        groups : array-like of shape (n_samples,), default=None
            Their groups, for the splitter.
        **params : dict
            With metadata routing, what the scorer or the splitter requests.

        Returns
        -------
        self : object
            The fitted classifier.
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
        folds = Folds(
            rows,
            data.y,
            data.weight,
            targets.classes,
            encoded.y,
            encoded.weight,
            splits,
        )
        scoring = None
        if self.scoring is not None:
            scorer = check_scoring(template, self.scoring)
            if for_scorer is None:
                for_scorer = weight_metadata(scorer, data.weight)
            y = targets.classes[encoded.y]
            scoring = Scoring(scorer, indexable(X)[0], y, for_scorer)
            _try_scoring(scoring, folds)

        # The columns are judged by all rows, and the sizes by those of one fold.
        fold = replace(encoded, index=folds.splits[0][0])
        survey = Survey.of(encoded)
        problem = template._make_problem(
            survey, rows.sample_shape, fold, targets, False, template.get_params()
        )
        if self.param_grid == "auto":
            grid = _auto_grid(template, problem)
        else:
            grid = list(ParameterGrid(self.param_grid))
        _pin_kind_and_shape(template, problem)
        candidates = [_candidate(template, params, len(folds), rng) for params in grid]
        if not candidates:
            raise ValueError("param_grid is empty. Give candidates, or use 'auto'.")

        with Progress(type(self).__name__, enabled=bool(self.verbose)) as progress:
            race = Race(folds, scoring, self.n_jobs, deadline, progress)
            finalists = race.run(candidates)
        report_undefined([t.score for t in finalists[0].trials if t.score])
        weights = _weigh(finalists, folds)

        self.classes_ = targets.classes
        self.estimators_ = [t.model for c in weights for t in c.trials]
        for model in self.estimators_:
            model._store_as_trained()
        self.estimator_weights_ = np.array(
            [weight / len(c.trials) for c, weight in weights.items() for _ in c.trials]
        )
        self.cv_results_ = cv_results(grid, candidates, finalists[0], weights, folds)
        self.best_index_ = candidates.index(finalists[0])
        self.best_params_ = self.cv_results_["params"][self.best_index_]
        self.resolved_params_ = _as_params(grid)
        self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])
        self.n_splits_ = len(folds)
        folds.rows.describe_to(self)
        report_problems(grid, candidates, finalists[0], folds)
        return self

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the log probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        log_proba : ndarray of shape (n_samples, n_classes)
            Columns are in the order of `classes_`.
        """
        return round_certain(blended_outputs(*self._prepare_members(X)))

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
        """Return the splitter's metadata and the scorer's, or None for the weights."""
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

    def _migrate(self, version: int) -> None:
        if version < 4 and hasattr(self, "cv_results_"):
            self.resolved_params_ = _as_params(self.cv_results_["params"])

    @property
    def _unlabeled(self) -> Any:
        return self._template().unlabeled

    @property
    def _is_convolutional(self) -> bool:
        return self._template()._is_convolutional

    def _template(self) -> Any:
        return GatedSoftmaxClassifier() if self.estimator is None else self.estimator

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
        if isinstance(template := self._template(), BaseGatedClassifier):
            tags.input_tags = get_tags(template).input_tags
        return tags


class _Guesser(LogProbaClassifierMixin, BaseEstimator):
    """Stands in for a fitted classifier. Its X is the scores of the classes."""

    _unlabeled = None

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return log_softmax(X)


def _try_scoring(scoring: Scoring, folds: Folds) -> None:
    """Refuse, before any training, a metric that can score none of the splits."""
    if not is_metric(scoring.scorer):
        scoring.check_signature()
        return
    guesser, rng, scores = _Guesser(), np.random.default_rng(0), []
    guesser.classes_ = folds.labels
    for _, rows in folds.splits:
        # Every class is guessed, and some rows wrongly, or a ratio might be undefined.
        guesses = folds.classes[rows]
        guesses[::2] = rng.permutation(guesses[::2])
        X = 2.0 * (guesses[:, None] == np.arange(len(folds.labels)))
        scores.append(scoring.score_on(guesser, X, rows))
        if not math.isnan(scores[-1].value):
            return
    report_undefined(scores)


def _auto_grid(template: Any, problem: Problem) -> list[dict[str, Any]]:
    """Return the recipe's candidates, without the parameters that the user has set."""
    is_plain = isinstance(template, GatedSoftmaxClassifier)
    params, defaults = template.get_params(), type(template)().get_params()
    free = {
        name
        for name, default in defaults.items()
        if isinstance(params[name], type(default)) and params[name] == default
    }
    grid: list[dict[str, Any]] = []
    for candidate in (plain if is_plain else convolutional).candidates(problem, params):
        if (kept := {n: v for n, v in candidate.items() if n in free}) not in grid:
            grid.append(kept)
    if problem.n_labeled < problem.n_rows:  # They can harm where classes overlap.
        grid.insert(1, {"unlabeled": None})
    return grid


def _pin_kind_and_shape(template: Any, problem: Problem) -> None:
    """Make every fold take the data for the same kind, and for the same shape."""
    if isinstance(template, GatedSoftmaxClassifier):
        template.set_params(data_kind=problem.traits.kind)
    else:
        recipe = template._make_recipe(problem, template.get_params())
        template.set_params(
            image_shape=recipe.image_shape, channel_axis=recipe.channel_axis
        )


def _as_params(grid: list[dict[str, Any]]) -> dict[str, Any]:
    return {"param_grid": [{n: [v] for n, v in params.items()} for params in grid]}


def _candidate(
    template: Any, params: dict[str, Any], n_splits: int, rng: np.random.Generator
) -> Candidate:
    fixed = ["categorical_features", "unlabeled"]
    if params.get("unlabeled") in (None, template.unlabeled):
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
    """Return the candidates that are worth averaging with their weights, by weight."""
    targets = folds.targets(range(len(finalists[0].trials)))
    weights = blend_weights(np.array([c.log_proba for c in finalists]), *targets)
    # Models that have learned nothing may all get zero. One must still predict.
    weights[0] = max(weights[0], np.finfo(np.float32).eps)
    return {
        finalists[i]: float(weights[i])
        for i in np.argsort(-weights, kind="stable")
        if weights[i] >= _NEGLIGIBLE_WEIGHT * weights.max()
    }
