"""What simulation-based calibration (simuk) needs to find a shift of 0.02 sd, beside `validate`.

simuk's time a fit is measured. Its number of fits is calculated, for the most powerful test of
one rank a fit, and its total time is extrapolated from the two.
"""

import time

import numpy as np
import pymc as pm
import simuk
from scipy import stats

from conjugacy import summary_table, validate
from conjugacy.sampling.problem import Problem, Run
from conjugacy.sampling.samplers import Sampler

SHIFT, FALSE_ALARM, POWER, TIMED_FITS = 0.02, 0.001, 0.9, 20


def shifted_nuts(target, *, chains, draws, seed):
    theta = Sampler.resolve("pymc-nuts").sample(
        Problem.of_target(target), Run(chains, 500, draws), np.random.default_rng(seed)
    )
    u = target.unconstrain(theta.values[0])
    for index, margin in enumerate(target.margins):
        u[..., index] = margin.from_normal(margin.to_normal(u[..., index]) + SHIFT)
    return target.constrain(u)


def main():
    with pm.Model() as model:
        pm.Normal("x", pm.Normal("theta"), 1, observed=np.zeros(5))
    options = {
        "draws": 1000,
        "tune": 500,
        "chains": 4,
        "nuts_sampler": "pymc",
        "progressbar": False,
    }
    started = time.perf_counter()
    simuk.SBC(model, num_simulations=TIMED_FITS, sample_kwargs=options, seed=1).run_simulations()
    a_fit = (time.perf_counter() - started) / TIMED_FITS
    fits = ((stats.norm.isf(FALSE_ALARM / 2) + stats.norm.ppf(POWER)) / SHIFT) ** 2
    print(
        f"simuk: {a_fit:.2f} s a fit; {fits:,.0f} fits would take {fits * a_fit / 3600:.1f} "
        "hours (extrapolated)"
    )

    started = time.perf_counter()
    result = validate(shifted_nuts)
    seconds, draws = time.perf_counter() - started, summary_table(result)["draws"].sum()
    print(f"validate, on PyMC's NUTS with that shift: {seconds:.0f} s, {draws:,.0f} draws")
    print(f"{result.message.splitlines()[0]}\nratio: {fits * a_fit / seconds:,.0f}")


if __name__ == "__main__":
    main()
