import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from skgated.datasets import make_digit_variations

DIGITS = np.random.default_rng(0).integers(256, size=(20, 8, 8), dtype=np.uint8)
PHOTOGRAPH = np.random.default_rng(1).random((10, 12), np.float32)


def test_no_variation():
    X = make_digit_variations(DIGITS)
    assert_array_equal(X, DIGITS.reshape(20, 64) / np.float32(255), strict=True)


@pytest.mark.parametrize("shape", [(28, 28), (7, 12), (1, 1)])
def test_rotation_agrees_with_scipy(shape):
    images = np.random.default_rng(0).random((50, *shape))
    X = make_digit_variations(images, rotate=True, random_state=0)
    angles = np.random.RandomState(0).uniform(0, 360, 50)
    for row, image, angle in zip(X, images, angles, strict=True):
        expected = ndimage.rotate(
            image, angle, reshape=False, order=1, mode="grid-constant"
        )
        assert_allclose(row, expected.ravel(), atol=1e-5)


def test_random_background():
    images = np.zeros((5000, 2, 2))
    images[:, 0] = [0.5, 1]
    X = make_digit_variations(images, background="random", random_state=0)
    assert_allclose(X.mean(axis=0), [0.625, 1, 0.5, 0.5], atol=0.015)
    assert_allclose(X.min(axis=0), [0.5, 1, 0, 0], atol=0.005)


def test_backgrounds_are_all_the_patches_that_are_not_flat():
    X = make_digit_variations(
        np.zeros((300, 64)), background=[np.ones((9, 9)), PHOTOGRAPH], random_state=0
    )
    patches = np.lib.stride_tricks.sliding_window_view(PHOTOGRAPH, (8, 8))
    assert_array_equal(np.unique(X, axis=0), np.unique(patches.reshape(-1, 64), axis=0))


def test_background_is_not_rotated():
    photograph = PHOTOGRAPH[:8, :8]
    rotated, both = (
        make_digit_variations(DIGITS, rotate=True, background=b, random_state=0)
        for b in [None, photograph[None]]
    )
    assert_array_equal(both, np.maximum(rotated, photograph.ravel()))


@pytest.mark.parametrize("background", [None, "random", [PHOTOGRAPH]])
def test_seed_and_forms_of_images(background):
    def vary(images, seed=0):
        return make_digit_variations(
            images, rotate=True, background=background, random_state=seed
        )

    expected = vary(DIGITS)
    assert 0 <= expected.min() < expected.max() <= 1
    assert not np.array_equal(vary(DIGITS, seed=1), expected)
    scaled = DIGITS / np.float32(255)
    scaled.flags.writeable = False
    for form in [scaled, scaled.tolist(), np.asfortranarray(DIGITS.reshape(20, 64))]:
        assert_array_equal(vary(form), expected, strict=True)


@pytest.mark.parametrize(
    ("images", "params", "message"),
    [
        (np.zeros((28, 28)), {}, r"shape \(28, 28\).*stack"),
        (np.zeros((2, 8, 8, 3)), {}, "grey images"),
        (np.zeros((0, 64)), {}, "one or more"),
        (DIGITS.astype(int), {}, "give uint8"),
        (np.full((2, 64), np.nan), {}, "NaN"),
        (DIGITS, {"background": "image"}, "'background' parameter"),
        (DIGITS, {"background": PHOTOGRAPH}, "in a list"),
    ],
)
def test_bad_input(images, params, message):
    with pytest.raises(ValueError, match=message):
        make_digit_variations(images, **params)
