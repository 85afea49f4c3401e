"""Streams whose first batch is too small to choose an encoder from.

Such a stream keeps its first rows. Whenever their number has doubled, the model starts
again from all of them, with as many updates as it had made. That at most doubles the
work, and ends for good once there are enough rows.
"""

from typing import cast

from .._training.runner import LocalRunner, Runner
from .state import FittedState

# From this many rows, a first batch is trusted: its scales are within about a quarter.
TYPICAL_BATCH = 30
# A stream that began with fewer makes its final choice from this many.
ENOUGH_ROWS = 128


def collect_early_rows(
    previous: FittedState | None, batch: Runner
) -> tuple[LocalRunner | None, LocalRunner | None]:
    """Return the rows to keep for later calls, and those to start again from now."""
    earlier = None if previous is None else previous.early_rows
    if earlier is None and (previous is not None or len(batch) >= TYPICAL_BATCH):
        return None, None
    rows = cast(LocalRunner, batch).compact()
    if earlier is None:
        return rows, None
    rows = LocalRunner.concatenate([earlier, rows])
    passed_power_of_two = len(rows).bit_length() > len(earlier).bit_length()
    kept = rows if len(rows) < ENOUGH_ROWS else None
    return kept, rows if passed_power_of_two else None
