import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    RandomizedSearchCV,
)
from sklearn.pipeline import Pipeline

from skgated.plotting import plot_search

AWKWARD = ["$5 to $10", "$\\frac{$", "_hidden"]


def texts(artists):
    return [artist.get_text() for artist in artists]


class Known(BaseEstimator):
    """Scores by its parameters, and worse the more rows it had. No units: it fails."""

    def __init__(self, n_hidden=1, n_factors="auto", alpha=0, note=None):
        self.n_hidden = n_hidden
        self.n_factors = n_factors
        self.alpha = alpha
        self.note = note

    def fit(self, X, y=None):
        self.cost_ = 0 / self.n_hidden + (len(X) > 25) * 50
        return self

    def transform(self, X):
        return X

    def score(self, X, y=None):
        factors = {None: 0.5, "auto": 0.25}.get(self.n_factors, self.n_factors)
        return 100 * self.n_hidden + factors - self.alpha - self.cost_


def searched(grid, estimator=None, **params):
    return GridSearchCV(estimator or Known(), grid, cv=2, **params).fit(np.ones((4, 1)))


def table(ax):
    return ax.images[0].get_array().filled(np.nan)


def framed(ax):
    return tuple(ax.patches[0].get_xy()[:4].mean(axis=0))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")
@pytest.mark.filterwarnings("ignore:One or more of the test scores are non-finite")
def test_search_heat_map():
    full = {
        "model__n_hidden": [2, 0, 1],
        "model__n_factors": [None, 10, "auto", 9],
        "model__alpha": [3, 0, 5],
    }
    search = searched([full, {"model__n_hidden": [3]}], Pipeline([("model", Known())]))
    ax = plot_search(search)
    assert texts(ax.get_xticklabels()) == ["9", "10", "auto", "None"]
    assert texts(ax.get_yticklabels()) == ["0", "1", "2", "3"]
    nan = np.nan
    expected = [
        [nan, nan, nan, nan],
        [109, 110, 100.25, 100.5],
        [209, 210, 200.25, 200.5],
        [nan, nan, 300.25, nan],
    ]
    assert_array_equal(table(ax), expected)
    cells = {text.get_position(): text.get_text() for text in ax.texts}
    assert (len(cells), cells[3, 0], cells[0, 1]) == (13, "failed", "109")
    assert framed(ax) == (2, 3)


def test_search_with_several_metrics_and_plain_names():
    scoring = {AWKWARD[1]: lambda m, X: m.score(X), "minus": lambda m, X: -m.score(X)}
    grid = {"n_hidden": [1, 2], "note": AWKWARD}
    search = searched(grid, scoring=scoring, refit="minus")
    assert_array_equal(table(plot_search(search)), [[-100.25], [-200.25]])
    ax = plot_search(search, x="note", metric=AWKWARD[1])
    assert_array_equal(table(ax)[:, 0], [100.25, 200.25])
    assert texts(ax.get_xticklabels()) == AWKWARD
    with pytest.raises(ValueError, match=r"'minus'.*Set metric"):
        plot_search(searched(grid, scoring=scoring, refit=False))


def test_halving_search_shows_the_last_round_of_each_cell():
    search = HalvingGridSearchCV(Known(), {"n_factors": [1, 2, 3]}, cv=2)
    ax = plot_search(search.set_params(random_state=0).fit(np.ones((120, 1))))
    assert_array_equal(table(ax), [[101, 102, 53]])
    assert framed(ax) == (2, 0)


def test_a_large_search_is_not_crowded():
    grid = {"n_hidden": range(1, 99), "n_factors": range(1, 99)}
    search = RandomizedSearchCV(Known(), grid, n_iter=20, cv=2, random_state=0)
    ax = plot_search(search.fit(np.ones((4, 1))))
    assert np.isfinite(table(ax)).sum() == 20
    assert len(ax.get_xticks()) <= 12
    assert not ax.texts


def test_search_over_two_models():
    model = Pipeline([("a", Known()), ("b", Known())])
    search = searched({"a__n_hidden": [1], "b__n_hidden": [1, 2]}, model)
    ax = plot_search(search, x="a__n_hidden", y="b__n_hidden")
    assert_array_equal(table(ax), [[100.25], [200.25]])
    for message, names in [
        ("could be any of", {}),
        ("no parameter 'K'", {"x": "K"}),
        ("at least one was searched", {"x": "a__alpha", "y": "b__alpha"}),
        ("two parameters", {"x": "a__n_hidden", "y": "a__n_hidden"}),
    ]:
        with pytest.raises(ValueError, match=message):
            plot_search(search, **names)
    with pytest.raises(ValueError, match="after calling its fit"):
        plot_search(clone(search))
