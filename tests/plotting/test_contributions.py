import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skgated import (
    ConvolutionalGatedSoftmaxClassifier,
    GatedOutlierDetector,
    GatedSoftmaxClassifier,
    GatedSoftmaxClassifierCV,
    MeanCovarianceAutoencoder,
)
from skgated.plotting import (
    plot_contributions,
    plot_evidence,
    plot_filters,
    plot_interactions,
    plot_search,
    plot_training_curve,
)

BRIEF = {"n_hidden": 4, "max_iter": 10, "random_state": 0}


def labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.fixture(params=["one", "CV"])
def model(request, people):
    model = GatedSoftmaxClassifier(**BRIEF)
    if request.param == "CV":
        model = GatedSoftmaxClassifierCV(model, param_grid={}, cv=2)
    return model.fit(*people)


def test_one_row_gets_bars_with_its_values_the_largest_first(model, people):
    X = people[0]
    row = X[X.age.isna() & (X.town == "south")][:1]
    ax = plot_contributions(model, row, max_features=2)
    widths = [bar.get_width() for bar in ax.patches]
    assert set(labels(ax)[:2]) == {"age = missing", "town = south"}
    assert labels(ax)[2:] == ["3 more columns"]
    assert widths[0] > widths[1] > abs(widths[2])
    assert sum(widths) == pytest.approx(model.feature_contributions(row).sum())
    assert ax.get_xlabel().endswith("class True")


@pytest.mark.parametrize("target", [False, True])
def test_one_rows_bars_lead_from_the_expected_value_to_its_probability(
    model, people, target
):
    row, sign = people[0][:1], 1 if target else -1
    ax = plot_contributions(model, row, target=target)
    starts = [bar.get_x() for bar in ax.patches]
    ends = [bar.get_x() + bar.get_width() for bar in ax.patches]
    assert_allclose(starts, [*ends[1:], sign * model.expected_value_], atol=1e-6)
    assert ends[0] == pytest.approx(sign * model.decision_function(row)[0], abs=1e-4)
    (text,) = (t.get_text() for t in ax.texts if t.get_text().startswith("this row"))
    proba = model.predict_proba(row)[0, int(target)]
    assert float(text.partition("=")[2]) == pytest.approx(proba, abs=0.005)


def test_plots_look_inside_a_threshold_a_search_and_a_pipeline(table):
    X, y = table[0], table[1] == 0
    inner = make_pipeline(SelectKBest(k=3), GatedSoftmaxClassifier(**BRIEF))
    wrapper = FixedThresholdClassifier(inner, threshold=0.2, pos_label=False)
    model = make_pipeline(StandardScaler(), GridSearchCV(wrapper, {}, cv=2)).fit(X, y)
    ax = plot_contributions(model, X[:1])
    assert "threshold: p = 0.80" in [text.get_text() for text in ax.texts]
    assert len(labels(ax)) == len(labels(plot_interactions(model, X))) == 3
    assert plot_training_curve(model).lines


def test_the_strongest_interactions_are_drawn_by_name(model, people):
    X = people[0]
    ax = plot_interactions(model, X, max_features=3)
    all_pairs = pd.DataFrame(model.feature_interactions(X), X.columns, X.columns)
    drawn = ax.images[0].get_array().filled(0)
    assert_allclose(drawn, all_pairs.loc[labels(ax), labels(ax)])
    assert drawn[0, 1] == all_pairs.max(axis=None)


def test_the_candidates_of_a_race_are_drawn_with_their_settings_and_splits(table):
    grid = {"learning_rate_init": [1e-9, 0.01, 0.02, 0.03], "n_bins": [4]}
    model = GatedSoftmaxClassifierCV(GatedSoftmaxClassifier(**BRIEF), param_grid=grid)
    ax = plot_search(make_pipeline(StandardScaler(), model).fit(*table))
    assert labels(ax)[-1] == "learning_rate_init=1e-09"
    fates = labels(ax.child_axes[0])
    assert (fates[0][:15], fates[-1]) == ("5 splits\nweight", "1 split")
    means = np.sort(model.cv_results_["mean_test_score"])[::-1]
    assert_allclose(ax.collections[1].get_offsets()[:, 0], means)


def test_many_rows_get_a_dot_for_each_cell(model, people):
    X = people[0][:50]
    ax = plot_contributions(model, X)
    dots = np.vstack([points.get_offsets() for points in ax.collections])
    expected = model.feature_contributions(X, True)
    for line, name in enumerate(labels(ax)):
        found = dots[dots[:, 1].round() == line, 0]
        assert_allclose(np.sort(found), np.sort(expected[:, X.columns.get_loc(name)]))


