"""Short tables and a command's verdict. Users' text is never read as Rich markup."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import xarray as xr
from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from conjugacy.pages.blocks import Table
from conjugacy.pages.page import HTML_FILE
from conjugacy.pages.streams import as_printed
from conjugacy.storage.results import summary_table
from conjugacy.validation import report

_EXIT_STATUS = {"pass": 0, "fail": 1, "inconclusive": 3}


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
