import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from skgated.datasets import make_transformed_patches

KINDS = ["translation", "rotation", "affine", "discontinuity"]
NOISE = np.random.default_rng(0).integers(256, size=(3, 32, 32, 3), dtype=np.uint8)


def chart(height, width):
    """An image whose pixels hold their own coordinates, and so say where they went."""
    return np.indices((height, width), dtype=float).transpose(1, 2, 0)


def sample(images, kind, n_samples=300, patch_size=9, **params):
    X, drawn = make_transformed_patches(
        images,
        n_samples,
        transformation=kind,
        patch_size=patch_size,
        return_transformation=True,
        random_state=0,
        **params,
    )
    x, y = X.reshape(n_samples, 2, patch_size, patch_size, -1).swapaxes(0, 1)
    return x, y, drawn


def move(kind, drawn, origins, points):
    """Move the points `origins` of x as documented; they should land on `points`."""
    if kind == "translation":
        return origins + drawn
    if kind == "rotation":
        turned = (origins[..., 1] - 1j * origins[..., 0]) * 1j ** (drawn / 90)
        return np.stack([-turned.imag, turned.real], axis=-1)
    if kind == "affine":
        return origins @ drawn[:, :2].T + drawn[:, 2]
    on_first_side = points @ drawn[4:6] < drawn[6]
    assert 0 < on_first_side.mean() < 1
    return origins + np.where(on_first_side[..., None], drawn[:2], drawn[2:4])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("patch_size", "max_shift", "max_angle"), [(13, 3, 180), (8, 1, 10), (2, 0, 0)]
)
def test_returned_transformation_is_the_one_applied(
    kind, patch_size, max_shift, max_angle
):
    # Padding of any kind would show here too, as a pixel from the wrong place.
    images = [chart(31, 33), chart(40, 31)]
    points = chart(patch_size, patch_size) - (patch_size - 1) / 2
    x, y, drawn = sample(
        images, kind, 400, patch_size, max_shift=max_shift, max_angle=max_angle
    )
    centres = x.mean(axis=(1, 2), keepdims=True)
    assert_allclose(x - centres - points, 0, atol=1e-9)
    moved = [move(kind, *pair, points) for pair in zip(drawn, y - centres, strict=True)]
    assert_allclose(moved - points, 0, atol=1e-9)


def test_rotation_agrees_with_scipy():
    x, y, angles = sample(NOISE, "rotation", 10)
    inside = np.s_[2:-2, 2:-2]
    for before, after, angle in zip(x, y, angles, strict=True):
        expected = ndimage.rotate(before, angle, reshape=False, order=1)
        assert_allclose(after[inside], expected[inside], atol=1e-3)


@pytest.mark.parametrize("kind", ["translation", "discontinuity"])
def test_whole_pixel_shifts_do_not_blur(kind):
    _, y, _ = sample(NOISE > 127, kind)
    assert_array_equal(np.unique(y), [0, 1])


def test_transformations_fill_their_ranges():
    shifts = sample(NOISE, "translation", max_shift=3)[2]
    assert_array_equal(np.unique(shifts), np.arange(-3, 4), strict=True)

    angles = sample(NOISE, "rotation", max_angle=20)[2]
    assert_allclose([angles.min(), angles.max()], [-20, 20], atol=1)

    matrices = sample(NOISE, "affine", max_shift=3, max_angle=20)[2]
    left, stretches, right = np.linalg.svd(matrices[:, :, :2])
    angles = np.degrees(np.arcsin((left @ right)[:, 1, 0]))
    assert_allclose([angles.min(), angles.max()], [-20, 20], atol=1)
    assert_allclose([stretches.min(), stretches.max()], [1 / 1.15, 1.15], atol=0.01)
    assert_allclose([matrices[..., 2].min(), matrices[..., 2].max()], [-3, 3], atol=0.1)

    rows = sample(NOISE, "discontinuity", max_shift=1)[2]
    assert len(np.unique(rows[:, :4], axis=0)) > 70  # of 81, if the sides are unrelated


def test_every_image_and_position_is_used():
    x, _, _ = sample([chart(12, 11), 100 + chart(11, 13)], "translation", max_shift=1)
    corners = np.unique(x[:, 0, 0], axis=0).tolist()
    assert corners == [[1, 1], [2, 1], [101, 101], [101, 102], [101, 103]]


@pytest.mark.parametrize("kind", KINDS)
def test_grey_colour_stack_and_list_agree(kind):
    colour = sample(NOISE, kind, 20)[1]
    grey = sample(list(NOISE[..., 1]), kind, 20)[1]
    assert_array_equal(grey, colour[..., 1:2])


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int64", "float16", "float32", float]
)
def test_dtype(dtype):
    X = make_transformed_patches(NOISE.astype(dtype), 4, random_state=0)
    assert X.shape == (4, 2 * 13 * 13 * 3)
    assert X.dtype == (np.float64 if dtype is float else np.float32)


def test_temporary_memory_is_bounded():
    images = np.broadcast_to(np.uint8(1), (50, 1000, 1000))
    tracemalloc.start()
    X = make_transformed_patches(images, 5000, transformation="affine", random_state=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes + 5e6


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ([], "empty"),
        (np.ones((30, 30)), "single image in a list"),
        (NOISE[0], "single image goes in a list"),
        (NOISE.transpose(0, 3, 1, 2), "Channels go last"),
        ([np.ones((17, 17)), np.ones((16, 40))], "Image 1 is 16 × 40 .* need 17 × 17"),
        ([NOISE[0], NOISE[0, ..., 0]], r"numbers of channels: \[1, 3\]"),
        (NOISE.astype(complex), "real numbers"),
        (np.full((1, 20, 20), np.nan), "images contains NaN"),
    ],
)
def test_bad_images(images, message):
    with pytest.raises(ValueError, match=message):
        make_transformed_patches(images, 5, random_state=0)


def test_refuses_what_cannot_fit(monkeypatch):
    monkeypatch.setattr("skgated._utils.memory.memory_limit", lambda: 1e8)
    with pytest.raises(MemoryError, match="Lower n_samples"):
        make_transformed_patches(NOISE, 100_000)
