"""Draw from a sampler in rounds, until there is a verdict or the budget is spent.

Every target gets a first round. It gets more while it is not yet within the tolerance, or while
something about it looks suspect. A suspicion only asks for draws: a failure needs evidence that
is decisive over all rounds, or an alarm. The levels of those tests add up to 0.04%, which leaves
room below 0.1% for their being approximate.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from conjugacy.sampling.problem import Problem, Run
from conjugacy.sampling.registry import Sampler, WrongShapeError
from conjugacy.validation import defects
from conjugacy.validation.bounds import ROOM_IN_SE, Bounds, in_plain_terms, statistics_at
from conjugacy.validation.evidence import POOLED, Evidence, Statistic, pool, score_of_p
from conjugacy.validation.measuring import Measurement, measure
from conjugacy.validation.scores import marginal_scores
from conjugacy.validation.trial import Judgement, Trial
from conjugacy_models.checks import Array
from conjugacy_models.targets.base import Target

FINE_TOLERANCE = 0.05
"""At this tolerance or less, draws go on until errors of half of it in mean or sd are ruled out."""

SEED_IGNORED = "the seed is ignored: runs with different seeds gave the same random numbers"


class Levels(NamedTuple):
    """Chances under a right sampler, each over the whole suite."""

    targets: float
    pooled: float
    alarms: float


_TO_FAIL = Levels(targets=2.5e-4, pooled=1e-4, alarms=0.5e-4)
_TO_SUSPECT = Levels(targets=0.05, pooled=0.02, alarms=0.005)

# How a target's level is divided among the kinds that it has. Errors are likeliest in the first.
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

_MOST_GROWTH = 3  # a round's draws, over all the draws before it
_MOST_DRAWS_A_RUN = 1_600_000
_MOST_VALUES_A_RUN = 8_000_000
_KEPT_A_CHAIN = 2000
_HOPELESS = 2  # a target is left once it needs this many times what remains
_CENTRE_AND_SPREAD = ("mean", "variance")


class Rules(NamedTuple):
    first_run: Run
    tolerance: float
    budget: int
    """The most draws to ask of one sampler, over all targets."""
    seed: int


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
    is_stuck: bool = False


class _Request(NamedTuple):
    case: _Case
    units: int
    """The round's size, in first runs."""


class _Drawn(NamedTuple):
    theta: Array
    scores: Array


