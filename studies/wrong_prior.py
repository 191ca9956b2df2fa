"""What happens when the prior is wrong?

A prior lowers the risk when θ is near the prior mean, and raises it when θ is far away. First we
fix θ, and find the range in which the prior helps. Then we draw θ from a distribution that differs
from the prior, and watch the risk and the coverage as the prior grows more confident.
"""

import numpy as np

from conjugacy import BetaBernoulli, NormalNormal, Study, plots, summary_table, sweep

# Settings. Change any of them, and the report follows.
NORMAL = NormalNormal(prior_mean=0.3, prior_sd=0.1, noise_sd=0.45)
BETA = BetaBernoulli(alpha=6, beta=14)
N = 20
PROB = 0.95  # the probability in each posterior interval
LOW_THETA = 0.1  # two true values to simulate, besides those that each prior suggests
HIGH_THETA = 0.6
PLOTTED_THETAS = np.linspace(0.002, 0.8, 800)
STRENGTHS = [1, 4, 10, 20, 50, 200]  # assumed by the analyst, when θ is drawn
OTHER_MEAN = 0.55  # in the first case θ is drawn with this mean
OTHER_STRENGTH = 20  # and the spread of a prior of this strength
TRUE_STRENGTH = 4  # in the second it has the prior's mean, and the spread of this strength
REPLICATIONS = 10_000
QUICK_REPLICATIONS = 2000

MODELS = {"Normal–Normal": NORMAL, "Beta–Bernoulli": BETA}
ESTIMATORS = ["mle", "posterior_mean"]
MEASURE_NAMES = {"mse": "risk (MSE)", "coverage": "coverage"}


def replications(study):
    return QUICK_REPLICATIONS if study.quick else REPLICATIONS


def simulate(study, model, **grid):
    """The exact and simulated risk and coverage, from a sweep without MCMC."""
    result = sweep(
        model,
        n=N,
        prob=PROB,
        replications=replications(study),
        seed=study.seed,
        exact_only=True,
        **grid,
    )
    rows = summary_table(result)
    return rows[rows["estimator"].isin(ESTIMATORS) & rows["measure"].isin(list(MEASURE_NAMES))]


def exact_risk(model, estimator, theta):
    return model.risk(estimator, n=N, theta=theta).mse.values


def helpful_range(model):
    """The least and greatest θ at which the posterior mean beats the MLE."""
    return model.beats_mle(n=N)[0]


def check_fixed_theta(study, name, model):
    """Simulate at the ends of the helpful range and a few other θ, and return the rows."""
    low, high = helpful_range(model)
    centre = float(model.prior.mean())
    rows = simulate(study, model, theta=sorted({LOW_THETA, low, centre, high, HIGH_THETA}))
    rows = rows[(rows["method"] == "simulated") & (rows["protocol"] == "fixed")]

    risks = rows[(rows["measure"] == "mse") & (rows["estimator"] == "posterior_mean")]
    at_ends = risks[risks["theta"].isin([low, high])]
    study.claim(
        f"{name}: the posterior mean beats the MLE near the prior mean, and at {low:.3f} and "
        f"{high:.3f} they tie.",
        exact_risk(model, "mle", [low, high]),
        at_ends,
        holds=exact_risk(model, "posterior_mean", centre) < exact_risk(model, "mle", centre),
    )
    return rows


def fixed_theta_panels(name, model, rows):
    theta = PLOTTED_THETAS
    risk = [plots.Line(each, theta, exact_risk(model, each, theta)) for each in ESTIMATORS]
    risk += plots.layers(rows[rows["measure"] == "mse"], "theta", "estimator")

    exact_coverage = model.coverage(n=N, theta=theta, prob=PROB)
    coverage = [plots.Level(PROB), plots.Line("posterior_mean", theta, exact_coverage)]
    coverage += plots.layers(rows[rows["measure"] == "coverage"], "theta", "estimator")
    return [
        plots.Panel(name, "true θ", MEASURE_NAMES["mse"], risk),
        plots.Panel(name, "true θ", MEASURE_NAMES["coverage"], coverage),
    ]


