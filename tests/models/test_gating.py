import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from skgated._data.corruption import Corruption
from skgated._models.denoising import Denoising
from skgated._models.initialization import neighborhoods
from skgated._models.relational import Relational


def constrain(gating, weights, normalize):
    model = Relational(None, gating, None)
    Denoising(model, Corruption(), normalize_filters=normalize).constrain(weights)


@pytest.fixture
def pairs(make_data):
    """Return x, y and their `InputStats`, of widths 5 and 4."""
    (rows, _, _), inputs = make_data(9)
    return rows[:, :5], rows[:, 5:], (inputs[:5], inputs[5:])


@pytest.mark.parametrize("positive", [False, True])
def test_tied_gating_is_one_tensor_read_three_ways(
    pairs, make_gating, random_weights, n_factors, positive
):
    x, y, inputs = pairs
    gating = make_gating(*inputs, n_factors, tied=True, positive=positive)
    weights = random_weights(gating)
    tensor, trace = gating.tensor(weights), gating.forward(weights, x, y)
    h = expit(np.einsum("kij,ni,nj->nk", tensor, x, y) + weights["hidden_bias"])
    assert_allclose(gating.encode(weights, x, y), h)
    for side, formula, other in (0, "kij,nk,nj->ni", y), (1, "kij,nk,ni->nj", x):
        expected = np.einsum(formula, tensor, h, other)
        assert_allclose(gating.decode(weights, trace, side), expected)


def test_factored_encoder_equals_unfactored_on_the_expanded_tensor(
    pairs, make_gating, random_weights
):
    x, y, inputs = pairs
    factored, whole = make_gating(*inputs, 6), make_gating(*inputs, None)
    weights = random_weights(factored)
    factors = (weights[name] for name in ("mappings", "x_filters", "y_filters"))
    tensor = np.einsum("kf,fi,fj->kij", *factors)
    expanded = weights | {"mappings": tensor.reshape(len(tensor), -1)}
    assert_allclose(factored.tensor(weights), tensor)
    assert_allclose(factored.encode(weights, x, y), whole.encode(expanded, x, y))


def test_positive_mappings_are_positive(pairs, make_gating, random_weights, n_factors):
    gating = make_gating(*pairs[2], n_factors, positive=True)
    assert (gating.gates(random_weights(gating), np.eye(gating.n_hidden)) > 0).all()


@pytest.mark.parametrize("tied", [False, True])
def test_start_has_the_declared_shapes(pairs, make_gating, rng, n_factors, tied):
    gating = make_gating(*pairs[2], n_factors, tied=tied)
    shapes = {name: w.shape for name, w in gating.initialize(rng).items()}
    assert shapes == {name: p.shape for name, p in gating.parameters.items()}
    assert ("decoder_mappings" in shapes) != tied


@pytest.mark.parametrize("normalize", [False, True])
def test_renormalisation_gives_filters_their_sides_mean_length(
    pairs, make_gating, random_weights, normalize
):
    gating = make_gating(*pairs[2], 6)
    before = random_weights(gating)
    before["y_filters"] *= 10
    after = {name: w.copy() for name, w in before.items()}
    constrain(gating, after, normalize)
    for name, expected in before.items():
        if normalize and name.endswith("filters"):
            lengths = np.linalg.norm(expected, axis=1, keepdims=True)
            expected *= lengths.mean() / lengths
        assert_allclose(after[name], expected)


def test_renormalisation_survives_a_blank_filter(pairs, make_gating, random_weights):
    gating = make_gating(*pairs[2], 6)
    weights = random_weights(gating)
    weights["x_filters"][0] = 0
    constrain(gating, weights, True)
    assert np.isfinite(weights["x_filters"]).all()


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("topography", [1, 2])
def test_topographic_start_links_neighbours_only(
    pairs, make_gating, rng, tied, topography
):
    gating = make_gating(*pairs[2], 31, n_hidden=11, tied=tied)
    weights = gating.initialize(rng, topography)
    for name in weights.keys() & {"mappings", "decoder_mappings"}:
        assert_array_equal(np.sign(weights[name]), neighborhoods(11, 31, topography))
