"""Updating the input encoding during `partial_fit`, while preserving the outputs.

Every batch is added to the columns' statistics. From those, the inputs are chosen again
whenever a column needs a new one, and whenever the rows have grown by a quarter. The
weights are then converted to the new inputs.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._data.blocks import Flags, Lookup, OneHot
from .._data.encoder import InputEncoder
from .._data.input_change import InputChange, steady
from .._data.inputs import InputStats
from .._data.levels import MAX_NARROW
from .._data.summary import Summary
from .._data.survey import Survey
from .._models.base import StreamingModel
from .._training.optimizers import TrainingState
from .._training.runner import Runner
from .encoding import fit_encoder
from .state import FittedState

# During its first 30 rows, a stream may revise the kind of data and start again.
YOUNG_ROWS = 30
# Until it has had 4 rows, each batch starts from new initial weights.
MIN_ROWS_FOR_WEIGHTS = 4
# Fit the encoder again whenever the number of rows has grown by a quarter.
_GROWTH = 1.25


def survey_stream(
    previous: FittedState | None, data: Runner, n_classes: int
) -> tuple[Survey, Summary]:
    """Return the survey of all rows so far, unclipped, and its summary to store."""
    if previous is None:
        batch = Survey.unfenced(data, n_classes, (None, {}))
        return batch, Summary.of(batch)
    layout, training = previous.encoder.layout, previous.training
    batch = Survey.unfenced(data, n_classes, (layout.types, layout.levels))
    earlier = previous.summary or Summary.from_encoder(
        previous.encoder, training.n_rows, training.total_weight
    )
    summary = earlier.add(batch)
    return summary.describe(batch), summary


def follow(
    fitted: FittedState,
    survey: Survey,
    summary: Summary,
    make_model: Callable[[InputStats], StreamingModel],
) -> FittedState:
    """Fit the encoder again if that is due, and convert the weights to match."""
    old = replace(fitted.encoder, layout=fitted.encoder.layout.update(survey))
    is_due = summary.n_rows >= _GROWTH * summary.n_fitted_rows
    if not (is_due or is_outgrown(old, survey, fitted.structure.is_table)):
        return replace(fitted, encoder=old, summary=summary)
    survey = survey.with_column_fences()
    new = steady(fit_encoder(fitted.structure, survey, old.layout.blocks), old)
    change = InputChange.between(old, new, survey.rows)
    before, after = make_model(old.inputs), make_model(new.inputs)
    weights = before.change_inputs(fitted.training.weights, change, new.inputs)
    return replace(
        fitted,
        encoder=new,
        training=_with_slots_for(
            replace(fitted.training, weights=weights), after, change
        ),
        buffers={
            name: _to_new_units(x, old, new) if name == "references" else x
            for name, x in fitted.buffers.items()
        },
        summary=replace(summary, n_fitted_rows=summary.n_rows),
    )


def is_outgrown(encoder: InputEncoder, survey: Survey, is_table: bool) -> bool:
    """Tell whether a column needs a new input, or a constant one has begun to vary."""
    layout = encoder.layout
    if len(survey.numeric_columns) > len(layout.numeric):
        return True
    if is_table and survey.raw_stats.varies[encoder.constant_columns].any():
        return True
    for kind in Flags, OneHot:
        old: list = [block for block, _ in layout.each(kind)]
        if _n_inputs(old) < _n_inputs(kind.fit(survey, None, old)):
            return True
    n_wide = sum(len(levels) > MAX_NARROW for levels in layout.levels.values())
    return bool(survey.n_classes) and n_wide > len(list(layout.each(Lookup)))


def _n_inputs(blocks: list) -> int:
    return sum(len(block.sources) for block in blocks)


def _with_slots_for(
    state: TrainingState, model: StreamingModel, change: InputChange
) -> TrainingState:
    """Copy the optimiser's moments to the new inputs. Added inputs get the mean."""
    if np.array_equal(change.origin, np.arange(len(change.shift))):
        return state
    slots = {slot: dict(arrays) for slot, arrays in state.slots.items()}
    for arrays in slots.values():
        for name, values in arrays.items():
            if name in model.reads_inputs:
                arrays[name] = change.by_input(values, values.mean(-1, keepdims=True))
            elif values.shape != model.parameters[name].shape:
                return replace(state, slots={})  # The optimiser starts afresh.
    return replace(state, slots=slots)


def _to_new_units(x: np.ndarray, old: InputEncoder, new: InputEncoder) -> np.ndarray:
    """Rescale a relational model's reference rows from the old encoder to the new."""
    old, new = (encoder[: x.shape[1]] for encoder in (old, new))
    rows = old.inverse_transform(x.astype(float))
    return new.transform(rows, slice(None), x.dtype)
