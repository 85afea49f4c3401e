"""Progress of long tasks: a bar in terminals and notebooks, plain lines elsewhere."""

import shutil
import sys
import threading
import time
from typing import Any, Self

from tqdm import tqdm

_SECONDS_BETWEEN_LINES = 10
# tqdm cuts a line that is too long, so the name, which matters least, comes last.
_BAR_FORMAT = "{percentage:3.0f}%|{bar:8}| {remaining} left{postfix} ({desc})"


class Progress:
    """Context manager that shows what fraction of a task is done.

    It is thread-safe, and silent unless `enabled`. A bar appears after `delay` seconds.
    Plain lines go to standard output, or with `use_stderr` to standard error, which
    suits progress that the user has not asked for.
    """

    def __init__(
        self, name: str, *, enabled: bool, delay: float = 1.0, use_stderr: bool = False
    ) -> None:
        self.name, self.enabled, self.fraction = name, enabled, 0.0
        self._delay, self._use_stderr = delay, use_stderr
        self._started = self._last_line = time.monotonic()
        self._lock = threading.RLock()
        self._bar: Any = None

    def advance(self, fraction: float, message: str | None = None) -> None:
        """Record that `fraction` of the task, from 0 to 1, is done.

        `message` is shown beside the bar, or in the next plain line if one is due.
        """
        with self._lock:
            self.fraction = min(max(fraction, self.fraction), 1.0)
            is_due = time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES
            if self._bar is not None:
                if message:
                    self._bar.set_postfix_str(message, refresh=False)
                self._bar.update(self.fraction - self._bar.n)
            elif is_due:
                self.report(message or f"{self.fraction:.0%}")

    def add(self, fraction: float) -> None:
        """Record that a further `fraction` of the task is done."""
        with self._lock:
            self.advance(self.fraction + fraction)

    def report(self, message: str) -> None:
        """Show a message beside the bar, or on a line of its own."""
        with self._lock:
            if self._bar is not None:
                self.advance(self.fraction, message)
            elif self.enabled:
                self._last_line = time.monotonic()
                if self.fraction > 0:
                    elapsed = self._last_line - self._started
                    message += f", {elapsed * (1 / self.fraction - 1):.0f} s left"
                stream = sys.stderr if self._use_stderr else sys.stdout
                print(f"{self.name}: {message}", file=stream, flush=True)

    def __enter__(self) -> Self:
        # Notebooks show standard error in red. A text bar there needs no ipywidgets.
        in_notebook = type(sys.stdout).__module__.startswith("ipykernel.")
        in_terminal = getattr(sys.stdout, "isatty", bool)()
        if self.enabled and (in_notebook or in_terminal):
            # Left to itself, tqdm draws nothing where the size is reported as zero.
            columns, lines = shutil.get_terminal_size((100, 24))
            self._bar = tqdm(
                ncols=columns - 1,
                nrows=lines,
                desc=self.name,
                total=1.0,
                file=sys.stdout,
                delay=self._delay,
                miniters=0,  # Redraw based on time only, however uneven the steps.
                bar_format=_BAR_FORMAT,
            )
        return self

    def __exit__(self, error_type: Any, *details: Any) -> None:
        with self._lock:
            if self._bar is not None:
                if error_type is None:
                    self.advance(1.0)
                self._bar.close()
            # After an error, other threads may still be running.
            self.enabled, self._bar = False, None
