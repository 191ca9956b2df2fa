"""A report's checks: those that failed go at the top, and those that passed take one line."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from conjugacy.reporting.blocks import Block, Bullets, Folded


class Check(NamedTuple):
    sentence: str
    passed: bool | None
    """None for a sentence that gives figures and no verdict."""
    in_short: str = ""
    """For a check that passed, as in "MCMC agrees"."""


def failed_checks(checks: Iterable[Check]) -> list[Block]:
    failed = [check.sentence for check in checks if check.passed is False]
    return [Bullets(failed, answer=True, look="alarm")] if failed else []


def other_checks(checks: Sequence[Check]) -> list[Block]:
    others = [check.sentence for check in checks if check.passed is not False]
    if not others:
        return []
    passed = [check.in_short for check in checks if check.passed]
    line = f"Checks passed: {'; '.join(passed)}." if passed else "More about the checks"
    return [Folded(line, [Bullets(others, answer=True, look="plain")])]
