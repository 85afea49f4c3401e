"""The recipes of the two autoencoders, and of the one inside the outlier detector."""

from dataclasses import dataclass, field, replace
from typing import Any

from .._models.losses import LOSSES
from .._utils.validation import resolve
from .recipe import (
    BINS,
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


# The paper's numbers of covariance and mean units. A table needs more mean units, which
# carry the columns' own effects, so it divides the same 225 in another way.
_UNITS, _TABLE_UNITS = (144, 81), (48, 177)
_TABLE_RATE = 0.02
# A table's encoder starts with good features, as `table_start` explains, and learns at
# these fractions of the decoder's rate. With labels, the mean units learn faster.
_TABLE_RATES = {
    "filters": 0.25,
    "mappings": 0.1,
    "hidden_bias": 0.3,
    "mean_filters": 0.01,
    "mean_bias": 0.1,
}
_LABELED_TABLE_RATES = {"filters": 0.15, "mappings": 0.05, "mean_filters": 0.5}
# As in the classifier, learned input scales then keep useless inputs from overfitting.
_SPARSITY = 0.3
# A table has 16 bins a column, or fewer if that makes over 512 in all.
_MAX_BINS_IN_ALL = 512
# From 400 columns on, pixels are whole images and not patches. Their covariance units
# saturate at the usual rate of the mappings. At 0.3 of it, fewer updates and one
# corrupted copy suffice, unless there are labels to learn.
MIN_WHOLE_IMAGE = 400
# What label_weight=1 means, by kind of data. A table's labels matter far more than its
# reconstruction does. On redundant data, reconstruction is what prevents overfitting.
_LABEL_WEIGHTS = {"table": 45.0, "pixels": 0.1, "sparse": 1.0}


@dataclass(frozen=True, kw_only=True)
class AutoencoderRecipe(Recipe):
    """A recipe, with the settings that only autoencoders have.

    Those after `topography` are not parameters. `label_scale` multiplies
    `label_weight`, and `principal_start` is that of `table_start`. `one_copy` and
    `rates` are those of `Denoising`. With a `sparsity`, the fit learns input scales and
    averages the weights.
    """

    loss: str
    n_mean: int = 0
    topography: str | None = None
    label_scale: float = 1.0
    principal_start: bool = False
    one_copy: bool = False
    rates: dict[str, float] = field(default_factory=dict)
    sparsity: float = 0.0


def mean_covariance(problem: Problem, params: Params) -> AutoencoderRecipe:
    """Return the settings for single rows. A wider row is more redundant."""
    traits, width = problem.traits, problem.traits.n_columns
    levels = {"gaussian": min(1.0, width**0.5 / 10), "mask": 1 - width**-0.2}
    # A table's flags are binary too, but squared error gives better features of them.
    is_binary = traits.is_binary and traits.kind != "table"
    n_hidden = resolve(params["n_hidden"], _UNITS[0])
    recipe = replace(
        _recipe(problem, {**params, "n_hidden": n_hidden}, levels, is_binary),
        n_mean=_UNITS[1],
        topography="1d",
        label_scale=_LABEL_WEIGHTS[traits.kind],
        rates={"head_weights": 2.0},
    )
    # Bins are not counts, and an unfactored model would multiply every two of them.
    if recipe.loss != "multinomial" and params["n_factors"] is not None:
        recipe = replace(recipe, n_bins=auto_bins(traits))
    n_bins = (resolve(params["n_bins"], recipe.n_bins) or 0) * traits.n_continuous
    if traits.kind == "table" and not _asks_for_paper(params):
        recipe = _for_table(recipe, problem, params)
    elif n_bins > _FULL_RATE_BINS and params["solver"] != "sgd":
        rate = recipe.learning_rate_init * (_FULL_RATE_BINS / n_bins) ** 0.5
        recipe = replace(recipe, learning_rate_init=rate)
    elif traits.kind == "pixels" and width >= MIN_WHOLE_IMAGE:
        recipe = replace(recipe, rates=recipe.rates | {"mappings": 0.3})
        if not params["label_weight"]:
            n_updates = max(400, round(0.7 * recipe.n_updates))
            recipe = replace(recipe, n_updates=n_updates, one_copy=True)
    return complete(recipe, problem, params)


def _asks_for_paper(params: Params) -> bool:
    """Tell whether the user has chosen one of the paper's variants of the model."""
    return (
        params["topography"] in ("1d", "2d")
        or params["n_factors"] is None
        or 0 in (params["n_hidden"], params["n_mean"])
    )


def _for_table(
    usual: AutoencoderRecipe, problem: Problem, params: Params
) -> AutoencoderRecipe:
    """Return few filters and a short fit, which the principal start makes enough."""
    traits, has_labels = problem.traits, params["label_weight"] > 0
    are_auto = params["n_hidden"] == params["n_mean"] == "auto"
    n_hidden, n_mean = _TABLE_UNITS if are_auto else (usual.n_hidden, usual.n_mean)
    corruption = resolve(params["corruption"], "mask")
    # Masking hides what predicts the labels, so with labels only small tables get much.
    masked = min(0.2, max(0.02, 40 / problem.n_rows)) if has_labels else 0.2
    levels = {"mask": masked, "gaussian": 0.3}
    has_scales = params["solver"] == "adam" and not problem.streaming
    rate = usual.learning_rate_init if params["solver"] == "sgd" else _TABLE_RATE
    n_bins = max(2, min(BINS, _MAX_BINS_IN_ALL // max(1, traits.n_continuous)))
    least, per_root = (600, 10) if has_labels else (400, 5)
    return replace(
        usual,
        n_hidden=n_hidden,
        n_mean=n_mean,
        n_factors=max(16, min(2 * int(n_hidden), 16 * traits.n_columns)),
        n_bins=usual.n_bins and n_bins,
        topography=None,
        corruption=corruption,
        corruption_level=levels.get(corruption, _FLIP_LEVEL),
        learning_rate_init=rate,
        n_updates=max(least, round(per_root * problem.n_rows**0.5)),
        principal_start=True,
        one_copy=True,
        rates=_TABLE_RATES | (_LABELED_TABLE_RATES if has_labels else {}),
        sparsity=_SPARSITY if has_labels and has_scales else 0.0,
        batch_size=usual.batch_size
        if has_labels
        else auto_batch_size(problem.n_rows, 96),
    )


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
