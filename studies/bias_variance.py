"""What does a prior gain, and at what price?

An estimator's mean squared error has two parts: its bias, squared, and its variance. A prior lowers
the variance and adds bias. We write down the formula for each part, and check it against a sweep,
which simulates many data sets for each prior, sample size and true θ.
"""

import numpy as np

from conjugacy import BetaBernoulli, NormalNormal, Study, plots, summary_table, sweep

# Settings. Change any of them, and the report follows.
NORMAL = NormalNormal.from_strength(prior_mean=0.3, strength=6, noise_sd=0.5)
BETA = BetaBernoulli(alpha=2, beta=5)
SIZES = [5, 10, 30, 100]  # the sample sizes of the sweep, each at least 2
THETAS = [0.05, 0.6]  # its true values of θ
N = 10  # the sample size of the first figure and of the answer
QUOTED_THETAS = [0.3, 0.8]  # where the answer compares the posterior mean with the MLE
REPLICATIONS = 3000
QUICK_REPLICATIONS = 1000

JEFFREYS = BetaBernoulli(alpha=0.5, beta=0.5)
MODELS = {"Normal": NORMAL, "Beta": BETA, "Jeffreys": JEFFREYS}
MEASURE_NAMES = {"bias": "bias", "variance": "variance", "mse": "MSE"}


def simulated_rows(result):
    """The sweep's simulated figures, each beside its cell's exact bias and exact variance."""
    table = summary_table(result)
    cell = ["prior", "estimator", "n", "theta"]
    exact = table[table["method"] == "exact"].pivot(index=cell, columns="measure", values="value")
    simulated = table[table["method"] == "simulated"]
    return simulated.join(exact[["bias", "variance"]].add_prefix("exact_"), on=cell)


def select(rows, **wanted):
    """The rows that have these values, as in select(rows, measure="bias")."""
    for column, value in wanted.items():
        rows = rows[rows[column] == value]
    return rows


def mle_variance(model, rows):
    """The variance of one observation, over n."""
    if isinstance(model, NormalNormal):
        return model.noise_sd**2 / rows["n"]
    return rows["theta"] * (1 - rows["theta"]) / rows["n"]


def check_biases(study, name, rows):
    model = MODELS[name]
    rows = select(rows, prior=name, measure="bias")

    mle = select(rows, estimator="mle")
    study.claim(f"{name}: the MLE is unbiased, whether θ is fixed or drawn from the prior.", 0, mle)

    fixed = select(rows, estimator="posterior_mean", protocol="fixed")
    bias = model.shrinkage(fixed["n"]) * (model.prior.mean() - fixed["theta"])
    study.claim(f"{name}: at fixed θ the posterior mean has bias λ(μ − θ).", bias, fixed)

    drawn = select(rows, estimator="posterior_mean", protocol="prior")
    study.claim(f"{name}: with θ drawn from the prior, the posterior mean is unbiased.", 0, drawn)


def check_variance_and_mse(study, name, rows):
    model = MODELS[name]
    rows = select(rows, prior=name)

    fixed = select(rows, measure="variance", estimator="posterior_mean", protocol="fixed")
    variance = (1 - model.shrinkage(fixed["n"])) ** 2 * mle_variance(model, fixed)
    statement = f"{name}: at fixed θ the posterior mean's variance is (1 − λ)² times the MLE's."
    study.claim(statement, variance, fixed)

    every = select(rows, measure="mse")
    mse = every["exact_bias"] ** 2 + every["exact_variance"]
    study.claim(f"{name}: for every estimator, the MSE is bias² + variance.", mse, every)


def check_bernoulli_mle(study, rows):
    mle = select(rows, prior="Beta", measure="variance", estimator="mle", protocol="fixed")
    statement = "Beta: the MLE's variance, θ(1 − θ)/n, depends on θ."
    study.claim(statement, mle_variance(BETA, mle), mle)


def check_beta_map(study, rows):
    """The MAP is a weighted average too, but of the MLE and the prior's mode."""
    if min(BETA.alpha, BETA.beta) < 1 or BETA.strength <= 2:
        return  # such a prior has no single peak for the MAP to be pulled to
    rows = select(rows, prior="Beta", estimator="map", protocol="fixed")
    pull = BETA.strength - 2
    prior_mode = (BETA.alpha - 1) / pull

    biases = select(rows, measure="bias")
    bias = pull / (biases["n"] + pull) * (prior_mode - biases["theta"])
    statement = f"Beta: the MAP is pulled to the prior mode, {prior_mode:.3g}, and less as n grows."
    study.claim(statement, bias, biases)

    variances = select(rows, measure="variance")
    weight_on_data = variances["n"] / (variances["n"] + pull)
    variance = weight_on_data**2 * mle_variance(BETA, variances)
    first_order = weight_on_data * mle_variance(BETA, variances)
    study.claim(
        "Beta: the MAP's variance is below the MLE's, and below the first-order "
        "θ(1 − θ)/(n + m − 2).",
        variance,
        variances,
        holds=variances["exact_variance"] < first_order,
    )


def textbook_map_bias(model, n, theta):
    """The usual formula, which forgets that the MAP cannot leave the range from 0 to 1."""
    return (n * theta + model.alpha - 1) / (n + model.strength - 2) - theta


