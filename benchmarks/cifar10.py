"""CIFAR-10 from patch features: the paper's table 1, and a wider pooled model."""

import tracemalloc
from pathlib import Path
from typing import Any

from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

from skgated import MeanCovarianceAutoencoder
from skgated.feature_extraction import PatchEncoder
from skgated.preprocessing import ContrastNormalizer

from . import problems
from .readout import read_out
from .report import header, row, run_parts, timed
from .rivals.kmeans import TriangleKMeans


def compare(
    folder: Path, encoders: dict[str, Any], variance: float = 0.999, **grid: int
) -> None:
    """Print a row for each encoder of patches, whitened to keep `variance`."""
    X, y, X_test, y_test, n_val = problems.cifar10(folder)
    header(
        "encoder", "features", "C", "validation %", "test %", "minutes", "working MB"
    )
    for name, encoder in encoders.items():
        steps = make_pipeline(ContrastNormalizer(), PCA(variance, whiten=True), encoder)
        features = PatchEncoder(steps, max_patches=300_000, random_state=0, **grid)
        _, fitting = timed(features.fit, X[:-n_val])
        tracemalloc.start()
        (H, H_test), encoding = timed(list, map(features.transform, [X, X_test]))
        working = tracemalloc.get_traced_memory()[1] - H.nbytes - H_test.nbytes
        tracemalloc.stop()
        Cs = 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1
        result, reading = timed(read_out, H, y, H_test, y_test, n_val, Cs, 50)
        minutes = (fitting + encoding + reading) / 60
        figures = f"{result.validation:.1f}", f"{result.test:.1f}", f"{minutes:.1f}"
        row(name, H.shape[1], result.C, *figures, working // 10**6)
        del H, H_test


def model(n_factors: int, n_hidden: int, n_mean: int, **more: Any) -> Any:
    """Return an autoencoder of these sizes, otherwise with its defaults."""
    return MeanCovarianceAutoencoder(
        n_hidden, n_factors=n_factors, n_mean=n_mean, **more
    )


def paper(folder: Path) -> None:
    """Run the paper's three models under its protocol: 8 × 8 patches, a 7 × 7 grid."""
    sizes = (576, 144, 81), (225, 225, 0), (900, 225, 0)
    compare(
        folder, {"/".join(map(str, size)): model(*size) for size in sizes}, stride=4
    )


def rivals(folder: Path) -> None:
    """Run three rivals under the same protocol."""
    encoders = {
        "triangle k-means, 225": TriangleKMeans(225),
        "576/144/81, untrained": model(576, 144, 81, max_iter=0),
        "225 mean units alone": model(1, 0, 225),
    }
    compare(folder, encoders, stride=4)


def wide(folder: Path) -> None:
    """Pool a finer grid. Each encoder has the patch and whitening that suit it."""
    grid = {"stride": 2, "pooling": 5}
    compare(folder, {"1280/288/32": model(1280, 288, 32)}, 0.99, **grid)
    kmeans = {"triangle k-means, 320": TriangleKMeans(320)}
    compare(folder, kmeans, 0.98, patch_size=6, **grid)


if __name__ == "__main__":
    run_parts(__doc__, paper, rivals, wide)
