"""What the two regressors learn, on targets as users have them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.multioutput import MultiOutputRegressor

from skgated import GatedRegressor, GatedRegressorCV

N = 1200
_rng = np.random.default_rng(0)
X, NOISE, CHANCE = (
    _rng.normal(size=(4000, 5)),
    _rng.normal(size=4000),
    _rng.random(4000),
)
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2]
Y = SIGNAL + 0.3 * NOISE
ONE, TUNED = GatedRegressor(random_state=0), GatedRegressorCV(cv=3, random_state=0)
both = pytest.mark.parametrize("model", [ONE, TUNED], ids=["one", "CV"])


def fit(y, model=ONE, n_rows=N):
    return clone(model).fit(X[:n_rows], y[:n_rows])


def stream(y, size=20):
    model = clone(ONE)
    for rows in np.arange(3000).reshape(-1, size):
        model.partial_fit(X[rows], y[rows])
    return model


def covered(model, y, coverage, rows=slice(3000, None)):
    low, high = model.predict_interval(X[rows], coverage).T
    return np.mean((low <= y[rows]) & (y[rows] <= high))


@pytest.fixture(scope="module", params=[ONE, TUNED], ids=["one", "CV"])
def fitted(request):
    return fit(Y, request.param)


def test_it_beats_boosting_and_its_untrained_self(fitted):
    rivals = HistGradientBoostingRegressor(random_state=0), GatedRegressor(max_iter=0)
    boosting, untrained = (rmse(Y[N:], fit(Y, m).predict(X[N:])) for m in rivals)
    assert rmse(Y[N:], fitted.predict(X[N:])) < min(
        0.36, 0.85 * boosting, untrained / 3
    )


def test_intervals_are_calibrated(fitted):
    assert covered(fitted, Y, 0.8, slice(N, None)) == pytest.approx(0.8, abs=0.05)
    assert covered(fitted, Y, 0.95, slice(N, None)) == pytest.approx(0.95, abs=0.03)


@both
def test_a_model_that_memorises_still_has_honest_intervals(model, rng):
    wide, y = rng.normal(size=(2400, 60)), rng.normal(size=2400)
    reckless = GatedRegressor(
        sparsity=0, corruption=None, early_stopping=False, random_state=0
    )
    model = (
        reckless if model is ONE else GatedRegressorCV(reckless, param_grid={}, cv=3)
    )
    low, high = model.fit(wide[:400], y[:400]).predict_interval(wide[400:], 0.8).T
    assert 0.72 < np.mean((low <= y[400:]) & (y[400:] <= high)) < 0.92


def test_intervals_follow_the_noise():
    model = fit(X[:, 0] + np.exp(X[:, 1]) * NOISE)
    std = model.predict(X[N:], return_std=True)[1]
    assert np.corrcoef(np.log(std), X[N:, 1])[0, 1] > 0.95


def test_all_outputs_describe_one_distribution(fitted):
    mean, std = fitted.predict(X[:5], return_std=True)
    samples = fitted.sample_y(X[:5], 40_000, random_state=0)
    assert_allclose(samples.mean(axis=1), mean, atol=0.01)
    assert_allclose(samples.std(axis=1), std, rtol=0.03)
    quantiles = fitted.predict_quantiles(X[:5], [0.9, 0.1])
    assert_allclose(np.quantile(samples, [0.9, 0.1], axis=1).T, quantiles, atol=0.02)
    assert_allclose(fitted.predict_interval(X[:5], 0.8), quantiles[:, ::-1])
    grid = mean[0] + np.linspace(-5, 5, 1001)
    density = np.exp(fitted.log_likelihood(X[[0] * 1001], grid))
    assert np.trapezoid(density, grid) == pytest.approx(1, abs=1e-3)


def test_quantiles_never_cross_however_wild_the_rows(fitted):
    levels = [1e-9, 0.3, 0.5, 0.5 + 1e-15, 0.9, 1 - 1e-9]
    quantiles = fitted.predict_quantiles(np.vstack([X[:200], 1e30 * X[:50]]), levels)
    assert (np.diff(quantiles) >= 0).all()
    assert abs(quantiles[:, 2]).max() < 5 * abs(Y).max()


@pytest.mark.parametrize(("unit", "origin"), [(1e-12, 0), (1e200, 0), (3, -1e7)])
def test_units_and_origin_change_nothing(unit, origin):
    brief = GatedRegressor(max_iter=5, random_state=0)
    plain, moved = fit(Y, brief), fit(unit * Y + origin, brief)
    found = (moved.predict_interval(X[:50]) - origin) / unit
    assert_allclose(found, plain.predict_interval(X[:50]), atol=1e-3)


@both
def test_rare_claims_keep_their_total_and_zero_its_probability(model):
    share = 0.2 / (1 + np.exp(-2 * X[:, 0]))
    y = (share > CHANCE) * np.exp(6 + NOISE)
    model = fit(y, model, 3000)
    predicted = model.predict(X[3000:])
    assert predicted.mean() == pytest.approx(y[:3000].mean(), rel=0.2)
    assert np.corrcoef(predicted, share[3000:])[0, 1] > 0.9
    assert predicted.min() >= 0 == model.predict_quantiles(X, [1e-6, 0.5]).max()
    zero = np.exp(model.log_likelihood(X, np.zeros(4000)))
    assert zero.mean() == pytest.approx(np.mean(y == 0), abs=0.03)
    assert model.log_likelihood(X[:1], [-1]) == -np.inf


def test_a_long_tail_is_never_negative():
    y = np.exp(X[:, 0] + 0.5 * NOISE)
    model = fit(y)
    assert model.predict_quantiles(3 * X, 0.001).min() >= 0
    assert model.sample_y(X, random_state=0).min() >= 0
    assert np.corrcoef(model.predict(X), np.exp(X[:, 0]))[0, 1] > 0.9
    assert covered(model, y, 0.8) == pytest.approx(0.8, abs=0.06)


@both
@pytest.mark.parametrize("origin", [0, -500])
def test_a_very_long_tail_has_the_right_quantiles_and_mean(model, origin):
    y = origin + np.exp(2 * X[:, 0] + 0.5 * NOISE)
    model, levels = fit(y, model), [0.1, 0.25, 0.5, 0.75, 0.9]
    assert_allclose(
        np.mean(y[N:, None] < model.predict_quantiles(X[N:], levels), axis=0),
        levels,
        atol=0.08,
    )
    mean, std = model.predict(X[:200], return_std=True)
    ratios = (mean - origin) / np.exp(2 * X[:200, 0] + 0.125)
    assert np.median(ratios) == pytest.approx(1, abs=0.15)
    samples = model.sample_y(X[:3], 100_000, random_state=0)
    assert_allclose((samples.mean(axis=1) - mean[:3]) / std[:3], 0, atol=0.02)
    total = model.expected_value_ + model.feature_contributions(X[:200]).sum(axis=1)
    assert_allclose(total, mean, atol=1e-6)
    grid = np.linspace(*model.predict_interval(X[:1], 0.9)[0], 500)
    density = np.exp(model.log_likelihood(X[[0] * 500], grid))
    assert np.trapezoid(density, grid) == pytest.approx(0.9, abs=1e-3)


def test_weights_and_a_thin_end_make_no_bound():
    weighted = clone(ONE).fit(X[:45], Y[:45], np.full(45, 3))
    assert np.isfinite(weighted.log_likelihood(X[:2], [-50, 50])).all()
    ratings = fit(np.repeat([8, 9, 10, 11, 12], [4, 26, 40, 26, 4]), n_rows=100)
    assert np.isfinite(ratings.log_likelihood(X[:2], [7, 13])).all()


def test_copies_with_rounded_targets_do_not_narrow_the_intervals():
    model = clone(TUNED).fit(np.r_[X[:150], X[:150]], np.r_[Y[:150], Y[:150].round(3)])
    assert covered(model, Y, 0.8) > 0.72


def test_a_warm_start_follows_a_target_that_has_moved():
    model = fit(Y, GatedRegressor(warm_start=True, random_state=0))
    assert model.fit(X[:N], 1000 + 100 * Y[:N]).score(X[N:], 1000 + 100 * Y[N:]) > 0.9


@pytest.mark.parametrize(("n_capped", "is_cap"), [(20, False), (30, True)])
def test_a_cap_is_a_value_that_2_per_cent_of_the_rows_have(n_capped, is_cap):
    cap = np.sort(Y[:N])[-n_capped]
    highest = fit(np.minimum(Y, cap)).predict_quantiles(X, 0.99).max()
    assert highest == cap if is_cap else highest > cap


@both
def test_two_modes_leave_a_gap(model):
    y = X[:, 0] + 3 * np.sign(CHANCE - 0.5) + 0.3 * NOISE
    offsets = fit(y, model).sample_y(X[N:], random_state=0)[:, 0] - X[N:, 0]
    assert np.mean(abs(offsets) < 1.5) < 0.02
    assert np.mean(offsets > 0) == pytest.approx(0.5, abs=0.06)


@both
@pytest.mark.parametrize("value", [0, -7.5, 1e12])
def test_a_constant_is_predicted_exactly(model, value):
    model = fit(np.full(40, value), model, 40)
    assert_array_equal(model.predict(X[:9]), value)
    assert_array_equal(model.predict_interval(X[:9]), value)


@pytest.mark.parametrize("wild", [[-1e15], [1e6, 2e6, 3e6, 4e6], [-9999] * 9])
def test_wild_values_do_no_harm(wild):
    model = fit(np.r_[wild, Y[len(wild) :]])
    assert rmse(Y[N:], model.predict(X[N:])) < 0.4


@both
def test_minus_one_is_a_number_like_any_other(model):
    y = np.round(SIGNAL).clip(-1, 1).astype(int)
    predicted = fit(y, model).predict(X[N:])
    assert predicted[y[N:] == -1].mean() < -0.85
    assert predicted.min() >= -1


@pytest.mark.parametrize("n_rows", [1, 2, 9, 10])
def test_a_few_rows_give_finite_intervals(n_rows):
    assert np.isfinite(fit(Y, n_rows=n_rows).predict_interval(X[:5])).all()


@pytest.mark.parametrize(
    "form", [list, lambda y: y.astype(str), lambda y: pd.array(y, "Float64")]
)
def test_other_forms_of_the_target_give_one_result(form):
    brief = GatedRegressor(max_iter=2, random_state=0)
    assert_allclose(fit(form(Y), brief).predict(X[:9]), fit(Y, brief).predict(X[:9]))


@both
@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, 2, np.nan], "missing target .* in row 2"),
        ([1, None, 2], "missing target .* in row 1"),
        (pd.array([None, 1, 2], "Int64"), "missing target .* in row 0"),
        ([1, 2, np.inf], "infinity in row 2"),
        (["1", "low", "2"], "'low', which is not a number"),
        (np.ones((3, 2)), "MultiOutputRegressor"),
        (np.arange(3).astype("datetime64[D]"), "Convert it to real numbers"),
    ],
)
def test_bad_targets_are_refused_by_name(model, y, message):
    with pytest.raises(ValueError, match=message):
        clone(model).fit(X[:3], y)


@pytest.mark.parametrize("levels", [[], [0], [0.5, 1], [10, 90], [[0.5]], np.nan])
def test_bad_levels_are_refused(fitted, levels):
    with pytest.raises(ValueError, match="strictly between 0 and 1"):
        fitted.predict_quantiles(X[:2], levels)


def test_several_targets_and_a_grid_search_work():
    brief, targets = GatedRegressor(max_iter=10, random_state=0), np.c_[Y, X[:, 3]]
    assert fit(targets, MultiOutputRegressor(brief)).score(X[N:], targets[N:]) > 0.8
    grid = {"n_hidden": [8], "n_factors": [1, 8], "alpha": [1e-5, 10]}
    best = fit(Y, GridSearchCV(brief, grid, cv=2)).best_params_
    assert (best["n_factors"], best["alpha"]) == (8, 1e-5)


@both
def test_resolved_parameters_fit_the_same_model(model):
    first = fit(Y, model, 150)
    second = fit(Y, clone(model).set_params(**first.resolved_params_), 150)
    assert_allclose(second.predict_interval(X[:9]), first.predict_interval(X[:9]))


@pytest.mark.parametrize("solver", ["sgd", "lbfgs"])
def test_other_solvers_learn(solver):
    model = fit(Y, GatedRegressor(solver=solver, random_state=0))
    assert model.score(X[N:], Y[N:]) > 0.85


def test_given_validation_rows_calibrate_it():
    later = SIGNAL + 1.5 * NOISE
    model = clone(ONE).set_params(early_stopping=False)
    model.fit(X[:N], Y[:N], X_val=X[N:2000], y_val=later[N:2000])
    assert covered(model, later, 0.8) == pytest.approx(0.8, abs=0.07)


@both
def test_contributions_add_up_and_interactions_are_found(model, people):
    X, is_south = people[0], people[0].town == "south"
    y = np.maximum(0, (people[0].income - 40_000) * np.where(is_south, 1, -0.5))
    model = clone(model).fit(X, y)
    total = model.expected_value_ + model.feature_contributions(X).sum(axis=1)
    assert_allclose(total, model.predict(X), atol=1e-6)
    pair = np.unravel_index(model.feature_interactions(X).argmax(), (5, 5))
    assert set(X.columns[list(pair)]) == {"income", "town"}
    assert set(X.columns[np.argsort(model.feature_importances_)[-2:]]) == {
        "income",
        "town",
    }


def test_interactions_are_second_derivatives_of_the_prediction():
    model = fit(np.maximum(Y, 0), GatedRegressor(n_bins=None, random_state=0))
    steps = 1e-3 * (X[0] - model.input_offset_) * np.eye(5)[[1, 2]]
    corners = X[0] + np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]]) @ steps
    second = np.array([1, -1, -1, 1]) @ model.predict(corners) / 4e-6
    assert model.feature_interactions(X[:1])[1, 2] == pytest.approx(abs(second), 1e-3)


def test_a_product_stands_out_in_the_targets_units(fitted):
    found = fitted.feature_interactions(X[:300])
    assert 0.5 < found[1, 2] < 1.2
    assert np.sort(found, axis=None)[-3] < 0.15


def test_many_levels_are_looked_up(rng):
    shop, effects = rng.integers(300, size=5000), rng.normal(size=300)
    frame = pd.DataFrame(
        {"shop": np.char.add("s", shop.astype(str)), "x": rng.normal(size=5000)}
    )
    y = effects[shop] + frame.x + 0.3 * rng.normal(size=5000)
    model = clone(ONE).fit(frame[:4000], y[:4000])
    assert rmse(y[4000:], model.predict(frame[4000:])) < 0.42
    low, high = model.predict_interval(frame[4000:], 0.8).T
    assert 0.74 < np.mean((low <= y[4000:]) & (y[4000:] <= high)) < 0.9


def test_sparse_counts_are_learned(rng):
    counts = sparse.csr_array(rng.poisson(3 / np.arange(10, 510), (3000, 500)))
    y = counts @ rng.normal(size=500) + 0.3 * rng.normal(size=3000)
    model = clone(ONE).fit(counts[:2500], y[:2500])
    assert model.data_kind_ == "sparse"
    assert model.score(counts[2500:], y[2500:]) > 0.9


def test_a_stream_learns_and_is_calibrated():
    model = stream(np.r_[1e12, 1000 + 50 * Y[1:]])
    assert model.score(X[3000:], 1000 + 50 * Y[3000:]) > 0.85
    assert covered(model, 1000 + 50 * Y, 0.8) == pytest.approx(0.8, abs=0.08)


def test_a_stream_outgrows_its_first_targets():
    model = stream(np.r_[np.zeros(200), abs(Y[200:400]), Y[400:]])
    assert model.score(X[3000:], Y[3000:]) > 0.75


def test_a_search_follows_its_splitter_and_scorer():
    search = GatedRegressorCV(
        GatedRegressor(max_iter=5),
        cv=TimeSeriesSplit(2),
        scoring="neg_mean_absolute_error",
        random_state=0,
    )
    search = fit(100 * Y, search)
    assert -120 < search.best_score_ < -20
    assert search.estimator_weights_.sum() == pytest.approx(1)
    members = [model.predict(X[:9]) for model in search.estimators_]
    assert_allclose(search.predict(X[:9]), search.estimator_weights_ @ members)
    with pytest.raises(ValueError, match="no score on 2 of 2 splits"):
        fit(Y, search.set_params(scoring="neg_mean_poisson_deviance"))
