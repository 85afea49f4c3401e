"""Checks of arguments that several estimators share."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_array, check_random_state


def check_sample_weight(
    sample_weight: Any, n_samples: int, allow_all_zero: bool = False
) -> np.ndarray:
    """Return a non-negative float64 weight for each row."""
    if sample_weight is None:
        return np.ones(n_samples)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_samples, sample_weight)
    weight = check_array(
        sample_weight,
        dtype=np.float64,
        order="C",
        ensure_2d=False,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weight.shape != (n_samples,):
        raise ValueError(
            f"sample_weight has the shape {weight.shape}, expected {(n_samples,)}. "
            "Give one weight for each row."
        )
    if not (allow_all_zero or weight.any()):
        raise ValueError("Every sample weight is zero. Make at least one positive.")
    return weight


def make_generator(*random_states: Any) -> np.random.Generator:
    """Return a generator seeded by the first of `random_states` that is not None."""
    for state in random_states:
        if state is not None:
            return np.random.default_rng(check_random_state(state).randint(2**31 - 1))
    return np.random.default_rng()


def sample_shape(data: Any) -> tuple[int, ...]:
    """Return the shape of one sample, or () if that is unknown."""
    if hasattr(data, "shape"):
        return tuple(data.shape[1:])
    if hasattr(data, "__array__"):
        return np.asarray(data).shape[1:]
    return np.shape(data[0]) if isinstance(data, list | tuple) and data else ()


def resolve(value: Any, auto: Any) -> Any:
    """Return a parameter's value, or `auto` if that value is "auto"."""
    return auto if value == "auto" else to_python(value)


def to_python(value: Any) -> Any:
    """Turn a NumPy scalar, which could overflow, into Python's."""
    return value.item() if isinstance(value, np.generic) else value
