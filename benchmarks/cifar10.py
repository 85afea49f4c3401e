"""CIFAR-10 from patch features: the paper's table 1, and pooled models."""

import tracemalloc
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

from skgated import MeanCovarianceAutoencoder
from skgated.feature_extraction import PatchEncoder
from skgated.preprocessing import ContrastNormalizer, Whitener

from . import problems
from .readout import read_out
from .report import header, row, run_parts, timed
from .rivals.kmeans import TriangleKMeans

_POOLED_CS = 3e-4, 1e-3, 3e-3, 1e-2


def compare(
    folder: Path, features: dict[str, PatchEncoder], Cs: Sequence[float]
) -> None:
    """Print a row for each set of features."""
    X, y, X_test, y_test, n_val = problems.cifar10(folder)
    header(
        "encoder", "features", "C", "validation %", "test %", "minutes", "working MB"
    )
    for name, patches in features.items():
        _, fitting = timed(patches.set_params(random_state=0).fit, X[:-n_val])
        tracemalloc.start()
        (H, H_test), encoding = timed(list, map(patches.transform, [X, X_test]))
        working = tracemalloc.get_traced_memory()[1] - H.nbytes - H_test.nbytes
        tracemalloc.stop()
        result, reading = timed(read_out, H, y, H_test, y_test, n_val, Cs, 50)
        minutes = (fitting + encoding + reading) / 60
        figures = f"{result.validation:.1f}", f"{result.test:.1f}", f"{minutes:.1f}"
        row(name, H.shape[1], result.C, *figures, working // 10**6)
        del H, H_test


def compare_as_the_paper(folder: Path, encoders: dict[str, Any]) -> None:
    """Use the paper's protocol: PCA whitening, 8 × 8 patches, a 7 × 7 grid."""
    whiten = ContrastNormalizer(), PCA(0.999, whiten=True)
    features = {
        name: PatchEncoder(make_pipeline(*whiten, encoder), max_patches=300_000)
        for name, encoder in encoders.items()
    }
    compare(folder, features, (1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1))


def model(n_factors: int, n_hidden: int, n_mean: int, **more: Any) -> Any:
    """Return an autoencoder of these sizes, otherwise with its defaults."""
    return MeanCovarianceAutoencoder(
        n_hidden, n_factors=n_factors, n_mean=n_mean, **more
    )


def paper(folder: Path) -> None:
    """Run the paper's three models."""
    sizes = (576, 144, 81), (225, 225, 0), (900, 225, 0)
    compare_as_the_paper(folder, {"/".join(map(str, s)): model(*s) for s in sizes})


def rivals(folder: Path) -> None:
    """Run three rivals under the same protocol."""
    encoders = {
        "triangle k-means, 225": TriangleKMeans(225),
        "576/144/81, untrained": model(576, 144, 81, max_iter=0),
        "225 mean units alone": model(1, 0, 225),
    }
    compare_as_the_paper(folder, encoders)


def default(folder: Path) -> None:
    """Set nothing but the pooling."""
    compare(folder, {"PatchEncoder(pooling=3)": PatchEncoder(pooling=3)}, _POOLED_CS)


def compare_pooled(folder: Path, encoders: dict[str, Any]) -> None:
    """Encode every whitened 6 × 6 patch, and pool to 4 × 4."""
    grid = {"patch_size": 6, "stride": 1, "pooling": 4, "max_patches": 300_000}
    features = {
        name: PatchEncoder(make_pipeline(ContrastNormalizer(), Whitener(), e), **grid)
        for name, e in encoders.items()
    }
    compare(folder, features, _POOLED_CS)


def wide(folder: Path) -> None:
    """Give the autoencoder and k-means the same patches, whitening and width."""
    encoders = {
        "600/600/200": model(600, 600, 200, max_iter=2),
        "triangle k-means, 800": TriangleKMeans(800),
    }
    compare_pooled(folder, encoders)


def wider(folder: Path) -> None:
    """Double the units."""
    compare_pooled(folder, {"800/1400/200": model(800, 1400, 200, max_iter=2)})


if __name__ == "__main__":
    run_parts(__doc__, paper, rivals, default, wide, wider)
