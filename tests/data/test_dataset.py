import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skgated._utils import arrays


@pytest.fixture
def X(rng):
    return rng.integers(256, size=(23, 4), dtype=np.uint8) * (rng.random((23, 4)) < 0.5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, sparse.csr_matrix])
def test_batches_are_dense_and_scaled(make_rows, X, rng, container, dtype):
    offset, scale = rng.normal(100, 10, 4), rng.random(4)
    rows = make_rows(container(X), offset=offset, scale=scale, dtype=dtype)
    for batch in rows.as_batch(), *rows.chunks(1), *rows.minibatches(5, rng):
        expected = ((X[batch.y] - offset) * scale).astype(dtype)
        assert_array_equal(batch.x, expected, strict=True)
        assert batch.weight.dtype == dtype


def test_sparse_rows_are_made_dense_a_batch_at_a_time(make_rows, X, rng):
    heights = []

    class Watched(sparse.csr_array):
        def toarray(self):
            heights.append(self.shape[0])
            return super().toarray()

    list(make_rows(Watched(X)).minibatches(5, rng))
    assert heights == [5, 5, 5, 4, 4]


@pytest.mark.parametrize(
    ("batch_size", "sizes"), [(1, [1] * 23), (11, [8, 8, 7]), (23, [23]), (99, [23])]
)
def test_an_epoch_serves_every_row_once_in_even_batches(
    make_rows, X, rng, batch_size, sizes
):
    rows = make_rows(X)
    first, second = ([b.y for b in rows.minibatches(batch_size, rng)] for _ in range(2))
    assert [len(y) for y in first] == sizes
    assert rows.n_batches(batch_size) == len(sizes)
    assert sorted(np.concatenate(first)) == list(range(23))
    assert (np.concatenate(first) != np.concatenate(second)).any()


def test_minibatch_losses_average_to_the_weighted_mean(make_rows, rng):
    X, weight = rng.normal(size=(24, 1)), 1000 * rng.random(24)
    batches = make_rows(X, weight=weight).minibatches(6, rng)
    estimate = np.mean([batch.weight @ batch.x for batch in batches])
    assert estimate == pytest.approx(np.average(X[:, 0], weights=weight))


def test_chunks_add_up_to_the_whole(make_rows, X, rng, monkeypatch):
    monkeypatch.setattr(arrays, "CHUNK_SIZE", 100)
    weight = rng.random(23)
    chunks = list(make_rows(X, weight=weight).chunks(row_size=10))
    assert [len(chunk.y) for chunk in chunks] == [10, 10, 3]
    assert_array_equal(np.concatenate([chunk.x for chunk in chunks]), X)
    assert_allclose(np.concatenate([c.weight for c in chunks]), weight / weight.sum())


def test_splits_share_the_data_and_renormalise_weights(make_rows, X):
    y = np.repeat([0, 1, 2], [16, 6, 1])
    rows = make_rows(X, y=y, weight=np.arange(1.0, 24))
    kept, held_out = rows.split(7, np.random.default_rng(0))
    assert sorted([*kept.index, *held_out.index]) == list(range(23))
    assert np.bincount(held_out.as_batch().y).tolist() == [5, 2]
    for part in kept, held_out:
        assert part.X is X
        assert_allclose(part.as_batch().weight, (part.index + 1) / sum(part.index + 1))


def test_samples_are_seeded_and_without_replacement(make_rows, X):
    rows = make_rows(X)
    assert len(set(rows.sample(10, 0).index)) == 10
    assert_array_equal(rows.sample(10, 0).index, rows.sample(10, 0).index)
    assert set(rows.sample(10, 0).index) != set(rows.sample(10, 1).index)
    assert sorted(rows.sample(99, 0).index) == list(range(23))
