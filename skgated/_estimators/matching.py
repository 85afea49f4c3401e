"""Fitting a relational model's match score, storing it, and scoring all pairs.

The arrays are kept among the fitted state's buffers. A model that has only the
references, as those of format 3 do, has the gated score alone.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from .._data.dataset import Batch, Dataset
from .._data.inputs import InputStats
from .._data.table import row_digests
from .._models.match import Matcher, Projected, calibrate
from .._models.relational import Relational
from .._models.ungated import (
    USUAL_SETTINGS,
    Expansion,
    Moments,
    Variates,
    choose,
    solve,
)
from .._training.runner import Runner
from .._utils.arrays import Constant, Weights, chunks, result_dtype, to_numpy
from .._utils.device import check_device, move
from .._utils.parallel import in_threads
from .prediction import FittedModel, allocate

# Each reference image costs the gated score one forward pass.
_N_REFERENCES = 16
# With 30 training images, half of a random image's variance is independent noise.
_SHRINKAGE_ROWS = 30
# A side has a cosine unit for every two pairs, up to 512. A stream has 256. A unit's
# input has a standard deviation of 0.6.
_MAX_UNITS, _STREAM_UNITS, _UNIT_RESPONSE = 512, 256, 0.6
# CCA reads at most 10,000 pairs of a call.
_MAX_ROWS = 10_000
# The score is calibrated on 4 to 200 pairs.
_MIN_HELD_OUT, MAX_HELD_OUT = 4, 200
# A stream fits its score again whenever its pairs have grown by a tenth.
_GROWTH = 1.1
# With under 25 held-out pairs, it keeps CCA's settings, and averages the coefficients
# with the earlier ones, which count as up to 50 pairs.
_MIN_TO_CHOOSE, _MAX_EARLIER = 25, 50
_SIDES = "x", "y"
# To score all pairs, a thread takes a chunk of the x with 128 of the y.
_Y_BLOCK = 128


def draw_references(model: Relational, data: Runner) -> Weights:
    """Draw the unrelated images with which the gated score compares an x."""
    pairs, _, weight = _distinct(data, 1000)
    inputs, rng = model.gating.x_inputs, np.random.default_rng(0)
    images = _random_images(model.split(pairs)[0], weight, inputs, _N_REFERENCES, rng)
    return {"references": inputs.clip(images).astype(data.dtype)}


def read_matcher(fitted: FittedModel, buffers: Weights | None = None) -> Matcher:
    """Build the matcher from a model's buffers, or from those that are given."""
    state, sides = fitted.state, []
    buffers = buffers or state.buffers
    if "first_scale" in buffers:
        offset, scale = buffers["first_offset"], buffers["first_scale"]
        gain = scale / state.encoder.scale
        shift = (state.encoder.offset - offset) * scale
        for name, part in zip(_SIDES, state.structure.column_groups, strict=True):
            units = buffers[f"{name}_unit_filters"], buffers[f"{name}_unit_phases"]
            sides.append(Expansion(*units, gain[part], shift[part]))
    matcher = Matcher(fitted.model, Constant(buffers["references"]), sides)
    if "coefficients" not in buffers:
        return matcher
    variates = Variates(*(buffers[name] for name in Variates._fields))
    coefficients = tuple(buffers["coefficients"].tolist())
    return replace(matcher, variates=variates, coefficients=coefficients)


