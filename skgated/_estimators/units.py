"""Checks that further rows are in the units of those that fixed the input scales."""

from collections.abc import Sequence

import numpy as np

from .._data.encoder import InputEncoder
from .._training.runner import Runner
from .._utils.arrays import CHUNK_SIZE
from .._utils.warnings import warn

TRANSFORM_X_VAL = (
    "A Pipeline passes X_val on untransformed, unless it has "
    "transform_input=['X_val'] and metadata routing is enabled. Set that, transform "
    "X_val as X was, or leave it out and let early_stopping hold out rows."
)

_SAMPLE_ROWS = 100
# Rows whose size is off by over 10 times are probably in other units.
_MAX_RATIO = 10
# A value is huge from 25 standard deviations on.
_HUGE = 25
# Rows count as too small only on 10 values or more, and less readily under 10 rows.
_MIN_VALUES = _MIN_ROWS = 10


def check_validation_units(
    data: Runner, encoder: InputEncoder, columns: Sequence[str]
) -> None:
    """Refuse validation rows that have missed a transformation of the training rows.

    They are refused if the mean or the spread is far off in most columns, or if over a
    quarter of the values are huge in one column that looks scaled in training. The
    limits are wide enough to accept later rows of a trend.
    """
    numeric = np.flatnonzero(encoder.inputs.std[: len(encoder.layout.numeric)])
    x = _scaled_sample(data, encoder)[:, numeric].clip(-1e100, 1e100)
    steps = np.ma.masked_invalid(np.diff(x, axis=0))
    x, inputs = np.ma.masked_invalid(x), encoder.inputs[numeric]
    is_outside = np.ma.filled((x < inputs.low) | (x > inputs.high), False)

    # A scaler or a logarithm leaves a column with a spread near 1, and a mean near 0.
    std, mean = inputs.std / encoder.scale[numeric], encoder.offset[numeric]
    may_be_scaled = (std > 0.05) & (np.hypot(std, mean) < 20)
    is_huge = is_outside & (abs(x) > _HUGE * inputs.std).filled(False)
    # A few rows may all hold a sentinel, such as -999, which training has seen too.
    is_far = may_be_scaled & (is_huge.mean(axis=0) > 0.25)
    is_far &= ~encoder.has_sentinel[numeric]

    # Measure the shift of the mean in training standard deviations, minus 4 standard
    # errors. Later rows of a trend can be shifted by up to 5. They are recognised by a
    # small spread, or by small steps from row to row.
    error = 4 / len(x) ** 0.5
    shift = abs(x.mean(axis=0)) / inputs.std - error
    spread = x.std(axis=0) / inputs.std
    is_shifted = (
        (shift > 1.5) & (spread > 0.7) & (steps.std(axis=0) > x.std(axis=0) / 2)
    )
    is_larger = (shift > 5) | is_shifted | (spread > 3 + error)
    is_smaller = (spread > 0) & (spread < 0.1 - error / 20)
    is_off = (is_larger & is_outside.any(axis=0)) | (
        is_smaller & ~is_outside.any(axis=0)
    )
    is_off = is_off.filled(False)
    if is_far.any() or 2 * is_off.sum() > len(numeric):
        first = encoder.layout.numeric[numeric[np.argmax(2 * is_far + is_off)]]
        raise ValueError(
            f"X_val seems not to be in the units of X, as column {columns[first]!r} "
            f"shows. {TRANSFORM_X_VAL}"
        )


def warn_if_out_of_range(data: Runner, encoder: InputEncoder) -> bool:
    """Warn if rows are far larger or smaller than those that fixed the input scales."""
    x, numeric = _scaled_sample(data, encoder), slice(len(encoder.layout.numeric))
    counted = encoder.is_within_limits(x)[:, numeric]
    x = x[:, numeric].clip(-1e100, 1e100)  # The squares must stay finite.
    # Extreme values in a few columns are sentinels, but in most they are a change of
    # units.
    is_extreme = ~counted & ~np.isnan(x)
    if 2 * is_extreme.any(axis=0).sum() > x.shape[1]:
        counted |= is_extreme
    x = np.where(counted, x, 0)
    std = encoder.inputs.std[numeric]
    usual_distance = max(float(np.linalg.norm(std)), len(std) ** 0.5 / 4, 1e-9)
    too_large = np.median(np.linalg.norm(x, axis=1)) / usual_distance

    # Rows in smaller units lie near zero, but a few rows may do so by chance. So under
    # 10 rows must be 50 times too small, and under 10 values are not judged at all.
    zero = -(encoder.offset * encoder.scale)[numeric]
    size = np.sum(counted * (x - zero) ** 2) ** 0.5
    usual_size = np.sum(counted * (zero**2 + std**2)) ** 0.5
    too_small = usual_size / size if size and counted.sum() >= _MIN_VALUES else 1
    if too_large > _MAX_RATIO:
        finding = f"about {too_large:.3g} times as far from the mean as"
    elif too_small > _MAX_RATIO * (1 if len(x) >= _MIN_ROWS else 5):
        finding = f"about {too_small:.3g} times smaller than"
    else:
        return False
    warn(
        f"These rows are {finding} those that fixed the model's input scales, so it "
        "will learn poorly. Check their units, or fit it anew."
    )
    return True


def _scaled_sample(data: Runner, encoder: InputEncoder) -> np.ndarray:
    n_rows = np.clip(CHUNK_SIZE // len(encoder.offset), 1, _SAMPLE_ROWS)
    sample = data.sample(int(n_rows), seed=0)
    return encoder.scale_only(encoder.layout.read(sample.X, np.sort(sample.index)))
