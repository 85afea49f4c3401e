import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from skgated._data.corruption import Corruption
from skgated._data.dataset import Batch
from skgated._data.random import RandomStream
from skgated._models.contrastive import (
    ContrastiveDivergence,
    class_bias_correction,
    free_energy_gradient,
)
from skgated._models.objectives import (
    Supervised,
)
from skgated._training.solvers import FullBatchSolver
from skgated._utils import arrays

both_visibles = pytest.mark.parametrize("bernoulli", [True, False])


def binary_states(n_units):
    return np.array(list(itertools.product([0.0, 1.0], repeat=n_units)))


def state_scores(model, weights, x):
    """Return the score of every hidden state, of shape (n, C, 2^K)."""
    z = (
        np.einsum("cki,ni->nck", model.layer.tensor.expand(weights), x)
        + weights["hidden_bias"]
    )
    return z @ binary_states(model.layer.n_hidden).T


def negative_free_energy(model, weights, x):
    """Return it for every class, without the Gaussian's quadratic term."""
    hidden_part = special.logsumexp(state_scores(model, weights, x), axis=2)
    return hidden_part + (x @ weights["visible_bias"])[:, None]


def hidden_marginal(model, weights):
    """Return each class's and state's visible drive, and unnormalised log p(h | c)."""
    states = binary_states(model.layer.n_hidden)
    drive = states @ model.layer.tensor.expand(weights) + weights["visible_bias"]
    if model.bernoulli:
        visible_part = np.logaddexp(0, drive) + drive * model.inputs.low
    else:
        visible_part = (drive**2 + np.log(2 * np.pi)) / 2
    return drive, weights["hidden_bias"] @ states.T + visible_part.sum(axis=2)


def log_likelihood(model, weights, batch):
    """Return the exact weighted mean of log p(x | y)."""
    log_p = negative_free_energy(model, weights, batch.x)
    log_p -= special.logsumexp(hidden_marginal(model, weights)[1], axis=1)
    if not model.bernoulli:
        log_p -= (batch.x**2).sum(axis=1, keepdims=True) / 2
    return batch.weight @ picked(log_p, batch.y)


def picked(by_class, classes):
    return by_class[np.arange(len(classes)), classes]


@pytest.fixture
def problem(make_data, make_softmax, random_weights, n_factors):
    """Build a model of either form, with random weights and a batch."""

    def make(n_rows=7, **settings):
        batch, inputs = make_data(5, n_rows)
        model = make_softmax(inputs, n_factors, **settings)
        return model, random_weights(model), batch

    return make


@pytest.mark.parametrize("n_hidden", [1, 3, 8])
def test_probabilities_equal_the_sum_over_all_hidden_states(problem, n_hidden):
    model, weights, (x, y, _) = problem(n_hidden=n_hidden)
    joint = np.exp(state_scores(model, weights, x) + weights["class_bias"][:, None])
    joint /= joint.sum(axis=(1, 2), keepdims=True)
    assert_allclose(np.exp(model.outputs(weights, x)), joint.sum(axis=2), rtol=1e-12)

    posterior = picked(joint / joint.sum(axis=2, keepdims=True), y)
    expected = posterior @ binary_states(n_hidden)
    assert_allclose(model.hidden_proba(weights, x, y), expected, rtol=1e-12)


def test_factored_equals_unfactored_on_the_expanded_tensor(
    make_data, make_softmax, random_weights
):
    (x, y, _), inputs = make_data(5)
    factored, whole = make_softmax(inputs, 6), make_softmax(inputs, None)
    weights = random_weights(factored)
    factors = (weights[n] for n in ("class_factors", "hidden_factors", "filters"))
    expanded = weights | {"tensor": np.einsum("cf,kf,fi->cki", *factors)}

    assert_allclose(factored.layer.expand(weights), expanded["tensor"])
    assert_allclose(factored.outputs(weights, x), whole.outputs(expanded, x))
    assert_allclose(
        factored.input_gradient(weights, x, y), whole.input_gradient(expanded, x, y)
    )


@pytest.mark.parametrize(
    ("n_hidden", "n_factors"), [(3, None), (1, 1), (4, 4), (2, 7), (7, 2)]
)
def test_start_has_the_declared_shapes(
    make_data, make_softmax, rng, n_hidden, n_factors
):
    model = make_softmax(make_data(5)[1], n_factors, n_hidden=n_hidden)
    weights = model.initialize(rng)
    assert {name: w.shape for name, w in weights.items()} == {
        name: parameter.shape for name, parameter in model.parameters.items()
    }
    for name, parameter in model.parameters.items():
        assert parameter.penalized != name.endswith("bias")
    assert (np.linalg.norm(model.layer.tensor.expand(weights), axis=2) > 0).all()


