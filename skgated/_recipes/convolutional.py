"""What "auto" means for the convolutional classifier's patches, init and sizes."""

from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

from .._models.ridge_start import MAX_ROWS
from .._utils.patch_grid import Grid, Shape, spatial_shape
from .._utils.validation import resolve
from .classifier import (
    ClassifierRecipe,
    auto_rate,
    auto_updates,
    auto_visible,
    effective_rows,
    scaled_sizes,
)
from .recipe import Params, Problem, complete
from .shapes import MIN_SIGNAL_LENGTH, read_shape

# A step costs in proportion to the positions, so the stride leaves at most 256.
_MAX_POSITIONS = 256
_SIGNAL_PATCH_SIZE = 9
# The ridge start has 256 to 1,024 units, as many as keep classes * positions * units
# within 4 million. Fewer than 256 random units are less accurate than learned ones.
_RIDGE_BUDGET = 4_000_000
_MIN_RIDGE_HIDDEN, _MAX_RIDGE_HIDDEN = 256, 1024
# Use a filter for each value of a patch, so that they span all patches, but at most 24.
_MAX_FILTERS_PER_DILATION = 24


@dataclass(frozen=True, kw_only=True)
class ConvolutionalRecipe(ClassifierRecipe):
    """A classifier's recipe, with the geometry of its patches and regions."""

    init: str
    image_shape: Shape
    channel_axis: int | None
    patch_size: Shape
    stride: Shape
    dilation: Shape
    n_regions: int


def recipe(problem: Problem, params: Params) -> ConvolutionalRecipe:
    """Return the settings of a fit. Small sets of signals get the ridge start."""
    declared = params["image_shape"], params["channel_axis"], params["patch_size"]
    shape, axis = read_shape(lambda: problem.sample, problem.shape, *declared)
    sizes = (params[name] for name in ("patch_size", "stride", "padding", "dilation"))
    grid, usual = _lay_out(shape, axis, *sizes), _lay_out(shape, axis)
    affordable = _RIDGE_BUDGET // (problem.n_classes * prod(usual.shape)) // 64 * 64
    suits_ridge = (
        _is_long_signal(usual.extent)
        and problem.n_labeled == problem.n_rows <= MAX_ROWS
        and affordable >= _MIN_RIDGE_HIDDEN
        and not problem.streaming
    )
    init = resolve(params["init"], "ridge" if suits_ridge else "random")
    if init == "ridge":
        n_hidden = min(max(affordable, _MIN_RIDGE_HIDDEN), _MAX_RIDGE_HIDDEN)
        n_factors, n_regions, n_updates = ridge_filters(grid), 2, 1
    else:
        n_hidden = 64 if _is_long_signal(usual.extent) else 32
        n_factors, n_regions = resolve(params["n_hidden"], n_hidden), 5
        n_updates = auto_updates(effective_rows(problem))
    geometry: dict[str, Any] = {
        "image_shape": grid.image_shape,
        "channel_axis": grid.channel_axis,
        "patch_size": grid.size,
        "stride": grid.stride,
        "dilation": grid.dilations,
    }
    auto = ConvolutionalRecipe(
        data_kind="pixels",
        init=init,
        n_hidden=n_hidden,
        n_factors=n_factors,
        n_regions=n_regions,
        visible=auto_visible(problem),
        alpha=params["alpha"],
        corruption_level=params["corruption_level"],
        learning_rate_init=auto_rate(params),
        batch_size=32,  # Every position gives a gradient, so a small batch is enough.
        n_updates=n_updates,
        **geometry,
    )
    if init == "ridge":  # Its solution is in closed form, so nothing has to converge.
        solved = {"max_iter": 1, "tol": None}
        params = {**params, **{n: resolve(params[n], v) for n, v in solved.items()}}
    return complete(auto, problem, {**params, **geometry})


def ridge_filters(grid: Grid) -> int:
    """Return the number of random filters for the ridge start, over all dilations."""
    per_dilation = min(prod(grid.patch_shape), _MAX_FILTERS_PER_DILATION)
    return per_dilation * len(grid.dilations)


def candidates(problem: Problem, params: Params) -> list[dict[str, Any]]:
    """Return the settings to cross-validate, the safest first."""
    learned = recipe(problem, dict(params) | {"init": "random"})
    sizes, dropout = partial(scaled_sizes, learned), {"corruption_level": 0.15}
    grid = [
        sizes(1, 1),
        sizes(3, 1) | dropout | {"corruption": "mask"},
        sizes(1, 1) | {"alpha": 1e-6, "learning_rate_init": 0.02},
        sizes(0.5, 0.5) | {"alpha": 1e-3},
    ]
    if recipe(problem, params).init == "random":
        return [each | {"init": "random"} for each in grid]
    by_ridge: list[dict[str, Any]] = [
        {"init": "ridge"},
        {"init": "ridge", "n_regions": 1},
    ]
    if params["init"] == "ridge":
        return by_ridge
    return by_ridge + [each | {"init": "random"} for each in grid[:2]]


def _is_long_signal(extent: Shape) -> bool:
    return len(extent) == 1 and extent[0] >= MIN_SIGNAL_LENGTH


def _lay_out(
    shape: Shape,
    channel_axis: int | None,
    patch_size: Any = "auto",
    stride: Any = "auto",
    padding: Any = 0,
    dilation: Any = "auto",
) -> Grid:
    """Return the grid, with what "auto" means for patch size, stride and dilation."""
    extent = spatial_shape(shape, channel_axis)
    if _is_long_signal(extent):
        size = resolve(patch_size, _SIGNAL_PATCH_SIZE)
    else:
        size = resolve(patch_size, [min(n, max(3, n // 4), 11) for n in extent])
        dilation = resolve(dilation, 1)
    with_stride = partial(
        Grid.of, shape, channel_axis, size, padding=padding, dilation=dilation
    )
    grid = with_stride(resolve(stride, 1))
    if stride == "auto":
        for step in range(2, max(grid.size) // 2 + 1):
            if prod(grid.shape) > _MAX_POSITIONS:
                grid = with_stride([min(step, max(1, n // 2)) for n in grid.size])
    return grid
