"""Show a long run's progress: as a bar in a terminal or a notebook, and not at all in a log."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Protocol

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from conjugacy.tasks import Progress

_QUIET_SECONDS = 2.0  # a shorter run shows nothing
_SECONDS_BETWEEN_DRAWINGS = 0.5
_LEAST_SHARE = 0.01  # of the work, from which to judge the pace


class _Pace:
    """A `Progress` that remembers. The first work includes compiling, so it sets no pace."""

    def __init__(self) -> None:
        self.share = 0.0
        self._start = time.monotonic()
        self._first: tuple[float, float] | None = None
        self._end: float | None = None

    def __call__(self, done: int, total: int) -> None:
        now = time.monotonic()
        self.share = done / total if total else 1.0
        if self._first is None:
            self._first = (now, self.share) if self.share >= _LEAST_SHARE else None
            return
        then, share_then = self._first
        if self.share - share_then >= _LEAST_SHARE:
            self._end = now + (now - then) * (1 - self.share) / (self.share - share_then)

    def words(self) -> str:
        now = time.monotonic()
        text = f"{self.share:.0%} in {timedelta(seconds=round(now - self._start))}"
        if self._end is not None and self._end > now:
            text += f", about {timedelta(seconds=round(self._end - now))} left"
        return text


class _Screen(Protocol):
    def draw(self, share: float, words: str) -> None: ...

    def clear(self) -> None: ...


class _Terminal:
    def __init__(self) -> None:
        # What the user's code prints goes above the bar, unless it is bound for a file.
        self._live = Live(
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        )

    def draw(self, share: float, words: str) -> None:
        line = Table.grid(padding=(0, 1))
        line.add_row("Working", ProgressBar(total=1, completed=share, width=30), words)
        self._live.start()
        self._live.update(line, refresh=True)

    def clear(self) -> None:
        self._live.stop()


class _Notebook:
    """Plain HTML, since Rich's own bar would need ipywidgets."""

    def __init__(self) -> None:
        from IPython.display import DisplayHandle

        self._output = DisplayHandle()
        self._is_shown = False

    def draw(self, share: float, words: str) -> None:
        html = f'<progress value="{share:.3f}"></progress> {words}'
        show = self._output.update if self._is_shown else self._output.display
        show({"text/html": html, "text/plain": words}, raw=True)
        self._is_shown = True

    def clear(self) -> None:
        if self._is_shown:
            self._output.update({"text/plain": ""}, raw=True)


def _screen() -> _Screen | None:
    ipython = sys.modules.get("IPython")  # a notebook has loaded it
    if ipython is not None and hasattr(ipython.get_ipython(), "kernel"):
        return _Notebook()
    has_streams = sys.stdout is not None and sys.stderr is not None
    return _Terminal() if has_streams and sys.stderr.isatty() else None


@contextmanager
def shown_unless(given: Progress | None) -> Iterator[Progress | None]:
    """The user's own function if there is one, and otherwise one that feeds a bar, if any shows."""
    screen = None if given else _screen()
    if screen is None:
        yield given
        return
    pace = _Pace()
    finished = threading.Event()

    def keep_drawing() -> None:  # a task may take minutes, and the clock should go on
        wait = _QUIET_SECONDS
        while not finished.wait(wait):
            screen.draw(pace.share, pace.words())
            wait = _SECONDS_BETWEEN_DRAWINGS

    drawer = threading.Thread(target=keep_drawing, daemon=True)
    drawer.start()
    try:
        yield pace
    finally:
        finished.set()
        drawer.join()
        screen.clear()
