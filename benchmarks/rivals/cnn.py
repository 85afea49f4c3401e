"""A small two-layer convolutional network in PyTorch, trained for a given time."""

import time
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from torch import nn

from skgated._data.random import RandomStream

from .recipe import schedule


class SmallCNN(ClassifierMixin, BaseEstimator):
    """Two rounds of 5 × 5 filters, ReLU and pooling, then a linear layer.

    It reads flat 28 × 28 images. `augmentation` is the gated classifier's own.
    """

    def __init__(
        self, seconds: float = 10, rate: float = 0.003, augmentation: Any = None
    ) -> None:
        self.seconds = seconds
        self.rate = rate
        self.augmentation = augmentation

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        """Train with AdamW, on a schedule that ends when the time does."""
        torch.manual_seed(0)
        self.classes_, self.mean_, self.std_ = np.unique(y), X.mean(), X.std()
        self.network_ = nn.Sequential(
            nn.Unflatten(1, (1, 28, 28)),
            *(nn.Conv2d(1, 16, 5, padding=2), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(16, 32, 5, padding=2), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Flatten(), nn.Dropout(0.3), nn.Linear(32 * 49, len(self.classes_))),
        ).to(memory_format=torch.channels_last)
        optimizer = torch.optim.AdamW(
            self.network_.parameters(), weight_decay=0.05, fused=True
        )
        noise, start = RandomStream(0), time.perf_counter()
        while (progress := (time.perf_counter() - start) / self.seconds) < 1:
            index = noise.generator.integers(len(X), size=64)
            x = self.augmentation(X[index], noise) if self.augmentation else X[index]
            labels = torch.as_tensor(y[index]).long()
            optimizer.param_groups[0]["lr"] = self.rate * schedule(progress)
            optimizer.zero_grad()
            nn.functional.cross_entropy(self._scores(x), labels).backward()
            optimizer.step()
        self.network_.eval()
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """Return the softmax of the scores."""
        with torch.no_grad():
            parts = [self._scores(x) for x in np.array_split(X, -(-len(X) // 200))]
        return torch.cat(parts).softmax(1).numpy()

    def _scores(self, x: np.ndarray) -> torch.Tensor:
        return self.network_(torch.from_numpy((x - self.mean_) / self.std_))
