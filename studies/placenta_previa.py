"""Are placenta previa births less often female, whatever the prior?

Placenta previa is a complication of pregnancy. Gelman et al., in Bayesian Data Analysis (third
edition), ask whether such births are female less often than others. We centre the prior on the
general population's rate, make it ever stronger, and see whether the conclusion survives.
"""

import arviz as az
import numpy as np
import pandas as pd

from conjugacy import BetaBernoulli, Study, plots, sample_posterior

# Settings. Change any of them, and the report follows.
BIRTHS = 980
FEMALE = 437
POPULATION_RATE = 0.485  # the share of all births that are female, and the prior mean
STRENGTHS = [2, 20, 100, 200]  # how many births each prior is worth
CONVINCING = 0.975  # the posterior probability that we ask of a "yes"
DRAWS = 25_000  # from each MCMC chain
QUICK_DRAWS = 1000

# The ends of the 95% interval with the median between them, and the book's values by strength.
LEVELS = [0.025, 0.5, 0.975]
PUBLISHED = {
    2: [0.415, 0.446, 0.477],
    20: [0.416, 0.447, 0.478],
    100: [0.420, 0.450, 0.479],
    200: [0.424, 0.453, 0.481],
}
SAME_AS_BOOK = BIRTHS == 980 and FEMALE == 437 and POPULATION_RATE == 0.485


def model_worth(strength):
    return BetaBernoulli.from_strength(POPULATION_RATE, strength)


def exact_posterior(strength):
    return model_worth(strength).posterior(n=BIRTHS, successes=FEMALE)


def mcmc_draws(study, strength):
    mcmc = sample_posterior(
        model_worth(strength),
        n=BIRTHS,
        successes=FEMALE,
        draws=QUICK_DRAWS if study.quick else DRAWS,
        seed=study.seed + round(strength),
    )
    return mcmc["posterior"]["theta"].values


def median_and_interval(quantiles, decimals):
    lower, median, upper = quantiles
    return f"{median:.{decimals}f} ({lower:.{decimals}f}, {upper:.{decimals}f})"


def check_quantiles(study, strength, draws):
    """Compare the exact quantiles with MCMC and with the book, and return a row of the table."""
    posterior = exact_posterior(strength)
    exact = posterior.ppf(LEVELS)
    found = np.quantile(draws, LEVELS)
    mcse = [
        az.mcse(draws, method="quantile", prob=level, chain_axis=0, draw_axis=1) for level in LEVELS
    ]

    statement = f"Strength {strength:g}: MCMC finds the exact quantiles"
    published = "–"
    matches_book = True
    if SAME_AS_BOOK and strength in PUBLISHED:
        statement += ", and they round to the published ones"
        published = median_and_interval(PUBLISHED[strength], 3)
        matches_book = np.abs(exact - PUBLISHED[strength]) <= 0.0005
    study.claim(f"{statement}.", exact, found, mcse, by="MCMC", holds=matches_book)

    return {
        "strength": strength,
        "published": published,
        "exact": median_and_interval(exact, 4),
        "MCMC": median_and_interval(found, 4),
        f"P(θ < {POPULATION_RATE:g})": posterior.cdf(POPULATION_RATE),
    }


def density_panel(strength, draws):
    # Every panel spans all the posteriors, so that they can be compared by eye.
    ends = np.array([exact_posterior(each).interval(0.99999) for each in STRENGTHS])
    theta = np.linspace(ends.min(), ends.max(), 300)
    density = exact_posterior(strength).pdf(theta)
    prior = plots.Line("prior", theta, model_worth(strength).prior.pdf(theta))
    return plots.posterior_panel(f"prior worth {strength:g} births", theta, density, draws, [prior])


def describe_movement():
    weakest = min(STRENGTHS)
    strongest = max(STRENGTHS)
    return (
        f"As the prior goes from {weakest:g} to {strongest:g} births, the posterior median goes "
        f"from {exact_posterior(weakest).median():.3f} to "
        f"{exact_posterior(strongest).median():.3f}."
    )


def answer(study):
    least = min(exact_posterior(strength).cdf(POPULATION_RATE) for strength in STRENGTHS)
    verdict = "Yes, under every prior tried." if least > CONVINCING else "That is not shown."
    study.answer(
        f"{verdict} Of {BIRTHS:,} such births, {FEMALE:,} were female, against a rate of "
        f"{POPULATION_RATE:g} in the general population."
    )
    study.answer(
        f"Among priors centred on {POPULATION_RATE:g} and worth up to {max(STRENGTHS):g} births, "
        f"the least probability that the rate is lower is {least:.1%}."
    )


def main():
    study = Study("Are placenta previa births less often female, whatever the prior?")
    study.setting("Data", f"{FEMALE:,} female births in {BIRTHS:,}")
    study.setting("Mean of each Beta prior", POPULATION_RATE)
    study.setting("Strengths of the priors, in births", STRENGTHS)
    study.setting("Probability needed for a yes", CONVINCING)
    study.symbols(θ="the probability that a placenta previa birth is female")
    study.symbols("MCMC", strength="the number of births that a prior is worth")

    rows = []
    panels = []
    for strength in STRENGTHS:
        draws = mcmc_draws(study, strength)
        rows.append(check_quantiles(study, strength, draws))
        panels.append(density_panel(strength, draws))

    study.section(
        "The posterior under each prior",
        "The table gives posterior medians with 95% intervals. Published figures are shown where "
        "the settings match those of Gelman et al., Bayesian Data Analysis, third edition.",
    )
    study.table(pd.DataFrame(rows))
    study.figure(panels, describe_movement())
    answer(study)
    study.write()


if __name__ == "__main__":
    main()
