"""Cross-validation that drops poor candidates after a part of the splits."""

import math
import time
import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import pairwise, product
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from sklearn.base import clone

from .._utils.progress import Progress
from .._utils.validation import resolve
from .._utils.warnings import collect_warnings
from .blending import blend_weights
from .folds import Folds
from .scoring import Score, Scoring

# Successive halving: the worse half of the candidates is dropped after 20 % of the
# splits, and again after 40 %. At least 3 are kept, and the best 3 are averaged.
_ROUNDS = 0.2, 0.4, 1.0
N_FINALISTS = 3
# Under `max_time`, start no new candidate after 35 % of the time.
_FIRST_ROUND_TIME = 0.35
# Allow 85 % of a fit's time for training, and the rest for encoding and predicting.
_TRAINING_TIME = 0.85


class Trial(NamedTuple):
    """One candidate's fit on one split. `score` is None without a scorer."""

    model: Any
    outputs: np.ndarray
    seconds: float
    warnings: list[Warning]
    resolved_params: dict[str, Any]
    score: Score | None = None


@dataclass(eq=False)
class Candidate:
    """An estimator with a seed for each split, and its trials so far, in order."""

    estimator: Any
    seeds: list[Any]
    trials: list[Trial] = field(default_factory=list)
    error: Exception | None = None

    @property
    def outputs(self) -> np.ndarray:
        """The predictions for the validation rows of all its splits, in turn."""
        return np.concatenate([trial.outputs for trial in self.trials])

    @property
    def seconds(self) -> float:
        """The mean time of a fit."""
        return float(np.mean([trial.seconds for trial in self.trials] or math.nan))

    @property
    def params(self) -> dict[str, Any]:
        """Its estimator's parameters, with what "auto" became on the first split."""
        resolved = self.trials[0].resolved_params if self.trials else {}
        given = self.estimator.get_params(deep=False)
        return {n: resolve(value, resolved.get(n, value)) for n, value in given.items()}

    def model_for(self, split: int, max_time: float) -> Any:
        """Return an unfitted model with a split's seed, and at most `max_time`."""
        model = clone(self.estimator).set_params(random_state=self.seeds[split])
        if max_time < (model.max_time or math.inf):
            model.set_params(max_time=max_time)
        return model

    def scores(self, folds: Folds) -> np.ndarray:
        """Return a score for each trial: the scorer's, or else the default one."""
        if self.trials and self.trials[0].score is None:
            return self.default_scores(folds)
        return np.array([t.score.value for t in self.trials if t.score], float)

    def default_scores(self, folds: Folds) -> np.ndarray:
        """Return the head's score of each trial, after any temperature scaling."""
        head, truth = folds.head, folds.truth(range(len(self.trials)))
        factor = blend_weights(head, self.outputs[None], *truth)
        return np.array(
            [
                head.score(
                    head.normalize(factor * trial.outputs), *folds.truth([split])
                )
                for split, trial in enumerate(self.trials)
            ]
        )


def mean_score(scores: np.ndarray) -> float:
    """Average the scores, without those that are undefined on their split."""
    defined = scores[~np.isnan(scores)]
    return float(defined.mean()) if len(defined) else math.nan


