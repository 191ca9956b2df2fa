"""A report's checks: those that failed go at the top, and those that passed take one line."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from conjugacy.pages.blocks import Block, Bullets, Folded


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
    """A sentence without a verdict stays in view, since it may be a caution."""
    blocks: list[Block] = []
    if unjudged := [check.sentence for check in checks if check.passed is None]:
        blocks.append(Bullets(unjudged, answer=True, look="plain"))
    passed = dict.fromkeys(check.in_short for check in checks if check.passed)
    if passed:
        detail = Bullets([c.sentence for c in checks if c.passed], answer=True, look="plain")
        blocks.append(Folded(f"Checks passed: {'; '.join(passed)}.", [detail]))
    return blocks
