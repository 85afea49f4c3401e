"""A recipe holds all the settings of one fit, with every "auto" resolved.

Each kind of model and data has a function that makes a recipe from the `Problem`. The
user's parameters then override its fields of the same names. Where one setting must
follow another, as the number of epochs follows the batch size, the function reads that
parameter by name. This module has the rules that all those functions share.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

from .._data.targets import Targets
from .._training.runner import Runner
from .._training.solvers import SCIPY_METHODS
from .._utils.patch_grid import Shape
from .._utils.validation import resolve
from .kind import DataTraits

Params: TypeAlias = Mapping[str, Any]

_TOL = 1e-4
_FULL_BATCH_ITERATIONS = 500
_VALIDATION_FRACTION = 0.1
_MAX_VALIDATION_ROWS = 10_000
# A numeric column of a table gets 16 bins, or fewer if that makes over 4,096 in all.
BINS = 16
_MAX_BINS_IN_ALL = 4096


class Problem(NamedTuple):
    """All that "auto" may depend on: the columns, and the rows of this call.

    `epoch_rows` includes the repeats of labelled rows among unlabelled ones. `sample`
    holds a few rows as they came, and `streaming` is true in `partial_fit`.
    `mode_share` is the share of the rows that have a numeric target's commonest value.
    """

    traits: DataTraits
    shape: Shape
    sample: Any
    n_rows: int
    n_labeled: int
    epoch_rows: int
    n_classes: int
    streaming: bool
    mode_share: float = 0.0

    @classmethod
    def of(
        cls,
        traits: DataTraits,
        shape: Shape,
        sample: Any,
        data: Runner,
        targets: Targets,
        streaming: bool,
    ) -> Self:
        """Count the rows of `data`, and the classes of `targets`."""
        return cls(
            traits,
            shape,
            sample,
            n_rows=max(1, len(data)),
            n_labeled=len(data.labeled()),
            epoch_rows=len(data.with_labels_repeated()),
            n_classes=targets.n_classes,
            streaming=streaming,
            mode_share=getattr(targets, "mode_share", 0.0),
        )


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings of a fit, named as the estimators' parameters are.

    `n_updates` is not a parameter, but the number of updates that ``max_iter="auto"``
    aims at.
    """

    data_kind: str
    n_hidden: int
    n_factors: int | None
    n_bins: int | None = None
    alpha: float
    corruption: str | None = "mask"
    corruption_level: float
    learning_rate_init: float
    batch_size: int
    n_updates: int
    max_iter: int = 1
    tol: float | None = None
    validation_fraction: float = _VALIDATION_FRACTION

    def override(self, params: Params) -> Self:
        """Return the recipe with each parameter that is not "auto" in its own field."""
        own = self.as_params(params)
        return replace(self, **{n: resolve(params[n], v) for n, v in own.items()})

    def as_params(self, params: Params) -> dict[str, Any]:
        """Return the settings that are among an estimator's parameters."""
        return {name: value for name, value in vars(self).items() if name in params}

    def n_held_out(self, n_rows: int) -> int:
        """Return the number of rows that `validation_fraction` asks for."""
        # Rounding keeps a tenth of 30 rows from being 4.
        return math.ceil(round(self.validation_fraction * n_rows, 9))


RecipeT = TypeVar("RecipeT", bound=Recipe)


def complete(recipe: RecipeT, problem: Problem, params: Params) -> RecipeT:
    """Add the schedule to a recipe, and apply the user's parameters."""
    batch_size = resolve(params["batch_size"], recipe.batch_size)
    n_epochs = n_epochs_for(recipe.n_updates, problem.epoch_rows, batch_size)
    if is_full_batch(params):
        n_epochs = _FULL_BATCH_ITERATIONS
    # The model gains most while the learning rate decays, so by default run all epochs.
    may_stop = params["early_stopping"] or is_full_batch(params)
    return replace(
        recipe,
        max_iter=1 if problem.streaming else n_epochs,
        # A stream's rate does not decay to zero, so it must be lower to converge.
        learning_rate_init=recipe.learning_rate_init / (3 if problem.streaming else 1),
        tol=_TOL if may_stop else None,
        validation_fraction=min(
            _VALIDATION_FRACTION, _MAX_VALIDATION_ROWS / max(1, problem.n_labeled)
        ),
    ).override(params)


def is_full_batch(params: Params) -> bool:
    """Tell whether the solver takes all the rows in each step."""
    return params["solver"] in SCIPY_METHODS


def n_epochs_for(n_updates: float, n_rows: int, batch_size: int) -> int:
    """Return the fewest epochs that make `n_updates` updates."""
    return math.ceil(n_updates / max(1, math.ceil(n_rows / batch_size)))


def auto_batch_size(n_rows: int, largest: int = 128) -> int:
    """Return a batch size that gives small data several updates an epoch."""
    return min(largest, max(32, n_rows // 16))


def auto_bins(traits: DataTraits, most: int = BINS) -> int | None:
    """Return the number of bins for each numeric column, or None for no bins."""
    n_bins = min(most, _MAX_BINS_IN_ALL // max(1, traits.n_continuous))
    return n_bins if traits.kind == "table" and n_bins > 1 else None
