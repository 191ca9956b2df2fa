"""Results laid out as a sweep of a PyMC model gives them, for Normal means and without MCMC.

They list the replications of the posterior mean alone, as format 2 did.
"""

import itertools

import numpy as np
import xarray as xr
from scipy import stats

from conjugacy.storage.results import make_result

MEASURES = ["shrinkage", "bias", "variance", "mse", "coverage", "width", "power", "excess_mse"]
METHODS = ["simulated", "mcmc", "mcmc_unconverged"]
KEPT = 200


def synthetic(
    quantities=("slope",),
    n=(20,),
    grid=None,
    theta=(),
    protocol=None,
    estimators=(),
    null=None,
    fails=None,
    replications=500,
    seed=0,
    **settings,
):
    """Each quantity has the prior N(0, scale²) and n observations with sd 1.

    Each of `estimators` is the sample mean. `fails(truth, rng)` says which fits failed, from the
    first quantity's true values.
    """
    rng = np.random.default_rng(seed)
    grid = grid or {}
    protocol = protocol or ["fixed" if theta else "prior"]
    truths = [
        (each, case)
        for each in protocol
        for case in (range(len(theta)) if each == "fixed" else [np.nan])
    ]
    names = ["posterior_mean", *estimators]
    rows = []
    for size, *values, (source, case) in itertools.product(n, *grid.values(), truths):
        axes = dict(zip(grid, values, strict=True))
        first_row = len(rows)
        failed = np.zeros(replications, dtype=bool)
        for quantity in quantities:
            variable = quantity.split("[")[0]
            scale = axes.get("scale", 1)
            fixed = theta[case].get(variable, np.nan) if source == "fixed" else np.nan
            truth = np.where(np.isnan(fixed), rng.normal(0, scale, replications), fixed)
            if fails and len(rows) == first_row:
                failed = fails(truth, rng)
            labels = {"model": "means", "n": size, "strength": np.nan}
            labels |= {"protocol": source, "theta": fixed}
            labels |= {"quantity": quantity, "case": float(case), **axes}
            row = _fit(truth, size, scale, rng, (null or {}).get(variable), names)
            if source != "prior":
                row["figures"][:, 0, MEASURES.index("shrinkage")] = np.nan
            rows.append(
                row | {"labels": labels, "failed": failed, "first": first_row, "variable": variable}
            )
    settings = {
        "general": True,
        "model": "means",
        "grid": grid,
        "theta": list(theta),
        "truth": None,
        "simulate": None,
        "estimators": list(estimators),
        "null": null,
        "threshold": 0.975,
        "alternative": "greater",
        "replications": replications,
        "seed": seed,
        "prob": 0.95,
        "notes": [],
        **settings,
    }
    return make_result("sweep", _groups(rows, names), settings, ["synthetic"])


def _fit(truth, size, scale, rng, null, names):
    mean = truth + rng.normal(0, size**-0.5, truth.size)
    sd = (size + scale**-2) ** -0.5
    estimate = size * sd**2 * mean
    half = stats.norm.ppf(0.975) * sd
    figures = np.full((2, len(names), len(MEASURES)), np.nan)
    for index in range(len(names)):
        error = (mean if index else estimate) - truth
        series = {"bias": error, "variance": (error - error.mean()) ** 2, "mse": error**2}
        if index:
            series["excess_mse"] = error**2 - (estimate - truth) ** 2
        else:
            series["coverage"] = abs(error) < half
            series["width"] = np.full(truth.size, 2 * half)
            series["shrinkage"] = rng.normal(1, 0.05, truth.size) * (sd / scale) ** 2
            if null is not None:
                series["power"] = estimate - half > null
        for measure, values in series.items():
            mcse = values.std(ddof=1) / truth.size**0.5
            if values.dtype == bool:
                mcse = max(mcse, 1 / truth.size)
            figures[:, index, MEASURES.index(measure)] = values.mean(), mcse
    ends = {"lower": estimate - half, "upper": estimate + half}
    return {"figures": figures, "truth": truth, "estimate": estimate, **ends}


def _groups(rows, names):
    def stacked(name):
        return np.array([row[name] for row in rows])

    coords = {name: ("cell", [row["labels"][name] for row in rows]) for name in rows[0]["labels"]}
    coords["cell"] = np.arange(len(rows))
    failed = stacked("failed")
    value, mcse = stacked("figures").swapaxes(0, 1)
    needs_mcmc = (np.arange(len(names)) == 0)[:, None] | (np.array(MEASURES) == "excess_mse")
    any_failed = failed.any(axis=1)[:, None, None]
    belongs = [~needs_mcmc, needs_mcmc & ~any_failed, needs_mcmc & any_failed]
    dims = ("cell", "estimator", "measure")
    summary = {
        "first_row": ("cell", stacked("first")),
        "variable": ("cell", stacked("variable")),
        "cut_off": ("cell", np.zeros(len(rows), dtype=bool)),
        "data_key": ("cell", stacked("first").astype(str)),
        "replications": (dims, np.full(value.shape, failed.shape[1])),
    }
    for method, own in zip(METHODS, belongs, strict=True):
        summary[method] = (dims, np.where(own, value, np.nan))
        summary[f"{method}_mcse"] = (dims, np.where(own, mcse, np.nan))
        summary[f"{method}_dominated"] = (dims, np.zeros(value.shape, dtype=bool))
    diagnostics = {"rerun_fits": 0, "divergences": 0, "max_rhat": 1.004, "min_ess": 1500.0}
    diagnostics = {name: np.full(len(rows), each) for name, each in diagnostics.items()}
    diagnostics["failed_fits"] = failed.sum(axis=1)
    estimates = {name: stacked(name) for name in ("truth", "estimate", "lower", "upper")}
    estimates["converged"] = ~failed
    groups = {
        "summary": xr.Dataset(summary, coords | {"estimator": names, "measure": MEASURES}),
        "diagnostics": xr.Dataset({name: ("cell", each) for name, each in diagnostics.items()}),
        "estimates": xr.Dataset(
            {name: (("cell", "replication"), each[:, :KEPT]) for name, each in estimates.items()}
        ),
    }
    if failed.any():
        order = np.argsort(~failed, axis=1, kind="stable")[:, :KEPT]
        truth = np.take_along_axis(np.where(failed, stacked("truth"), np.nan), order, axis=1)
        groups["failures"] = xr.Dataset({"truth": (("cell", "failure"), truth)})
    return groups


def put(result, measure, value, mcse, row=0, estimator="posterior_mean", dominated=False):
    """Replace one figure, under the method that holds it."""
    summary = result["summary"]
    index = (row, summary["estimator"].values.tolist().index(estimator), MEASURES.index(measure))
    (method,) = [method for method in METHODS if not np.isnan(summary[method].values[index])]
    summary[method].values[index] = value
    summary[f"{method}_mcse"].values[index] = mcse
    summary[f"{method}_dominated"].values[index] = dominated
