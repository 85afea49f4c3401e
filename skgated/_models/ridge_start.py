"""Initial weights for small sets of signals: random filters and ridge regression.

Filters that are learned from a few dozen signals memorise them. Many sharp random
detectors do better, as in "ROCKET" by Dempster, Petitjean and Webb. While the gains g
and offsets o are small, the convolutional model is linear in them:

    softplus((1 + g) u + o) ~ softplus(u) + g u sigmoid(u) + o sigmoid(u)

If all classes have the same u, the first term cancels. So a linear classifier of the
other two, summed over each region, gives g and o in closed form. Further rows then
correct them by a ridge regression of their residuals.
"""

from collections.abc import Iterator
from typing import cast

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn import config_context
from sklearn.linear_model import Ridge, RidgeCV

from .. import _ops
from .._data.dataset import Batch
from .._utils.arrays import Weights, chunks, log_softmax
from .convolutional import ConvolutionalLayer
from .gated_softmax import GatedSoftmax
from .losses import log_loss, softmax_residual

# Use at most 3,000 rows, since ridge solves a system with an equation for each row.
MAX_ROWS = 3000
# The standard deviation of a unit's input. At 10 the sigmoid is nearly a step, so its
# sum over a region counts the positions at which the unit's threshold is passed.
_SHARPNESS = 10.0
# The number of sampled patches from which thresholds and scales are taken.
_N_PATCHES = 2000
# The ridge penalties that are tried for each standardised feature, as multiples of
# alpha. Ridge needs some penalty, so a lower alpha counts as 1e-9.
_PENALTIES = np.logspace(1, 5, 9)
_MIN_ALPHA = 1e-9
# A feature's scale is at least 5 % of the mean scale. Smaller ones would get
# weights too large for the linear approximation.
_MIN_SCALE = 0.05
# Check the linear approximation on 32 rows. It holds if the model's probabilities
# differ from the regression's by under 0.1 on average.
_N_CHECKED = 32
_MAX_ERROR = 0.1
# The first unit gets this bias. It is then always on, and its offset acts as a bias.
_ALWAYS_ON = 30.0
# The largest factor by which ridge outputs are multiplied to give log odds.
_MAX_SLOPE = 20.0
# A correction in partial_fit aims to move the log odds by 4 times a row's residual,
# with a ridge penalty of 0.5 for each standardised feature. Both numbers are tuned.
_CORRECTION = 4.0
_CORRECTION_PENALTY = 0.5


