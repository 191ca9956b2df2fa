"""Progress, short tables and a command's verdict. Users' text is never read as Rich markup."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import pandas as pd
import xarray as xr
from rich import box, progress
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from conjugacy.pages.blocks import Table
from conjugacy.pages.page import HTML_FILE
from conjugacy.pages.streams import as_printed
from conjugacy.storage.results import summary_table
from conjugacy.validation import report

_EXIT_STATUS = {"pass": 0, "fail": 1, "inconclusive": 3}
_SECONDS_TO_FIRST_ESTIMATE = 3
_SECONDS_BETWEEN_ESTIMATES = 30


def _console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    return console


def _printable(text: str) -> str:
    return "".join(
        character if character.isprintable() or character == "\n" else " " for character in text
    )


def say(lines: Iterable[str], bullet: str = "") -> None:
    console = _console()
    for line in lines:
        console.print(bullet + _printable(line), soft_wrap=not console.is_terminal)


def notify(line: str) -> None:
    """On standard error, beside the progress."""
    _console(stderr=True).print(_printable(line), soft_wrap=True)


def show(frame: pd.DataFrame, title: str | None = None) -> None:
    console = _console()

    def shown(text: str) -> Text:  # spelled out first, so that the columns still line up
        return Text(as_printed(_printable(text), console.encoding))

    cells = Table.of(frame, digits=3)
    table = RichTable(
        box=box.SIMPLE_HEAD, title=title, title_justify="left", pad_edge=False, padding=(0, 1, 0, 0)
    )
    for name, numeric in zip(cells.header, cells.numeric, strict=True):
        table.add_column(shown(name), justify="right" if numeric else "left", overflow="fold")
    for row in cells.rows:
        table.add_row(*map(shown, row))
    console.print(table)


class _TimeLeft:
    """Prints an occasional line for a log, from the pace since the first work finished."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._done_at_start = 0
        self._start = 0.0
        self._next_line = 0.0

    def update(self, done: int, total: int) -> None:
        now = time.monotonic()
        if self._done_at_start < 2:  # the first fits include compiling
            self._done_at_start = done
            self._start = now
            self._next_line = now + _SECONDS_TO_FIRST_ESTIMATE
        if now > self._next_line and done > self._done_at_start:
            seconds_each = (now - self._start) / (done - self._done_at_start)
            left = timedelta(seconds=round((total - done) * seconds_each))
            self._console.print(f"{done / total:.0%} done, about {left} left")
            self._next_line = now + _SECONDS_BETWEEN_ESTIMATES


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, and an occasional line in a log. Both give the time left."""
    console = _console(stderr=True)
    if not console.is_terminal:
        yield _TimeLeft(console).update
        return
    with progress.Progress(
        progress.TextColumn("Working"),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def status() -> Iterator[Callable[[str], None]]:
    with _console(stderr=True).status("") as spinner:
        yield lambda text: spinner.update(Text(_printable(text)))


def point_to_report(out: str | None) -> None:
    if out:
        say([f"Report: {Path(out) / HTML_FILE}"])
    else:
        say(["Add --out DIR for a report with figures."])


def give_verdict(result: xr.DataTree, out: str | None) -> int:
    """Returns the exit status."""
    for name, rows in summary_table(result).groupby("sampler", sort=False):
        show(report.error_table(rows), str(name))
    return conclude(result, out)


def conclude(result: xr.DataTree, out: str | None) -> int:
    """Say why a result has its verdict, and return the exit status."""
    say([result.attrs["message"]])
    point_to_report(out)
    return _EXIT_STATUS[result.attrs["verdict"]]
