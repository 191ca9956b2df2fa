"""Conjugate, robust-mixture and heavy-tailed priors, as the truth moves away from them."""

import numpy as np
import pymc as pm

from conjugacy import BetaBernoulli, CustomPrior, NormalNormal, Study, plots, summary_table, sweep

study = Study("Which prior survives being wrong?")
NORMAL, BETA, N = (NormalNormal(prior_mean=0, prior_sd=0.2, noise_sd=1), BetaBernoulli(alpha=15, beta=10), 20)
CASES = {  # a conjugate prior, a heavy-tailed one of like width, and true values of θ
    "Normal–Normal": (NORMAL, lambda: pm.StudentT("theta", nu=3, mu=0, sigma=0.17), np.linspace(-2, 0, 11)),
    "Beta–Bernoulli": (BETA, lambda: pm.Truncated("theta", pm.StudentT.dist(nu=3, mu=0.6, sigma=0.08), 0, 1), np.linspace(0.1, 0.6, 11)),
}

study.answer(
    "A conjugate prior's bias grows without limit as the truth moves away. A vague component or a heavy tail lets the data overrule the prior, at a small cost when it is right."
)
for name, (model, heavy, thetas) in CASES.items():
    priors = {"conjugate": model, "robust mixture": model.robustify(weight=0.2), "heavy-tailed": CustomPrior(build=heavy, likelihood=model)}
    result = sweep(priors, n=N, theta=thetas, replications=128 if study.quick else 500, seed=study.seed)
    rows = summary_table(result).query("estimator == 'posterior_mean' and protocol == 'fixed'")
    exact = rows.query("method == 'exact'").set_index(["prior", "theta", "measure"])["value"]
    for label in priors:
        found = rows.query("prior == @label and method != 'exact' and measure in ['bias', 'mse']")
        study.claim(
            f"{name}, {label}: simulation and MCMC give the exact bias and MSE.",
            found.join(exact.rename("exact"), on=exact.index.names)["exact"],
            found,
        )

    labels = {"bias": "bias", "mse": "risk (MSE)", "coverage": "coverage of the 95% interval"}
    panels = [
        plots.Panel("", "true θ", text, plots.layers(rows.query("measure == @measure and method != 'simulated'"), "theta", "prior"))
        for measure, text in labels.items()
    ]
    nulls = np.linspace(thetas[0], thetas[-1], 81)
    false_successes = [
        plots.Line(label, nulls, [prior.power(n=N, theta=null, null=null) for null in nulls]) for label, prior in priors.items()
    ]
    panels.append(plots.Panel("", "true θ, which is also the null θ₀", "type I error", [plots.Level(0.025), *false_successes]))
    study.section(
        name,
        f"n = {N}. The conjugate prior is {model.prior_name}; the mixture gives a vague prior a weight of 0.2; the heavy tail is a Student t with 3 degrees of freedom, whose reference values come from quadrature. The type I error is that of declaring success when P(θ > θ₀ | data) > 0.975.",
    )
    study.figure(panels, f"{name}: bias, risk, coverage and type I error of three priors. The prior is right at the right-hand edge.")
    far, near = (", ".join(f"{label} {exact[label, theta, 'mse']:.3g}" for label in priors) for theta in thetas[[0, -1]])
    study.answer(f"{name}: the MSE at θ = {thetas[0]:g} is {far}. Where the prior is right it is {near}.")
study.write()
