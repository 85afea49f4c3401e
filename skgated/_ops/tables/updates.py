"""A run of minibatch updates, without a return to Python."""

from typing import Any, NamedTuple

import numpy as np

from ..._utils.arrays import Array
from ..compiled import _adam_step
from ..jit import helper, kernel
from .losses import residuals
from .network import (
    Network,
    backward_from_responses,
    backward_from_scores,
    drop_out,
    respond,
    score,
    select_entries,
)


class Settings(NamedTuple):
    """What stays the same over a fit.

    Dropout keeps a column whose draw reaches `threshold`, and multiplies it by `gain`.
    The next four are those of `LearnedScales`, and the last three are Adam's.
    """

    threshold: int
    gain: np.float32
    skip_below: float
    strength: float
    least_fraction: float
    fade_start: float
    fade_end: float
    beta_1: np.float32
    beta_2: np.float32
    epsilon: np.float32


class Vectors(NamedTuple):
    """The arrays of a `Network` end to end, with what the optimiser keeps for them.

    Array i lies between ``bounds[i]`` and ``bounds[i + 1]``. Its other entries are
    those of its `Parameter`, with twice alpha as `penalties`.
    """

    weights: Array
    gradient: Array
    mean: Array
    square: Array
    average: Array
    bounds: Array
    rate_scales: Array
    decays: Array
    penalties: Array


class Steps(NamedTuple):
    """What changes with each update.

    `bounds` part the rows into batches, and `word_bounds` the random `words`: first
    those for dropout, then those for the loss. `corrections` are Adam's for its bias,
    `floors` those of the scales, and `shares` the parts of the average.
    """

    bounds: Array
    words: Array
    word_bounds: Array
    rates: Array
    corrections: Array
    floors: Array
    shares: Array


@kernel
def run_updates(
    loss: Any,
    settings: Settings,
    codes: Any,
    net: Network,
    gradient: Network,
    vectors: Vectors,
    batches: Any,
    steps: Steps,
    losses: Array,
) -> None:
    """Update the weights on each batch in turn, and record its loss."""
    for t in range(len(losses)):
        start, stop = steps.bounds[t], steps.bounds[t + 1]
        x, y = batches.x[start:stop], batches.y[start:stop]
        weight = batches.weight[start:stop]
        draws = steps.words[steps.word_bounds[2 * t] :].view(np.uint16)
        words = steps.words[steps.word_bounds[2 * t + 1] :]

        dense, gains = drop_out(codes, x, draws, settings.threshold, settings.gain)
        responses = respond(net, codes, x, dense, gains)
        scores, hidden = score(net, responses)
        residual, losses[t], baseline = residuals(
            loss, scores, y, weight, words, net.log_error, gradient.log_error
        )
        rows, classes, distinct = select_entries(residual, settings.skip_below)
        d_responses = backward_from_scores(
            net, responses, hidden, residual, weight, rows, classes, gradient
        )
        backward_from_responses(
            codes, x, dense, gains, distinct, d_responses, gradient.filters
        )
        if settings.strength > 0:
            explained = 1 - losses[t] / max(baseline, 1e-12)
            losses[t] += _backward_from_scales(
                settings, net, weight, explained, steps.floors[t], gradient
            )
        _step(settings, vectors, steps.rates[t], steps.corrections[t])
        if steps.shares[t] > 0:
            _update_average(vectors.average, vectors.weights, steps.shares[t])


@helper
def _backward_from_scales(
    settings: Settings,
    net: Network,
    weight: Array,
    explained: float,
    floor: float,
    gradient: Network,
) -> float:
    """Split the gradient of the scaled filters, and return the scales' penalty."""
    strength, size = 0.0, 0.0
    for value in weight:
        strength += settings.strength * value
    fraction = (explained - settings.fade_start) / (
        settings.fade_end - settings.fade_start
    )
    pull = strength * min(1, max(settings.least_fraction, fraction))
    filters, d_filters = net.filters, gradient.filters
    for i, scale in enumerate(net.input_scales):
        total = np.float32(0)
        for f in range(filters.shape[1]):
            total += d_filters[i, f] * filters[i, f]
            d_filters[i, f] *= scale
        gradient.input_scales[i] = total + (-pull if scale < floor else pull)
        size += abs(scale)
    return strength * size


@helper
def _step(settings: Settings, vectors: Vectors, rate: float, correction: float) -> None:
    for i in range(len(vectors.rate_scales)):
        start, stop = vectors.bounds[i], vectors.bounds[i + 1]
        weights = vectors.weights[start:stop]
        if vectors.decays[i] > 0:
            shrink = np.float32(np.exp(-rate * vectors.decays[i]))
            for j in range(len(weights)):
                weights[j] *= shrink
        _adam_step(
            weights,
            vectors.mean[start:stop],
            vectors.square[start:stop],
            vectors.gradient[start:stop],
            np.float32(vectors.penalties[i]),
            np.float32(rate * vectors.rate_scales[i] * correction),
            settings.beta_1,
            settings.beta_2,
            settings.epsilon,
        )


@helper
def _update_average(average: Array, weights: Array, share: float) -> None:
    for i in range(len(average)):
        average[i] += np.float32(share) * (weights[i] - average[i])
