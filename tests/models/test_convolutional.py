from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, special

from skgated._data.augmentation import Augmentation
from skgated._data.corruption import Corruption
from skgated._data.dataset import Batch
from skgated._data.random import RandomStream
from skgated._models.contrastive import free_energy_gradient
from skgated._models.convolutional import ConvolutionalLayer
from skgated._models.gated_softmax import GatedSoftmax
from skgated._models.heads import Softmax
from skgated._models.objectives import ConvolutionalClassification
from skgated._utils.patch_grid import Grid

REGIONS = np.array([[1, 0, 0], [0.3, 0.7, 0], [0, 0.9, 0.1], [0, 0, 1]])


@pytest.fixture
def problem(make_data, make_softmax, random_weights, n_factors):
    """Images of 3 × 4 × 2 with 2 × 2 positions of two units each."""

    grid = Grid.of((3, 4, 2), -1, 2, (1, 2))
    batch, inputs = make_data(24)
    tensor = make_softmax(inputs[:8], n_factors, n_hidden=2).layer
    layer = ConvolutionalLayer(tensor, grid.pixel_columns(), grid.patches(), REGIONS)
    model = GatedSoftmax(layer, inputs, True, Softmax(layer.tensor.n_classes))
    return lambda: (model, random_weights(model), batch)


def make_objective(model, corruption=None, skip_below=0.0, **moves):
    return ConvolutionalClassification(
        model,
        Corruption(corruption, 0.3),
        skip_below=skip_below,
        augmentation=Augmentation(model.layer.pixel_columns, **moves),
        damp_filter_means=True,
    )


def drives(model, weights, x):
    """Return z of shape (n, C, P, K), with the patches cut by hand."""
    images = x.reshape(-1, 3, 4, 2)
    cuts = [images[:, i : i + 2, j : j + 2] for i in (0, 1) for j in (0, 2)]
    patches = np.stack(cuts, axis=1).reshape(len(x), 4, 8)
    u = np.einsum("cki,npi->ncpk", model.layer.tensor.expand(weights), patches)
    gains, offsets = (REGIONS @ weights[f"region_{n}"] for n in ("gains", "offsets"))
    return (1 + gains) * (u + weights["hidden_bias"][:, None]) + offsets


def test_probabilities_equal_the_sum_over_all_hidden_states(problem):
    model, weights, batch = problem()
    states = np.array(list(product([0, 1], repeat=8)))
    scores = drives(model, weights, batch.x).reshape(-1, 3, 8) @ states.T
    joint = np.exp(scores + weights["class_bias"][:, None])
    joint /= joint.sum(axis=(1, 2), keepdims=True)
    assert_allclose(np.exp(model.outputs(weights, batch.x)), joint.sum(axis=2))
    own = joint[np.arange(len(batch.y)), batch.y]
    expected = own @ states / own.sum(axis=1, keepdims=True)
    assert_allclose(model.hidden_proba(weights, batch.x, batch.y), expected)


@pytest.mark.parametrize("moves", [{}, {"max_shift": 1, "max_rotation": 20}], ids=str)
def test_gradient(problem, corruption, moves, check_loss_gradient):
    model, _, batch = problem()
    check_loss_gradient(make_objective(model, corruption, **moves), batch)


def test_free_energy_gradient(problem, check_gradient):
    model, weights, batch = problem()

    def free_energy(weights):
        z = drives(model, weights, batch.x)[np.arange(len(batch.y)), batch.y]
        terms = np.logaddexp(0, z).sum(axis=(1, 2)) + batch.x @ weights["visible_bias"]
        return -batch.weight @ terms

    check_gradient(free_energy, weights, free_energy_gradient(model, weights, batch))


def test_rows_whose_pairs_are_all_skipped_add_nothing(problem):
    model, weights, batch = problem()
    skipping = make_objective(model, skip_below=2.0)
    gradient = skipping.loss_and_gradient(weights, batch, RandomStream(0), 1.0)[1]
    assert [name for name, g in gradient.items() if g.any()] == ["class_bias"]


def test_skipping_errs_only_by_how_much_the_classes_differ(problem, random_weights):
    model, _, batch = problem()
    weights, threshold = random_weights(model), 0.05
    exact, rough = (
        make_objective(model, skip_below=t).loss_and_gradient(
            weights, batch, RandomStream(0), 1.0
        )[1]
        for t in (0, threshold)
    )

    def slope(n, c):
        pair = Batch(batch.x[[n]], np.array([c]), batch.weight[[n]])
        return free_energy_gradient(model, weights, pair)

    proba = np.exp(model.outputs(weights, batch.x))
    skipped = np.argwhere((proba < threshold) & (np.arange(3) != batch.y[:, None]))
    slopes = [(slope(n, c), slope(n, batch.y[n])) for n, c in skipped]
    for name in exact.keys() - {"class_bias"}:
        error = abs(rough[name] - exact[name])
        bound = threshold * sum(abs(a[name] - b[name]) for a, b in slopes)
        assert error.any()
        assert (error <= bound + 1e-14).all()


def test_regions_fade_into_each_other():
    grid = Grid.of((9, 4), None, 2, 1)
    shares, hard = grid.regions(4), grid.regions(4, blend=False)
    assert shares.shape == hard.shape == (8 * 3, 4 * 3)
    assert_allclose(shares.sum(axis=1), 1)
    assert_allclose(shares, shares[::-1, ::-1], atol=1e-12)
    assert_array_equal(np.eye(12)[shares.argmax(axis=1)], hard)
    assert shares.max() < 0.9
    assert_array_equal(grid.regions(1), np.ones((24, 1)))


def test_input_gradient(problem, check_gradient):
    model, weights, (x, y, _) = problem()
    check_gradient(
        lambda w: model.outputs(weights, w["x"])[np.arange(len(y)), y].sum(),
        {"x": x},
        {"x": model.input_gradient(weights, x, y)},
    )


def test_evidence_compares_a_class_with_its_likely_rivals(problem):
    model, weights, (x, y, _) = problem()
    terms = np.logaddexp(0, drives(model, weights, x)).sum(axis=3)
    rivals = special.softmax(model.outputs(weights, x)[:, 1:], axis=1)
    expected = terms[:, 0] - np.einsum("nc,ncp->np", rivals, terms[:, 1:])
    assert_allclose(model.layer.evidence(weights, x, 0 * y), expected)


@pytest.mark.parametrize("channel_axis", [0, -1])
def test_shifts_and_flips_move_all_channels_together(rng, channel_axis):
    image = rng.random((4, 5, 2))
    stored = np.moveaxis(image, -1, channel_axis)
    layout = Grid.of(stored.shape, channel_axis, 1, 1).pixel_columns()
    moved = Augmentation(layout, 1, 0, (-1,))(
        np.tile(stored.ravel(), (300, 1)), RandomStream(0)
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
    augmentation = Augmentation(
        Grid.of((7, 7), None, 1, 1).pixel_columns(), max_rotation=30
    )
    moved = augmentation(np.tile(image.ravel(), (5, 1)), RandomStream(0))
    angles = 30 * RandomStream(0).uniform(moved[:, :1]).ravel()
    assert np.ptp(angles) > 20
    for row, angle in zip(moved, angles, strict=True):
        expected = ndimage.rotate(image, -angle, reshape=False, order=1, mode="nearest")
        assert_allclose(row, expected.ravel())
