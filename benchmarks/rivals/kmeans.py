"""k-means with the triangle code, as Coates, Lee and Ng use it on patches."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.cluster import KMeans


class TriangleKMeans(TransformerMixin, BaseEstimator):
    """Encode a row by how much nearer each centroid is than the average one."""

    def __init__(self, n_clusters: int, random_state: int | None = None) -> None:
        self.n_clusters = n_clusters
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: None = None) -> Self:
        """Find the centroids, from a start near the origin as is usual for patches."""
        rng = np.random.default_rng(self.random_state)
        start = rng.normal(0, 0.1, (self.n_clusters, X.shape[1])).astype(X.dtype)
        self.kmeans_ = KMeans(self.n_clusters, init=start, max_iter=40).fit(X)
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        """Return the code."""
        distances = self.kmeans_.transform(X)
        np.subtract(distances.mean(axis=1, keepdims=True), distances, out=distances)
        return np.maximum(distances, 0, out=distances)
