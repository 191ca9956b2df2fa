"""Designs with interim looks, in CPU time, beside a simulation of the same design in NumPy.

Run it with OPENBLAS_NUM_THREADS=1, so that the time is that of one core.
"""

import sys
import time
from typing import NamedTuple

import numpy as np

import conjugacy as c

TRIALS = 10_000  # at each true value, which leaves a standard error of up to 0.005

FLAT = c.BetaBernoulli(alpha=1, beta=1)
RATE = c.GammaPoisson(shape=1, rate=1)
NORMAL = c.NormalNormal(prior_mean=0, prior_sd=1, noise_sd=1)
ROBUST = c.BetaBernoulli(alpha=11, beta=32).robustify(0.2)
EACH_OBSERVATION = range(1, 1001)


class Case(NamedTuple):
    trial: c.Sequential
    truth: dict


def one_arm(model, value, low, high, futility=None):
    rules = {"success": c.Above(value, 0.99), "futility": futility or c.Below(value, 0.99)}
    trial = c.Sequential(model, EACH_OBSERVATION, **rules)
    return Case(trial, {"theta": np.linspace(low, high, 50)})


def two_arms(control, treatment, size, looks, **truth):
    sizes = [(size * look, size * look) for look in range(1, looks + 1)]
    design = c.TwoArm(control=control, treatment=treatment)
    rules = {"success": c.Above(0, 0.99), "futility": c.Below(0, 0.9)}
    return Case(c.Sequential(design, sizes, **rules), truth)


TWENTY_PAIRS = {"theta": np.linspace(0.1, 0.6, 5), "effect": [0, 0.05, 0.1, 0.2]}
CASES = {
    "successes, 2 looks, 2 θ": Case(
        c.Sequential(FLAT, [20, 40], success=c.Above(0.2), futility=c.Below(0.4, 0.9)),
        {"theta": [0.2, 0.4]},
    ),
    "successes, 1,000 looks, 50 θ": one_arm(FLAT, 0.3, 0.1, 0.5),
    "the same, with `Hopeless`": one_arm(FLAT, 0.3, 0.1, 0.5, c.Hopeless(0.05)),
    "events, 1,000 looks, 50 θ": one_arm(RATE, 2, 1, 3),
    "means, 1,000 looks, 50 θ": one_arm(NORMAL, 0, -0.5, 0.5),
    "two arms of 200, 5 looks, 20 pairs of rates": two_arms(ROBUST, FLAT, 40, 5, **TWENTY_PAIRS),
    "the same, for means": two_arms(
        NORMAL.with_strength(20).robustify(0.2), NORMAL, 40, 5, **TWENTY_PAIRS
    ),
    "two arms of 70,000 at 5%, 14 looks, 1 pair": two_arms(
        FLAT, FLAT, 5000, 14, theta=0.05, effect=0.003
    ),
}


def simulate(trial, theta):
    """The power of one arm. It is given the boundaries, and drops each trial that has stopped."""
    rng = np.random.default_rng(1)
    likelihood = trial.model.likelihood
    successes = np.zeros(len(theta))
    scenario = np.repeat(np.arange(len(theta)), TRIALS)
    thetas = np.asarray(theta)[scenario]
    total = np.zeros(thetas.size)
    seen = 0
    for look in trial.boundaries().itertuples():
        added = look.n - seen
        total += likelihood.simulate(rng, added, thetas) * likelihood.total_per_statistic(added)
        seen = look.n
        statistic = total / likelihood.total_per_statistic(seen)
        wins = statistic >= look.success_from
        successes += np.bincount(scenario[wins], minlength=len(theta))
        goes_on = ~wins & ~(statistic <= look.futility_to)
        scenario, thetas, total = scenario[goes_on], thetas[goes_on], total[goes_on]
    return successes / TRIALS


def seconds(function, *arguments, **keywords):
    started = time.process_time()
    function(*arguments, **keywords)
    return time.process_time() - started


def main():
    first = next(iter(CASES.values()))
    first.trial.outcomes(**first.truth)  # this loads the libraries
    print("| Design | `outcomes`, s | `risk`, s | `coverage`, s | Simulation ÷ `outcomes` |")
    print("|---|--:|--:|--:|--:|")
    for label, (trial, truth) in CASES.items():
        if not any(part in label for part in sys.argv[1:] or [""]):
            continue
        outcomes = seconds(trial.outcomes, **truth)
        risk = seconds(trial.risk, "posterior_mean", **truth)
        coverage = seconds(trial.coverage, **truth)
        ratio = "" if "effect" in truth else f"{seconds(simulate, trial, **truth) / outcomes:.2g}"
        print(f"| {label} | {outcomes:.2f} | {risk:.2f} | {coverage:.2f} | {ratio} |", flush=True)


if __name__ == "__main__":
    main()
