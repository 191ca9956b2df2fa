"""How often a fit's verdicts raise a false alarm when the model is right.

    python benchmarks/findings.py [conflict] [scatter] [mcmc] [--runs 400]

θ is drawn from the prior and the data from the likelihood. For MCMC's verdict the draws come
from the exact posterior, so the rule is measured apart from any sampler.
"""

import argparse
import json

import numpy as np
import pandas as pd

from conjugacy import BetaBernoulli, GammaPoisson, NormalNormal, fit
from conjugacy.fitting.conflict import check_prior
from conjugacy.fitting.report.findings import findings
from conjugacy.sampling import agreement
from conjugacy.sampling.diagnostics import moments_converged, summarise
from conjugacy_models.likelihood import Data
from conjugacy_models.model import Model

BETA = BetaBernoulli(alpha=6, beta=14)
GAMMA = GammaPoisson(shape=3, rate=2)
NORMAL = NormalNormal(prior_mean=0, prior_sd=0.5, noise_sd=1)
COLUMNS = {
    "beta-bernoulli": {"successes": "y", "trials": "n"},
    "gamma-poisson": {"events": "y", "exposure": "n"},
    "normal-normal": {"column": "y"},
}
FITS_AT_ONCE = 500


def show(check: str, case: str, alarms: int, runs: int) -> None:
    print(f"{check:<14} {case:<58} {alarms:>4} of {runs:,}", flush=True)


def conflict(runs: int, rng: np.random.Generator) -> None:
    """A mixture's data come from its informative part, whose collapse would be a false alarm."""
    cases = [(BETA, BETA), (GAMMA, GAMMA), (NORMAL, NORMAL), (BETA.robustify(0.2), BETA)]
    for model, truth in cases:
        for groups in (1, 30):
            alarms = 0
            for _ in range(runs):
                n = rng.integers(5, 200, groups).astype(float)
                statistic = model.likelihood.simulate(rng, n, truth.prior.rvs(groups, rng))
                found = check_prior(model, Data(n, statistic), list(map(str, range(groups))))
                checks = [found[name] for name in ("worst", "together", "weights") if name in found]
                alarms += any(check["conflict"] for check in checks)
            show("conflict", f"{model.prior_name}, {groups} groups", alarms, runs)


def scatter(runs: int, rng: np.random.Generator) -> None:
    def fitted(model: Model, theta: float, n: np.ndarray, groups: int):
        y = model.likelihood.simulate(rng, n, np.full(n.size, theta))
        frame = pd.DataFrame({"y": y, "n": n, "group": np.arange(n.size) % groups})
        return fit(frame, model, **COLUMNS[model.family], by="group", exact_only=True)

    cases = {
        "4 rows of 1,000 trials": (BETA, 0.1, np.full(4, 1000), 1),
        "50 counts with mean 0.1": (GAMMA, 0.1, np.ones(50), 1),
        "100 unequal exposures, 12 events": (GAMMA, 0.12, np.geomspace(0.01, 6.5, 100), 1),
        "5 groups of 8 counts with mean 3": (GAMMA, 3.0, np.ones(40), 5),
    }
    for name, case in cases.items():
        notes = (json.loads(fitted(*case).notes)["scatter"] for _ in range(runs))
        show("scatter", name, sum(bool(found and found["excess"]) for found in notes), runs)
    texts = (" ".join(findings(fitted(NORMAL, 0.0, np.ones(20), 1))) for _ in range(runs))
    show("noise sd", "20 measurements", sum("does NOT fit" in text for text in texts), runs)


def mcmc(runs: int, rng: np.random.Generator) -> None:
    """Seventy-five fits for each run, of 4 chains of 1,000 draws."""
    skewed = BetaBernoulli(alpha=0.1, beta=1)
    for model in (NORMAL, skewed, BetaBernoulli(alpha=300, beta=700).robustify(0.2)):
        disagreements = failures = fits = 0
        while fits < 75 * runs:
            n = np.full(FITS_AT_ONCE, 20.0)
            statistic = model.likelihood.simulate(rng, n, model.prior.rvs(n.size, rng))
            data = Data(n, statistic)
            found = summarise(exact_draws(model, data, rng), 0.95)
            scores = agreement.gaps_in_mcse(found, model.update(data), 0.95)
            shares = agreement.share_of_limit(scores, agreement.limit_for(1)).max(axis=0)
            disagreements += np.sum((shares > 1) & moments_converged(found))
            failures += np.sum(agreement.missed_a_mode(scores) & moments_converged(found))
            fits += n.size
        show("MCMC disagrees", model.prior_name, disagreements, fits)
        show("missed mode", model.prior_name, failures, fits)


def exact_draws(model: Model, data: Data, rng: np.random.Generator) -> np.ndarray:
    shape = (4, 1000, data.n.size)
    posterior = model.update(data)
    if model.unimodal:
        return np.moveaxis(posterior.rvs(shape, rng), -1, 0)
    first, second = (part.update(data).rvs(shape, rng) for part in model.components)
    return np.moveaxis(np.where(rng.random(shape) < posterior.weights[:, 0], first, second), -1, 0)


if __name__ == "__main__":
    checks = {"conflict": conflict, "scatter": scatter, "mcmc": mcmc}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", choices=list(checks))
    parser.add_argument("--runs", type=int, default=400)
    arguments = parser.parse_args()
    for name in arguments.checks or checks:
        checks[name](arguments.runs, np.random.default_rng(1))