def test_loss_gradient(problem, check_loss_gradient, corruption):
    model, _, batch = problem()
    objective = Supervised(model, Corruption(corruption, 0.3))
    check_loss_gradient(objective, batch)


def test_only_the_training_loss_is_corrupted(problem, corruption):
    model, weights, batch = problem()
    objective = Supervised(model, Corruption(corruption, 0.3))
    clean = -batch.weight @ picked(model.outputs(weights, batch.x), batch.y)
    assert objective.validation_loss(weights, batch, RandomStream(0)) == pytest.approx(
        clean
    )
    training = objective.loss_and_gradient(weights, batch, RandomStream(0), 1.0)[0]
    assert (training == pytest.approx(clean)) == (corruption is None)


@pytest.mark.parametrize("n_rows", [2, 7])  # Two rows leave a class out.
def test_free_energy_gradient(problem, check_gradient, n_rows):
    model, weights, batch = problem(n_rows)

    def free_energy(w):
        return -batch.weight @ picked(negative_free_energy(model, w, batch.x), batch.y)

    check_gradient(free_energy, weights, free_energy_gradient(model, weights, batch))


def test_input_gradient(problem, check_gradient):
    model, weights, (x, y, _) = problem()
    check_gradient(
        lambda moved: picked(model.outputs(weights, moved["x"]), y).sum(),
        {"x": x},
        {"x": model.input_gradient(weights, x, y)},
    )