@dataclass
class _Examination:
    sampler: Sampler
    targets: Sequence[Target]
    rules: Rules
    progress: Callable[[str], None]
    cases: list[_Case] = field(default_factory=list)
    spent: int = 0
    pooled: Evidence | None = None
    pooled_errors: list[Statistic] = field(default_factory=list)
    pool_is_suspect: bool = False
    openings: defects.Openings = field(default_factory=defects.Openings)

    def conduct(self) -> Judgement:
        for index, target in enumerate(self.targets):
            self.cases.append(_Case(index, target, Trial(target), Problem.of_target(target)))
        self._play([_Request(case, units=1) for case in self.cases])
        # There is a second round even after a failure, to show which other targets share it.
        requests = self._requests()
        while requests:
            self._play(requests)
            requests = [] if self._has_failed else self._requests()
        self._rule_out_an_ignored_seed()
        for case in self.cases:
            case.trial.is_in_doubt = case.is_stuck
        trials = [case.trial for case in self.cases]
        rules = self.rules
        return Judgement(
            self.sampler.name, trials, rules.tolerance, self.pooled_errors, rules.budget
        )

    @property
    def _has_failed(self) -> bool:
        return bool(self.pooled_errors) or any(case.trial.has_failed for case in self.cases)

    @property
    def _unit(self) -> int:
        return self.rules.first_run.chains * self.rules.first_run.draws

    # Planning

    def _requests(self) -> list[_Request]:
        """Suspects are served first, and then the targets that are nearest to passing."""
        tolerance = self.rules.tolerance
        open_cases = [case for case in self.cases if not case.trial.has_failed]
        open_cases.sort(key=lambda case: (not case.is_suspect, case.trial.draws_to_pass(tolerance)))
        available = (self.rules.budget - self.spent) // self._unit
        requests = []
        for case in open_cases:
            units = min(math.ceil(self._growth(case) * case.trial.draws / self._unit), available)
            if units:
                requests.append(_Request(case, units))
                available -= units
        return requests

    def _growth(self, case: _Case) -> float:
        """The next round's size, as a multiple of the draws so far."""
        trial = case.trial
        assert trial.bounds is not None
        tolerance = self.rules.tolerance
        is_second = case.rounds == 1
        wanted = 0.0
        if not trial.bounds.within(tolerance):
            wanted = trial.draws_to_pass(tolerance) / trial.draws
            lacking = (wanted - 1) * trial.draws
            if not is_second and lacking > _HOPELESS * (self.rules.budget - self.spent):
                return 1 if case.is_suspect else 0
        if tolerance <= FINE_TOLERANCE and trial.bounds.reach(_CENTRE_AND_SPREAD) > tolerance / 2:
            se = trial.bounds.largest_se(_CENTRE_AND_SPREAD)
            wanted = max(wanted, ((ROOM_IN_SE - 1) * se / (tolerance / 2)) ** 2)
        if case.is_suspect or self.pool_is_suspect:
            wanted = max(wanted, 1 + _MOST_GROWTH if is_second else 2)
        if not wanted:
            return 0
        return float(np.clip(wanted - 1, 1 if is_second else 0.5, _MOST_GROWTH))

    def _runs(self, request: _Request) -> list[Run]:
        """As long as memory allows, since longer chains shrink what is left of their warm-up."""
        first = self.rules.first_run
        most_draws = min(_MOST_DRAWS_A_RUN, _MOST_VALUES_A_RUN // request.case.target.dim)
        count = math.ceil(request.units / max(1, most_draws // self._unit))
        return [first._replace(draws=request.units // count * first.draws)] * count

    # Drawing

    def _play(self, requests: list[_Request]) -> None:
        for request in requests:
            if not request.case.trial.has_failed:
                self._play_one(request)
        trials = [request.case.trial for request in requests]
        # A target that fails by itself would be blamed on the others too.
        sound = [trial.bounds.evidence for trial in trials if trial.bounds and not trial.has_failed]
        self.pool_is_suspect = False
        if sound and len(self.cases) > 1:
            self._judge_the_pool(sound)

    def _play_one(self, request: _Request) -> None:
        case = request.case
        case.rounds += 1
        runs = self._runs(request)
        sums = None
        alarms: list[Statistic] = []
        case.is_suspect = False
        for run in runs:
            self.progress(self._describe(case, run))
            measured = self._measure(case, run)
            if measured is None:
                return
            labels = measured.labels
            sums = measured.sums if sums is None else sums + measured.sums
            case.trial.creeping_time = measured.creeping_time
            alarms += self._raised_alarms(case, measured.alarms)
        assert sums is not None
        self._judge(case, case.trial.add_round(labels, sums), alarms)

    def _describe(self, case: _Case, run: Run) -> str:
        described = f"{self.sampler.name} on {case.target.name}"
        if case.rounds == 1:
            return described
        return f"{described}, round {case.rounds}: {run.chains} × {run.draws:,} draws"

    def _measure(self, case: _Case, run: Run) -> Measurement | None:
        """None if the run shows a defect, which the trial then holds."""
        rng = np.random.default_rng([case.index, case.runs, self.rules.seed])
        drawn = self._draw(case, run, rng)
        if drawn is None:
            return None
        trial = case.trial
        kept = np.sort(rng.choice(run.draws, min(run.draws, _KEPT_A_CHAIN), replace=False))
        trial.kept = drawn.theta[:, kept]
        trial.defect = (
            defects.broken_chains(drawn.scores)
            or defects.coarse_values(drawn.scores)
            or self._stuck_again(case, drawn)
        )
        if trial.defect or self._seed_is_ignored(drawn):
            return None
        return measure(drawn.theta, drawn.scores, case.target, "chains")

    def _draw(self, case: _Case, run: Run, rng: np.random.Generator) -> _Drawn | None:
        trial = case.trial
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

    def _stuck_again(self, case: _Case, drawn: _Drawn) -> str | None:
        """A chain that sticks is a suspicion, and one that sticks in the next run too a defect."""
        stuck = defects.stuck_chain(drawn.scores)
        was_stuck = case.is_stuck
        case.is_stuck = stuck is not None
        case.is_suspect |= case.is_stuck
        return stuck if was_stuck else None

    def _seed_is_ignored(self, drawn: _Drawn) -> bool:
        """If it is, no two runs are independent, and none of the evidence stands."""
        if not self.openings.repeats(drawn.scores):
            return False
        for case in self.cases:
            case.trial.defect = case.trial.defect or SEED_IGNORED
            case.trial.errors = []
        self.pooled_errors = []
        return True

    def _rule_out_an_ignored_seed(self) -> None:
        """Before errors are blamed on the draws, one first run is repeated with a new seed."""
        has_errors = self.pooled_errors or any(case.trial.errors for case in self.cases)
        case = next((case for case in self.cases if not case.trial.defect), None)
        if not has_errors or case is None or self.spent + self._unit > self.rules.budget:
            return
        seconds = case.trial.seconds
        rng = np.random.default_rng([case.index, case.runs, self.rules.seed])
        if drawn := self._draw(case, self.rules.first_run, rng):
            self._seed_is_ignored(drawn)
        case.trial.seconds = seconds  # these draws add nothing to the ESS

    # Judging

    def _raised_alarms(self, case: _Case, alarms: list[Statistic]) -> list[Statistic]:
        """The k-th run gets 1/(k(k + 1)) of the level, and those shares add up to 1."""
        tests = len(self.cases) * len(alarms)
        to_suspect = score_of_p(_TO_SUSPECT.alarms / tests)
        case.is_suspect |= any(alarm.score > to_suspect for alarm in alarms)
        to_fail = score_of_p(_TO_FAIL.alarms / tests / (case.runs * (case.runs + 1)))
        return [alarm for alarm in alarms if alarm.score > to_fail]

    def _judge(self, case: _Case, bounds: Bounds, alarms: list[Statistic]) -> None:
        evidence = bounds.evidence
        shares = _shares(evidence.kinds) / len(self.cases)
        case.trial.convict(evidence.is_decisive(_TO_FAIL.targets * shares), alarms)
        case.is_suspect |= _is_suspect(evidence, _TO_SUSPECT.targets * shares)
        # A shift is found once it is suspected, or if it keeps the target from passing.
        tolerance = self.rules.tolerance
        case.trial.detectable = bounds.detectable(_TO_SUSPECT.targets * shares[0])
        if bounds.within(tolerance):
            case.trial.detectable = min(case.trial.detectable, tolerance)

    def _judge_the_pool(self, targets: list[Evidence]) -> None:
        if self.pooled is None:
            self.pooled = Evidence(POOLED, pool(targets))
        else:
            self.pooled.add(pool(targets))
        shown = np.flatnonzero(self.pooled.is_decisive(_TO_FAIL.pooled / len(POOLED)))
        if shown.size:
            self.pooled_errors = statistics_at(self.pooled, in_plain_terms(self.pooled), shown)
        elif not self.pooled_errors:
            self.pool_is_suspect = _is_suspect(self.pooled, _TO_SUSPECT.pooled / len(POOLED))


def _shares(kinds: Array) -> Array:
    names, index, counts = np.unique(kinds, return_inverse=True, return_counts=True)
    weights = np.array([_WEIGHTS[name] for name in names])
    return (weights / weights.sum() / counts)[index]


def _is_suspect(evidence: Evidence, levels: Array | float) -> bool:
    unusual = evidence.is_unusual(levels)
    if len(evidence.rounds) > 2:  # longer chains have no more first draws, so could not settle it
        unusual &= evidence.kinds != "start"
    return bool(unusual.any())
