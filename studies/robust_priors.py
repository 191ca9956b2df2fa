"""Which prior survives being wrong?

A conjugate prior pulls the estimate by the same share however strongly the data disagree with it.
Two other kinds of prior can give way: a mixture with a vague component, and one with heavy tails.
We move the true θ away from the prior mean, and compare the three.
"""

import numpy as np
import pymc as pm

from conjugacy import BetaBernoulli, CustomPrior, NormalNormal, Study, plots, summary_table, sweep

# Settings. Change any of them, and the report follows.
NORMAL_CENTRE = 0  # the mean of all three priors for Normal data
NORMAL = NormalNormal(prior_mean=NORMAL_CENTRE, prior_sd=0.2, noise_sd=1)
NORMAL_T_SCALE = 0.17  # the width of the heavy-tailed prior that stands in for it
NORMAL_FAR_THETA = -2  # the true θ goes from the prior mean to here
BETA = BetaBernoulli(alpha=15, beta=10)
BETA_T_SCALE = 0.08
BETA_FAR_THETA = 0.1
N = 20
VAGUE_WEIGHT = 0.2  # of the mixture's vague component
DEGREES_OF_FREEDOM = 3  # of the Student t: the fewer, the heavier its tails
PROB = 0.95  # the probability in each posterior interval
THRESHOLD = 0.975  # a trial is a success if P(θ > θ₀ | data) exceeds this
REPLICATIONS = 500
POINTS = 11  # how many true values of θ are simulated
QUICK_POINTS = 4

ALTERNATIVES = ["robust mixture", "heavy-tailed"]


def heavy_tailed_mean():
    return pm.StudentT("theta", nu=DEGREES_OF_FREEDOM, mu=NORMAL_CENTRE, sigma=NORMAL_T_SCALE)


def heavy_tailed_rate():
    """A rate lies between 0 and 1, so the Student t is cut off there."""
    centre = float(BETA.prior.mean())
    student_t = pm.StudentT.dist(nu=DEGREES_OF_FREEDOM, mu=centre, sigma=BETA_T_SCALE)
    return pm.Truncated("theta", student_t, 0, 1)


def three_priors(conjugate, heavy_tailed):
    return {
        "conjugate": conjugate,
        "robust mixture": conjugate.robustify(weight=VAGUE_WEIGHT),
        "heavy-tailed": CustomPrior(build=heavy_tailed, likelihood=conjugate),
    }


def simulate(study, priors, thetas):
    """The posterior mean's rows of a sweep over the true θ."""
    result = sweep(
        priors,
        n=N,
        theta=thetas,
        prob=PROB,
        replications=REPLICATIONS,
        seed=study.seed,
        exact_only=study.quick,  # a quick run simulates data, but fits none of it by MCMC
    )
    study.sweep_failures(result)
    rows = summary_table(result)
    return rows[(rows["estimator"] == "posterior_mean") & (rows["protocol"] == "fixed")]


def check_bias_and_risk(study, name, rows):
    rows = rows[rows["measure"].isin(["bias", "mse"])]
    key = ["prior", "theta", "measure"]
    exact = rows[rows["method"] == "exact"].set_index(key)["value"]
    found = rows[rows["method"] != "exact"].join(exact.rename("exact"), on=key)
    for label, own in found.groupby("prior", sort=False):
        statement = f"{name}, {label}: simulated data give the exact bias and MSE."
        study.claim(statement, own["exact"], own)


def measure_panels(study, rows):
    points = "simulated" if study.quick else "mcmc"
    rows = rows[rows["method"].isin(["exact", points])]
    labels = {
        "bias": "bias",
        "mse": "risk (MSE)",
        "coverage": f"coverage of the {100 * PROB:g}% interval",
    }
    panels = []
    for measure, label in labels.items():
        layers = plots.layers(rows[rows["measure"] == measure], "theta", "prior")
        panels.append(plots.Panel("", "true θ", label, layers))
    return panels


def type_one_error_panel(priors, thetas):
    """How often a trial claims that θ exceeds θ₀, when θ is exactly θ₀."""
    nulls = np.linspace(thetas[0], thetas[-1], 8 * (len(thetas) - 1) + 1)  # a finer grid
    layers = [plots.Level(1 - THRESHOLD)]
    for label, prior in priors.items():
        errors = [prior.power(n=N, theta=null, null=null, threshold=THRESHOLD) for null in nulls]
        layers.append(plots.Line(label, nulls, errors))
    return plots.Panel("", "true θ, which is also the null θ₀", "type I error", layers)


def exact_risks(rows, theta):
    """Each prior's MSE at this θ."""
    chosen = (rows["method"] == "exact") & (rows["measure"] == "mse") & (rows["theta"] == theta)
    return rows[chosen].set_index("prior")["value"]


def listed(risks):
    return ", ".join(f"{risk:.3g} ({label})" for label, risk in risks.items())


def describe_risks(name, rows, far_theta, centre):
    far = exact_risks(rows, far_theta)
    near = exact_risks(rows, centre)
    winners = [label for label in ALTERNATIVES if far[label] < far["conjugate"]]
    if len(winners) == len(ALTERNATIVES):
        outcome = "both alternatives beat the conjugate prior"
    elif winners:
        outcome = f"only the {winners[0]} prior beats the conjugate one"
    else:
        outcome = "neither alternative beats the conjugate prior"
    return (
        f"{name}: at θ = {far_theta:g} {outcome}, with MSEs of {listed(far)}. At the prior mean, "
        f"{centre:.3g}, the MSEs are {listed(near)}."
    )


def compare(study, name, priors, far_theta):
    centre = float(priors["conjugate"].prior.mean())
    thetas = np.linspace(far_theta, centre, QUICK_POINTS if study.quick else POINTS)
    rows = simulate(study, priors, thetas)
    check_bias_and_risk(study, name, rows)

    for label, prior in priors.items():
        study.setting(f"{name}, {label}", prior)
    study.section(
        name,
        "Lines join exact values, which for the heavy-tailed prior come from integration. "
        f"The type I error is how often P(θ > θ₀ | data) exceeds {THRESHOLD:g} when θ is θ₀.",
    )
    study.figure(
        [*measure_panels(study, rows), type_one_error_panel(priors, thetas)],
        f"{name}: bias, risk, coverage and type I error of the posterior under three priors. "
        f"The conjugate prior's mean is {centre:.3g}.",
    )
    study.answer(describe_risks(name, rows, far_theta, centre))


def main():
    study = Study("Which prior survives being wrong?")
    study.setting("Sample size n", N)
    study.setting("Weight of the mixture's vague component", VAGUE_WEIGHT)
    study.setting("Degrees of freedom of the heavy-tailed Student t", DEGREES_OF_FREEDOM)
    study.setting("Simulated data sets for each point", REPLICATIONS)
    study.symbols("θ", "m", "bias", "MSE", "coverage", "MCMC", "MCSE")
    study.symbols(**{"θ₀": "the null value, which a trial tries to show that θ exceeds"})

    study.answer(
        "A conjugate prior's bias grows in step with the distance from its mean to the truth. A "
        "vague component or a heavy tail can let the data overrule the prior."
    )
    compare(study, "Normal–Normal", three_priors(NORMAL, heavy_tailed_mean), NORMAL_FAR_THETA)
    compare(study, "Beta–Bernoulli", three_priors(BETA, heavy_tailed_rate), BETA_FAR_THETA)
    study.write()


if __name__ == "__main__":
    main()
