"""How the files in this folder were made, with release 0.2.0 (commit 1c98f60).

They stand for what users have saved, so they are never made again with later code.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm

import conjugacy as c

SHORT_RUN = {"chains": 2, "draws": 600}


def two_cities(n):
    with pm.Model(coords={"city": ["Oslo", "Rome"]}) as model:
        level = pm.Normal("level", 0, 1, dims="city")
        pm.Normal("y", level, 1, observed=np.zeros((n, 2)))
    return model


def averages(y):
    return {"level": y.mean(axis=0)}


def too_narrow(target, *, chains, draws, seed):
    scores = np.random.default_rng(seed).standard_normal((chains, draws, target.dim))
    return target.from_normal(0.9 * scores)


def results():
    arms = pd.DataFrame({"arm": ["old", "new", "bold"], "k": [12, 19, 9], "n": [100, 101, 60]})
    days = pd.DataFrame({"arm": list("aaaabbbb"), "k": [5, 40, 11, 30, 9, 52, 20, 33], "n": 200})
    values = pd.DataFrame({"y": [9.1, 11.4, 10.2, 12.0, 8.7]})
    trials = pd.DataFrame({"trial": list("abcde"), "y": [0.1, 0.5, -0.2, 0.9, 0.3], "se": 0.2})
    counts = {"by": "arm", "successes": "k", "trials": "n"}
    beta = c.BetaBernoulli(alpha=2, beta=10)
    return {
        "model-sweep": c.sweep(
            two_cities,
            n=5,
            theta={"level": [0, 2]},
            protocol=["fixed", "prior"],
            estimators={"average": averages},
            null={"level": 0},
            replications=20,
            **SHORT_RUN,
        ),
        "calibration": c.calibrate(two_cities(5), replications=100, **SHORT_RUN),
        "fit": c.fit(arms, beta, control="old", **counts, **SHORT_RUN),
        "fit-scatter": c.fit(days, beta, exact_only=True, **counts),
        "fit-flat": c.fit(
            values, "normal-inverse-gamma", column="y", flat_prior=True, exact_only=True
        ),
        "fit-learned": c.fit(
            trials,
            "normal-normal",
            by="trial",
            column="y",
            se="se",
            learn_prior=True,
            exact_only=True,
        ),
        "validate": c.validate(too_narrow, targets=["beta-skewed", "correlated-2d"]),
    }


if __name__ == "__main__":
    here = Path(__file__).parent
    for name, result in results().items():
        with tempfile.TemporaryDirectory() as folder:
            c.write_report(result, folder)
            shutil.copy(Path(folder, "results.nc"), here / f"{name}.nc")
            shutil.copy(Path(folder, "summary.csv"), here / f"{name}.csv")
