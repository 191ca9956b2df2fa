"""Comparisons of methods: their false alarms, their cost, and the memory of their replications."""

import argparse
import resource
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pymc as pm
from scipy import special

from conjugacy import Estimate, replication_table, sweep
from conjugacy.sweeping.report import contests
from conjugacy.sweeping.report.reader import SweepReader

THETA = {"mu": 0.5, "sigma": 1.0}
NOISES = {
    "Normal": lambda rng, size: rng.normal(size=size),
    "skewed": lambda rng, size: rng.exponential(size=size) - 1,
    "t(3)": lambda rng, size: rng.standard_t(3, size=size),
}


def normal_mean(scale=1.0, n=18):
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, scale)
        pm.Normal("y", mu, pm.HalfNormal("sigma", 1), observed=np.zeros(n))
    return model


def t_interval(y, part):
    """Of every third value, so that the three parts are equally good and never the same."""
    values = y[part::3]
    mean = values.mean()
    se = values.std(ddof=1) / len(values) ** 0.5
    reach = special.stdtrit(len(values) - 1, 0.975) * se
    return {"mu": Estimate(mean, se=se, lower=mean - reach, upper=mean + reach)}


def has_false_alarm(result):
    """Whether the report would say of any method that it is behind another."""
    outcomes = contests.outcomes(SweepReader(result))
    return any(each.beaten or (each.leader and each.covering_less) for each in outcomes)


def false_alarms(seeds):
    thirds = {f"third {part}": partial(t_interval, part=part) for part in range(3)}
    model = normal_mean()
    for name, noise in NOISES.items():

        def simulate(rng, noise=noise):
            return {"mu": 0.5}, {"y": 0.5 + noise(rng, 18)}

        options = {"quantities": "mu", "null": {"mu": 0}, "estimators": thirds, "exact_only": True}
        for replications in (20, 200):
            results = (
                sweep(model, simulate=simulate, replications=replications, seed=seed, **options)
                for seed in range(seeds)
            )
            alarms = sum(map(has_false_alarm, results))
            print(f"{name} noise, {replications} replications: {alarms} of {seeds}", flush=True)

    # Only the noise of MCMC tells these apart.
    twins = {"a": model, "b": normal_mean(scale=1 + 1e-9)}
    options = {"theta": THETA, "null": {"mu": 0}, "replications": 100}
    alarms = sum(has_false_alarm(sweep(twins, seed=seed, **options)) for seed in range(seeds // 4))
    print(f"two copies of a model, 100 replications: {alarms} of {seeds // 4}")


def cost(_):
    """Each way runs in a process of its own, so that both compile."""
    seconds = {}
    for way in ("together", "apart"):
        command = [sys.executable, __file__, way]
        seconds[way] = float(subprocess.check_output(command, text=True))
        print(f"three models, {way}: {seconds[way]:.1f} s of CPU time")
    print(f"ratio: {seconds['together'] / seconds['apart']:.2f}")


def three_models(_, is_together):
    models = {str(scale): normal_mean(scale) for scale in (0.5, 1, 5)}
    start = time.process_time()
    for each in [models] if is_together else models.values():
        sweep(each, theta=THETA, estimators={"t": partial(t_interval, part=0)}, replications=1000)
    print(time.process_time() - start)


def memory(_):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("effect", shape=100), 1, observed=np.zeros(100))
    estimators = {"z": lambda y: {"effect": Estimate(y, se=1, lower=y - 2, upper=y + 2)}}
    options = {"theta": {"effect": 0}, "estimators": estimators, "exact_only": True}

    def report(step):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"{step}: a peak of {peak:.2f} GB, after {time.process_time():.0f} s of CPU time")

    sweep(model, replications=2, **options)
    report("a small sweep")
    result = sweep(model, replications=100_000, **options)
    report("a sweep at the limit")
    report(f"its table of {len(replication_table(result)):,} rows")


JOBS = {
    "false-alarms": false_alarms,
    "cost": cost,
    "memory": memory,
    "together": partial(three_models, is_together=True),
    "apart": partial(three_models, is_together=False),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("--seeds", type=int, default=200)
    arguments = parser.parse_args()
    JOBS[arguments.job](arguments.seeds)
