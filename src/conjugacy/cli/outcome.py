"""How a command ends: its verdict, and where its report is."""

from pathlib import Path

import xarray as xr

from conjugacy.cli import terminal
from conjugacy.pages.page import HTML_FILE
from conjugacy.storage.results import summary_table
from conjugacy.validation import report

_EXIT_STATUS = {"pass": 0, "fail": 1, "inconclusive": 3}


def point_to_report(out: str | None) -> None:
    if out:
        terminal.say([f"Report: {Path(out) / HTML_FILE}"])
    else:
        terminal.say(["Add --out DIR for a report with figures."])


def give_verdict(result: xr.DataTree, out: str | None) -> int:
    """Returns the exit status."""
    for name, rows in summary_table(result).groupby("sampler", sort=False):
        terminal.show(report.error_table(rows), str(name))
    return conclude(result, out)


def conclude(result: xr.DataTree, out: str | None) -> int:
    """Say why a result has its verdict, and return the exit status."""
    terminal.say([result.attrs["message"]])
    point_to_report(out)
    return _EXIT_STATUS[result.attrs["verdict"]]
