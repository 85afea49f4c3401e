"""CIFAR-10 from patch features: the paper's table 1, and pooled models."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

from skgated import MeanCovarianceAutoencoder
from skgated.feature_extraction import PatchEncoder
from skgated.preprocessing import ContrastNormalizer, Whitener

from . import problems
from .readout import read_out, read_out_by_ridge
from .report import run_parts, table, timed
from .rivals.kmeans import TriangleKMeans


def compare(
    title: str, folder: Path, features: dict[str, PatchEncoder], read: Callable
) -> None:
    """Report a row for each set of features, given a linear classifier."""
    X, y, X_test, y_test, n_val = problems.cifar10(folder)
    row = table(title, "encoder", "features", "test accuracy %", "minutes")
    for name, patches in features.items():
        _, fitting = timed(patches.set_params(random_state=0).fit, X[:-n_val])
        (H, H_test), encoding = timed(list, map(patches.transform, [X, X_test]))
        result, reading = timed(read, H, y, H_test, y_test, n_val)
        print(result)
        minutes = (fitting + encoding + reading) / 60
        row(name, f"{H.shape[1]:,}", f"{result.test:.1f}", f"{minutes:.1f}")
        del H, H_test


def compare_as_the_paper(folder: Path, encoders: dict[str, Any]) -> None:
    """Use the paper's protocol: PCA whitening, 8 × 8 patches, a 7 × 7 grid."""
    whiten = ContrastNormalizer(), PCA(0.999, whiten=True)
    features = {
        name: PatchEncoder(make_pipeline(*whiten, encoder), max_patches=300_000)
        for name, encoder in encoders.items()
    }
    Cs = 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1
    compare("cifar10-paper", folder, features, partial(read_out, Cs=Cs, max_iter=50))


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
    features = {"PatchEncoder(pooling=3)": PatchEncoder(pooling=3)}
    read = partial(read_out, Cs=(3e-4, 1e-3, 3e-3, 1e-2), max_iter=50)
    compare("cifar10-pooled", folder, features, read)


def compare_pooled(folder: Path, name: str, encoder: Any) -> None:
    """Encode every whitened 6 × 6 patch, and pool to 4 × 4 by mean and maximum."""
    patches = PatchEncoder(
        make_pipeline(ContrastNormalizer(), Whitener(), encoder),
        patch_size=6,
        stride=1,
        pooling=4,
        pooling_stats="mean+max",
        max_patches=300_000,
    )
    compare("cifar10-pooled", folder, {name: patches}, read_out_by_ridge)


def wide(folder: Path) -> None:
    """Pool 800 units of an autoencoder."""
    compare_pooled(folder, "600/600/200", model(600, 600, 200, max_iter=2))


def kmeans(folder: Path) -> None:
    """Give k-means the same patches, whitening, width and classifier."""
    compare_pooled(folder, "triangle k-means, 800", TriangleKMeans(800))


if __name__ == "__main__":
    run_parts(__doc__, paper, rivals, default, wide, kmeans)
