"""Draw from a sampler in rounds, until there is a verdict or the budget is spent."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from conjugacy.sampling.problem import Problem, Run
from conjugacy.sampling.samplers import Sampler, WrongShapeError
from conjugacy.validation import defects
from conjugacy.validation.bounds import Bounds, in_plain_terms, statistics_at
from conjugacy.validation.evidence import POOLED, Evidence, Statistic, pool, score_of_p
from conjugacy.validation.levels import TO_FAIL, TO_SUSPECT, share_of_run, shares_of
from conjugacy.validation.measuring import Measurement, measure
from conjugacy.validation.planning import Case, Request, Rules, next_round
from conjugacy.validation.scores import marginal_scores
from conjugacy.validation.trial import Judgement, Trial
from conjugacy_models.checks import Array
from conjugacy_models.targets.base import Target

_SEED_IGNORED = "the seed is ignored: runs with different seeds gave the same random numbers"
_KEPT_A_CHAIN = 2000


def judge_sampler(
    sampler: Sampler,
    targets: Sequence[Target],
    rules: Rules,
    progress: Callable[[str], None] = lambda _: None,
) -> Judgement:
    return _Examination(sampler, targets, rules, progress).conduct()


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
            Case(index, target, Trial(target), Problem.of_target(target))
            for index, target in enumerate(targets)
        ]
        self.spent = 0
        self.pooled: Evidence | None = None
        self.pooled_errors: list[Statistic] = []
        self.openings = defects.Openings()

    def conduct(self) -> Judgement:
        rules = self.rules
        trials = [case.trial for case in self.cases]
        self._play([Request(case, [rules.first_run]) for case in self.cases])
        # There is a second round even after a failure, to show which other targets share it.
        while requests := next_round(self.cases, rules, self.spent):
            self._play(requests)
            if self.pooled_errors or any(trial.has_failed for trial in trials):
                break
        self._rule_out_an_ignored_seed()
        name = self.sampler.name
        return Judgement(name, trials, rules.tolerance, self.pooled_errors, rules.budget)

    def _play(self, requests: list[Request]) -> None:
        for request in requests:
            if not request.case.trial.has_failed:
                self._play_one(request.case, request.runs)
        trials = [request.case.trial for request in requests]
        # A target that fails by itself would be blamed on the others too.
        sound = [trial.bounds.evidence for trial in trials if trial.bounds and not trial.has_failed]
        if sound and len(self.cases) > 1:
            self._judge_the_pool(sound)

    def _play_one(self, case: Case, runs: list[Run]) -> None:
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

    def _measure(self, case: Case, run: Run) -> Measurement | None:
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

    def _draw(self, case: Case, run: Run) -> _Drawn | None:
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

    def _raised_alarms(self, case: Case, alarms: list[Statistic]) -> list[Statistic]:
        share = 1 / (len(self.cases) * len(alarms))
        to_suspect = score_of_p(TO_SUSPECT.alarms * share)
        case.is_suspect |= any(alarm.score > to_suspect for alarm in alarms)
        to_fail = score_of_p(TO_FAIL.alarms * share * share_of_run(case.runs))
        return [alarm for alarm in alarms if alarm.score > to_fail]

    def _judge(self, case: Case, bounds: Bounds, alarms: list[Statistic]) -> None:
        evidence = bounds.evidence
        shares = shares_of(evidence.kinds) / len(self.cases)
        case.trial.convict(evidence.is_decisive(TO_FAIL.targets * shares), alarms)
        case.is_suspect |= _is_suspect(evidence, TO_SUSPECT.targets * shares)
        # A shift is found once it is suspected, or if it keeps the search from ending.
        share_of_a_mean = shares[evidence.of("mean")[0]]
        case.trial.detectable = bounds.detectable(TO_SUSPECT.targets * share_of_a_mean)
        if self.rules.is_searched(bounds):
            case.trial.detectable = min(case.trial.detectable, self.rules.sought)

    def _judge_the_pool(self, targets: list[Evidence]) -> None:
        if self.pooled is None:
            self.pooled = Evidence(POOLED, pool(targets))
        else:
            self.pooled.add(pool(targets))
        shown = np.flatnonzero(self.pooled.is_decisive(TO_FAIL.pooled / len(POOLED)))
        if shown.size:
            self.pooled_errors = statistics_at(self.pooled, in_plain_terms(self.pooled), shown)
        elif _is_suspect(self.pooled, TO_SUSPECT.pooled / len(POOLED)):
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
