"""The validator's false alarms and power over many seeds, or with --timed its time and memory.

Counted runs use the judging code of `validate` and `check_draws`, without tables or figures.
"""

import argparse
import resource
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import real_samplers
from conjugacy import suite, validate
from conjugacy.validation.check_draws import judge_draws
from conjugacy.validation.features import ExactOnly
from conjugacy.validation.run import judge_sampler
from conjugacy.validation.validate import Validation
from toy_samplers import PLANTED, RIGHT, exact, shifted

FINE = 0.01
ONE = "beta-skewed"

targets = cache(suite)


class Case(NamedTuple):
    name: str
    sampler: Callable | str
    tolerance: float = 0.1
    suite: str = "default"
    runs: int = 1
    """At --scale 1."""


class Outcome(NamedTuple):
    verdict: str
    draws: int


def scaled(factor, only=None):
    return exact(distort=lambda z: factor * z, only=only)


COUNTED = {
    "check": [Case(name, sampler, 0.15, runs=1000) for name, sampler in RIGHT.items()],
    "right": [
        *(Case(name, sampler, runs=100) for name, sampler in RIGHT.items()),
        Case("exact, autocorrelation 0.99", exact(0.99), runs=5),
        Case("exact, autocorrelation 0.5, on the hard suite", exact(), suite="hard", runs=10),
        Case("adaptive random-walk Metropolis", real_samplers.adaptive(), runs=3),
        Case("adaptive MALA", real_samplers.adaptive(langevin=True), runs=3),
        Case("exact, autocorrelation 0.5", exact(), FINE, runs=3),
    ],
    "wrong": [
        *(Case(name, sampler, runs=20) for name, sampler in PLANTED.items()),
        Case("MALA with 95% of its Hastings term", real_samplers.adaptive(True, 0.95), runs=2),
        Case("mean 0.005 sd off on every target", shifted(0.005), FINE, runs=20),
        Case("sd 0.5% too small on every target", scaled(0.995), FINE, runs=20),
        Case("mean 0.005 sd off on one target", shifted(0.005, ONE), FINE, runs=4),
        Case("sd 0.5% too large on one target", scaled(1.005, ONE), FINE, runs=4),
    ],
}
TIMED = [
    Case("exact, autocorrelation 0.5", exact()),
    Case("adaptive random-walk Metropolis", real_samplers.adaptive()),
    Case("adaptive MALA", real_samplers.adaptive(langevin=True)),
    Case("exact, autocorrelation 0.9995", exact(0.9995)),
    Case("exact, autocorrelation 0.99999", exact(0.99999)),
    Case("exact, autocorrelation 0.5", exact(), FINE),
    Case("mean 0.005 sd off on every target", shifted(0.005), FINE),
    Case("exact, autocorrelation 0.5, on the hard suite", exact(), FINE, "hard"),
    Case("`batched`", "batched", FINE),
]


def count_once(part, index, seed):
    case = COUNTED[part][index]
    if part == "check":
        scalars = [target for target in targets() if target.dim == 1]
        target = scalars[seed % len(scalars)]
        draws = case.sampler(target, chains=4, draws=1000, seed=seed)[..., 0]
        reference = ExactOnly(target.name, target.margins)
        return Outcome(judge_draws(draws, reference, case.tolerance, "chains").verdict, draws.size)
    drawn = 0

    def counting(target, *, chains, draws, seed):
        nonlocal drawn
        drawn += chains * draws
        return case.sampler(target, chains=chains, draws=draws, seed=seed)

    plan = Validation.checked(counting, targets(case.suite), case.tolerance, seed)
    verdict = judge_sampler(plan.samplers[0], plan.targets, plan.rules).verdict
    return Outcome(verdict, drawn)


def print_row(*cells):
    print(
        "|", " | ".join(f"{c:,}" if isinstance(c, int) else str(c) for c in cells), "|", flush=True
    )


def count(options):
    print_row("Sampler", "Tolerance", "Runs", "Fail", "Inconclusive", "Pass", "Mean draws")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with ProcessPoolExecutor(options.workers) as pool:
        for part in options.parts:
            for index, case in enumerate(COUNTED[part]):
                if options.only not in case.name:
                    continue
                runs = max(1, round(case.runs * options.scale))
                outcomes = list(pool.map(partial(count_once, part, index), range(runs)))
                verdicts = Counter(outcome.verdict for outcome in outcomes)
                counts = [verdicts[verdict] for verdict in ("fail", "inconclusive", "pass")]
                draws = round(sum(outcome.draws for outcome in outcomes) / runs, -3)
                print_row(case.name, case.tolerance, runs, *counts, int(draws))


def time_once(index):
    case = TIMED[index]
    started = time.perf_counter()
    result = validate(case.sampler, targets=case.suite, tolerance=case.tolerance)
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak // (10**6 if sys.platform == "darwin" else 10**3)
    draws = int(result["summary"]["draws"].sum())
    print_row(case.name, case.tolerance, result.verdict, draws, f"{seconds:.1f}", megabytes)


def time_all(options):
    print_row("Sampler", "Tolerance", "Verdict", "Draws", "Seconds", "Peak MB")
    print("|---|--:|---|--:|--:|--:|", flush=True)
    chosen = [index for index, case in enumerate(TIMED) if options.only in case.name]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh_processes:
        list(fresh_processes.map(time_once, chosen))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=COUNTED, help="all three by default")
    parser.add_argument("--timed", action="store_true", help="one run of each, on an idle machine")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every count of runs")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--only", default="", help="run the samplers whose names contain this")
    options = parser.parse_args()
    options.parts = options.parts or list(COUNTED)
    if options.timed:
        time_all(options)
    else:
        count(options)


if __name__ == "__main__":
    main()
