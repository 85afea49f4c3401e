"""Progress of long work: a bar in terminals and notebooks, plain lines elsewhere."""

import shutil
import sys
import threading
import time
from typing import Any, Self

_SECONDS_BETWEEN_LINES = 10
_BAR_FORMAT = "{desc}{percentage:3.0f}%|{bar}| {remaining} left{postfix}"
_BAR_COLUMNS = 80  # for a short bar, the time left and two losses


class Progress:
    """Shows the share of some work that is done. Use it in a `with` block.

    It is silent unless `enabled`, and threads may share it. A bar needs tqdm, and
    appears after `delay` seconds. Lines go to standard output, or with `aside` to
    standard error, which suits progress that the user has not asked for.
    """

    def __init__(
        self, name: str, *, enabled: bool, delay: float = 1.0, aside: bool = False
    ) -> None:
        self.name, self.enabled, self.share = name, enabled, 0.0
        self._delay, self._aside, self._news = delay, aside, ""
        self._started = self._last_line = time.monotonic()
        self._lock = threading.RLock()
        self._screen = _screen() if enabled else None
        self._bar: Any = None

    def advance(self, share: float, news: str | None = None) -> None:
        """Take note that `share` of the work, from 0 to 1, is done.

        `news` stands beside the bar, or on the next of the occasional lines.
        """
        with self._lock:
            self.share = min(max(share, self.share), 1.0)
            if not self.enabled:
                return
            if self._draw(news):
                return
            if time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
                self._write(news or f"{self.share:.0%}")

    def add(self, share: float) -> None:
        """Take note that a further `share` of the work is done."""
        with self._lock:
            self.advance(self.share + share)

    def report(self, news: str) -> None:
        """Show some news beside the bar, or on a line of its own."""
        with self._lock:
            if self.enabled and not self._draw(news):
                self._write(news)

    def _draw(self, news: str | None) -> bool:
        """Bring the bar up to date if it is due, and tell whether it replaces lines."""
        if self._screen is None:
            return False
        self._news = news or self._news
        if self._bar is not None:
            self._bar.set_postfix_str(self._news, refresh=False)
            self._bar.update(self.share - self._bar.n)
        elif time.monotonic() - self._started >= self._delay:
            self._bar = _open_bar(self._screen, self.name, self.share, self._news)
        return True

    def _write(self, news: str) -> None:
        self._last_line = time.monotonic()
        if self.share > 0:
            spent = self._last_line - self._started
            news += f", {spent * (1 / self.share - 1):.0f} s left"
        stream = sys.stderr if self._aside else sys.stdout
        print(f"{self.name}: {news}", file=stream, flush=True)

    def __enter__(self) -> Self:
        self._draw(None)
        return self

    def __exit__(self, error_type: Any, *details: Any) -> None:
        with self._lock:
            self.enabled = False  # After an error, other threads may still be at work.
            if self._bar is not None:
                if error_type is None:
                    self._bar.update(1 - self._bar.n)
                self._bar.close()


def _screen() -> Any:
    """Return the stream on which a bar can be drawn, if there is one."""
    if type(sys.stdout).__module__.startswith("ipykernel."):
        stream = sys.stdout  # A notebook paints standard error red.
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
    # A logger's stand-in for a stream may have nothing but write and flush.
    return hasattr(stream, "isatty") and stream.isatty()


def _open_bar(stream: Any, name: str, share: float, news: str) -> Any:
    # Text serves notebooks too: a widget needs ipywidgets, and is lost on export.
    from tqdm import tqdm

    # Left to itself, tqdm draws nothing in a terminal that gives its size as zero.
    columns, lines = shutil.get_terminal_size() if stream is sys.stderr else (100, 24)
    fits = columns >= len(name) + _BAR_COLUMNS
    if not fits:  # tqdm would cut off the end of the line, where the loss is.
        print(name, file=stream, flush=True)
    return tqdm(
        total=1.0,
        initial=share,
        desc=f"{name}: " if fits else "",
        postfix=news,
        file=stream,
        ncols=columns - 1,
        nrows=lines,
        miniters=0,  # Redraw by the clock alone, however uneven the steps.
        bar_format=_BAR_FORMAT,
    )
