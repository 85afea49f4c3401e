"""The score above which a row is flagged as an outlier."""

from typing import NamedTuple

import numpy as np

from .outlier_score import quantile, upper_spread

# contamination="auto" flags scores over two standard deviations above the median of new
# rows, and at most 8 % of those.
_AUTO_DEVIATIONS = 2.0
_MAX_AUTO_SHARE = 0.08
# For pairs, the threshold is at most 70 % of the way from a true to an unrelated pair.
_TOWARDS_UNRELATED = 0.7


class WeightedScores(NamedTuple):
    """The outlier scores of some rows, and the rows' weights."""

    values: np.ndarray
    weight: np.ndarray

    def quantile(self, level: float) -> float:
        """Return a weighted quantile."""
        return float(quantile(self.values, level, self.weight))

    def fence(self, n_deviations: float) -> float:
        """Return the median plus a number of robust standard deviations."""
        return self.quantile(0.5) + n_deviations * float(upper_spread(*self))

    def exceeded_by(self, share: float) -> float:
        """Return the score that a share of new rows exceed: a conformal quantile."""
        return self.quantile(min(1, (1 - share) * (1 + 1 / len(self.values))))


def auto_threshold(new: WeightedScores, unrelated: float | None) -> float:
    """Return the threshold of contamination="auto", from scores of held-out rows.

    `unrelated` is the score of an unrelated pair, or None if the rows are not pairs.
    """
    threshold, usual = new.fence(_AUTO_DEVIATIONS), new.quantile(0.5)
    if unrelated is not None:
        threshold = min(threshold, usual + _TOWARDS_UNRELATED * (unrelated - usual))
    return max(threshold, new.exceeded_by(_MAX_AUTO_SHARE))


def threshold_for(share: float, training: WeightedScores, new: WeightedScores) -> float:
    """Return the threshold that flags a share of new rows.

    The quantile of the training scores is used if the share of new rows that it flags
    is at most one standard error too high. `predict` and `fit_predict` then agree, as
    scikit-learn expects.
    """
    threshold = training.quantile(1 - share)
    error = (share * (1 - share) / len(new.values)) ** 0.5
    if np.average(new.values > threshold, weights=new.weight) <= share + error:
        return threshold
    return new.exceeded_by(share)
