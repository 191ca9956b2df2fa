"""Prior, likelihood and posterior as observations arrive, exactly and by MCMC."""

import numpy as np
from scipy import stats

from conjugacy import BetaBernoulli, NormalNormal, Study, plots, sample_posterior

study = Study("How does the posterior change as data accumulate?")
rng, SIZES = np.random.default_rng(study.seed), [2, 10, 100]
CASES = {  # model, data, range of θ, density of one observation, formula
    "Normal–Normal": (
        NormalNormal(prior_mean=0, prior_sd=0.5, noise_sd=1),
        rng.normal(1, 1, 100),
        (-1.5, 2.5),
        stats.norm.logpdf,
        r"\theta \mid x \sim \mathrm{N}\left((1-\lambda)\bar{x} + \lambda\mu,\ \sigma^2/(n+m)\right)",
    ),
    "Beta–Bernoulli": (
        BetaBernoulli(alpha=3, beta=7),
        rng.binomial(1, 0.6, 100),
        (0.001, 0.999),
        stats.bernoulli.logpmf,
        r"\theta \mid x \sim \mathrm{Beta}(\alpha + k,\ \beta + n - k)",
    ),
}

study.answer("The posterior starts at the prior, moves towards the likelihood, and narrows.")
for name, (model, x, span, log_density, formula) in CASES.items():
    theta, panels, found = np.linspace(*span, 400), [], []
    for n in SIZES:
        exact, mcmc = model.posterior(x[:n]), sample_posterior(model, x[:n], seed=study.seed + n)
        likelihood = np.exp(log_density(x[:n, None], theta).sum(axis=0))
        others = [
            plots.Line("prior", theta, model.prior.pdf(theta)),
            plots.Line("likelihood, scaled", theta, likelihood / np.trapezoid(likelihood, theta)),
        ]
        panels.append(plots.posterior_panel(f"n = {n}", theta, exact.pdf(theta), mcmc["posterior"]["theta"].values, others))
        fit = mcmc["fits"]
        found += [(exact.mean(), fit["mean"], fit["mcse_mean"]), (exact.std(), fit["sd"], fit["mcse_sd"])]
    study.answer(
        f"{name}: after {n} observations the mean has gone from {model.prior.mean():.2f} to {exact.mean():.2f}, and the sd from {model.prior.std():.2f} to {exact.std():.3f}."
    )
    study.section(name, f"The prior is {model.prior_name}, worth m = {model.strength:g} observations.", formula)
    study.figure(panels, f"{name}: prior, likelihood and exact posterior, over a histogram of MCMC draws.", columns=3)
    study.claim(f"{name}: MCMC on the PyMC model gives the closed form's mean and sd.", *np.array(found).T, by="MCMC")

surprised = BetaBernoulli(alpha=1, beta=10)
before, after, fit = (surprised.prior.std(), surprised.posterior([1]).std(), sample_posterior(surprised, [1], seed=study.seed)["fits"])
study.section(
    "It does not always narrow", f"For Normal data it does. But one success raises the sd of Beta(1, 10) from {before:.3f} to {after:.3f}."
)
study.claim("A Beta's variance can rise with data.", after, fit["sd"], fit["mcse_sd"], by="MCMC", holds=after > before)
study.write()
