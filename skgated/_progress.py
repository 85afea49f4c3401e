"""Progress of long work: a bar in terminals and notebooks, plain lines elsewhere."""

import sys
import time
from contextlib import suppress
from typing import Any, Self

_SECONDS_BETWEEN_LINES = 10
_BAR_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {remaining} left{postfix}"


class Progress:
    """Shows the share of some work that is done. Use it in a `with` block.

    It is silent unless `enabled`. A bar needs tqdm, and appears after `delay` seconds.
    """

    def __init__(self, name: str, *, enabled: bool, delay: float = 1.0) -> None:
        self.name, self.enabled, self.share = name, enabled, 0.0
        self._started = self._last_line = time.monotonic()
        self._bar = _open_bar(name, delay) if enabled else None

    def advance(self, share: float) -> None:
        """Take note that `share` of the work, from 0 to 1, is done."""
        self.share = min(max(share, self.share), 1.0)
        if self._bar is not None:
            self._bar.update(self.share - self._bar.n)
        elif time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self.report(f"{self.share:.0%}")

    def report(self, news: str) -> None:
        """Show some news beside the bar, or on a line of its own."""
        if self._bar is not None:
            self._bar.set_postfix_str(news, refresh=False)
        elif self.enabled:
            self._last_line = time.monotonic()
            if self.share > 0:
                spent = self._last_line - self._started
                news += f", {spent * (1 / self.share - 1):.0f} s left"
            print(f"{self.name}: {news}", flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: Any, *details: Any) -> None:
        if self._bar is not None:
            if error_type is None:
                self.advance(1.0)
            self._bar.close()


def _open_bar(name: str, delay: float) -> Any:
    streams = sys.stdout, sys.stderr
    in_terminal = all(stream is not None and stream.isatty() for stream in streams)
    if in_terminal or "ipykernel" in sys.modules:
        with suppress(ImportError):
            from tqdm.auto import tqdm

            return tqdm(total=1.0, desc=name, delay=delay, bar_format=_BAR_FORMAT)
    return None
