"""Which targets get more draws in the next round, and how many.

A target gets more while it is not yet within the tolerance, or while it looks suspect.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from conjugacy.sampling.problem import Problem, Run
from conjugacy.validation.bounds import ROOM_IN_SE, Bounds
from conjugacy.validation.trial import Trial
from conjugacy_models.targets.base import Target

_FINE_TOLERANCE = 0.05
_CENTRE_AND_SPREAD = ("mean", "variance")
_MOST_GROWTH = 3
_HOPELESS = 2  # a target is left once it needs this many times what remains
_MOST_DRAWS_A_RUN = 1_600_000
_MOST_VALUES_A_RUN = 8_000_000


class Rules(NamedTuple):
    first_run: Run
    tolerance: float
    budget: int
    """The most draws to ask of one sampler, over all targets."""
    seed: int

    @property
    def unit(self) -> int:
        """The first run's draws. Every round is a whole number of these."""
        return self.first_run.chains * self.first_run.draws

    @property
    def sought(self) -> float:
        """The error in a mean or an sd that draws go on to rule out.

        A fine tolerance asks for a search, which goes on to half of it.
        """
        return self.tolerance / 2 if self.tolerance <= _FINE_TOLERANCE else self.tolerance

    def is_searched(self, bounds: Bounds) -> bool:
        return bounds.reach(_CENTRE_AND_SPREAD) <= self.sought


@dataclass
class Case:
    """A target, with what decides whether it needs more draws."""

    index: int
    target: Target
    trial: Trial
    problem: Problem
    """Made once, since samplers keep their compiled code by it."""
    runs: int = 0
    rounds: int = 0
    is_suspect: bool = False


class Request(NamedTuple):
    case: Case
    runs: list[Run]


def next_round(cases: list[Case], rules: Rules, spent: int) -> list[Request]:
    """Suspects are served first, and then the targets that are nearest to passing."""
    remaining = rules.budget - spent
    available = remaining // rules.unit
    open_cases = [case for case in cases if not case.trial.has_failed]
    open_cases.sort(key=lambda case: case.trial.draws_to_pass(rules.tolerance))
    open_cases.sort(key=lambda case: not case.is_suspect)
    requests = []
    for case in open_cases:
        wanted = _growth(case, rules, remaining) * case.trial.draws
        units = min(math.ceil(wanted / rules.unit), available)
        if units:
            requests.append(Request(case, _runs(units, case.target.dim, rules)))
            available -= units
    return requests


def _growth(case: Case, rules: Rules, remaining: int) -> float:
    """The next round's size, as a multiple of the draws so far."""
    trial = case.trial
    assert trial.bounds is not None
    is_second = case.rounds == 1
    totals = []  # what each reason asks for in all, in the same unit
    if not trial.bounds.within(rules.tolerance):
        lacking = trial.draws_to_pass(rules.tolerance) - trial.draws
        if not is_second and lacking > _HOPELESS * remaining:
            return 1 if case.is_suspect else 0
        totals.append(1 + lacking / trial.draws)
    if not rules.is_searched(trial.bounds):
        # Means and sds are few, so they need less room than all errors together.
        reach = (ROOM_IN_SE - 1) * trial.bounds.largest_se(_CENTRE_AND_SPREAD)
        totals.append((reach / rules.sought) ** 2)
    if case.is_suspect:
        totals.append(1 + _MOST_GROWTH if is_second else 2)
    if not totals:
        return 0
    least = 1 if is_second else 0.5
    return float(np.clip(max(totals) - 1, least, _MOST_GROWTH))


def _runs(units: int, dim: int, rules: Rules) -> list[Run]:
    """As long as memory allows, since longer chains shrink what is left of their warm-up."""
    most_draws = min(_MOST_DRAWS_A_RUN, _MOST_VALUES_A_RUN // dim)
    count = math.ceil(units / max(1, most_draws // rules.unit))
    length = units // count * rules.first_run.draws
    return [rules.first_run._replace(draws=length)] * count
