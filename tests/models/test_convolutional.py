from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, special

from skgated._grid import Grid
from skgated._models.augmentation import Augmentation
from skgated._models.convolutional import Convolutional
from skgated._models.noise import Noise


@pytest.fixture
def problem(make_data, make_softmax, random_weights, n_factors):
    """Images of 3 × 4 × 2 with 2 × 2 positions of two units each."""

    def make(corruption=None, **augmentation):
        grid = Grid.of((3, 4, 2), -1, 2, (1, 2))
        batch, inputs = make_data(24)
        patch = make_softmax(inputs[:8], n_factors, n_hidden=2, corruption=corruption)
        shared = {k: v for k, v in vars(patch).items() if k != "n_factors"}
        model = Convolutional(
            **shared | {"inputs": inputs},
            patch_model=patch,
            patches=grid.patches(),
            regions=np.array([0, 1, 1, 2]),
            augmentation=Augmentation(grid.layout(), **augmentation),
        )
        return model, random_weights(model), batch

    return make


def drives(model, weights, x):
    """Return z of shape (n, C, P, K), with the patches cut by hand."""
    images = x.reshape(-1, 3, 4, 2)
    cuts = [images[:, i : i + 2, j : j + 2] for i in (0, 1) for j in (0, 2)]
    patches = np.stack(cuts, axis=1).reshape(len(x), 4, 8)
    bias = weights["hidden_bias"][:, None] + weights["region_offsets"][:, [0, 1, 1, 2]]
    return np.einsum("cki,npi->ncpk", model.tensor(weights), patches) + bias


def test_probabilities_equal_the_sum_over_all_hidden_states(problem):
    model, weights, batch = problem()
    states = np.array(list(product([0, 1], repeat=8)))
    scores = drives(model, weights, batch.x).reshape(-1, 3, 8) @ states.T
    joint = np.exp(scores + weights["class_bias"][:, None])
    joint /= joint.sum(axis=(1, 2), keepdims=True)
    assert_allclose(np.exp(model.log_proba(weights, batch.x)), joint.sum(axis=2))
    own = joint[np.arange(len(batch.y)), batch.y]
    expected = own @ states / own.sum(axis=1, keepdims=True)
    assert_allclose(model.hidden_proba(weights, batch.x, batch.y), expected)


@pytest.mark.parametrize("moves", [{}, {"max_shift": 1, "max_rotation": 20}], ids=str)
def test_gradient(problem, corruption, moves, check_loss_gradient):
    model, _, batch = problem(corruption, **moves)
    check_loss_gradient(model, batch)


def test_free_energy_gradient(problem, check_gradient):
    model, weights, batch = problem()

    def free_energy(weights):
        z = drives(model, weights, batch.x)[np.arange(len(batch.y)), batch.y]
        terms = np.logaddexp(0, z).sum(axis=(1, 2)) + batch.x @ weights["visible_bias"]
        return -batch.weight @ terms

    check_gradient(free_energy, weights, model.free_energy_gradient(weights, batch))


def test_input_gradient(problem, check_gradient):
    model, weights, (x, y, _) = problem()
    check_gradient(
        lambda w: model.log_proba(weights, w["x"])[np.arange(len(y)), y].sum(),
        {"x": x},
        {"x": model.input_gradient(weights, x, y)},
    )


def test_evidence_compares_a_class_with_its_likely_rivals(problem):
    model, weights, (x, y, _) = problem()
    terms = np.logaddexp(0, drives(model, weights, x)).sum(axis=3)
    rivals = special.softmax(model.log_proba(weights, x)[:, 1:], axis=1)
    expected = terms[:, 0] - np.einsum("nc,ncp->np", rivals, terms[:, 1:])
    assert_allclose(model.evidence(weights, x, 0 * y), expected)


@pytest.mark.parametrize("channel_axis", [0, -1])
def test_shifts_and_flips_move_all_channels_together(rng, channel_axis):
    image = rng.random((4, 5, 2))
    stored = np.moveaxis(image, -1, channel_axis)
    layout = Grid.of(stored.shape, channel_axis, 1, 1).layout()
    moved = Augmentation(layout, 1, 0, (-1,))(
        np.tile(stored.ravel(), (300, 1)), Noise(0)
    )
    padded = np.pad(image, [(1, 1), (1, 1), (0, 0)], mode="edge")
    expected = [
        padded[i : i + 4, j : j + 5][:, ::sign].ravel()
        for i, j, sign in product(range(3), range(3), (1, -1))
    ]
    found = np.unique(moved[:, layout.ravel()], axis=0)
    assert_array_equal(found, np.unique(expected, axis=0))


def test_rotations_equal_scipys(rng):
    image = rng.random((7, 7))
    augmentation = Augmentation(Grid.of((7, 7), None, 1, 1).layout(), max_rotation=30)
    moved = augmentation(np.tile(image.ravel(), (5, 1)), Noise(0))
    angles = 30 * Noise(0).uniform(moved[:, :1]).ravel()
    assert np.ptp(angles) > 20
    for row, angle in zip(moved, angles, strict=True):
        expected = ndimage.rotate(image, -angle, reshape=False, order=1, mode="nearest")
        assert_allclose(row, expected.ravel())
