"""Optical flow of real scenes, read from mapping units, beside Lucas-Kanade."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from skimage.color import rgb2gray
from skimage.registration import optical_flow_ilk
from skimage.transform import pyramid_gaussian, resize
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from skgated import RelationalAutoencoder
from skgated.datasets import make_transformed_patches
from skgated.preprocessing import (
    ContrastNormalizer,
    PairTransformer,
    Whitener,
    make_pairs,
)

from .problems import load, photographs
from .report import run_parts, table, timed

SIZE, STRIDE, N_WARPS = 9, 2, 4
VALIDATION, *TEST = "dimetrodon", "hydrangea", "rubberwhale", "venus"


def fit_reader(folder: Path, **settings: Any) -> Any:
    """Learn to read a small shift from patches of photographs that were warped."""
    pairs, warps = make_transformed_patches(
        [photo / np.float32(255) for photo in photographs(folder)[0]],
        50_000,
        transformation="affine",
        patch_size=SIZE,
        max_shift=1,
        max_angle=3,
        return_transformation=True,
        random_state=0,
    )
    steps = ContrastNormalizer(), Whitener(0.05), ContrastNormalizer(0.01)
    autoencoder = RelationalAutoencoder(random_state=0, **settings)
    reader = make_pipeline(PairTransformer(make_pipeline(*steps)), autoencoder, Ridge())
    return reader.fit(pairs, warps[..., 2])


def coarse_to_fine(first: Any, second: Any, reader: Any, window: int) -> np.ndarray:
    """Warp the second frame by the flow so far, and add the shift that is left."""
    pyramids = (list(pyramid_gaussian(frame, 3))[::-1] for frame in (first, second))
    flow = np.zeros((2, 1, 1))
    for x, y in zip(*pyramids, strict=True):
        flow, pixels = 2 * resize(flow, (2, *x.shape), mode="edge"), np.indices(x.shape)
        for _ in range(N_WARPS):
            warped = ndimage.map_coordinates(y, pixels + flow, order=3, mode="nearest")
            pairs = make_pairs(_patches(x), _patches(warped))
            coarse = flow[:, ::STRIDE, ::STRIDE]
            coarse = coarse + reader.predict(pairs).T.reshape(coarse.shape)
            coarse = ndimage.median_filter(coarse, (1, window, window))
            spread = partial(ndimage.map_coordinates, order=1, mode="nearest")
            flow = np.stack([spread(part, pixels / STRIDE) for part in coarse])
    return flow


def _patches(image: np.ndarray) -> np.ndarray:
    view = sliding_window_view(np.pad(image, SIZE // 2, "edge"), (SIZE, SIZE))
    return view[::STRIDE, ::STRIDE].reshape(-1, SIZE**2)


def end_point_error(folder: Path, name: str, method: Callable[..., Any]) -> float:
    """Return the mean distance from the true flow, in pixels, where that is known."""
    scene = load(folder / "flow", name)
    frames = (rgb2gray(scene[key]).astype(np.float32) for key in ("frame0", "frame1"))
    down, right = method(*frames)
    return np.nanmean(np.linalg.norm(np.dstack([right, down]) - scene["flow"], axis=2))


def flow(folder: Path) -> None:
    """Choose each method's window on one scene, and report the other three."""
    readers = {
        "mapping units": fit_reader(folder),
        "the same, untrained": fit_reader(folder, max_iter=0, pretrain_steps=0),
    }
    methods = {
        name: [partial(coarse_to_fine, reader=reader, window=n) for n in (3, 7, 11)]
        for name, reader in readers.items()
    }
    methods["Lucas-Kanade"] = [
        partial(optical_flow_ilk, radius=radius, gaussian=gaussian, prefilter=True)
        for radius in (3, 5, 7, 11)
        for gaussian in (False, True)
    ]
    row = table("flow", "method", *TEST, "mean", "seconds a scene")
    for name, candidates in methods.items():
        best = min(candidates, key=partial(end_point_error, folder, VALIDATION))
        results = [timed(end_point_error, folder, scene, best) for scene in TEST]
        errors, seconds = np.transpose(results)
        figures = (f"{error:.2f}" for error in (*errors, errors.mean()))
        row(name, *figures, f"{seconds.mean():.1f}")


if __name__ == "__main__":
    run_parts(__doc__, flow)
