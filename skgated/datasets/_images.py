"""Helpers for the image generators: allocation, scaling, and cropping of patches."""

from typing import Any

import numpy as np
from numpy.random import RandomState

from skgated._utils.memory import check_memory

# Patches with a lower standard deviation than this are rejected as flat.
MIN_CONTRAST = 0.05

# Patches drawn per round of rejection sampling.
_N_CANDIDATES = 1024


def allocate_images(n: int, size: int) -> np.ndarray:
    """Return an uninitialised array for `n` square images, if it fits in memory."""
    check_memory(4.0 * n * size**2, what="The images", remedy="Lower n_samples.")
    return np.empty((n, size, size), np.float32)


def crop(images: list, positions: np.ndarray, height: int, width: int) -> list:
    """Return views of the patches at `positions`, whose rows are (image, top, left)."""
    return [images[i][r : r + height, c : c + width] for i, r, c in positions.tolist()]


def scale_pixels(pixels: np.ndarray, name: str) -> np.ndarray:
    """Return a float32 copy in [0, 1]. `name` is used in error messages."""
    if pixels.dtype.kind not in "biuf":
        raise ValueError(f"{name} has type {pixels.dtype}. Convert it to real numbers.")
    if pixels.dtype == np.uint8:
        return pixels / np.float32(255)
    low, high = pixels.min(), pixels.max()
    if np.isnan(low):
        raise ValueError(f"{name} contains NaN. Fill in the missing pixels.")
    if low < 0 or high > 1:
        raise ValueError(
            f"{name} has {pixels.dtype} values from {low:g} to {high:g}. Scale them to "
            "lie from 0 to 1, or give uint8 values from 0 to 255."
        )
    return pixels.astype(np.float32)


def check_photographs(photographs: Any, shape: tuple[int, ...]) -> list[np.ndarray]:
    """Return grey photographs in [0, 1], each at least as large as `shape`."""
    checked = []
    for index, photograph in enumerate(map(np.asarray, photographs)):
        if photograph.ndim < 2 or photograph.shape[2:] not in [(), (1,), (3,)]:
            raise ValueError(
                f"Photograph {index} has shape {photograph.shape}, not (height, width) "
                "or (height, width, 3). Put colours last, drop any alpha channel, and "
                "put a single photograph in a list."
            )
        height, width = photograph.shape[:2]
        if height < shape[0] or width < shape[1]:
            raise ValueError(
                f"Photograph {index} is {height} × {width} pixels, smaller than a "
                f"patch of {shape[0]} × {shape[1]}. Use larger photographs, and put a "
                "single one in a list."
            )
        scaled = scale_pixels(photograph, f"Photograph {index}")
        checked.append(np.atleast_3d(scaled).mean(axis=2))
    if not checked:
        raise ValueError("There are no photographs. Give at least one.")
    return checked


def draw_patches(
    photographs: list[np.ndarray], n: int, shape: tuple[int, ...], rng: RandomState
) -> np.ndarray:
    """Crop `n` non-flat patches from uniformly drawn photographs and positions."""
    height, width = shape
    n_positions = np.array([photograph.shape for photograph in photographs]) - shape + 1
    patches = np.empty((n, height, width), np.float32)
    n_done = 0
    while n_done < n:
        chosen = rng.randint(len(photographs), size=_N_CANDIDATES)
        positions = np.column_stack([chosen, rng.randint(n_positions[chosen])])
        candidates = np.array(crop(photographs, positions, height, width))
        kept = candidates[candidates.std(axis=(1, 2)) >= MIN_CONTRAST][: n - n_done]
        if not n_done + len(kept):
            raise ValueError(
                f"The photographs are too flat: none of {_N_CANDIDATES} random patches "
                f"has a standard deviation of {MIN_CONTRAST:.0%} of the range from "
                "black to white (255 in uint8, else 1). Use ones with more texture."
            )
        patches[n_done : n_done + len(kept)] = kept
        n_done += len(kept)
    return patches
