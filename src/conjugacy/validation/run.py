"""Draw from a sampler in rounds, until there is a verdict or the budget is spent.

A suspicion only asks for more draws. A failure needs evidence that is decisive over all rounds,
or an alarm. The levels of those add up to 0.04%, which leaves room below 0.1% for the tests being
approximate.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from conjugacy.sampling.problem import Problem, Run
from conjugacy.sampling.samplers import Sampler, WrongShapeError
from conjugacy.validation import defects
from conjugacy.validation.evidence import (
    POOLED,
    ROOM_IN_SE,
    Bounds,
    Evidence,
    Statistic,
    in_plain_terms,
    pool,
    score_of_p,
    statistics_at,
)
from conjugacy.validation.features import marginal_scores
from conjugacy.validation.measurement import Measurement, measure
from conjugacy.validation.verdicts import Judgement, Trial
from conjugacy_models.checks import Array
from conjugacy_models.targets.base import Target

_SEED_IGNORED = "the seed is ignored: runs with different seeds gave the same random numbers"
_KEPT_A_CHAIN = 2000

# For planning the next round.
_FINE_TOLERANCE = 0.05
_CENTRE_AND_SPREAD = ("mean", "variance")
_MOST_GROWTH = 3
_HOPELESS = 2  # a target is left once it needs this many times what remains
_MOST_DRAWS_A_RUN = 1_600_000
_MOST_VALUES_A_RUN = 8_000_000

# Shares of the false alarms. Errors are likeliest in the first of these, which get the most.
_WEIGHTS = {
    "mean": 8,
    "variance": 8,
    "correlation": 6,
    "cdf": 4,
    "dependence": 4,
    "skew": 2,
    "tails": 2,
    "conditional mean": 2,
    "conditional variance": 2,
    "conditional shape": 1,
    "shared spread": 1,
    "start": 1,
}


class _Levels(NamedTuple):
    """Chances under a right sampler, each over the whole suite."""

    targets: float
    pooled: float
    alarms: float


_TO_FAIL = _Levels(targets=2.5e-4, pooled=1e-4, alarms=0.5e-4)
_TO_SUSPECT = _Levels(targets=0.05, pooled=0.02, alarms=0.005)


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


def judge_sampler(
    sampler: Sampler,
    targets: Sequence[Target],
    rules: Rules,
    progress: Callable[[str], None] = lambda _: None,
) -> Judgement:
    return _Examination(sampler, targets, rules, progress).conduct()


@dataclass
class _Case:
    """A target, with what decides whether it needs more draws."""

    index: int
    target: Target
    trial: Trial
    problem: Problem
    """Made once, since samplers keep their compiled code by it."""
    runs: int = 0
    rounds: int = 0
    is_suspect: bool = False


class _Request(NamedTuple):
    case: _Case
    runs: list[Run]


class _Drawn(NamedTuple):
    theta: Array
    scores: Array


class _Examination:
    def __init__(
        self,
        sampler: Sampler,
        targets: Sequence[Target],
        rules: Rules,
        progress: Callable[[str], None],
    ) -> None:
        self.sampler = sampler
        self.rules = rules
        self.progress = progress
        self.cases = [
            _Case(index, target, Trial(target), Problem.of_target(target))
            for index, target in enumerate(targets)
        ]
        self.spent = 0
        self.pooled: Evidence | None = None
        self.pooled_errors: list[Statistic] = []
        self.openings = defects.Openings()

    def conduct(self) -> Judgement:
        rules = self.rules
        trials = [case.trial for case in self.cases]
        self._play([_Request(case, [rules.first_run]) for case in self.cases])
        # There is a second round even after a failure, to show which other targets share it.
        while requests := _next_round(self.cases, rules, self.spent):
            self._play(requests)
            if self.pooled_errors or any(trial.has_failed for trial in trials):
                break
        self._rule_out_an_ignored_seed()
        name = self.sampler.name
        return Judgement(name, trials, rules.tolerance, self.pooled_errors, rules.budget)

    def _play(self, requests: list[_Request]) -> None:
        for request in requests:
            if not request.case.trial.has_failed:
                self._play_one(request.case, request.runs)
        trials = [request.case.trial for request in requests]
        # A target that fails by itself would be blamed on the others too.
        sound = [trial.bounds.evidence for trial in trials if trial.bounds and not trial.has_failed]
        if sound and len(self.cases) > 1:
            self._judge_the_pool(sound)

    def _play_one(self, case: _Case, runs: list[Run]) -> None:
        case.rounds += 1
        case.is_suspect = False
        sums = None
        alarms: list[Statistic] = []
        for run in runs:
            measured = self._measure(case, run)
            if measured is None:
                return
            labels = measured.labels
            sums = measured.sums if sums is None else sums + measured.sums
            case.trial.creeping_time = measured.creeping_time
            alarms += self._raised_alarms(case, measured.alarms)
        assert sums is not None
        self._judge(case, case.trial.add_round(labels, sums), alarms)

    def _measure(self, case: _Case, run: Run) -> Measurement | None:
        """None if the run shows a defect, which the trial then holds."""
        drawn = self._draw(case, run)
        if drawn is None:
            return None
        trial = case.trial
        trial.kept = _some_of(drawn.theta)
        # A chain that sticks is a suspicion, and one that sticks in the next run too is a defect.
        stuck = defects.stuck_chain(drawn.scores)
        stuck_again = stuck if trial.is_in_doubt else None
        trial.is_in_doubt = stuck is not None
        case.is_suspect |= trial.is_in_doubt
        trial.defect = (
            defects.broken_chains(drawn.scores)
            or defects.coarse_values(drawn.scores)
            or stuck_again
        )
        if trial.defect or self._seed_is_ignored(drawn):
            return None
        return measure(drawn.theta, drawn.scores, case.target, "chains")

    def _draw(self, case: _Case, run: Run) -> _Drawn | None:
        trial = case.trial
        doing = f"{self.sampler.name} on {case.target.name}"
        if case.runs:
            doing += f", again with {run.chains} × {run.draws:,} draws"
        self.progress(doing)
        rng = np.random.default_rng([case.index, case.runs, self.rules.seed])
        case.runs += 1
        self.spent += run.chains * run.draws
        started = time.perf_counter()
        try:
            theta = self.sampler.sample(case.problem, run, rng).values[0]
        except WrongShapeError as error:
            trial.defect = str(error)
            return None
        except Exception as error:  # whatever a sampler raises is its verdict
            trial.defect = f"the sampler raised {type(error).__name__}: {error}"
            trial.raised = error
            return None
        trial.seconds += time.perf_counter() - started
        trial.defect = defects.invalid_values(theta, case.target.margins)
        if trial.defect:
            return None
        return _Drawn(theta, marginal_scores(theta, case.target, rng))

    def _seed_is_ignored(self, drawn: _Drawn) -> bool:
        """If it is, no two runs are independent, and none of the evidence stands."""
        if not self.openings.repeats(drawn.scores):
            return False
        for case in self.cases:
            case.trial.defect = case.trial.defect or _SEED_IGNORED
            case.trial.errors = []
        self.pooled_errors = []
        return True

    def _rule_out_an_ignored_seed(self) -> None:
        """Before errors are blamed on the draws, one first run is repeated with a new seed."""
        has_errors = self.pooled_errors or any(case.trial.errors for case in self.cases)
        case = next((case for case in self.cases if not case.trial.defect), None)
        if not has_errors or case is None or self.spent + self.rules.unit > self.rules.budget:
            return
        seconds = case.trial.seconds
        if drawn := self._draw(case, self.rules.first_run):
            self._seed_is_ignored(drawn)
        case.trial.seconds = seconds  # these draws add nothing to the ESS

    def _raised_alarms(self, case: _Case, alarms: list[Statistic]) -> list[Statistic]:
        share = 1 / (len(self.cases) * len(alarms))
        to_suspect = score_of_p(_TO_SUSPECT.alarms * share)
        case.is_suspect |= any(alarm.score > to_suspect for alarm in alarms)
        to_fail = score_of_p(_TO_FAIL.alarms * share * _share_of_run(case.runs))
        return [alarm for alarm in alarms if alarm.score > to_fail]

    def _judge(self, case: _Case, bounds: Bounds, alarms: list[Statistic]) -> None:
        evidence = bounds.evidence
        shares = _shares_of(evidence.kinds) / len(self.cases)
        case.trial.convict(evidence.is_decisive(_TO_FAIL.targets * shares), alarms)
        case.is_suspect |= _is_suspect(evidence, _TO_SUSPECT.targets * shares)
        # A shift is found once it is suspected, or if it keeps the search from ending.
        share_of_a_mean = shares[evidence.of("mean")[0]]
        case.trial.detectable = bounds.detectable(_TO_SUSPECT.targets * share_of_a_mean)
        if self.rules.is_searched(bounds):
            case.trial.detectable = min(case.trial.detectable, self.rules.sought)

    def _judge_the_pool(self, targets: list[Evidence]) -> None:
        if self.pooled is None:
            self.pooled = Evidence(POOLED, pool(targets))
        else:
            self.pooled.add(pool(targets))
        shown = np.flatnonzero(self.pooled.is_decisive(_TO_FAIL.pooled / len(POOLED)))
        if shown.size:
            self.pooled_errors = statistics_at(self.pooled, in_plain_terms(self.pooled), shown)
        elif _is_suspect(self.pooled, _TO_SUSPECT.pooled / len(POOLED)):
            for case in self.cases:
                case.is_suspect = True


def _is_suspect(evidence: Evidence, levels: Array | float) -> bool:
    unusual = evidence.is_unusual(levels)
    if len(evidence.rounds) > 2:  # longer chains have no more first draws, so could not settle it
        unusual &= evidence.kinds != "start"
    return bool(unusual.any())


def _some_of(theta: Array) -> Array:
    """In order, but chosen at random: every k-th point of a quasi-random sequence is lopsided."""
    length = theta.shape[1]
    chosen = np.random.default_rng(0).choice(length, min(length, _KEPT_A_CHAIN), replace=False)
    return theta[:, np.sort(chosen)]


# Which targets get more draws: those not yet within the tolerance, and those that look suspect.


def _next_round(cases: list[_Case], rules: Rules, spent: int) -> list[_Request]:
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
            requests.append(_Request(case, _runs(units, case.target.dim, rules)))
            available -= units
    return requests


def _growth(case: _Case, rules: Rules, remaining: int) -> float:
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


# How the chance of a false alarm is divided among the tests.


def _shares_of(kinds: Array) -> Array:
    """Each test's share of one target's level. Tests of one kind share equally."""
    names, index, counts = np.unique(kinds, return_inverse=True, return_counts=True)
    weights = np.array([_WEIGHTS[name] for name in names])
    return (weights / weights.sum() / counts)[index]


def _share_of_run(number: int) -> float:
    """For a test that is made on every run, counted from 1. These shares add up to 1."""
    return 1 / (number * (number + 1))
