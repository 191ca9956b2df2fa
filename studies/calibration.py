"""Does it matter how a hierarchical model is written?

Rubin (1981) reports the effect of coaching on test scores in eight schools. The usual model draws
each school's effect from a Normal with mean mu and sd tau. Written as it is said, it is centred,
and its posterior has a funnel at small tau that chains struggle to enter. Written with standard
Normals that are then scaled, it is non-centred: the same model, in other coordinates. We calibrate
both, and set their draws of tau beside the exact posterior.
"""

import warnings

import arviz as az
import numpy as np
import pymc as pm
from scipy import integrate, stats

from conjugacy import Study, calibrate, plots, sample_posterior, summary_table

# Settings. Change any of them, and the report follows.
EFFECTS = [28, 8, -3, 7, -1, 1, 18, 12]
STANDARD_ERRORS = [15, 10, 16, 11, 9, 11, 10, 18]
MU_SD = 5  # of the Normal prior on mu, whose mean is 0
TAU_SCALE = 5  # of the half-Normal prior on tau
SMALL_TAU = 0.5  # the funnel is where tau is below this
FORMS = ["non-centred", "centred"]
PROTOCOLS = ["posterior", "prior"]
REPLICATIONS = 1000
QUICK_PROTOCOLS = ["posterior"]
QUICK_REPLICATIONS = 256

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


def show_calibration(study, form, protocol, result):
    origin = f"true values from the {protocol}"
    headline, *details = result.message.splitlines()
    sentences = [headline, *(f"{line[0].upper()}{line[1:].rstrip('.')}." for line in details)]
    converged = result["fits"]["converged"].values
    study.answer(
        f"With {origin}, the {form} form {VERDICTS[result.verdict]}, and {converged.sum():,} of "
        f"{converged.size:,} fits converged.",
        failed=result.verdict == "fail",
    )
    study.section(f"The {form} form, with {origin}", " ".join(sentences))
    study.figure(
        plots.plot_calibration(result),
        "The share of ranks below each value, minus what it should be. Right draws stay in the "
        "band, which is wider where fits did not converge.",
    )


def show_funnel(study):
    taus, density = exact_posterior_of_tau()
    cdf = integrate.cumulative_trapezoid(density, taus, initial=0)
    exact = np.interp(SMALL_TAU, taus, cdf)
    shown = cdf < 0.995
    sentences = [
        f"Given the data, the exact posterior has {exact:.1%} of its mass at tau < {SMALL_TAU}."
    ]

    panels = []
    for form in FORMS:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* did not converge")  # the page says so
            fit = sample_posterior(eight_schools(form), seed=study.seed)
        draws = fit["posterior"]["tau"].values
        panel = plots.posterior_panel(form, taus[shown], density[shown], draws)
        panels.append(panel._replace(xlabel="tau"))

        in_funnel = (draws < SMALL_TAU).astype(float)
        missed = np.interp(draws.min(), taus, cdf)
        sentences.append(
            f"The {form} form has {in_funnel.mean():.1%} of its draws there, and none in the "
            f"lowest {missed:.2%} of that posterior."
        )
        if not fit["fits"]["converged"].item():
            sentences.append("That fit did not converge.")
        if form == "non-centred":
            statement = f"The {form} form finds the exact chance that tau < {SMALL_TAU}."
            study.claim(statement, exact, in_funnel.mean(), az.mcse(in_funnel), by="MCMC")

    study.answer(" ".join(sentences))
    study.section(
        "The funnel",
        "Where tau is small, the schools' effects must lie close together. A step that suits the "
        "rest of the centred posterior is then far too long, so chains stay out or get stuck.",
    )
    study.figure(panels, "Draws of tau given the real data, under the exact posterior.")


def claim_coverage(study, form, protocol, result):
    coverage = summary_table(result)["coverage"]
    error = np.sqrt(0.95 * 0.05 / result["fits"].sizes["replication"])
    statement = f"Under the {protocol}, the {form} form's 95% intervals cover 95% of true values."
    study.claim(statement, 0.95, coverage, error, by="MCMC")


def main():
    study = Study("Does it matter how a hierarchical model is written?")
    replications = QUICK_REPLICATIONS if study.quick else REPLICATIONS
    study.setting("Estimated effects", EFFECTS)
    study.setting("Their standard errors", STANDARD_ERRORS)
    study.setting("Priors", f"mu ~ Normal(0, {MU_SD}); tau ~ HalfNormal({TAU_SCALE})")
    study.setting("Replications", replications)
    study.symbols(
        "sd",
        "MCMC",
        "MCSE",
        theta="a school's true effect",
        mu="the mean of the true effects",
        tau="their sd",
        rank="the share of a fit's draws that lie below the true value",
    )

    study.answer(
        "It can. The posterior is the same either way, but chains can explore it well in one set "
        "of coordinates and miss part of it in another."
    )
    for protocol in QUICK_PROTOCOLS if study.quick else PROTOCOLS:
        for form in FORMS:
            result = calibrate(
                eight_schools(form),
                replications=replications,
                protocol=protocol,
                quantities=QUANTITIES,
                seed=study.seed,
            )
            show_calibration(study, form, protocol, result)
            if result.verdict == "pass":
                claim_coverage(study, form, protocol, result)
    show_funnel(study)
    study.write()


if __name__ == "__main__":
    main()
