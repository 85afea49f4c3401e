"""Progress of long tasks: a bar in terminals and notebooks, plain lines elsewhere."""

import shutil
import sys
import threading
import time
from typing import Any, Self

_SECONDS_BETWEEN_LINES = 10
_BAR_FORMAT = "{desc}{percentage:3.0f}%|{bar}| {remaining} left{postfix}"
_BAR_COLUMNS = 80  # for a short bar, the time left and two losses


class Progress:
    """Context manager that shows what fraction of a task is done.

    It is thread-safe, and silent unless `enabled`. A bar needs tqdm, and appears after
    `delay` seconds. Log lines go to standard output, or with `use_stderr` to standard
    error, which suits progress that the user has not asked for.
    """

    def __init__(
        self, name: str, *, enabled: bool, delay: float = 1.0, use_stderr: bool = False
    ) -> None:
        self.name, self.enabled, self.fraction = name, enabled, 0.0
        self._delay, self._use_stderr, self._message = delay, use_stderr, ""
        self._started = self._last_line = time.monotonic()
        self._lock = threading.RLock()
        self._stream = _bar_stream() if enabled else None
        self._bar: Any = None

    def advance(self, fraction: float, message: str | None = None) -> None:
        """Record that `fraction` of the task, from 0 to 1, is done.

        `message` is shown beside the bar, or in the log line if one is due.
        """
        with self._lock:
            self.fraction = min(max(fraction, self.fraction), 1.0)
            if not self.enabled:
                return
            if self._draw(message):
                return
            if time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
                self._write(message or f"{self.fraction:.0%}")

    def add(self, fraction: float) -> None:
        """Record that a further `fraction` of the task is done."""
        with self._lock:
            self.advance(self.fraction + fraction)

    def report(self, message: str) -> None:
        """Show a message beside the bar, or on a line of its own."""
        with self._lock:
            if self.enabled and not self._draw(message):
                self._write(message)

    def _draw(self, message: str | None) -> bool:
        """Update or open the bar, and return whether it replaces the log lines."""
        if self._stream is None:
            return False
        self._message = message or self._message
        if self._bar is not None:
            self._bar.set_postfix_str(self._message, refresh=False)
            self._bar.update(self.fraction - self._bar.n)
        elif time.monotonic() - self._started >= self._delay:
            self._bar = _open_bar(self._stream, self.name, self.fraction, self._message)
        return True

    def _write(self, message: str) -> None:
        self._last_line = time.monotonic()
        if self.fraction > 0:
            elapsed = self._last_line - self._started
            message += f", {elapsed * (1 / self.fraction - 1):.0f} s left"
        stream = sys.stderr if self._use_stderr else sys.stdout
        print(f"{self.name}: {message}", file=stream, flush=True)

    def __enter__(self) -> Self:
        self._draw(None)
        return self

    def __exit__(self, error_type: Any, *details: Any) -> None:
        with self._lock:
            self.enabled = False  # After an error, other threads may still be running.
            if self._bar is not None:
                if error_type is None:
                    self._bar.update(1 - self._bar.n)
                self._bar.close()


def _bar_stream() -> Any:
    """Return the stream on which a bar can be drawn, if there is one."""
    if type(sys.stdout).__module__.startswith("ipykernel."):
        stream = sys.stdout  # Notebooks show standard error in red.
    elif all(_is_terminal(stream) for stream in (sys.stdout, sys.stderr)):
        stream = sys.stderr
    else:
        return None
    try:
        import tqdm  # noqa: F401
    except ImportError:
        return None
    return stream


def _is_terminal(stream: Any) -> bool:
    # A logger's replacement for a stream may have only write and flush.
    return hasattr(stream, "isatty") and stream.isatty()


def _open_bar(stream: Any, name: str, fraction: float, message: str) -> Any:
    # Use a text bar in notebooks too: a widget needs ipywidgets, and is lost on export.
    from tqdm import tqdm

    # By default, tqdm draws nothing in a terminal that reports its size as zero.
    columns, lines = shutil.get_terminal_size() if stream is sys.stderr else (100, 24)
    fits = columns >= len(name) + _BAR_COLUMNS
    if not fits:  # tqdm would cut off the end of the line, where the loss is.
        print(name, file=stream, flush=True)
    return tqdm(
        total=1.0,
        initial=fraction,
        desc=f"{name}: " if fits else "",
        postfix=message,
        file=stream,
        ncols=columns - 1,
        nrows=lines,
        miniters=0,  # Redraw based on time only, however uneven the steps.
        bar_format=_BAR_FORMAT,
    )
