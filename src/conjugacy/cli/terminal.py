"""Progress and short tables. Users' text is never read as Rich markup."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

import pandas as pd
from rich import box, progress
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from conjugacy.reporting.page import Table
from conjugacy.reporting.streams import as_printed

_FIRST_ESTIMATE, _LATER_ESTIMATES = 3, 30  # seconds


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


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, and an occasional line in a log. Both give the time left."""
    console = _console(stderr=True)
    columns = progress.TextColumn("Sweeping"), progress.BarColumn(), progress.TaskProgressColumn()
    with progress.Progress(
        *columns,
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    ) as bar:
        task, first, due = bar.add_task("", total=None), None, 0.0

        def update(done: int, total: int) -> None:
            nonlocal first, due
            bar.update(task, completed=done, total=total)
            now = time.monotonic()
            if first is None or first[1] < 2:  # the first fits include compiling
                first, due = (now, done), now + _FIRST_ESTIMATE
            if not console.is_terminal and now > due and done > first[1]:
                left = timedelta(
                    seconds=round((total - done) * (now - first[0]) / (done - first[1]))
                )
                console.print(f"{done / total:.0%} done, about {left} left")
                due = now + _LATER_ESTIMATES

        yield update


@contextmanager
def status() -> Iterator[Callable[[str], None]]:
    with _console(stderr=True).status("") as spinner:
        yield lambda text: spinner.update(Text(_printable(text)))