def test_full_batch_gradient_with_penalty_and_chunks(
    problem, check_gradient, corruption, make_rows, monkeypatch
):
    model, weights, (x, y, weight) = problem()
    objective = Supervised(model, Corruption(corruption, 0.3))
    rows = make_rows(x, y=y, weight=weight)
    monkeypatch.setattr(arrays, "CHUNK_SIZE", 3 * model.row_size)
    assert len(list(rows.chunks(model.row_size))) == 3

    def evaluate(w):
        return FullBatchSolver("CG", alpha=0.1, max_iter=1).evaluate(
            objective, w, rows, 0
        )

    check_gradient(lambda w: evaluate(w)[0], weights, evaluate(weights)[1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [1e4, 1e30])
def test_huge_scores_are_stable(problem, dtype, size):
    model, weights, (x, y, weight) = problem()
    scores = np.logaddexp(
        0, size * np.einsum("cki,ni->nck", model.layer.tensor.expand(weights), x)
    )
    weights = {name: w.astype(dtype) for name, w in weights.items()}
    batch = Batch((size * x).astype(dtype), y, weight.astype(dtype))

    proba = np.exp(model.outputs(weights, batch.x))
    assert_allclose(proba, np.eye(3)[scores.sum(axis=2).argmax(axis=1)], atol=1e-12)
    objective = Supervised(model, Corruption())
    loss, gradient = objective.loss_and_gradient(weights, batch, RandomStream(0), 1.0)
    assert np.isfinite(loss)
    assert all(np.isfinite(g).all() and g.dtype == dtype for g in gradient.values())


@pytest.mark.parametrize("skip_below", [1e-3, 0.05, 2.0])  # 2 skips every pair.
def test_skipping_small_residuals_has_a_bounded_error(
    make_data, make_softmax, random_weights, n_factors, skip_below
):
    batch, inputs = make_data(5, n_rows=50)
    model = make_softmax(inputs, n_factors)
    objective = Supervised(model, Corruption())
    skipping = Supervised(model, Corruption(), skip_below=skip_below)
    weights = random_weights(model, size=3)
    loss, exact = objective.loss_and_gradient(weights, batch, RandomStream(0), 1.0)
    same_loss, rough = skipping.loss_and_gradient(weights, batch, RandomStream(0), 1.0)
    assert same_loss == loss
    assert_array_equal(rough["class_bias"], exact["class_bias"])

    # A skipped pair loses its residual times the gradient of its class's score.
    residual = np.eye(3)[batch.y] - np.exp(model.outputs(weights, batch.x))
    slopes = [
        free_energy_gradient(
            model, weights, Batch(batch.x[[n]], c[None], batch.weight[[n]])
        )
        for n, c in np.argwhere(abs(residual) < skip_below)
    ]
    for name in exact.keys() - {"class_bias"}:
        error = abs(rough[name] - exact[name])
        assert error.any()
        assert (error <= skip_below * sum(abs(s[name]) for s in slopes) + 1e-14).all()


@both_visibles
@pytest.mark.parametrize(("progress", "share"), [(0, 1), (0.25, 0.5), (0.5, 0), (1, 0)])
def test_hybrid_term_is_gone_at_half_way(problem, bernoulli, progress, share):
    model, weights, batch = problem(bernoulli=bernoulli)
    objective = Supervised(model, Corruption(), generative_weight=0.3)
    _, hybrid = objective.loss_and_gradient(weights, batch, RandomStream(0), progress)
    _, generative = ContrastiveDivergence(model).loss_and_gradient(
        weights, batch, RandomStream(0), 0
    )
    _, pure = objective.loss_and_gradient(weights, batch, RandomStream(0), 1.0)
    assert ("visible_bias" in hybrid) == (share > 0)
    for name in weights:
        expected = pure.get(name, 0) + 0.3 * share * generative.get(name, 0)
        assert_allclose(hybrid.get(name, 0), expected, atol=1e-14)


@both_visibles
def test_contrastive_divergence_raises_the_exact_likelihood(
    make_softmax, random_weights, centre, rng, n_factors, bernoulli
):
    # Each class is a pattern or its opposite, so biases alone can explain nothing.
    patterns = np.array([[1, 1, 1, 1, 1, 1], [1, -1, 1, -1, 1, -1]])
    y = np.arange(200) % 2
    signal = patterns[y] * rng.choice([-1, 1], (200, 1))
    values = 1.5 * signal + rng.normal(size=signal.shape)
    x, inputs = centre((values > 0).astype(float) if bernoulli else values)
    batch = Batch(x, y, np.full(200, 1 / 200))
    model = make_softmax(inputs, n_factors, n_classes=2, bernoulli=bernoulli)
    weights, noise = random_weights(model, size=0.4), RandomStream(0)

    before = log_likelihood(model, weights, batch)
    for _ in range(600):
        _, gradient = ContrastiveDivergence(model).loss_and_gradient(
            weights, batch, noise, 0
        )
        for name, value in gradient.items():
            weights[name] -= (0.3 if bernoulli else 0.03) * value

    if bernoulli:
        independent = -np.sum(special.entr(-inputs.low) + special.entr(inputs.high))
    else:
        independent = -np.sum(np.log(2 * np.pi * np.e * inputs.std**2)) / 2
    assert log_likelihood(model, weights, batch) > max(before, independent) + 1


@both_visibles
def test_contrast_vanishes_on_the_models_own_samples(problem, rng, bernoulli):
    model, weights, _ = problem(bernoulli=bernoulli)
    drive, log_p = hidden_marginal(model, weights)
    n_rows = 30_000
    y = np.arange(n_rows) % 3
    states = np.argmax(log_p[y] + rng.gumbel(size=log_p[y].shape), axis=1)
    if bernoulli:
        x = rng.binomial(1, special.expit(drive[y, states])) + model.inputs.low
    else:
        x = rng.normal(drive[y, states])

    batch = Batch(x, y, np.full(n_rows, 1 / n_rows))
    data_term = free_energy_gradient(model, weights, batch)
    contrast = ContrastiveDivergence(model).loss_and_gradient(
        weights, batch, RandomStream(0), 0
    )[1]
    for name, value in contrast.items():
        assert np.linalg.norm(value) < 0.1 * np.linalg.norm(data_term[name]), name


@pytest.mark.parametrize("offset", [0, 500])
def test_class_offsets_fit_the_class_biases_alone(problem, offset):
    model, weights, batch = problem(n_rows=40)
    weights["hidden_bias"][0] += offset
    before = {name: w.copy() for name, w in weights.items()}
    parts = [Batch(*(a[part] for a in batch)) for part in (np.s_[:15], np.s_[15:])]
    weights["class_bias"] += class_bias_correction(model, weights, parts)

    # At the maximum, every class is predicted as often as it occurs.
    predicted = batch.weight @ np.exp(model.outputs(weights, batch.x))
    assert_allclose(predicted, np.bincount(batch.y, batch.weight), atol=1e-3)
    for name in weights.keys() - {"class_bias"}:
        assert_array_equal(weights[name], before[name])