@dataclass(frozen=True)
class Race:
    """Runs the trials. `deadline` is on the clock of `time.perf_counter`."""

    folds: Folds
    scoring: Scoring | None
    n_jobs: int | None
    deadline: float
    progress: Progress

    def run(self, candidates: list[Candidate]) -> list[Candidate]:
        """Add trials to the candidates, and return the finalists, the best first."""
        rounds = self._rounds(len(candidates))
        n_fits = sum(size * len(splits) for size, splits in rounds)
        ranking = candidates
        for size, splits in rounds:
            if splits.start and self._time_left() <= 0:
                break
            entrants = self._affordable(ranking[:size], splits)
            for dropped in ranking[len(entrants) :]:
                dropped.trials = [t._replace(model=None) for t in dropped.trials]
            self._run_round(entrants, splits, n_fits)
            ranking = self._rank(entrants, splits.stop)
            self.progress.report(
                f"{len(ranking)} candidates on {splits.stop} of {len(self.folds)} "
                f"splits, best score {mean_score(ranking[0].scores(self.folds)):.4g}"
            )
        return ranking[:N_FINALISTS]

    def _rounds(self, n_candidates: int) -> list[tuple[int, range]]:
        """Return the number of candidates in each round, and its splits."""
        ends = sorted({math.ceil(part * len(self.folds)) for part in _ROUNDS})
        rounds: list[tuple[int, range]] = []
        for i, (start, stop) in enumerate(pairwise([0, *ends])):
            size = min(n_candidates, max(N_FINALISTS, math.ceil(n_candidates / 2**i)))
            # Merge rounds that drop no candidate, since workers idle between rounds.
            if rounds and size == rounds[-1][0] and self.deadline == math.inf:
                start = rounds.pop()[1].start
            rounds.append((size, range(start, stop)))
        return rounds

    def _time_left(self) -> float:
        return self.deadline - time.perf_counter()

    def _affordable(self, ranking: list[Candidate], splits: range) -> list[Candidate]:
        """Keep the best candidates that there is time to fit on all further splits."""
        if splits.start == 0:
            return ranking
        n_splits = len(self.folds) - splits.start
        costs = n_splits * np.cumsum([candidate.seconds for candidate in ranking])
        budget = self._time_left() * effective_n_jobs(self.n_jobs)
        return ranking[: max(1, int(np.sum(costs <= budget)))]

    def _time_for_a_fit(self, splits: range) -> float:
        """Return the time that lets one candidate finish all further splits."""
        n_turns = (len(self.folds) - splits.start) / effective_n_jobs(self.n_jobs)
        return max(1e-3, _TRAINING_TIME * self._time_left() / math.ceil(n_turns))

    def _run_round(self, entrants: list[Candidate], splits: range, n_fits: int) -> None:
        max_time = self._time_for_a_fit(splits)
        is_first = splits.start == 0
        reserve = (1 - _FIRST_ROUND_TIME) * self._time_left() if is_first else 0
        pairs = list(product(entrants, splits))
        dispatch = {"pre_dispatch": "n_jobs", "batch_size": 1}
        if self.deadline == math.inf:  # Order by split, to reuse the split's encoders.
            pairs.sort(key=itemgetter(1))
            if len(splits) % effective_n_jobs(self.n_jobs) == 0:  # No worker idles.
                dispatch = {"pre_dispatch": "all", "batch_size": len(entrants)}
        started: list[tuple[Candidate, int]] = []  # The tasks, in their order.

        def tasks() -> Iterator[Any]:  # joblib asks for each when a worker is free.
            for candidate, split in pairs:
                is_new = all(candidate is not other for other, _ in started)
                if started and is_new and self._time_left() < reserve:
                    return
                started.append((candidate, split))
                model = candidate.model_for(split, max_time)
                yield delayed(_run_trial)(model, self.folds, split)

        # scikit-learn's Parallel resets the warning filters in each task, which threads
        # share. Its checks of arrays add a filter for a moment, and a race between two
        # threads can leave that in place, so the filters are restored at the end.
        parallel = Parallel(self.n_jobs, return_as="generator", **dispatch)
        is_parallel = effective_n_jobs(self.n_jobs) > 1
        with warnings.catch_warnings() if is_parallel else nullcontext():
            for position, result in enumerate(parallel(tasks())):
                self._record(*started[position], result)
                self.progress.add(1 / n_fits)

    def _record(
        self, candidate: Candidate, split: int, result: Trial | Exception
    ) -> None:
        if isinstance(result, Exception):
            candidate.error = result
            return
        if self.scoring is not None:  # Score here, under the user's warning filters.
            rows = self.folds.splits[split][1]
            result = result._replace(score=self.scoring.score(result.model, rows))
        candidate.trials.append(result)

    def _rank(self, entrants: list[Candidate], n_splits: int) -> list[Candidate]:
        for candidate in entrants:
            if candidate.error is not None:
                candidate.trials = []
        finished = [c for c in entrants if len(c.trials) == n_splits]
        if not finished:
            raise next(c.error for c in entrants if c.error is not None)
        scores = np.array([mean_score(c.scores(self.folds)) for c in finished])
        if np.isnan(scores).all():  # The scorer is undefined on the splits so far.
            scores = np.array([c.default_scores(self.folds).mean() for c in finished])
        return [finished[i] for i in np.argsort(-scores, kind="stable")]  # NaN is last.


def _run_trial(model: Any, folds: Folds, split: int) -> Trial | Exception:
    """Fit and validate on one split. A setting may diverge, or not suit the data."""
    start = time.perf_counter()
    with collect_warnings() as caught:
        try:
            folds.fit(model, split)
        except (ValueError, MemoryError) as error:
            return error
    seconds = time.perf_counter() - start
    outputs = folds.predict(model, split)
    return Trial(model, outputs, seconds, caught, model.resolved_params_)
