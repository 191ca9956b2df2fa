"""Speed against cores: one job on 1, 2, 4, … cores, each time in a fresh process held to those.

A job is run twice, and the second run is timed, so the ratio leaves out compiling and starting the
workers. What the first run takes beyond the second is given beside it: on one core that is
importing and compiling, and on more it is those and the workers' start.

The serial share is the parent's CPU time in the second run, over the time on one core. It is an
upper bound, since most of that work goes on while the workers do theirs.

By default the jobs grow with the machine, and take under two minutes on two cores.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import warnings
from functools import partial
from typing import NamedTuple

import numpy as np

from conjugacy import BetaBernoulli, calibrate, sample_posterior, sweep
from conjugacy.tasks import available_cores

SIZES = (2, 5, 10, 20, 50, 200)  # those of the default sweep
FITS = 2048


class Timing(NamedTuple):
    first: float
    second: float
    parents_cpu: float


def family_sweep(scale):
    """Cells like the default sweep's, with 500 fits each."""
    thetas = np.linspace(0.1, 0.9, max(1, round(3 * scale)))
    return partial(sweep, BetaBernoulli(alpha=2, beta=5), n=SIZES, theta=thetas)


def regression_posteriors(scale):
    from any_model import logistic, simulated

    model = logistic()
    return partial(sample_posterior, model, data={"y": simulated(model, round(FITS * scale))})


def regression_calibration(scale):
    from any_model import logistic

    return partial(calibrate, logistic(), replications=round(FITS * scale))


def regression_sweep(scale):
    from any_model import logistic

    return partial(sweep, logistic(), protocol="prior", replications=round(FITS * scale))


JOBS = {
    "family-sweep": family_sweep,
    "posteriors": regression_posteriors,
    "calibration": regression_calibration,
    "model-sweep": regression_sweep,
}


def time_here(job, scale, workers):
    run = JOBS[job](scale)
    seconds = []
    for _ in range(2):
        start, cpu_start = time.perf_counter(), time.process_time()
        with warnings.catch_warnings(action="ignore"):  # of a few fits that do not converge
            run(workers=workers)
        seconds.append(time.perf_counter() - start)
    return Timing(*seconds, parents_cpu=time.process_time() - cpu_start)


def time_on(cores, job, scale):
    def hold_to_cores():
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])

    environment = {key: value for key, value in os.environ.items() if "JAX_COMPILATION" not in key}
    printed = subprocess.check_output(
        [sys.executable, __file__, job, "--scale", str(scale), "--here", str(cores)],
        env=environment,
        preexec_fn=hold_to_cores if hasattr(os, "sched_setaffinity") else None,
    )
    return Timing(*json.loads(printed))


def report(jobs, scale):
    most = available_cores()
    counts = sorted({most, *(2**power for power in range(most.bit_length()))})
    print(
        "| Job | Cores | Seconds | Speed-up | Serial share | Compiling, s | Starting workers, s |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    for job in jobs:
        one = time_on(1, job, scale)
        compiling = one.first - one.second
        print(f"| {job} | 1 | {one.second:.2f} | 1 | | {compiling:.1f} | |", flush=True)
        for cores in counts[1:]:
            many = time_on(cores, job, scale)
            starting = many.first - many.second - compiling
            print(
                f"| {job} | {cores} | {many.second:.2f} | {one.second / many.second:.2f} "
                f"| {many.parents_cpu / one.second:.1%} | | {starting:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", choices=list(JOBS), help="by default, the first two")
    parser.add_argument("--scale", type=float, help="the jobs' size; by default, half the cores")
    parser.add_argument("--here", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    scale = options.scale or max(1, available_cores() / 2)
    if options.here:
        print(json.dumps(time_here(options.jobs[0], scale, options.here)))
    else:
        report(options.jobs or list(JOBS)[:2], scale)
