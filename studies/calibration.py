"""Does it matter how a hierarchical model is written?

Rubin (1981) reports the effect of coaching on test scores in eight schools. The usual model draws
each school's effect from a Normal with mean mu and sd tau. Written as it is said, it is centred,
and its posterior has a funnel at small tau that chains struggle to enter. Written with standard
Normals that are then scaled, it is non-centred: the same model, in other coordinates. We calibrate
both under a plain NUTS, and the centred one under conjugacy's sampler, which chooses coordinates of
its own. Then we set each one's draws of tau beside the exact posterior.
"""

import warnings
from typing import NamedTuple

import arviz as az
import numpy as np
import pymc as pm
from scipy import integrate, stats

from conjugacy import Study, calibrate, plots, sample_posterior, summary_table


class Case(NamedTuple):
    form: str
    sampler: str
    replications: int

    @property
    def name(self):
        return f"the {self.form} form under {SAMPLER_NAMES[self.sampler]}"


# Settings. Change any of them, and the report follows.
EFFECTS = [28, 8, -3, 7, -1, 1, 18, 12]
STANDARD_ERRORS = [15, 10, 16, 11, 9, 11, 10, 18]
MU_SD = 5  # of the Normal prior on mu, whose mean is 0
TAU_SCALE = 5  # of the half-Normal prior on tau
SMALL_TAU = 0.5  # the funnel is where tau is below this
PROTOCOL = "prior"  # where the true values come from: "prior" or "posterior"
CASES = [
    Case("centred", "blackjax", replications=200),  # NUTS is slow, so it gets fewer
    Case("non-centred", "blackjax", replications=200),
    Case("centred", "batched", replications=1000),
]
QUICK_CASES = [Case("centred", "batched", replications=256)]

SAMPLER_NAMES = {"blackjax": "a plain NUTS", "batched": "conjugacy's sampler"}
QUANTITIES = ["mu", "tau", "theta"]
VERDICTS = {"pass": "passes", "fail": "fails", "inconclusive": "is inconclusive"}


def eight_schools(form):
    with pm.Model(coords={"school": range(1, len(EFFECTS) + 1)}) as model:
        mu = pm.Normal("mu", 0, MU_SD)
        tau = pm.HalfNormal("tau", TAU_SCALE)
        if form == "centred":
            theta = pm.Normal("theta", mu, tau, dims="school")
        else:
            z = pm.Normal("z", 0, 1, dims="school")
            theta = pm.Deterministic("theta", mu + tau * z, dims="school")
        pm.Normal("y", theta, STANDARD_ERRORS, observed=EFFECTS, dims="school")
    return model


def exact_posterior_of_tau():
    """Given tau the data are jointly Normal, so one integral gives the posterior."""
    taus = np.linspace(0, 8 * TAU_SCALE, 2001)
    density = stats.halfnorm.pdf(taus, scale=TAU_SCALE)
    for index, tau in enumerate(taus):
        covariance = MU_SD**2 + np.diag(tau**2 + np.square(STANDARD_ERRORS))
        density[index] *= stats.multivariate_normal.pdf(EFFECTS, cov=covariance)
    return taus, density / integrate.trapezoid(density, taus)


def capital(text):
    return text[0].upper() + text[1:]


def show_calibration(study, case, result):
    headline, *details = result.message.splitlines()
    sentences = [headline, *(f"{capital(line).rstrip('.')}." for line in details)]
    converged = result["fits"]["converged"].values
    study.answer(
        f"{capital(case.name)} {VERDICTS[result.verdict]}, and {converged.sum():,} of "
        f"{converged.size:,} fits converged.",
        failed=result.verdict == "fail",
    )
    study.section(capital(case.name), " ".join(sentences))
    study.figure(
        plots.plot_calibration(result),
        "The share of ranks below each value, minus what it should be. Right draws stay in the "
        "band, which is wider where fits did not converge.",
    )


def show_funnel(study, cases):
    taus, density = exact_posterior_of_tau()
    cdf = integrate.cumulative_trapezoid(density, taus, initial=0)
    exact = np.interp(SMALL_TAU, taus, cdf)
    shown = cdf < 0.995
    sentences = [
        f"Given the data, the exact posterior has {exact:.1%} of its mass at tau < {SMALL_TAU}."
    ]

    panels = []
    for case in cases:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* did not converge")  # the page says so
            fit = sample_posterior(eight_schools(case.form), sampler=case.sampler, seed=study.seed)
        draws = fit["posterior"]["tau"].values
        title = f"{case.form}, {SAMPLER_NAMES[case.sampler]}"
        panel = plots.posterior_panel(title, taus[shown], density[shown], draws)
        panels.append(panel._replace(xlabel="tau"))

        in_funnel = (draws < SMALL_TAU).astype(float)
        missed = np.interp(draws.min(), taus, cdf)
        sentences.append(
            f"{capital(case.name)} has {in_funnel.mean():.1%} of its draws there, and none "
            f"in the lowest {missed:.2%} of that posterior."
        )
        if not fit["fits"]["converged"].item():
            sentences.append("That fit did not converge.")
        if case.form == "non-centred" or case.sampler == "batched":
            statement = f"{capital(case.name)} finds the exact chance that tau < {SMALL_TAU}."
            study.claim(statement, exact, in_funnel.mean(), az.mcse(in_funnel), by="MCMC")

    study.answer(" ".join(sentences))
    study.section(
        "The funnel",
        "Where tau is small, the schools' effects must lie close together. A step that suits the "
        "rest of the centred posterior is then far too long, so a plain sampler's chains stay out "
        "or get stuck.",
    )
    study.figure(panels, "Draws of tau given the real data, under the exact posterior.")


def claim_coverage(study, case, result):
    coverage = summary_table(result)["coverage"]
    error = np.sqrt(0.95 * 0.05 / result["fits"].sizes["replication"])
    statement = f"With {case.name}, 95% intervals cover 95% of true values."
    study.claim(statement, 0.95, coverage, error, by="MCMC")


def main():
    study = Study("Does it matter how a hierarchical model is written?")
    cases = QUICK_CASES if study.quick else CASES
    study.setting("Estimated effects", EFFECTS)
    study.setting("Their standard errors", STANDARD_ERRORS)
    study.setting("Priors", f"mu ~ Normal(0, {MU_SD}); tau ~ HalfNormal({TAU_SCALE})")
    study.setting("True values", f"drawn from the {PROTOCOL}")
    study.symbols(
        "sd",
        "MCMC",
        "MCSE",
        NUTS="the No-U-Turn Sampler, here BlackJAX's, on the model as it is written",
        theta="a school's true effect",
        mu="the mean of the true effects",
        tau="their sd",
        rank="the share of a fit's draws that lie below the true value",
    )

    study.answer(
        "It can, depending on the sampler. The posterior is the same either way, but chains can "
        "explore it well in one set of coordinates and miss part of it in another."
    )
    for case in cases:
        result = calibrate(
            eight_schools(case.form),
            sampler=case.sampler,
            replications=case.replications,
            protocol=PROTOCOL,
            quantities=QUANTITIES,
            seed=study.seed,
        )
        show_calibration(study, case, result)
        if result.verdict == "pass":
            claim_coverage(study, case, result)
    show_funnel(study, cases)
    study.write()


if __name__ == "__main__":
    main()
