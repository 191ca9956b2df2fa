"""The validator's false alarms and power, over many seeds. This measures no time.

Runs use the judging code of `validate` and `check_draws`, without their tables and figures.
"""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import toy_samplers
from conjugacy import suite
from conjugacy.sampling.problem import Run
from conjugacy.sampling.registry import Sampler
from conjugacy.validation.judging import judge_draws, judge_sampler
from conjugacy.validation.run import DEFAULT_LENGTHS

RIGHT = {
    f"exact, autocorrelation {rho}": toy_samplers.exact(rho) for rho in (-0.5, 0, 0.5, 0.9, 0.99)
}
RIGHT["Metropolis that repeats draws"] = toy_samplers.sticky_metropolis
targets = cache(suite)


def validate_once(name, seed):
    function, drawn = (RIGHT | toy_samplers.PLANTED)[name], 0

    def counting(target, *, chains, draws, seed):
        nonlocal drawn
        drawn += chains * draws
        return function(target, chains=chains, draws=draws, seed=seed)

    judgement = judge_sampler(Sampler(name, counting), targets(), Run(**DEFAULT_LENGTHS), 0.1, seed)
    return judgement.verdict, drawn


def check_once(name, seed):
    scalars = [target for target in targets() if target.dim == 1]
    target = scalars[seed % len(scalars)]
    theta = RIGHT[name](target, chains=4, draws=1000, seed=seed)
    return judge_draws(theta, target, 0.15, "chains").verdict, 4000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000, help="for each right sampler")
    parser.add_argument("--power-runs", type=int, default=100, help="for each planted fault")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--only", default="", help="run the samplers whose names contain this")
    options = parser.parse_args()
    print(
        "| Check | Sampler | Runs | Fail | Inconclusive | Pass | Most draws "
        "|\n|---|---|--:|--:|--:|--:|--:|"
    )
    with ProcessPoolExecutor(options.workers) as pool:
        for label, once, names, runs in (
            ("check_draws", check_once, RIGHT, options.runs),
            ("validate", validate_once, toy_samplers.PLANTED, options.power_runs),
            ("validate", validate_once, RIGHT, options.runs),
        ):
            for name in filter(lambda name: options.only in name, names):
                verdicts, draws = zip(
                    *pool.map(partial(once, name), range(runs), chunksize=5), strict=True
                )
                counts = [
                    Counter(verdicts)[verdict] for verdict in ("fail", "inconclusive", "pass")
                ]
                print(
                    f"| `{label}` | {name} |",
                    " | ".join(f"{x:,}" for x in (runs, *counts, max(draws))),
                    "|",
                    flush=True,
                )


if __name__ == "__main__":
    main()
