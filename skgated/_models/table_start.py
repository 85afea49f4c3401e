"""Initial weights of the mean-covariance autoencoder for a table. Not in the paper.

Most of what a linear model needs from a table is in the columns' own effects, and
denoising narrows filters to the few most predictable directions. So the filters start
as a random basis of the leading principal subspace, and then learn slowly. The mean
units have random biases, so that each bends its response at another place.
"""

import numpy as np
from scipy.special import expit

from .._utils.arrays import Array, Weights
from .mean_covariance import MeanCovariance

# The standard deviations of a mean unit's response and bias, and of the input of a
# covariance unit.
_MEAN_RESPONSE, _MEAN_BIAS, _COVARIANCE_INPUT = 0.4, 1.25, 0.7
# With under 200 inputs there are units to spare for interactions, so the mean units'
# responses and biases grow, up to 1.8 times.
_LINEAR_INPUTS, _MAX_NONLINEARITY = 200, 1.8
# Inputs that hardly vary would otherwise get weights that overflow.
_MIN_RESPONSE = 0.01


def random_start(model: MeanCovariance, rng: np.random.Generator) -> Weights:
    """Draw weights that are scaled for uncorrelated inputs. A stream keeps these."""
    weights, inputs = model.initialize(rng), model.inputs
    weights["mean_bias"] = rng.normal(
        0, _MEAN_BIAS * _nonlinearity(model), model.n_mean
    )
    if not model.gating.tied:
        weights["decoder_mappings"].fill(0)
    for name in "filters", "mean_filters":
        weights[name] /= np.linalg.norm(weights[name], axis=1, keepdims=True)
    response = inputs.row_norm / len(inputs) ** 0.5
    return _scaled(model, weights, response, response)


def principal_start(
    model: MeanCovariance, weights: Weights, rows: Array, weight: Array
) -> Weights:
    """Turn the random filters into a basis of the rows' leading principal subspace."""
    x = np.nan_to_num(rows.astype(float)) * weight[:, None] ** 0.5
    if not x.any():
        return weights
    filters, means = (_span(weights[name], x) for name in ("filters", "mean_filters"))
    filters /= np.linalg.norm(filters, axis=1, keepdims=True)
    responses = (np.linalg.norm(x @ f.T) / len(f) ** 0.5 for f in (filters, means))
    return _scaled(
        model, weights | {"filters": filters, "mean_filters": means}, *responses
    )


def _nonlinearity(model: MeanCovariance) -> float:
    return float(
        np.clip((_LINEAR_INPUTS / len(model.inputs)) ** 0.5, 1, _MAX_NONLINEARITY)
    )


def _span(filters: Array, x: Array) -> Array:
    """Return the orthogonal filters that two power iterations on x make of these.

    Unlike the principal directions themselves, they all respond about equally.
    """
    for _ in range(2):
        left, sizes, right = np.linalg.svd(filters @ x.T @ x, full_matrices=False)
        is_kept = sizes > 1e-9 * sizes[0]  # The others are rounding errors.
        filters = left[:, is_kept] @ right[is_kept]
    return filters


def _scaled(
    model: MeanCovariance, weights: Weights, response: float, mean_response: float
) -> Weights:
    """Scale and centre the units, given the spread of both kinds of response."""
    response, mean_response = (max(r, _MIN_RESPONSE) for r in (response, mean_response))
    mappings = (
        abs(weights["mappings"]) if model.gating.positive else weights["mappings"]
    )
    # A squared Gaussian response has the mean r² and the standard deviation √2 r².
    spread = 2**0.5 * response**2 * np.linalg.norm(mappings, axis=1, keepdims=True)
    mappings = mappings * _COVARIANCE_INPUT / spread
    means = (
        weights["mean_filters"] * _MEAN_RESPONSE * _nonlinearity(model) / mean_response
    )
    usual_output = expit(weights["mean_bias"]) @ means
    return weights | {
        "mappings": mappings,
        "hidden_bias": -(response**2) * mappings.sum(axis=1),
        "mean_filters": means,
        "visible_bias": model.losses[1].constant_output() - usual_output,
    }
