import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import ConvexHull

from skgated.datasets import make_convex


@pytest.fixture(scope="module")
def sample():
    X, y = make_convex(2100, random_state=0)
    return X.reshape(-1, 28, 28), y


def fills_its_hull(image):
    planes = ConvexHull(np.argwhere(image)).equations
    black = np.argwhere(image == 0)
    return (black @ planes[:, :2].T + planes[:, 2] > 1e-9).any(axis=1).all()


def test_labels_agree_with_the_convex_hull(sample):
    images, y = sample
    assert_array_equal([fills_its_hull(image) for image in images[-400:]], y[-400:])


def test_distribution(sample):
    images, y = sample
    assert_array_equal(np.unique(images), [0, 1])
    assert y.mean() == pytest.approx(0.5, abs=0.04)
    area = images.sum(axis=(1, 2))
    assert area[y == 1].min() == 20
    # Brightness gives no class away, and regions favour the centre over the corners.
    assert_allclose([area[y == 0].mean(), area[y == 1].mean()], 300, rtol=0.1)
    mean = images.mean(axis=0)
    assert mean[14, 14] == pytest.approx(0.52, abs=0.04)
    assert_allclose(mean[::27, ::27], 0.23, atol=0.04)


@pytest.mark.parametrize("seed", range(4))
def test_one_image(seed):
    X, y = make_convex(1, random_state=seed)
    assert (X.shape, X.dtype) == ((1, 784), np.float32)
    assert y.tolist() == [fills_its_hull(X.reshape(28, 28))]


def test_seed():
    first, again, other = (make_convex(5, random_state=s)[0] for s in (0, 0, 1))
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_refuses_what_cannot_fit(monkeypatch):
    monkeypatch.setattr("skgated._utils.memory.memory_limit", lambda: 1e8)
    with pytest.raises(MemoryError, match="Lower n_samples"):
        make_convex(100_000)
