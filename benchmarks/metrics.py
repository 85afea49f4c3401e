"""How predicted probabilities are judged."""

from typing import NamedTuple

import numpy as np


class Quality(NamedTuple):
    """The error and the calibration error in per cent, and the log loss."""

    error: float
    log_loss: float
    calibration: float


def judge(proba: np.ndarray, y: np.ndarray) -> Quality:
    """Judge probabilities against labels from 0.

    The calibration error is the mean gap between the top probability and the accuracy,
    over 15 even bins of that probability.
    """
    right, confidence = proba.argmax(axis=1) == y, proba.max(axis=1)
    gaps = np.bincount(np.minimum(15 * confidence, 14).astype(int), confidence - right)
    own = proba[np.arange(len(y)), y].astype(float).clip(1e-15)
    return Quality(
        100 * (1 - right.mean()), -np.log(own).mean(), 100 * abs(gaps).sum() / len(y)
    )
