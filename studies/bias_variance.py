"""Bias, variance and MSE of four estimators, and what the textbook formulas for the MAP miss."""

from conjugacy import BetaBernoulli, NormalNormal, Study, plots, summary_table, sweep

study = Study("What does a prior trade for what?")
MODELS = {
    "Normal–Normal": NormalNormal(prior_mean=0.3, prior_sd=0.2, noise_sd=0.5),
    "Beta–Bernoulli": BetaBernoulli(alpha=2, beta=5),
    "Jeffreys": BetaBernoulli(alpha=0.5, beta=0.5),
}
result = sweep(MODELS, n=[5, 10, 30, 100], theta=[0.05, 0.6], replications=500 if study.quick else 3000, seed=study.seed)
table = summary_table(result)
exact = table.query("method == 'exact'").pivot(index=["prior", "estimator", "n", "theta"], columns="measure", values="value")
rows = table.query("method == 'simulated'").join(exact.add_prefix("exact_"), on=["prior", "estimator", "n", "theta"])


def claim(statement, prior, where, formula, holds="n > 0"):
    chosen = rows.query(f"prior == @prior and {where}")
    study.claim(f"{prior}: {statement}", chosen.eval(formula), chosen, holds=chosen.eval(holds))


MEAN, MAP, FIXED, PULL = ("estimator == 'posterior_mean'", "estimator == 'map'", "protocol == 'fixed'", "strength / (strength + n)")
for name, noise in (("Normal–Normal", "0.25 / n"), ("Beta–Bernoulli", "theta * (1 - theta) / n")):
    claim("the MLE is unbiased under both protocols.", name, "estimator == 'mle' and measure == 'bias'", "0 * n")
    claim(
        "at fixed θ the posterior mean has bias λ(μ − θ).",
        name,
        f"{MEAN} and {FIXED} and measure == 'bias'",
        f"{PULL} * (prior_mean - theta)",
    )
    claim("under the prior it is unbiased.", name, f"{MEAN} and protocol == 'prior' and measure == 'bias'", "0 * n")
    claim(
        "at fixed θ its variance, taken about its own mean, is (1 − λ)² times the MLE's.",
        name,
        f"{MEAN} and {FIXED} and measure == 'variance'",
        f"(1 - {PULL}) ** 2 * {noise}",
    )
    claim(
        "E[(estimate − θ)²] is not the variance but the MSE, bias² + variance, for every estimator.",
        name,
        "measure == 'mse'",
        "exact_bias ** 2 + exact_variance",
    )
    study.section(name, f"The prior is {MODELS[name].prior_name}.", r"\mathrm{MSE} = \mathrm{bias}^2 + \mathrm{variance}")
    for measure in ("bias", "variance", "mse"):
        study.figure(
            plots.plot_measure(result, measure, model=MODELS[name].family, prior=name),
            f"{name}: {measure.replace('mse', 'MSE')} against n, at two fixed θ and with θ drawn from the prior.",
        )

claim("the MLE's variance depends on θ.", "Beta–Bernoulli", f"estimator == 'mle' and {FIXED} and measure == 'variance'", noise)
claim(
    "the MAP is pulled to the prior mode, 0.2, not the prior mean, by a share that fades with n.",
    "Beta–Bernoulli",
    f"{MAP} and {FIXED} and measure == 'bias'",
    "5 / (n + 5) * (0.2 - theta)",
)
claim(
    "the MAP's variance is nθ(1 − θ)/(n + m − 2)², below both the MLE's and the first-order θ(1 − θ)/(n + m − 2).",
    "Beta–Bernoulli",
    f"{MAP} and {FIXED} and measure == 'variance'",
    f"{noise} * (n / (n + 5)) ** 2",
    "exact_variance < theta * (1 - theta) / (n + 5)",
)
claim(
    "the MAP stops at 0, so its bias is less than the formula's (θ − ½)/(n − 1).",
    "Jeffreys",
    f"{MAP} and theta == 0.05 and measure == 'bias'",
    "exact_bias",
    "exact_bias > (theta - 0.5) / (n - 1)",
)
for name in ("Jeffreys",):
    claim(
        "with m < 2 the MAP can lose to the MLE on both bias and variance.",
        name,
        f"{MAP} and theta == 0.6 and n >= 10 and measure == 'variance'",
        "exact_variance",
        f"(exact_variance > {noise}) & (exact_bias > 0)",
    )
study.section(
    "The MAP at the boundary",
    "Where a posterior shape is at most 1, the MAP is 0 or 1 and the usual formula fails. With no data, a flat or U-shaped prior has no single mode.",
    r"\mathrm{MAP} = \frac{k+\alpha-1}{n+m-2} \quad \mathrm{only\ if}\ \alpha+k>1\ \mathrm{and}\ \beta+n-k>1",
)
study.figure(
    plots.plot_measure(result, "bias", model="beta-bernoulli", prior="Jeffreys"),
    "Under Jeffreys' prior the MAP is pushed away from ½, while the posterior mean is pulled towards it.",
)
mean, mle = (exact.loc["Beta–Bernoulli", name, 10, 0.6] for name in ("posterior_mean", "mle"))
study.answer(
    f"It accepts bias to cut variance. With Beta(2, 5), n = 10 and θ = 0.6, the posterior mean has bias {mean['bias']:.3f} and {mean['variance'] / mle['variance']:.0%} of the MLE's variance, for an MSE of {mean['mse']:.4f} against {mle['mse']:.4f}."
)
study.answer(
    f"The MAP makes that trade only when the prior is worth more than 2 observations. Under Jeffreys' prior at n = 10 and θ = 0.05 its bias is {exact.loc[('Jeffreys', 'map', 10, 0.05), 'bias']:.4f}, where the textbook formula gives −0.05."
)
study.write()
