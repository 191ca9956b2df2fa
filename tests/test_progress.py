"""A long run shows its progress in a terminal and in a notebook, and nothing in a log."""

import io
import sys
import time
from types import SimpleNamespace

import pytest

from conjugacy import BetaBernoulli, progress, sweep


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_DRAWINGS", 0.001)
    monkeypatch.setenv("TERM", "xterm")


def work_until(is_shown):
    with progress.shown_unless(None) as report:
        report(1, 4)
        deadline = time.monotonic() + 30
        while not is_shown() and time.monotonic() < deadline:
            time.sleep(0.001)
    assert is_shown()


def test_a_terminal_shows_a_bar_and_gets_its_cursor_back(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    work_until(lambda: "25% in 0:00" in terminal.getvalue())
    assert "\x1b[?25h" in terminal.getvalue()
    assert sys.stderr is terminal


def test_a_notebook_shows_one_output_that_changes(monkeypatch):
    shown = []

    def show(bundle, raw):
        shown.append(bundle)

    handle = SimpleNamespace(display=show, update=show)
    shell = SimpleNamespace(kernel=object())
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    display = SimpleNamespace(DisplayHandle=lambda: handle)
    monkeypatch.setitem(sys.modules, "IPython.display", display)
    work_until(lambda: any('value="0.250"' in each.get("text/html", "") for each in shown))
    assert shown[-1] == {"text/plain": ""}


def test_a_log_gets_nothing_and_nor_does_a_terminal_with_the_users_own_function(monkeypatch, capfd):
    model = BetaBernoulli(alpha=2, beta=5)
    monkeypatch.setenv("FORCE_COLOR", "1")
    sweep(model, n=5, exact_only=True)
    assert capfd.readouterr() == ("", "")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    sweep(model, n=5, exact_only=True, progress=lambda done, total: None)
    assert not terminal.getvalue()
