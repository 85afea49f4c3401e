"""Grey levels from 0 to 1, and textured patches of photographs."""

from typing import Any

import numpy as np
from numpy.random import RandomState

# A patch whose grey levels have a lower standard deviation is flat.
MIN_CONTRAST = 0.05

# Patches tried at a time.
_N_CANDIDATES = 1024


def to_unit_range(pixels: np.ndarray, name: str) -> np.ndarray:
    """Return a float32 copy from 0 to 1. Errors call the array `name`."""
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
    """Return grey photographs from 0 to 1, each of which holds a patch of `shape`."""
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
        scaled = to_unit_range(photograph, f"Photograph {index}")
        checked.append(np.atleast_3d(scaled).mean(axis=2))
    if not checked:
        raise ValueError("There are no photographs. Give at least one.")
    return checked


def draw_patches(
    photographs: list[np.ndarray], n: int, shape: tuple[int, ...], rng: RandomState
) -> np.ndarray:
    """Cut `n` patches, none flat, from uniformly drawn photographs and places."""
    height, width = shape
    n_places = np.array([photograph.shape for photograph in photographs]) - shape + 1
    patches = np.empty((n, height, width), np.float32)
    n_done = 0
    while n_done < n:
        chosen = rng.randint(len(photographs), size=_N_CANDIDATES)
        places = np.column_stack([chosen, rng.randint(n_places[chosen])]).tolist()
        candidates = np.array(
            [photographs[i][r : r + height, c : c + width] for i, r, c in places]
        )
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