def show_fixed_theta(study):
    panels = []
    for name, model in MODELS.items():
        rows = check_fixed_theta(study, name, model)
        panels += fixed_theta_panels(name, model, rows)
    study.section(
        "At a fixed θ",
        "For counts, coverage jumps each time θ crosses the end of a possible interval. For Normal "
        "data, the prior lowers the risk where this holds:",
        r"(\theta-\mu)^2 < \sigma^2/n + 2\tau^2",
    )
    caption = "Risk and coverage against the true θ. For counts, the coverage is a saw-tooth."
    study.figure(panels, caption)


def make_truth(model, mean, strength):
    """A model of the same kind, whose prior says where θ is really drawn from."""
    if isinstance(model, NormalNormal):
        return NormalNormal.from_strength(mean, strength, noise_sd=model.noise_sd)
    return BetaBernoulli.from_strength(mean, strength)


def check_drawn_theta(study, name, model, truth, case):
    """Draw θ from the truth, analyse it with priors of each strength, and return two panels."""
    rows = simulate(study, model, strength=STRENGTHS, theta=HIGH_THETA, truth=truth)
    rows = rows[rows["protocol"] == "prior"]  # these are the rows in which θ is drawn
    exact = rows[rows["method"] == "exact"]
    simulated = rows[rows["method"] == "simulated"]
    statement = f"{name}: the exact risk and coverage hold with θ drawn from {truth.prior_name}."
    study.claim(statement, exact["value"], simulated)

    title = f"{case}, {truth.prior.mean():.3g}"
    panels = []
    for measure, label in MEASURE_NAMES.items():
        layers = plots.layers(rows[rows["measure"] == measure], "strength", "estimator")
        panel = plots.Panel(title, "assumed strength m", label, layers, log="x", heading=name)
        panels.append(panel)
    return panels


def show_drawn_theta(study):
    panels = []
    for name, model in MODELS.items():
        other_centre = make_truth(model, OTHER_MEAN, OTHER_STRENGTH)
        same_centre = make_truth(model, model.prior.mean(), TRUE_STRENGTH)
        panels += check_drawn_theta(study, name, model, other_centre, "wrong mean")
        panels += check_drawn_theta(study, name, model, same_centre, "correct mean")
    study.section(
        "With θ drawn from another prior",
        "The analyst keeps the prior mean, and assumes a strength m. In the panels titled "
        f"“wrong mean”, θ is really centred on {OTHER_MEAN:g}, and varies as a strength of "
        f"{OTHER_STRENGTH:g} would imply. In those titled “correct mean”, θ varies as a strength "
        f"of {TRUE_STRENGTH:g} would imply, so any stronger prior is overconfident.",
    )
    caption = (
        "Risk and coverage as the assumed prior strengthens. With the correct mean, the risk is "
        f"least at the true strength, {TRUE_STRENGTH:g}."
    )
    study.figure(panels, caption, columns=4)


def answer(study):
    study.answer("A prior lowers the risk only while θ is near the prior mean.")
    for name, model in MODELS.items():
        low, high = helpful_range(model)
        coverage = model.coverage(n=N, theta=HIGH_THETA, prob=PROB).item()
        study.answer(
            f"{name}, with a prior worth {model.strength:g} observations centred on "
            f"{model.prior.mean():.3g} and n = {N}: it helps only for θ from {low:.2f} to "
            f"{high:.2f}. At θ = {HIGH_THETA:g} the {100 * PROB:g}% interval covers "
            f"{coverage:.0%} of the time."
        )


def main():
    study = Study("What happens when the prior is wrong?")
    for name, model in MODELS.items():
        study.setting(name, model)
    study.setting("Sample size n", N)
    study.setting("Probability in each interval", PROB)
    study.setting("Assumed strengths m, when θ is drawn", STRENGTHS)
    study.setting("Simulated data sets for each point", replications(study))
    study.symbols("θ", "n", "m", "MLE", "MSE", "coverage", "MCSE")

    show_fixed_theta(study)
    show_drawn_theta(study)
    answer(study)
    study.write()


if __name__ == "__main__":
    main()
