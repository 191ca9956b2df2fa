"""What an MCMC estimate of the posterior mean adds to the risk, as the draws get fewer."""

import numpy as np

from conjugacy import BetaBernoulli, NormalNormal, Study, plots, sample_posterior

study = Study("What does Monte Carlo error add to the risk?")
MODELS = {"Normal–Normal": NormalNormal(prior_mean=0, prior_sd=0.5, noise_sd=1), "Beta–Bernoulli": BetaBernoulli(alpha=4, beta=8)}
N, SIZE, rng = 10, 500 if study.quick else 5000, np.random.default_rng(study.seed)
LENGTHS = np.array([1, 3, 10, 30, 100, 300, 1000])  # draws from each of 4 chains
panels = []

study.answer(
    "The posterior variance divided by the effective number of draws. Under the prior, that raises the risk by the fraction 1/ESS."
)
for name, model in MODELS.items():
    theta = model.prior.rvs(SIZE, rng)
    data = model.simulate(n=N, theta=theta, seed=rng)
    exact, risk = model.posterior(**data), float(model.risk("posterior_mean", n=N).mse)
    draws = sample_posterior(model, **data, seed=study.seed)["posterior"]["theta"].values
    # The theory uses only each fit's autocorrelations, which die out within a few lags.
    scores = (draws - exact.mean()) / exact.std()
    lags = np.arange(1, 6)
    rho = np.array([np.mean(scores[:, lag:] * scores[:, :-lag] * exact.var()) for lag in lags]) / exact.var().mean()
    ess = 4 * LENGTHS / (1 + 2 * np.maximum(1 - lags / LENGTHS[:, None], 0) @ rho)
    estimates = np.array([draws[:, :length].mean(axis=(0, 1)) for length in LENGTHS])
    added = (estimates - exact.mean()) ** 2 / risk
    study.claim(f"{name}: MCMC adds (posterior variance)/ESS to the risk.", 1 / ess, added, by="MCMC")
    study.claim(f"{name}: so the risk is the exact Bayes risk times 1 + 1/ESS.", risk * (1 + 1 / ess), (estimates - theta) ** 2, by="MCMC")
    study.answer(f"{name}: 4 draws add {added[0].mean():.0%}, 40 add {added[2].mean():.1%}, and 4,000 add {added[-1].mean():.3%}.")
    layers = [
        plots.Line("theory: 1/ESS", 4 * LENGTHS, 1 / ess),
        plots.Points("theory: 1/ESS", 4 * LENGTHS, added.mean(axis=1), added.std(axis=1) / SIZE**0.5, "mcmc"),
    ]
    panels.append(plots.Panel(name, "draws in all", "added risk, as a fraction", layers, "xy"))

study.section(
    "Fewer draws, more risk",
    f"Each point averages {SIZE:,} data sets of {N} observations, fitted on the PyMC model.",
    r"\mathrm{risk}_{\mathrm{MCMC}} = \mathrm{risk}_{\mathrm{exact}} + \mathrm{E}\left[\mathrm{Var}(\theta \mid x)\,/\,\mathrm{ESS}\right]",
)
study.figure(panels, "The risk that MCMC adds, against the number of draws, beside the theory.")
strong = MODELS["Normal–Normal"].with_strength(99 * N)
share = strong.posterior(n=N, mean=0).var() / 1300 / float(strong.risk("posterior_mean", n=N, theta=0).variance)
study.section(
    "Where it shows",
    f"A strong prior leaves the estimator little variance at a fixed θ. At λ = 0.99 and an ESS of 1,300, Monte Carlo error adds {share:.0%} to it.",
)
study.write()
