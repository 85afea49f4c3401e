"""The recipes of the two autoencoders, and of the one inside the outlier detector."""

from dataclasses import dataclass, replace
from typing import Any

from .._models.losses import LOSSES
from .._utils.validation import resolve
from .recipe import (
    Params,
    Problem,
    Recipe,
    auto_batch_size,
    auto_bins,
    complete,
    n_epochs_for,
)

_ADAM_RATE = 0.005
# SGD's steps grow with the loss, a sum over inputs, so this is divided by the row norm.
_SGD_RATE = 0.1
# Bins rise together, so the steps of their weights add up, and can saturate the gating
# units. Beyond this many bins in all, Adam's rate falls with the root of their number.
_FULL_RATE_BINS = 80
_FLIP_LEVEL = 0.1


@dataclass(frozen=True, kw_only=True)
class AutoencoderRecipe(Recipe):
    """A recipe, with the loss of the reconstruction."""

    loss: str


def mean_covariance(problem: Problem, params: Params) -> AutoencoderRecipe:
    """Return the settings for single rows. A wider row is more redundant."""
    traits, width = problem.traits, problem.traits.n_columns
    levels = {"gaussian": min(1.0, width**0.5 / 10), "mask": 1 - width**-0.2}
    # A table's flags are binary too, but squared error gives better features of them.
    is_binary = traits.is_binary and traits.kind != "table"
    recipe = _recipe(problem, params, levels, is_binary)
    # Bins are not counts, and an unfactored model would multiply every two of them.
    takes_bins = recipe.loss != "multinomial" and params["n_factors"] is not None
    recipe = replace(recipe, n_bins=auto_bins(traits) if takes_bins else None)
    n_bins = (resolve(params["n_bins"], recipe.n_bins) or 0) * traits.n_continuous
    if n_bins > _FULL_RATE_BINS and params["solver"] != "sgd":
        rate = recipe.learning_rate_init * (_FULL_RATE_BINS / n_bins) ** 0.5
        recipe = replace(recipe, learning_rate_init=rate)
    return complete(recipe, problem, params)


def relational(problem: Problem, params: Params) -> AutoencoderRecipe:
    """Return the settings for pairs."""
    levels = {"gaussian": 0.5, "mask": 0.3}
    recipe = _recipe(problem, params, levels, problem.traits.is_binary)
    return complete(recipe, problem, params)


def for_outliers(n_rows: int, n_columns: int) -> dict[str, Any]:
    """Keep the autoencoder small and its training short, or it learns outliers too."""
    n_mean = min(128, max(32, n_columns))
    n_epochs = n_epochs_for(max(500, 10 * n_rows**0.5), n_rows, 128)
    return {
        "n_hidden": max(16, n_mean // 4),
        "n_mean": n_mean,
        "n_bins": None,
        "learning_rate_init": 0.01,
        "batch_size": 128,
        "max_iter": min(150, n_epochs),  # More epochs would memorise a few rows.
    }


def _recipe(
    problem: Problem, params: Params, levels: dict[str, float], is_binary: bool
) -> AutoencoderRecipe:
    loss = resolve(params["loss"], "cross_entropy" if is_binary else "squared_error")
    # Masking teaches a model to fill in gaps, and suits categories.
    adds_noise = loss == "squared_error" and problem.traits.is_complete
    corruption = resolve(params["corruption"], "gaussian" if adds_noise else "mask")
    sgd_rate = _SGD_RATE / problem.traits.row_norms[LOSSES[loss].distribution]
    return AutoencoderRecipe(
        data_kind=problem.traits.kind,
        n_hidden=params["n_hidden"],
        n_factors=max(1, 4 * int(params["n_hidden"])),
        alpha=params["alpha"],
        loss=loss,
        corruption=corruption,
        corruption_level=levels.get(corruption, _FLIP_LEVEL),
        learning_rate_init=sgd_rate if params["solver"] == "sgd" else _ADAM_RATE,
        batch_size=auto_batch_size(problem.n_rows),
        n_updates=max(400, round(40 * problem.n_rows**0.5)),
    )
