"""The posterior mean's weight on the prior mean, over sample size and prior strength."""

import numpy as np

from conjugacy import BetaBernoulli, NormalNormal, Study, plots, sample_posterior, sweep

study = Study("How far does the prior pull the estimate?")
NORMAL, BETA = (NormalNormal(prior_mean=0.2, prior_sd=0.25, noise_sd=0.5), BetaBernoulli(alpha=0.8, beta=3.2))
MLE, N = 0.7, 10

study.answer(
    "By the share λ = m / (m + n) of the way from the MLE to the prior mean, in both models. The strength m is the number of observations that the prior is worth."
)
study.answer(
    f"With n = {N}, a prior worth 4 observations has λ = {BETA.shrinkage(N):.2f}. The pull vanishes as n grows or m falls to 0, and is total as m grows."
)
study.section("Shrinkage", formula=r"\mathrm{posterior\ mean} = (1-\lambda)\,\mathrm{MLE} + \lambda\,\mu, \qquad \lambda = \frac{m}{m+n}")
grid = sweep(NORMAL, n=[1, 2, 5, 10, 20, 50, 100, 200, 500, 1000], strength=np.logspace(0, 3, 31), theta=0, replications=0)
study.figure(plots.plot_shrinkage(grid), "Shrinkage falls with the sample size and rises with the prior's strength.")

study.section(
    "The three limits", f"The MLE is {MLE} and the prior mean is 0.2. The flat Beta(1, 1) has m = 2, so it does not give the MLE."
)
sizes, strengths = np.array([10, 30, 100, 300, 1000, 10_000]), np.logspace(-3, 4, 8)
panels = {"n": [], "m": []}
for name, model, data in (
    ("Normal–Normal", NORMAL, lambda n: {"n": n, "mean": MLE}),
    ("Beta–Bernoulli", BETA, lambda n: {"n": n, "successes": round(MLE * n)}),
):
    for axis, values, cases in (
        ("n", sizes, [(model, n) for n in sizes]),
        ("m", strengths, [(model.with_strength(m), N) for m in strengths]),
    ):
        formula = np.array([MLE + prior.shrinkage(n) * (0.2 - MLE) for prior, n in cases])
        fits = [sample_posterior(prior, **data(n), seed=study.seed + i)["fits"] for i, (prior, n) in enumerate(cases)]
        mean, mcse = np.array([(fit["mean"], fit["mcse_mean"]) for fit in fits]).T
        limits = np.allclose(formula[-1], MLE, atol=1e-3) if axis == "n" else np.allclose(formula[[0, -1]], [MLE, 0.2], atol=1e-3)
        tends = "to the MLE as n grows" if axis == "n" else "to the MLE as m → 0 and to the prior mean as m → ∞"
        study.claim(
            f"{name}: the posterior mean lies between the MLE and the prior mean, and tends {tends}.",
            formula,
            mean,
            mcse,
            by="MCMC",
            holds=limits and np.all((formula > 0.2) & (formula < MLE)),
        )
        layers = [
            plots.Level(0.2),
            plots.Line("mle", values, 0 * values + MLE),
            plots.Line("posterior_mean", values, formula),
            plots.Points("posterior_mean", values, mean, mcse, "mcmc"),
        ]
        panels[axis].append(plots.Panel(name, "sample size n" if axis == "n" else "prior strength m", "estimate", layers, "x"))
study.figure(
    plots.panels([*panels["n"], *panels["m"]]), "The posterior mean moves between the MLE and the prior mean (grey) as n or m changes."
)
flat = sample_posterior(BetaBernoulli(alpha=1, beta=1), n=N, successes=7, seed=study.seed)["fits"]
study.claim("The flat prior gives (k + 1)/(n + 2), not the MLE.", 8 / (N + 2), flat["mean"], flat["mcse_mean"], by="MCMC")
study.write()
