import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skgated import GatedRegressor, GatedRegressorCV, plotting


@pytest.fixture
def tuned(table):
    model = GatedRegressorCV(GatedRegressor(4, max_iter=10), cv=2, random_state=0)
    return make_pipeline(StandardScaler(), model).fit(table[0], 1000 * table[1])


def test_intervals_are_drawn_in_order_with_their_coverage(tuned, table):
    X, y = table[0], 1000 * table[1]
    ax = plotting.plot_intervals(tuned, X, y, coverage=0.5)
    order = np.argsort(tuned.predict(X))
    intervals = tuned[-1].predict_interval(tuned[0].transform(X), 0.5)
    assert_allclose(
        np.array(ax.collections[0].get_segments())[..., 1], intervals[order]
    )
    inside = np.sum((intervals[:, 0] <= y) & (y <= intervals[:, 1]))
    assert [len(c.get_offsets()) for c in ax.collections[1:]] == [inside, 90 - inside]
    stated, observed = ax.child_axes[0].lines[1].get_data()
    assert observed[stated == 50] == pytest.approx(100 * inside / 90)


def test_the_other_plots_take_a_regressor(tuned, table):
    ax = plotting.plot_contributions(tuned, table[0][:1])
    end = ax.patches[0].get_x() + ax.patches[0].get_width()
    assert end == pytest.approx(tuned.predict(table[0][:1])[0])
    assert plotting.plot_search(tuned).get_xlabel() == "mean test r2"
    assert plotting.plot_interactions(tuned, table[0]).images
    assert plotting.plot_filters(tuned).get_ylabel() == "filter"
    assert len(plotting.plot_training_curve(tuned).lines[0].get_xdata()) == 10
