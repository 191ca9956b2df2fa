"""How does the posterior change as data accumulate?

The posterior is the prior times the likelihood, scaled to have an area of 1. We simulate data for
two models, and look at all three curves after a few observations and after many. Each posterior is
found twice: from its formula, and by MCMC on a PyMC model that knows nothing of the formula.
"""

import numpy as np
from scipy import stats

from conjugacy import BetaBernoulli, NormalNormal, Study, plots, sample_posterior

# Settings. Change any of them, and the report follows.
NORMAL = NormalNormal(prior_mean=0, prior_sd=0.5, noise_sd=1)
TRUE_MEAN = 1  # the θ that makes the Normal data
BETA = BetaBernoulli(alpha=3, beta=7)
TRUE_RATE = 0.6  # the θ that makes the successes and failures
SIZES = [2, 10, 100]  # we look at the posterior after this many observations
SCEPTIC = BetaBernoulli(alpha=1, beta=10)  # a prior that is then shown one success

NORMAL_FORMULA = (
    r"\theta \mid x \sim \mathrm{Normal}"
    r"\left((1-\lambda)\bar{x} + \lambda\mu,\ \sigma/\sqrt{n+m}\right)"
)
BETA_FORMULA = r"\theta \mid x \sim \mathrm{Beta}(\alpha + k,\ \beta + n - k)"


def normal_grid():
    """Values of θ that span both the prior and the data."""
    prior_reach = 3 * NORMAL.prior_sd
    data_reach = 1.5 * NORMAL.noise_sd
    lowest = min(NORMAL.prior_mean - prior_reach, TRUE_MEAN - data_reach)
    highest = max(NORMAL.prior_mean + prior_reach, TRUE_MEAN + data_reach)
    return np.linspace(lowest, highest, 400)


def scaled_likelihood(log_densities, theta):
    """The likelihood with an area of 1. `log_densities` has a row for each observation."""
    log_likelihood = log_densities.sum(axis=0)
    likelihood = np.exp(log_likelihood - log_likelihood.max())  # subtracted against underflow
    return likelihood / np.trapezoid(likelihood, theta)


def show_updates(study, name, model, x, theta, log_densities):
    """Draw the posterior after each number of observations, and check it against MCMC."""
    panels = []
    exact = []
    found = []
    mcse = []
    for n in SIZES:
        posterior = model.posterior(x[:n])
        mcmc = sample_posterior(model, x[:n], seed=study.seed + n)

        fit = mcmc["fits"]
        exact += [posterior.mean(), posterior.std()]
        found += [fit["mean"], fit["sd"]]
        mcse += [fit["mcse_mean"], fit["mcse_sd"]]

        curves = [
            plots.Line("prior", theta, model.prior.pdf(theta)),
            plots.Line("likelihood, scaled", theta, scaled_likelihood(log_densities[:n], theta)),
        ]
        draws = mcmc["posterior"]["theta"].values
        panels.append(plots.posterior_panel(f"n = {n}", theta, posterior.pdf(theta), draws, curves))

    caption = f"{name}: prior, likelihood and exact posterior, over a histogram of MCMC draws."
    study.figure(panels, caption, columns=3)
    statement = f"{name}: MCMC on the PyMC model gives the closed form's mean and sd."
    study.claim(statement, exact, found, mcse, by="MCMC")


def show_one_success(study):
    """A Beta posterior can be wider than its prior, if the data surprise it."""
    before = SCEPTIC.prior.std()
    after = SCEPTIC.posterior([1]).std()
    change = "raises" if after > before else "lowers"
    finding = f"One success {change} the sd of {SCEPTIC.prior_name}"
    study.section(
        "Does it always narrow?",
        "For Normal data it does, but a surprise can widen a Beta. "
        f"{finding} from {before:.3f} to {after:.3f}.",
    )
    fit = sample_posterior(SCEPTIC, [1], seed=study.seed)["fits"]
    study.claim(f"{finding}.", after, fit["sd"], fit["mcse_sd"], by="MCMC")


def describe_change(name, model, x):
    prior = model.prior
    posterior = model.posterior(x)
    return (
        f"{name}: by n = {len(x)} the mean has gone from {prior.mean():.2f} to "
        f"{posterior.mean():.2f}, and the sd from {prior.std():.2f} to {posterior.std():.3f}."
    )


def describe_prior(model):
    return f"The prior is {model.prior_name}, worth m = {model.strength:g} observations."


def main():
    study = Study("How does the posterior change as data accumulate?")
    study.setting("Normal–Normal", NORMAL)
    study.setting("True θ of the Normal data", TRUE_MEAN)
    study.setting("Beta–Bernoulli", BETA)
    study.setting("True θ of the Bernoulli data", TRUE_RATE)
    study.setting("Sample sizes n", SIZES)
    study.symbols("θ", "x", "x̄", "n", "k", "m", "λ", "sd", "MCMC")
    study.symbols(Normal="the Normal distribution, written with its mean and then its sd")

    rng = np.random.default_rng(study.seed)
    measurements = rng.normal(TRUE_MEAN, NORMAL.noise_sd, max(SIZES))
    outcomes = rng.binomial(1, TRUE_RATE, max(SIZES))
    study.setting("Means x̄ of the simulated Normal data", [measurements[:n].mean() for n in SIZES])
    study.setting("Successes k in the simulated Bernoulli data", [sum(outcomes[:n]) for n in SIZES])

    study.section("Normal–Normal", describe_prior(NORMAL), NORMAL_FORMULA)
    means = normal_grid()
    log_densities = stats.norm.logpdf(measurements[:, None], means, NORMAL.noise_sd)
    show_updates(study, "Normal–Normal", NORMAL, measurements, means, log_densities)

    study.section("Beta–Bernoulli", describe_prior(BETA), BETA_FORMULA)
    rates = np.linspace(0.001, 0.999, 400)
    log_densities = stats.bernoulli.logpmf(outcomes[:, None], rates)
    show_updates(study, "Beta–Bernoulli", BETA, outcomes, rates, log_densities)

    show_one_success(study)

    study.answer(
        "The posterior starts at the prior, moves towards the likelihood, and in the end narrows."
    )
    study.answer(describe_change("Normal–Normal", NORMAL, measurements))
    study.answer(describe_change("Beta–Bernoulli", BETA, outcomes))
    study.write()


if __name__ == "__main__":
    main()
