"""scikit-learn's RBF SVC, with its kernel computed by BLAS, which is far quicker."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC


class RbfSVC(ClassifierMixin, BaseEstimator):
    """An SVC whose gamma is `sharpness` over the mean squared distance of two rows."""

    def __init__(self, C: float = 10, sharpness: float = 2) -> None:
        self.C = C
        self.sharpness = sharpness

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        """Solve the dual problem."""
        self.X_, self.gamma_ = X, float(self.sharpness / (2 * X.var(axis=0).sum()))
        kernel = rbf_kernel(X, gamma=self.gamma_)
        self.svc_ = SVC(C=self.C, kernel="precomputed").fit(kernel, y)
        self.classes_ = self.svc_.classes_
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Predict in parts, since the kernel matrix is large."""
        parts = np.array_split(X, -(-len(X) // 2000))
        kernels = (rbf_kernel(part, self.X_, gamma=self.gamma_) for part in parts)
        return np.concatenate([self.svc_.predict(kernel) for kernel in kernels])
