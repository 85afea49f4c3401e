"""The match score of pairs: what it finds, its calibration, and all pairs at once."""

import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

from skgated import RelationalAutoencoder
from skgated.preprocessing import make_pairs

# Gates are not what finds a fixed relation, and these fits are short.
pytestmark = pytest.mark.filterwarnings("ignore:RelationalAutoencoder (has|explains)")


def views(n_pairs, seed, noise=0.3):
    """Two noisy views, of unequal widths and units, of the same five causes."""
    maps, rng = np.random.default_rng(0), np.random.default_rng(seed)
    causes = rng.normal(size=(n_pairs, 5))
    x, y = (
        causes @ maps.normal(size=(5, d)) + noise * rng.normal(size=(n_pairs, d))
        for d in (12, 7)
    )
    return x, 100 * y + 5


def small(n_hidden=4, **params):
    settings = {"n_features_x": 12, "max_iter": 2, "random_state": 0}
    return RelationalAutoencoder(n_hidden, **settings | params)


def first_place(model, x, y):
    return np.mean(model.pairwise_scores(x, y).argmax(axis=1) == np.arange(len(x)))


@pytest.fixture(scope="module")
def fitted():
    return small().fit(np.hstack(views(600, 1)))


def test_a_fixed_relation_is_found(fitted):
    assert first_place(fitted, *views(200, 2)) > 0.9


def test_so_is_one_that_is_not_linear(rng):
    x = rng.uniform(-2, 2, size=(900, 3))
    y = abs(x) + 0.03 * rng.normal(size=x.shape)
    model = small(n_features_x=3).fit(np.hstack([x, y])[:800])
    assert first_place(model, x[800:], y[800:]) > 0.4


def test_a_relation_that_varies_is_found_by_the_gates(rng):
    x, shifts = rng.normal(size=(2100, 16)), rng.integers(16, size=2100)
    y = np.array([np.roll(*args) for args in zip(x, shifts, strict=True)])
    model = small(16, n_features_x=16, max_iter=15).fit(np.hstack([x, y])[:2000])
    assert first_place(model, x[2000:], y[2000:]) > 0.7


@pytest.mark.parametrize("n_pairs", [100, 1000])
def test_scores_are_log_odds_of_new_pairs(n_pairs):
    model = small().fit(np.hstack(views(n_pairs, 1, noise=3)))
    x, y = views(2000, 2, noise=3)
    true, wrong = (model.decision_function(np.hstack([x, b])) for b in (y, y[::-1]))
    assert min(np.mean(true > 0), np.mean(wrong < 0)) > 0.5
    proba, is_true = expit(np.r_[true, wrong]), np.arange(4000) < 2000
    for side in proba < 0.5, proba >= 0.5:
        assert proba[side].mean() == pytest.approx(is_true[side].mean(), abs=0.1)


def test_unrelated_halves_score_near_zero(rng):
    X = rng.normal(size=(1500, 19))
    assert abs(small().fit(X[:1000]).decision_function(X[1000:])).mean() < 0.3


@pytest.mark.parametrize("n_factors", [5, None])
@pytest.mark.parametrize("loss", ["squared_error", "cross_entropy", "multinomial"])
def test_pairwise_scores_are_those_of_every_pair(rng, n_factors, loss):
    X = rng.poisson(2, (150, 36)).astype(float)
    model = small(n_features_x=20, n_factors=n_factors, loss=loss).fit(X[:60])
    x, y = X[:3, :20], X[:, 20:]
    expected = model.decision_function(np.c_[x.repeat(150, 0), np.tile(y, (3, 1))])
    assert np.ptp(expected) > 0
    assert_allclose(model.pairwise_scores(x, y), expected.reshape(3, 150), atol=1e-9)


def test_the_halves_may_be_frames_stacks_or_sparse(fitted):
    x, y = views(40, 2)
    expected = fitted.pairwise_scores(x, y)
    found = fitted.pairwise_scores(x.reshape(40, 3, 4), sparse.csr_array(y))
    assert_allclose(found, expected)
    assert fitted.pairwise_scores(x.astype("f4"), y.astype("f4")).dtype == np.float32
    with pytest.raises(ValueError, match="x has 7 values"):
        fitted.pairwise_scores(y, x)

    x, y = (pd.DataFrame(a[:, :3], columns=list("abc")) for a in (x, y))
    model = small(n_features_x=3).fit(make_pairs(x, y))
    assert_allclose(
        model.pairwise_scores(x[list("cab")], y[list("bca")]),
        model.pairwise_scores(x, y),
    )


def test_the_names_of_frames_say_where_x_ends_and_which_is_which():
    x, y = (
        pd.DataFrame(a).add_prefix(p) for a, p in zip(views(40, 1), "ab", strict=True)
    )
    model = small(n_features_x=None).fit(make_pairs(x, y))
    assert model.n_features_x_ == 12
    with pytest.raises(ValueError, match="not swapped"):
        model.pairwise_scores(x.rename(columns={"a0": "b0"}), y)


def test_a_warm_start_on_a_few_pairs_keeps_what_many_have_taught(fitted):
    model = pickle.loads(pickle.dumps(fitted)).set_params(warm_start=True)
    model.fit(np.hstack(views(24, 3)))
    assert_allclose(
        *(first_place(m, *views(200, 2)) for m in (model, fitted)), atol=0.05
    )


def test_zero_accepts_new_pairs_though_the_gates_have_memorised_a_few():
    model = small(30, max_iter=200).fit(np.hstack(views(80, 1, noise=1)))
    assert (
        np.mean(model.decision_function(np.hstack(views(500, 2, noise=1))) > 0) > 0.75
    )


def test_all_pairs_take_little_more_memory_than_their_scores(fitted):
    x, y = views(1500, 2)
    tracemalloc.start()
    scores = fitted.pairwise_scores(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < scores.nbytes + 30e6


def test_a_stream_learns_the_relation_though_its_scales_move():
    X, model = np.hstack(views(600, 1)), small()
    model.partial_fit(X[:40] / 4 + 1)
    for batch in np.split(X, 6) * 3:
        model = pickle.loads(pickle.dumps(model.partial_fit(batch)))
    x, y = views(200, 2)
    assert first_place(model, x, y) > 0.8
    assert np.mean(model.decision_function(np.hstack([x, y])) > 0) > 0.9


def test_small_batches_keep_the_threshold_steady():
    model, (x, y) = small(), views(500, 2, noise=2)
    for i, batch in enumerate(np.split(np.hstack(views(1600, 1, noise=2)), 100)):
        model.partial_fit(batch)
        if i >= 60 and i % 10 == 0:
            assert 0.75 < np.mean(model.decision_function(np.hstack([x, y])) > 0) < 0.97


def test_ctrl_c_during_calibration_keeps_the_trained_model(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("skgated._estimators.relational.fit_matcher", interrupt)
    with pytest.raises(KeyboardInterrupt):
        (model := small()).fit(np.hstack(views(40, 1)))
    assert model.n_iter_ == 2


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_stored_model_scores_all_pairs_as_it_scored_each():
    folder = Path(__file__).parents[1] / "stored" / "format-3"
    with np.load(folder / "expected.npz") as expected:
        model = pickle.loads((folder / "models.pickle").read_bytes())["relational"]
        scores = model.pairwise_scores(*np.hsplit(expected["X"], 2)).diagonal()
        assert_allclose(scores, expected["relational.decision_function"], atol=1e-5)
