"""What does Monte Carlo error add to the risk?

MCMC gives draws from the posterior, and their mean only approximates the posterior mean. We fit
many simulated data sets, keep fewer and fewer of each fit's draws, and measure how much the mean
squared error grows.
"""

import numpy as np
from scipy import stats

from conjugacy import BetaBernoulli, NormalNormal, Study, plots, sample_posterior

# Settings. Change any of them, and the report follows.
NORMAL = NormalNormal(prior_mean=0, prior_sd=0.5, noise_sd=1)
BETA = BetaBernoulli(alpha=4, beta=8)
N = 10
CHAINS = 4
LENGTHS = [1, 3, 10, 30, 100, 300, 1000]  # how many draws we keep from each chain
LAGS = 5  # draws further apart than this are taken to be uncorrelated
REPLICATIONS = 5000
QUICK_REPLICATIONS = 500
STRONG_SHRINKAGE = 0.99  # λ in the last section's example
EXAMPLE_ESS = 1300  # and its effective number of draws

MODELS = {"Normal–Normal": NORMAL, "Beta–Bernoulli": BETA}
TOTAL_DRAWS = CHAINS * np.array(LENGTHS)


def autocorrelations(draws, posterior):
    """The correlation of draws 1, 2, … steps apart. `draws` has the axes chain, draw and fit."""
    deviations = draws - posterior.mean()
    covariances = [
        np.mean(deviations[:, lag:] * deviations[:, :-lag]) for lag in range(1, LAGS + 1)
    ]
    return np.array(covariances) / posterior.var().mean()


def effective_draws(length, correlations):
    """How many independent draws the chains are worth, if each is this long."""
    lags = np.arange(1, LAGS + 1)
    share_of_pairs = np.maximum(1 - lags / length, 0)  # a short chain has few distant pairs
    return CHAINS * length / (1 + 2 * np.sum(share_of_pairs * correlations))


def measure_added_risk(study, name, model, replications, rng):
    """Return the ESS at each length, and the risk added in each data set, as a fraction."""
    theta = model.prior.rvs(replications, rng)
    data = model.simulate(n=N, theta=theta, seed=rng)
    posterior = model.posterior(**data)
    exact_risk = model.risk("posterior_mean", n=N).mse.item()

    run_length = max(*LENGTHS, 1000)  # long enough to show that the chains have converged
    mcmc = sample_posterior(model, **data, chains=CHAINS, draws=run_length, seed=study.seed)
    draws = mcmc["posterior"]["theta"].values
    correlations = autocorrelations(draws, posterior)
    ess = np.array([effective_draws(length, correlations) for length in LENGTHS])

    # A row for each length, and a column for each data set.
    estimates = np.array([draws[:, :length].mean(axis=(0, 1)) for length in LENGTHS])
    added = (estimates - posterior.mean()) ** 2 / exact_risk
    statement = f"{name}: MCMC adds (posterior variance)/ESS to the risk."
    study.claim(statement, 1 / ess, added, by="MCMC")
    statement = f"{name}: so the risk is the exact Bayes risk times 1 + 1/ESS."
    study.claim(statement, exact_risk * (1 + 1 / ess), (estimates - theta) ** 2, by="MCMC")
    return ess, added


def added_risk_panel(name, ess, added):
    label = "theory: 1/ESS"
    layers = [
        plots.Line(label, TOTAL_DRAWS, 1 / ess),
        plots.Points(label, TOTAL_DRAWS, added.mean(axis=1), stats.sem(added, axis=1), "mcmc"),
    ]
    return plots.Panel(name, "draws in all", "added risk, as a fraction", layers, log="xy")


def describe_added_risk(name, added):
    """Quote the shortest run, the longest, and one in between."""
    last = len(LENGTHS) - 1
    quoted = sorted({0, last // 3, last})
    parts = [f"{TOTAL_DRAWS[i]:,} draws add {100 * added[i].mean():.2g}%" for i in quoted]
    return f"{name}: {'; '.join(parts)}."


def show_strong_prior(study):
    strength = N * STRONG_SHRINKAGE / (1 - STRONG_SHRINKAGE)
    strong = NORMAL.with_strength(strength)
    # For Normal data, neither variance depends on the data or on θ.
    monte_carlo_variance = strong.posterior(n=N, mean=0).var() / EXAMPLE_ESS
    estimator_variance = strong.risk("posterior_mean", n=N, theta=0).variance.item()
    study.section(
        "Where it shows",
        "The stronger the prior, the less variance the estimator has at a fixed θ. For Normal data "
        f"at λ = {STRONG_SHRINKAGE:g} and an ESS of {EXAMPLE_ESS:,}, Monte Carlo error adds "
        f"{monte_carlo_variance / estimator_variance:.0%} to that variance.",
    )


def main():
    study = Study("What does Monte Carlo error add to the risk?")
    replications = QUICK_REPLICATIONS if study.quick else REPLICATIONS
    for name, model in MODELS.items():
        study.setting(name, model)
    study.setting("Sample size n", N)
    study.setting("Chains", CHAINS)
    study.setting("Draws kept from each chain", LENGTHS)
    study.symbols("θ", "x", "λ", "m", "Bayes risk", "MCMC", "ESS", "MCSE")
    study.symbols(E="a mean over data sets", Var="a variance")

    study.answer(
        "It adds the posterior variance divided by the effective number of draws, the ESS. With θ "
        "drawn from the prior, that raises the risk by the fraction 1/ESS."
    )
    rng = np.random.default_rng(study.seed)
    panels = []
    for name, model in MODELS.items():
        ess, added = measure_added_risk(study, name, model, replications, rng)
        panels.append(added_risk_panel(name, ess, added))
        study.answer(describe_added_risk(name, added))

    study.section(
        "Fewer draws, more risk",
        f"Each point averages {replications:,} data sets of {N} observations, fitted on the PyMC "
        "model.",
        r"\mathrm{risk}_{\mathrm{MCMC}} = \mathrm{risk}_{\mathrm{exact}} + "
        r"\mathrm{E}\left[\mathrm{Var}(\theta \mid x)\,/\,\mathrm{ESS}\right]",
    )
    study.figure(panels, "The risk that MCMC adds, against the number of draws, beside the theory.")
    show_strong_prior(study)
    study.write()


if __name__ == "__main__":
    main()