def ridge_start(
    model: GatedSoftmax,
    sample: Batch,
    n_dilations: int,
    n_factors: int | None,
    alpha: float,
    rng: np.random.Generator,
) -> tuple[Weights, Weights]:
    """Return a model's weights, and the statistics for `ridge_correction`."""
    layer, alpha = cast(ConvolutionalLayer, model.layer), max(alpha, _MIN_ALPHA)
    (n_classes, n_hidden, _), sample = layer.tensor.shape, _merge_repeats(sample)
    rows = rng.choice(len(sample.x), _N_PATCHES, p=_shares(sample.weight))
    positions = rng.integers(len(layer.patches), size=_N_PATCHES)
    patches = sample.x[rows[:, None], layer.patches[positions]]
    shape = (
        n_factors or patches.shape[1],
        n_dilations,
        -1,
        layer.pixel_columns.shape[-1],
    )
    filters, factors, bias = _detectors(patches, shape, n_hidden, rng)
    factors[0], bias[0] = 0, _ALWAYS_ON

    features = np.vstack(list(_pooled(layer, sample.x, factors @ filters, bias)))
    mean, scale = _standardize(features, _shares(sample.weight))
    weights = {"hidden_bias": np.tile(bias, (n_classes, 1))}
    if n_factors is None:
        weights["tensor"] = np.tile(factors @ filters, (n_classes, 1, 1))
    else:
        weights["filters"], weights["hidden_factors"] = filters, factors
        weights["class_factors"] = np.ones((n_classes, n_factors))
    # Few units and a low penalty give weights too large for the linear approximation.
    # Then the model disagrees with the regression, and the penalty is raised.
    some = slice(None, None, -(-len(features) // _N_CHECKED))
    for factor in 1, 1e2, 1e4, 1e6:
        coefficients, class_bias = _ridge(features, sample, n_classes, factor * alpha)
        weights |= _by_region(layer, coefficients / scale, mean)
        weights["class_bias"] = class_bias
        linear = log_softmax(features[some] @ coefficients.T + class_bias)
        error = np.exp(linear) - np.exp(_log_proba(model, weights, sample.x[some]))
        if abs(error).max(axis=1).mean() < _MAX_ERROR:
            break
    return weights, {"mean": mean, "scale": scale}


def _log_proba(model: GatedSoftmax, weights: Weights, x: np.ndarray) -> np.ndarray:
    weights = {name: np.asarray(w, x.dtype) for name, w in weights.items()}
    pieces = chunks(len(x), model.row_size)
    return np.vstack([model.outputs(weights, x[p]) for p in pieces])


def ridge_correction(
    model: GatedSoftmax, weights: Weights, statistics: Weights, batch: Batch
) -> Weights:
    """Return small changes to the gains and offsets that suit further rows.

    The batch's sample weights must be scaled so that an average row has weight 1.
    """
    layer, mean = cast(ConvolutionalLayer, model.layer), statistics["mean"]
    if "tensor" in weights:
        units = weights["tensor"][0]
    else:
        units = weights["hidden_factors"] @ weights["filters"]
    features = np.vstack(
        list(_pooled(layer, batch.x, units, weights["hidden_bias"][0]))
    )
    root = np.sqrt(batch.weight)[:, None]
    features = root * (features - mean) / statistics["scale"]
    log_proba = _log_proba(model, weights, batch.x)
    targets = _CORRECTION * root * softmax_residual(log_proba, batch.y)
    ridge = Ridge(_CORRECTION_PENALTY * len(mean), fit_intercept=False)
    coefficients = ridge.fit(features, targets).coef_ / statistics["scale"]
    return _by_region(layer, coefficients, mean)


def _by_region(
    layer: ConvolutionalLayer, coefficients: np.ndarray, mean: np.ndarray
) -> Weights:
    """Turn the coefficients of centred features into offsets and gains."""
    shape = len(coefficients), 2, -1, layer.tensor.n_hidden
    # The first unit subtracts each region's mean score. If the class biases did that,
    # the evidence of a typical signal would be far from zero.
    usual = (coefficients * mean).reshape(shape).sum(axis=(1, 3))
    offsets, gains = coefficients.reshape(shape).swapaxes(0, 1)
    offsets[..., 0] -= usual / layer.regions.sum(axis=0)
    return {"region_offsets": offsets, "region_gains": gains}


def _standardize(
    features: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Centre and scale features in place, and return their former mean and scale."""
    mean = shares @ features
    features -= mean
    scale = np.sqrt(shares @ np.square(features))
    scale = np.maximum(scale, _MIN_SCALE * scale.mean() + 1e-6)
    features /= scale
    return mean, scale


def _merge_repeats(sample: Batch) -> Batch:
    """Turn repeated rows into weights, so that leave-one-out drops all copies."""
    rows = np.column_stack([sample.x, sample.y])
    _, first, group = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    weight = np.bincount(group.ravel(), sample.weight)
    return Batch(sample.x[first], sample.y[first], weight)


def _shares(weight: np.ndarray) -> np.ndarray:
    return weight.astype(float) / weight.sum(dtype=float)


def _detectors(
    patches: np.ndarray, shape: tuple[int, ...], n_hidden: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return filters, hidden factors and biases, for units of one dilation each.

    `shape` is that of the filters, with axes for the dilation, time and the channel.
    """
    n_factors, n_dilations = shape[:2]
    filters = rng.normal(size=(n_factors, patches.shape[1])).reshape(shape)
    # Most filters are centred, since a patch's mean level would drown out its shape.
    n_level = min(n_dilations, max(0, n_factors - n_dilations))
    if filters.shape[2] == 1:  # A patch of one value has nothing but its level.
        n_level = 0
    else:
        filters[n_level:] -= filters[n_level:].mean(axis=2, keepdims=True)
    dilation = np.arange(n_factors) % n_dilations
    filters[dilation[:, None] != np.arange(n_dilations)] = 0
    filters = filters.reshape(n_factors, -1)
    factors = rng.normal(size=(n_hidden, n_factors))
    factors *= np.arange(n_hidden)[:, None] % min(n_dilations, n_factors) == dilation
    # The filters that are not centred feed only an eighth of the units.
    factors[n_hidden // 8 :, :n_level] = 0

    responses = patches @ (factors @ filters).T
    spread = responses.std(axis=0)
    scale = _SHARPNESS / np.where(spread > 1e-6, spread, np.inf)
    thresholds = responses[rng.integers(len(patches), size=n_hidden), range(n_hidden)]
    return filters, factors * scale[:, None], -thresholds * scale


def _pooled(
    layer: ConvolutionalLayer, x: np.ndarray, units: np.ndarray, bias: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield the regional sums of sigmoid(u) and u sigmoid(u), for chunks of rows."""
    units, bias, regions = (a.astype(x.dtype) for a in (units, bias, layer.regions))
    for rows in chunks(len(x), len(layer.patches) * sum(units.shape)):
        u = x[rows][:, layer.patches] @ units.T + bias
        on = _ops.sigmoid(u.reshape(-1, len(units)).copy()).reshape(u.shape)
        yield np.hstack([regions.T @ on, regions.T @ (on * u)]).reshape(len(u), -1)


def _ridge(
    features: np.ndarray, sample: Batch, n_classes: int, alpha: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients and intercepts of centred features, as log odds.

    Its leave-one-out errors choose the penalty, and the slope from outputs to log odds.
    """
    shares, targets = _shares(sample.weight), np.eye(n_classes)[sample.y]
    penalties = alpha * _PENALTIES * features.shape[1] / len(features)
    # With a scorer, RidgeCV keeps its leave-one-out predictions and not their errors.
    ridge = RidgeCV(penalties, scoring="neg_mean_squared_error", store_cv_results=True)
    with config_context(enable_metadata_routing=False):
        ridge.fit(features.astype(float), targets, shares)
    outputs = ridge.cv_results_[..., np.argmin(abs(penalties - ridge.alpha_))]
    slope = minimize_scalar(
        lambda slope: log_loss(log_softmax(slope * outputs), sample.y, shares),
        bounds=(1, _MAX_SLOPE),
    ).x
    return slope * ridge.coef_, slope * ridge.intercept_
