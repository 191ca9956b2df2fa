"""How the files in this folder were made, with release 0.1.0 (commit ddc01f2).

They stand for what users have saved, so they are never made again with later code.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import conjugacy as c

BETA = c.BetaBernoulli(alpha=2, beta=5)
NORMAL = c.NormalNormal(prior_mean=0.5, prior_sd=1, noise_sd=2)
GAMMA = c.GammaPoisson(shape=3, rate=2)
SHORT_RUN = {"chains": 2, "draws": 600}

SWEEPS = {
    "beta": {"model": BETA, "strength": [1, 7], "theta": [0, 0.3]},
    "normal": {"model": NORMAL, "theta": [1.5]},
    "gamma": {"model": GAMMA, "theta": [2], "prob": 0.9},
    "robust": {"model": {"beta": BETA.robustify(0.2), "normal": NORMAL.robustify(0.1)}},
    "wrong prior": {"model": BETA, "theta": [0.5], "truth": c.BetaBernoulli(alpha=6, beta=3)},
}


def sweep_figures():
    """Exact and simulated figures, over two blocks of replications."""
    tables = []
    for name, arguments in SWEEPS.items():
        result = c.sweep(**arguments, n=[0, 12], replications=600, seed=7, exact_only=True)
        tables.append(c.summary_table(result).assign(sweep=name))
    return pd.concat(tables, ignore_index=True)


def too_narrow(target, *, chains, draws, seed):
    scores = np.random.default_rng(seed).standard_normal((chains, draws, target.dim))
    return target.from_normal(0.9 * scores)


def results():
    arms = pd.DataFrame({"arm": ["old", "new"], "k": [12, 19], "n": [100, 101]})
    sites = pd.DataFrame({"site": list("abcd"), "k": [3, 0, 17, 5], "n": [120, 45, 230, 80]})
    values = pd.DataFrame({"y": [9.1, 11.4, 10.2, 12.0]})
    counts = {"successes": "k", "trials": "n"}
    draws = np.random.default_rng(1).beta(8, 19, size=(4, 1000))
    return {
        "fit": c.fit(arms, BETA, by="arm", **counts, **SHORT_RUN),
        "fit-learned": c.fit(
            sites, "beta-bernoulli", by="site", learn_prior=True, exact_only=True, **counts
        ),
        "fit-robust": c.fit(values, NORMAL.robustify(0.2), column="y", exact_only=True),
        "validate": c.validate(too_narrow, targets=["beta-skewed", "correlated-2d"]),
        "check": c.check_draws(draws, BETA.posterior(n=20, successes=6)),
    }


if __name__ == "__main__":
    here = Path(__file__).parent
    sweep_figures().to_csv(here / "sweep-figures.csv", index=False)
    for name, result in results().items():
        with tempfile.TemporaryDirectory() as folder:
            c.write_report(result, folder)
            shutil.copy(Path(folder, "results.nc"), here / f"{name}.nc")
            shutil.copy(Path(folder, "summary.csv"), here / f"{name}.csv")
