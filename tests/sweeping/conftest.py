import pytest

from conjugacy.pages.page import Page


@pytest.fixture
def blank_report(monkeypatch):
    """Drawing the report takes longer than a small sweep, and has tests of its own."""
    monkeypatch.setattr("conjugacy.reports.report", lambda result: Page("", []))
