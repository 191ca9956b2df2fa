"""Bias, variance and MSE of four estimators, and what the textbook formulas for the MAP miss."""

from conjugacy import BetaBernoulli, NormalNormal, Study, plots, summary_table, sweep

study = Study("What does a prior gain, and at what price?")
MODELS = {"Normal": NormalNormal.from_strength(0.3, 6, noise_sd=0.5), "Beta": BetaBernoulli(alpha=2, beta=5)}
MODELS["Jeffreys"] = BetaBernoulli(alpha=0.5, beta=0.5)
result = sweep(MODELS, n=[5, 10, 30, 100], theta=[0.05, 0.6], replications=500 if study.quick else 3000, seed=study.seed)
table, CELL = summary_table(result), ["prior", "estimator", "n", "theta"]
exact = table.query("method == 'exact'").pivot(index=CELL, columns="measure", values="value")
rows = table.query("method == 'simulated'").join(exact, on=CELL).eval("shrink = strength / (strength + n)")
rows["v"] = (rows["theta"] * (1 - rows["theta"])).where(rows["prior"] != "Normal", 0.5**2) / rows["n"]  # the MLE's variance


def claim(priors, which, measure, formula, statement, holds="n > 0"):
    for prior in priors.split():
        chosen = rows.query(f"prior == @prior and measure == @measure and {which}")
        study.claim(f"{prior}: {statement}.", chosen.eval(formula), chosen, holds=chosen.eval(holds))


MLE, MEAN, MAP = (f"estimator == '{name}' and protocol == 'fixed'" for name in ("mle", "posterior_mean", "map"))
claim("Normal Beta", "estimator == 'mle'", "bias", "0 * n", "the MLE is unbiased under both protocols")
claim("Normal Beta", MEAN, "bias", "shrink * (prior_mean - theta)", "at fixed θ the posterior mean has bias λ(μ − θ)")
claim("Normal Beta", "estimator == 'posterior_mean' and protocol == 'prior'", "bias", "0 * n", "under the prior it is unbiased")
claim("Normal Beta", MEAN, "variance", "(1 - shrink) ** 2 * v", "at fixed θ its variance is (1 − λ)² times the MLE's")
claim("Normal Beta", "n > 0", "mse", "bias ** 2 + variance", "for every estimator, E[error²] is not the variance but bias² + variance")
claim("Beta", MLE, "variance", "v", "the MLE's variance, θ(1 − θ)/n, depends on θ")
claim("Beta", MAP, "bias", "5 / (n + 5) * (0.2 - theta)", "the MAP is pulled to the prior mode, not its mean, and less as n grows")
claim(
    "Beta",
    MAP,
    "variance",
    "v * (n / (n + 5)) ** 2",
    "its variance is below the MLE's and below the first-order θ(1 − θ)/(n + m − 2)",
    "variance < v * n / (n + 5)",
)
claim(
    "Jeffreys",
    f"{MAP} and theta == 0.05",
    "bias",
    "bias",
    "the MAP stops at 0, so the formula overstates its bias",
    "bias > (theta - 0.5) / (n - 1)",
)
claim(
    "Jeffreys",
    f"{MAP} and theta == 0.6",
    "variance",
    "variance",
    "with m < 2 the MAP can lose on both bias and variance",
    "variance > v and bias > 0",
)

thetas = [i / 100 for i in range(101)]
risks = {name: MODELS[name].risk("posterior_mean", n=10, theta=thetas) for name in ("Normal", "Beta")}
parts = {
    name: {"MSE": r.mse, "bias²": r.bias**2, "variance": r.variance, "mle": MODELS[name].risk("mle", n=10, theta=thetas).mse}
    for name, r in risks.items()
}
panels = [plots.Panel(name, "true θ", "squared error", [plots.Line(k, thetas, y) for k, y in each.items()]) for name, each in parts.items()]
study.section("The trade", "Variance is taken about the estimator's own mean.", r"\mathrm{MSE} = \mathrm{bias}^2 + \mathrm{variance}")
study.figure(panels, "The posterior mean's MSE and its two parts at n = 10, beside the MLE's MSE.")
for name, measures in (("Normal", "bias variance mse"), ("Beta", "bias variance mse"), ("Jeffreys", "bias variance")):
    study.section(f"{name} prior: {MODELS[name].prior_name}")
    for measure in measures.split():
        figure = plots.plot_measure(result, measure, model=MODELS[name].family, prior=name)
        study.figure(figure, f"Each estimator's {measure.replace('mse', 'MSE')} against n, at two fixed θ and with θ drawn.")
study.section(
    "The MAP at the boundary",
    "Where a posterior shape is at most 1, the MAP is 0 or 1 and the usual formula fails. With no data, a flat or U-shaped prior has no single mode.",
    r"\mathrm{MAP} = \frac{k+\alpha-1}{n+m-2} \quad \mathrm{only\ if}\ \alpha+k>1\ \mathrm{and}\ \beta+n-k>1",
)

near, far = ((parts["Beta"]["MSE"] / parts["Beta"]["mle"]).sel(theta=theta).item() for theta in (0.3, 0.8))
study.answer("It cuts the variance, at the price of a bias that grows with the distance between the prior mean and θ.")
study.answer(f"With Beta(2, 5) and n = 10, the posterior mean's MSE is {near:.2f} times the MLE's at θ = 0.3, and {far:.1f} times at 0.8.")
study.answer(
    f"The MAP makes that trade only if the prior is worth more than 2 observations. Under Jeffreys' prior, at n = 10 and θ = 0.05, its bias is {exact.loc[('Jeffreys', 'map', 10, 0.05), 'bias']:.4f}; the textbook formula gives -0.05."
)
study.write()
