"""The loading of a fit's training and validation rows into runners."""

from copy import copy
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import get_tags
from sklearn.utils.validation import validate_data

from .._training.dask import DaskRunner, empty_like
from .._training.runner import Runner
from .._utils.validation import sample_shape
from .state import FittedState
from .units import TRANSFORM_X_VAL, check_validation_units
from .validation import check_sample_shape, check_some_weight, validate_rows


def load_training_rows(
    estimator: Any,
    X: Any,
    y: Any,
    weight: Any,
    client: Any,
    reset: bool,
    types: np.ndarray | None,
) -> Runner:
    """Validate the training rows, here or chunk by chunk on a cluster."""
    if client is None:
        return validate_rows(
            estimator, X, y, weight, reset=reset, types=types, training=True
        )
    validate_data(estimator, empty_like(client, X), reset=reset, skip_check_array=True)
    reader = copy(estimator).set_callbacks()
    validate = partial(validate_rows, reader, reset=False, types=types, training=True)
    y = y if get_tags(estimator).target_tags.required else None
    return DaskRunner.from_arrays(client, X, y, weight, validate)


def load_validation_rows(
    estimator: Any,
    fitted: FittedState,
    X_val: Any = None,
    y_val: Any = None,
    sample_weight_val: Any = None,
) -> Runner | None:
    """Validate `X_val` and its targets, if given, against a model's training rows."""
    needs_y = get_tags(estimator).target_tags.required
    if needs_y and (X_val is None) != (y_val is None):
        raise ValueError("X_val and y_val go together: pass both, or neither.")
    if X_val is None:
        if sample_weight_val is not None:
            raise ValueError("sample_weight_val needs X_val: pass it too.")
        return None
    try:
        data = validate_rows(
            estimator,
            X_val,
            y_val,
            sample_weight_val,
            reset=False,
            types=fitted.encoder.layout.types,
        )
    except ValueError as error:
        raise ValueError(
            f"X_val or y_val cannot be read: {error}\n{TRANSFORM_X_VAL}"
        ) from error
    check_sample_shape(sample_shape(X_val), fitted.structure.sample_shape)
    data = data.with_targets(fitted.targets, "y_val").labeled()
    check_some_weight(data)
    check_validation_units(data, fitted.encoder, estimator._column_names())
    return data
