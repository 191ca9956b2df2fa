"""The prior-sensitivity table of Gelman et al., Bayesian Data Analysis (3rd ed.)."""

import arviz as az
import numpy as np
import pandas as pd

from conjugacy import BetaBernoulli, Study, plots, sample_posterior

study = Study("Are placenta previa births less often female, whatever the prior?")
DATA, POPULATION, LEVELS = {"n": 980, "successes": 437}, 0.485, [0.025, 0.5, 0.975]
PUBLISHED = {2: (0.415, 0.446, 0.477), 20: (0.416, 0.447, 0.478), 100: (0.420, 0.450, 0.479), 200: (0.424, 0.453, 0.481)}

rows, panels, theta = [], [], np.linspace(0.38, 0.53, 300)
for strength, published in PUBLISHED.items():
    model = BetaBernoulli.from_strength(POPULATION, strength)
    posterior = model.posterior(**DATA)
    draws = sample_posterior(model, **DATA, draws=1000 if study.quick else 25_000, seed=study.seed + strength)["posterior"]["theta"].values
    exact, mcmc = posterior.ppf(LEVELS), np.quantile(draws, LEVELS)
    mcse = [az.mcse(draws, method="quantile", prob=level, chain_axis=0, draw_axis=1) for level in LEVELS]
    study.claim(
        f"Strength {strength}: the exact quantiles round to the published ones, and MCMC finds them.",
        exact,
        mcmc,
        mcse,
        by="MCMC",
        holds=np.abs(exact - published) <= 0.0005,
    )
    cells = {
        name: "{1:.{3}f} ({0:.{3}f}, {2:.{3}f})".format(*values, digits)
        for name, values, digits in (("published", published, 3), ("exact", exact, 4), ("MCMC", mcmc, 4))
    }
    rows.append({"strength": strength, **cells, "P(θ < 0.485)": posterior.cdf(POPULATION)})
    panels.append(
        plots.posterior_panel(
            f"prior worth {strength} births", theta, posterior.pdf(theta), draws, [plots.Line("prior", theta, model.prior.pdf(theta))]
        )
    )

table = pd.DataFrame(rows)
study.answer(f"Yes. Of {DATA['n']} such births, {DATA['successes']} were female, against a rate of {POPULATION} in the general population.")
study.answer(
    f"Even a prior centred on {POPULATION} and worth up to {strength} births leaves a probability of at least {table['P(θ < 0.485)'].min():.1%} that the rate is lower."
)
study.section(
    "The published table",
    "Posterior medians with 95% intervals. The published figures are from Gelman et al., Bayesian Data Analysis, third edition.",
)
study.table(table)
study.figure(panels, "The posterior barely moves as the prior goes from 2 to 200 births.")
study.write()
