"""Fold a cell's finished tasks into its figures."""

import numpy as np

from conjugacy.sampling.agreement import QUANTITIES
from conjugacy.storage.work import Arrays
from conjugacy.sweeping import moments
from conjugacy.sweeping.plan import Cell
from conjugacy.sweeping.tasks import closed_form_series
from conjugacy_models.checks import Array
from conjugacy_models.likelihood import Data

_FIGURES = {
    "error": {"bias": moments.mean, "variance": moments.variance, "mse": moments.mean_square},
    "coverage": {"coverage": moments.rate},
    "width": {"width": moments.mean},
    "excess_variance": {"excess_variance": moments.mean},
}


def combine(total: Arrays, block: Arrays) -> Arrays:
    """Two stretches of one cell's replications as one."""
    both = np.r_[total["statistics"], block["statistics"]]
    merged = {
        "moments": np.array(list(map(moments.merge, total["moments"], block["moments"]))),
        "statistics": np.array([both.min(), both.max()]),
    }
    if "counts" in total:
        merged |= {name: total[name] + block[name] for name in ("counts", "totals")}
        merged["worst"] = np.maximum(total["worst"], block["worst"])
    return total | merged


def figures(cell: Cell, total: Arrays, prob: float) -> dict[tuple[str, str, str], moments.Estimate]:
    """By (estimator, method, measure). If any fit failed, the MCMC figures are NaN."""
    unseen = _unseen_outcome(cell, total["statistics"], prob)
    found = {}
    for name, seen in zip(total["names"], total["moments"], strict=True):
        method, estimator, series = name.split("/")
        for measure, summarise in _FIGURES[series].items():
            estimate = summarise(seen)
            if (extra := unseen.get(f"{estimator}/{series}")) is not None and series != "coverage":
                estimate = estimate._replace(
                    mcse=summarise(moments.merge(seen, moments.moments_of(extra))).mcse
                )
            failed = method == "mcmc" and total["counts"][0] > 0
            found[estimator, method, measure] = (
                moments.Estimate(np.nan, np.nan) if failed else estimate
            )
    return found


def _unseen_outcome(cell: Cell, seen: Array, prob: float) -> Arrays:
    """If every replication gave the same count, the series at the likelier count next to it.

    Its spread from the seen outcome stands in for a standard error that would otherwise be 0.
    """
    likelihood = cell.model.likelihood
    if (
        seen[0] != seen[1]
        or cell.theta is None
        or not cell.n * likelihood.unit_variance(cell.theta)
    ):
        return {}
    step = 1 if seen[0] <= cell.n * cell.theta else -1
    theta, data = np.array([cell.theta]), Data(np.array([float(cell.n)]), seen[:1] + step)
    return closed_form_series(cell, data, theta, likelihood.domain.unconstrain(theta), prob)


def diagnostics(total: Arrays, replications: int) -> dict[str, float]:
    worst, means = total["worst"], total["totals"] / replications
    found = dict(zip(("failed_fits", "rerun_fits", "divergences"), total["counts"], strict=True))
    found |= {"max_rhat": worst[0], "min_ess": 1 / worst[1], "mean_ess": means[0]}
    for i, quantity in enumerate(QUANTITIES):
        found[f"max_{quantity}_gap_in_sd"] = worst[2 + i]
        found[f"max_{quantity}_gap_in_mcse"] = worst[2 + len(QUANTITIES) + i]
        found[f"rms_{quantity}_gap_in_mcse"] = np.sqrt(means[1 + i])
    return found