def test_the_lowest_and_the_highest_category_are_named(model, people):
    X = people[0]
    ax = plot_contributions(model, X)
    town = model.feature_contributions(X, True)[:, X.columns.get_loc("town")]
    means = X.assign(value=town).groupby("town", observed=True).value.mean()
    line = labels(ax).index("town")
    texts = sorted((*text.get_position(), text.get_text()) for text in ax.texts)
    assert [name for _, y, name in texts if y == line] == [
        means.idxmin(),
        means.idxmax(),
    ]
    assert labels(ax).index("age") not in [y for _, y, _ in texts]


def test_in_a_pipeline_the_columns_are_those_that_reach_the_model(table):
    X, y = table[0][:, ::-1], table[1]
    model = make_pipeline(SelectKBest(k=3), GatedSoftmaxClassifier(**BRIEF)).fit(X, y)
    assert sorted(labels(plot_contributions(model, X))) == ["x5", "x6", "x7"]


def test_a_step_without_names_leaves_the_columns_numbered(people):
    step = make_column_transformer((FunctionTransformer(np.abs), ["age", "income"]))
    model = make_pipeline(step, GatedSoftmaxClassifier(**BRIEF)).fit(*people)
    assert sorted(labels(plot_contributions(model, people[0]))) == ["x0", "x1"]


def test_a_series_is_one_row_and_large_numbers_are_written_out(model, people):
    row = people[0].iloc[0]
    assert f"income = {round(row.income)}" in labels(plot_contributions(model, row))


def test_binned_filters_keep_their_names_behind_a_scaler(people):
    model = make_pipeline(StandardScaler(), GatedSoftmaxClassifier(n_bins=4, **BRIEF))
    ax = plot_filters(model.fit(people[0][["age", "income"]], people[1]))
    assert ax.get_xticklabels()[-1].get_text().startswith("income=")


def test_four_unnamed_columns_are_a_table_and_no_image(table):
    model = GatedSoftmaxClassifier(**BRIEF).fit(table[0][:, :4], table[1])
    assert plot_filters(model).get_ylabel() == "filter"


def test_the_evidence_of_a_tuned_classifier_is_its_first_models(digits):
    X, y = digits[0][:200].reshape(-1, 8, 8), digits[1][:200]
    estimator = ConvolutionalGatedSoftmaxClassifier(**BRIEF)
    model = GatedSoftmaxClassifierCV(estimator, param_grid={}, cv=2).fit(X, y)
    found, expected = (plot_evidence(m, X[0]) for m in (model, model.estimators_[0]))
    assert_allclose(found.images[1].get_array(), expected.images[1].get_array())


def test_another_model_is_refused(table):
    autoencoder = MeanCovarianceAutoencoder(**BRIEF).fit(table[0])
    with pytest.raises(TypeError, match="MeanCovarianceAutoencoder lacks"):
        plot_contributions(autoencoder, table[0])


def test_the_search_and_the_filters_of_a_tuned_classifier_are_drawn(table):
    grid = {"n_hidden": [2, 3], "n_factors": [4, 5, 6]}
    estimator = GatedSoftmaxClassifier(**BRIEF)
    model = GatedSoftmaxClassifierCV(estimator, param_grid=grid, cv=2).fit(*table)
    scores = model.cv_results_["mean_test_score"].reshape(3, 2).T
    image = plot_search(model, x="n_factors").images[0]
    assert_allclose(image.get_array(), scores)
    assert image.colorbar.ax.get_ylabel() == "mean test neg_log_loss"
    filters = plot_filters(model).images[0].get_array()
    assert filters.shape == (len(model.estimators_[0].filters_), 3 * 8)


def test_a_detector_is_drawn_by_its_outlier_score(people):
    X = people[0]
    small = MeanCovarianceAutoencoder(4, n_mean=4, max_iter=5)
    detector = GatedOutlierDetector(small, random_state=0).fit(X)
    row = X[:1].assign(income=1e6)
    ax = plot_contributions(detector, row)
    assert ax.get_xlabel() == "outlier score"
    assert ax.get_yticklabels()[0].get_text().startswith("income")
    widths = [bar.get_width() for bar in ax.patches]
    assert sum(widths) == pytest.approx(-detector.score_samples(row)[0])
    assert len(plot_contributions(detector, X).get_yticklabels()) == 5
