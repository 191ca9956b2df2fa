"""Pass, fail or inconclusive: what follows from the evidence, and how many draws it lacks."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from conjugacy.validation.evidence import (
    MIN_ESS,
    PEAK_DENSITY,
    ROOM_IN_SE,
    Bounds,
    Evidence,
    Statistic,
    in_plain_terms,
    statistics_at,
)
from conjugacy.validation.features import Label, Reference
from conjugacy.validation.measurement import Sums
from conjugacy_models.checks import Array

VERDICTS = ("pass", "inconclusive", "fail")
"""From best to worst."""

MAX_BUDGET = 10**15

_CLEAR_SCORE = 4.4


@dataclass
class Trial:
    """All that is known of one sampler on one target."""

    target: Reference
    bounds: Bounds | None = None
    errors: list[Statistic] = field(default_factory=list)
    defect: str | None = None
    """A fault that needed no statistical test."""
    raised: Exception | None = None
    obstacle: str | None = None
    """Why no number of such draws could pass."""
    is_in_doubt: bool = False
    """A chain stuck in the last run, and only another run can tell a fault from bad luck."""
    kept: Array | None = None
    """Some of the last run's draws, for the figures and R-hat. Shape (chain, draw, dim)."""
    seconds: float = 0.0
    creeping_time: float = 0.0
    detectable: float = np.nan

    @property
    def draws(self) -> int:
        return self.bounds.plain.draws if self.bounds else 0

    @property
    def has_failed(self) -> bool:
        return bool(self.defect or self.errors)

    def add_round(self, labels: list[Label], sums: Sums) -> Bounds:
        estimates = sums.estimates(labels)
        if self.bounds is None:
            evidence = Evidence(labels, estimates)
            ess = sums.ess
        else:
            evidence = self.bounds.evidence
            evidence.add(estimates)
            ess = self.bounds.ess + sums.ess
        # An interval rests mostly on the largest round, and takes its degrees of freedom.
        degrees = sums.degrees
        if self.bounds and sums.draws < max(part.draws for part in evidence.rounds):
            degrees = self.bounds.degrees
        plain = in_plain_terms(evidence, self.target.correlation)
        self.bounds = Bounds(evidence, plain, degrees, ess)
        return self.bounds

    def convict(self, shown: Array, alarms: list[Statistic]) -> None:
        """Record any such errors, with whatever else is clear enough to explain them."""
        if self.bounds is None or not (shown.any() or alarms):
            return
        evidence = self.bounds.evidence
        indices = np.flatnonzero(shown | (evidence.strength > _CLEAR_SCORE))
        self.errors = [*alarms, *statistics_at(evidence, self.bounds.plain, indices)]

    def verdict(self, tolerance: float) -> str:
        if self.has_failed:
            return "fail"
        if self.obstacle or self.is_in_doubt:
            return "inconclusive"
        return "pass" if self.bounds and self.bounds.within(tolerance) else "inconclusive"

    def draws_to_pass(self, tolerance: float) -> float:
        """About how many draws, in all, would bring right ones within the tolerance."""
        assert self.bounds is not None
        for_errors = (ROOM_IN_SE * self.bounds.largest_se() / tolerance) ** 2
        for_ess = 2 * MIN_ESS / self.bounds.ess
        # Short chains understate their own slowness. The CDF at the median needs the most.
        independent_draws = (ROOM_IN_SE * 0.5 / PEAK_DENSITY / tolerance) ** 2
        return max(self.draws * max(for_errors, for_ess), self.creeping_time * independent_draws)

    def draws_needed(self, tolerance: float) -> int:
        """How many more to ask for, or 0 if more would settle nothing."""
        if self.verdict(tolerance) != "inconclusive" or self.obstacle:
            return 0
        return _rounded_up(max(self.draws_to_pass(tolerance) - self.draws, self.draws))


@dataclass
class Judgement:
    """One sampler on all the targets."""

    sampler: str
    trials: list[Trial]
    tolerance: float
    pooled_errors: list[Statistic] = field(default_factory=list)
    budget: int | None = None
    """None for draws that were made elsewhere."""

    @property
    def verdict(self) -> str:
        if self.pooled_errors:
            return "fail"
        return worst(trial.verdict(self.tolerance) for trial in self.trials)

    @property
    def next_budget(self) -> int:
        """Twice what the targets seem to need, since that is estimated from too few draws."""
        if self.budget is None or self.verdict != "inconclusive":
            return 0
        wanted = sum(trial.draws + trial.draws_needed(self.tolerance) for trial in self.trials)
        return _rounded_up(2 * max(wanted, self.budget))


def worst(verdicts: Iterable[str]) -> str:
    return max(verdicts, key=VERDICTS.index)


def _rounded_up(draws: float) -> int:
    """To two figures."""
    draws = min(draws, MAX_BUDGET)
    unit = 10 ** max(0, int(math.log10(draws)) - 1)
    return math.ceil(draws / unit) * unit