def check_jeffreys_map(study, rows):
    rows = select(rows, prior="Jeffreys", estimator="map", protocol="fixed")

    biases = select(rows, measure="bias", theta=min(THETAS))
    textbook = textbook_map_bias(JEFFREYS, biases["n"], biases["theta"])
    study.claim(
        "Jeffreys: the MAP stops at 0 and 1, so its bias is no larger than the formula's.",
        biases["exact_bias"],
        biases,
        holds=biases["exact_bias"].abs() <= textbook.abs() + 1e-12,
    )

    variances = select(rows, measure="variance", theta=max(THETAS))
    is_noisier = variances["exact_variance"] > mle_variance(JEFFREYS, variances) + 1e-12
    is_biased = variances["exact_bias"].abs() > 1e-12
    losses = variances[is_noisier & is_biased]
    if len(losses) > 0:
        sizes = ", ".join(f"{n:g}" for n in losses["n"])
        study.claim(
            f"Jeffreys: with m < 2 the MAP can lose to the MLE on both bias and variance, as at "
            f"θ = {max(THETAS):g} with n = {sizes}.",
            losses["exact_variance"],
            losses,
        )


def show_trade(study):
    study.section(
        "The trade",
        "The variance is taken about the estimator's own mean, and not about θ.",
        r"\mathrm{MSE} = \mathrm{bias}^2 + \mathrm{variance}",
    )
    theta = np.linspace(0, 1, 101)
    panels = []
    for name in ("Normal", "Beta"):
        risk = MODELS[name].risk("posterior_mean", n=N, theta=theta)
        lines = [
            plots.Line("MSE", theta, risk.mse),
            plots.Line("bias²", theta, risk.bias**2),
            plots.Line("variance", theta, risk.variance),
            plots.Line("mle", theta, MODELS[name].risk("mle", n=N, theta=theta).mse),
        ]
        panels.append(plots.Panel(name, "true θ", "squared error", lines))
    caption = f"The posterior mean's MSE and its two parts at n = {N}, beside the MLE's MSE."
    study.figure(panels, caption)


def show_measures(study, result, name, measures):
    study.section(f"{name} prior: {MODELS[name].prior_name}")
    for measure in measures:
        study.figure(
            plots.plot_measure(result, measure, prior=name),
            f"Each estimator's {MEASURE_NAMES[measure]}, at fixed θ and with θ drawn from the "
            "prior.",
        )


def explain_boundary(study):
    study.section(
        "The MAP at the boundary",
        "Where a parameter of the Beta posterior is at most 1, the MAP is 0 or 1 and the usual "
        "formula fails. With no data, a flat or U-shaped prior has no single mode.",
        r"\mathrm{MAP} = \frac{k+\alpha-1}{n+m-2} \quad "
        r"\mathrm{only\ if}\ \alpha+k>1\ \mathrm{and}\ \beta+n-k>1",
    )


def answer(study):
    study.answer(
        "It cuts the variance, at the price of a bias that grows with the distance between the "
        "prior mean and θ."
    )
    ratios = []
    for theta in QUOTED_THETAS:
        with_prior = BETA.risk("posterior_mean", n=N, theta=theta).mse.item()
        without = BETA.risk("mle", n=N, theta=theta).mse.item()
        ratios.append(f"{with_prior / without:.2f} times the MLE's at θ = {theta:g}")
    study.answer(
        f"With {BETA.prior_name} and n = {N}, the posterior mean's MSE is {', and '.join(ratios)}."
    )

    theta = min(THETAS)
    bias = JEFFREYS.risk("map", n=N, theta=theta).bias.item()
    study.answer(
        "The Bernoulli MAP is sure to make that trade only if the prior has a single peak, and so "
        f"is worth more than 2 observations. Under Jeffreys' prior, at n = {N} and θ = {theta:g}, "
        f"its bias is {bias:.4f}; the textbook formula gives "
        f"{textbook_map_bias(JEFFREYS, N, theta):.4f}."
    )


def main():
    study = Study("What does a prior gain, and at what price?")
    replications = QUICK_REPLICATIONS if study.quick else REPLICATIONS
    for name, model in MODELS.items():
        study.setting(f"{name} prior", model)
    study.setting("Sample sizes n", SIZES)
    study.setting("Fixed values of θ", THETAS)
    study.setting("Simulated data sets for each", replications)
    study.symbols("θ", "n", "k", "m", "λ", "MLE", "MAP", "bias", "MSE", "MCMC", "MCSE")

    result = sweep(
        MODELS,
        n=SIZES,
        theta=THETAS,
        replications=replications,
        seed=study.seed,
        exact_only=study.quick,  # a quick run simulates data, but fits none of it by MCMC
    )
    study.sweep_failures(result)

    rows = simulated_rows(result)
    for name in ("Normal", "Beta"):
        check_biases(study, name, rows)
        check_variance_and_mse(study, name, rows)
    check_bernoulli_mle(study, rows)
    check_beta_map(study, rows)
    check_jeffreys_map(study, rows)

    show_trade(study)
    show_measures(study, result, "Normal", ["bias", "variance", "mse"])
    show_measures(study, result, "Beta", ["bias", "variance", "mse"])
    show_measures(study, result, "Jeffreys", ["bias", "variance"])
    explain_boundary(study)
    answer(study)
    study.write()


if __name__ == "__main__":
    main()