def fit_matcher(
    fitted: FittedModel, seen: Runner, unseen: Runner | None, streaming: bool
) -> Weights:
    """Return the buffers of a trained model, with its match score fitted.

    CCA fits its own pairs far better than new ones, so some of the `seen` pairs are
    held out to choose its settings. Without `unseen` pairs, they calibrate the score.
    """
    model, buffers = fitted.model, dict(fitted.state.buffers)
    new = _distinct(unseen or seen, MAX_HELD_OUT if unseen else 0)
    has_unseen = len(new.x) >= _MIN_HELD_OUT
    if not streaming and 2 * len(seen) < buffers.get("fitted_weight", 0):
        # A warm start on a few pairs must not replace what CCA has learned from many.
        if has_unseen:
            buffers["coefficients"] = _calibrate(fitted, read_matcher(fitted), new)
        return buffers
    first, held_out, others = _split(seen.sample(_MAX_ROWS, seed=0), streaming)
    if not (streaming and "first_scale" in buffers):
        n_units = min(_MAX_UNITS, 1 + (len(first.x) + len(others)) // 2)
        buffers = {"references": buffers["references"]}
        buffers |= _draw_units(fitted, first, _STREAM_UNITS if streaming else n_units)
    matcher = read_matcher(fitted, buffers)
    sides, moments = matcher.sides, Moments.zeros(matcher.sides)
    if "pair_weight" in buffers:
        moments = Moments(*(buffers[name].copy() for name in Moments._fields))

    def add(pairs: Batch, n_pairs: int = 1) -> None:
        x, y = model.split(pairs.x.astype(float, copy=False))
        moments.add(sides[0](x), sides[1](y), n_pairs * pairs.weight)

    add(first)
    for batch in others.chunks(8 * (len(model.inputs) + 2 * _MAX_UNITS)):
        add(batch, len(others))
    if streaming:
        buffers |= moments._asdict()
    is_due = moments.pair_weight > _GROWTH * buffers.get("fitted_weight", 0)
    if not is_due or len(held_out.x) < _MIN_HELD_OUT:
        return buffers

    is_small = streaming and len(held_out.x) < _MIN_TO_CHOOSE
    if is_small:
        ridge = float(buffers.get("ridge", USUAL_SETTINGS[0]))
        n = len(buffers["correlations"]) if matcher.variates else USUAL_SETTINGS[1]
    else:
        ridge, n = choose(sides, moments, model.split(held_out.x), held_out.weight)
    if has_unseen:
        add(held_out)
        held_out = new
    variates = solve(sides, moments, ridge).first(n)
    coefficients = _calibrate(fitted, replace(matcher, variates=variates), held_out)
    n_earlier = is_small * min(buffers.get("n_calibrated", 0), _MAX_EARLIER)
    counts = [len(held_out.x), n_earlier]
    found = {
        "coefficients": np.average([coefficients, matcher.coefficients], 0, counts),
        "n_calibrated": np.array(sum(counts)),
        "ridge": np.array(ridge),
        "fitted_weight": moments.pair_weight.copy(),
    }
    return buffers | variates._asdict() | found


def _split(sample: Dataset, streaming: bool) -> tuple[Batch, Batch, Dataset]:
    """Return up to 400 pairs for CCA, up to 200 held-out ones, and the rest for CCA.

    A stream may bring a pair again, so there a hash of the pair decides its part.
    """
    if streaming:
        is_held = row_digests(sample.X, sample.index) % 3 == 0
        first, others = np.split(sample.index[~is_held], [2 * MAX_HELD_OUT])
        pairs = _distinct(replace(sample, index=first), len(first))
        held_out = _distinct(replace(sample, index=sample.index[is_held]), MAX_HELD_OUT)
    else:
        first, others = np.split(sample.index, [3 * MAX_HELD_OUT])
        pairs = _distinct(replace(sample, index=first), len(first))
        is_held = np.arange(len(pairs.x)) % 3 == 1
        pairs, held_out = pairs.take(~is_held), pairs.take(is_held)
    return pairs, held_out, replace(sample, index=others)


def _calibrate(fitted: FittedModel, matcher: Matcher, pairs: Batch) -> np.ndarray:
    weights = fitted.weights(float)
    x, y = map(partial(matcher.project, weights), fitted.model.split(pairs.x), (0, 1))
    return calibrate(*matcher.parts_for_all(weights, x, y), pairs.weight)


def score_all_pairs(fitted: FittedModel, X: Any, Y: Any) -> np.ndarray:
    """Return the score of every x with every y, given both as validated rows."""
    check_device(device := fitted.device)
    dtype = np.result_type(*(result_dtype(rows.dtype) for rows in (X, Y)))
    matcher, weights = read_matcher(fitted), fitted.weights(dtype, device)
    encoders = [fitted.state.encoder[s] for s in fitted.state.structure.column_groups]
    scores = allocate((X.shape[0], Y.shape[0]), dtype)

    def project(side: int, block: slice) -> Projected:
        rows = encoders[side].transform((X, Y)[side], block, dtype)
        return matcher.project(weights, move(rows, device), side)

    def filler(x_block: slice) -> Callable[[slice], None]:
        x = project(0, x_block)

        def fill(y_block: slice) -> None:
            block = matcher.score_all(weights, x, project(1, y_block))
            scores[x_block, y_block] = to_numpy(block)

        return fill

    y_blocks = list(gen_batches(Y.shape[0], _Y_BLOCK))
    for x_block in chunks(X.shape[0], fitted.model.row_size, device):
        with in_threads(filler(x_block), y_blocks, enabled=device is None) as results:
            list(results)
    return scores


def _draw_units(fitted: FittedModel, pairs: Batch, n_units: int) -> Weights:
    """Draw the cosine units, whose filters favour directions in which a side varies."""
    model, encoder = fitted.model, fitted.state.encoder
    rng = np.random.default_rng(fitted.state.training.seed)
    buffers = {"first_offset": encoder.offset, "first_scale": encoder.scale}
    for name, images, loss in zip(
        _SIDES, model.split(pairs.x), model.losses, strict=True
    ):
        filters = _random_images(images, pairs.weight, loss.inputs, n_units, rng)
        spread = np.mean(_shares(pairs.weight) @ (images @ filters.T) ** 2) ** 0.5
        filters *= _UNIT_RESPONSE / (spread or loss.inputs.row_norm)
        buffers[f"{name}_unit_filters"] = filters.astype(np.float32)
        buffers[f"{name}_unit_phases"] = rng.uniform(0, 2 * np.pi, n_units)
    return buffers


def _distinct(data: Runner | Dataset, n_rows: int) -> Batch:
    """Return a sample of the pairs. A repeated one is the same as a weighted one.

    The weights have a mean of about one.
    """
    if not len(sample := data.sample(n_rows, seed=0)):
        return Batch(np.empty((0, sample.X.shape[1])), None, np.empty(0))
    pairs, _, weight = sample.as_batch()
    pairs, rows = np.unique(pairs, axis=0, return_inverse=True)
    weight = len(pairs) * np.bincount(rows.ravel(), weight)
    return Batch(pairs.astype(float, copy=False), None, weight)


def _random_images(
    images: np.ndarray,
    weight: np.ndarray,
    inputs: InputStats,
    n_images: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw Gaussian images with the covariance of those given.

    That of a few images would reveal them, so it is shrunk towards its diagonal.
    """
    shares = _shares(weight)
    mixed = rng.normal(size=(n_images, len(images))) * shares**0.5 @ images
    independent = rng.normal(size=mixed.shape) * inputs.std
    trust = 1 / (1 + _SHRINKAGE_ROWS * np.sum(shares**2))
    return trust**0.5 * mixed + (1 - trust) ** 0.5 * independent


def _shares(weight: np.ndarray) -> np.ndarray:
    return weight / (weight.sum() or 1)
