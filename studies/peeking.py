"""What does it cost to look at the data early, and stop when they look good?

The posterior is the same whatever made us stop, so a Bayesian is often said to be free to peek. We
ask what that freedom is worth. A trial stops as soon as θ is probably above 0, and we follow its
false positives, its bias and its coverage as the looks grow more frequent: first at a fixed θ, and
then with θ drawn from the prior.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from conjugacy import Above, NormalNormal, Sequential, Study, plots

# Settings. Change any of them, and the report follows.
NOISE_SD = 1
N = 100  # the size of a trial that never stops early
SCEPTICAL_STRENGTH = 25  # what the sceptical prior is worth in observations
LOOK_COUNTS = [1, 2, 5, 10, 20, 50, 100]  # rising from 1, and none above N
LOOKS = 10  # of the design that is followed over θ
EFFECT = 0.3  # the θ that the trial is planned to find
THRESHOLD = 0.975
PROB = 0.95

FLAT = NormalNormal.from_strength(0, 1e-6, noise_sd=NOISE_SD)
SCEPTICAL = NormalNormal.from_strength(0, SCEPTICAL_STRENGTH, noise_sd=NOISE_SD)
PRIORS = {"flat prior": FLAT, "sceptical prior": SCEPTICAL}
THETAS = np.linspace(-EFFECT, 2 * EFFECT, 91)


def design(model, looks):
    """Evenly spaced looks, at any of which the trial may stop for success."""
    sizes = np.round(np.linspace(0, N, looks + 1)[1:])
    return Sequential(model, looks=sizes, success=Above(0, THRESHOLD))


def false_positives(trial):
    return float(trial.outcomes(theta=0).power)


def show_false_positives(study):
    study.section(
        "Each look is another chance of a false positive",
        f"The trial stops for success once P(θ > 0 | data) is above {THRESHOLD:g}. Here θ is 0, so "
        "every success is false. The sceptical prior is centred on 0, and weighs most at the early "
        "looks, where the data are few.",
    )
    lines = [
        plots.Line(name, LOOK_COUNTS, [false_positives(design(model, k)) for k in LOOK_COUNTS])
        for name, model in PRIORS.items()
    ]
    layers = [*lines, plots.Level(1 - THRESHOLD)]
    panel = plots.Panel("At θ = 0", "looks", "chance of a false success", layers, log="x")
    study.figure([panel], f"The thin grey line marks {1 - THRESHOLD:.1%}.")


def show_designs(study):
    """Return the design whose threshold is raised to undo the looks."""
    corrected = design(FLAT, LOOKS).with_type_i_error(1 - THRESHOLD, theta=0)
    study.section(
        "Two remedies, and their price",
        "A sceptical prior makes a success harder, and so does a higher threshold. The last design "
        f"has the threshold that gives exactly {1 - THRESHOLD:.1%} of false positives. The power "
        f"and the mean size are those at θ = {EFFECT:g}.",
    )
    designs = {
        "flat prior, 1 look": design(FLAT, 1),
        f"flat prior, {LOOKS} looks": design(FLAT, LOOKS),
        f"sceptical prior, {LOOKS} looks": design(SCEPTICAL, LOOKS),
        f"flat prior, {LOOKS} looks, higher threshold": corrected,
    }
    rows = []
    for name, trial in designs.items():
        outcomes = trial.outcomes(theta=EFFECT)
        rows.append(
            {
                "design": name,
                "threshold": trial.success.threshold,
                "false positives": false_positives(trial),
                "power": float(outcomes.power),
                "mean size": float(outcomes.expected_n),
            }
        )
    study.table(pd.DataFrame(rows))
    return corrected


def bias(trial):
    return trial.risk("posterior_mean", theta=THETAS).bias.values


def coverage(trial):
    return trial.coverage(theta=THETAS, prob=PROB).values


def show_estimates(study):
    study.section(
        "What is reported at the stop",
        "A trial stops early when its data happen to run high, so under a flat prior the estimate "
        "at the stop is too high on average. The sceptical prior pulls the estimate towards 0. "
        "That offsets the stop for a θ near 0, and overshoots for a large one.",
    )
    designs = {"flat prior, 1 look": design(FLAT, 1)}
    designs |= {f"{name}, {LOOKS} looks": design(model, LOOKS) for name, model in PRIORS.items()}
    biases = [plots.Line(name, THETAS, bias(trial)) for name, trial in designs.items()]
    coverages = [plots.Line(name, THETAS, coverage(trial)) for name, trial in designs.items()]
    study.figure(
        [
            plots.Panel("Bias of the posterior mean", "true θ", "bias", biases),
            plots.Panel(f"Coverage of the {PROB:.0%} interval", "true θ", "coverage", coverages),
        ],
        f"With one look and a flat prior there is no bias, and the coverage is {PROB:.0%}.",
    )


def false_under_prior(trial):
    """The chance that θ, drawn from the prior, is below 0 and the trial is a success."""
    prior = trial.model.prior
    nodes, weights = np.polynomial.legendre.leggauss(60)
    half_range = 4 * prior.std()
    thetas = half_range * (nodes - 1)
    power = trial.outcomes(theta=thetas).power.values
    return float(half_range * weights @ (prior.pdf(thetas) * power))


def show_prior_average(study):
    """Return the table, which has a row for each number of looks."""
    study.section(
        "When θ is drawn from the prior",
        "Now each trial's θ comes from the sceptical prior, which also analyses it. The posterior "
        "is then right for any data, and so it is right wherever the trial stops. A success is "
        "false if θ is below 0. More looks bring more of those, but they remain under "
        f"{1 - THRESHOLD:.1%} of all successes, as the threshold promises.",
    )
    rows = []
    for looks in LOOK_COUNTS:
        trial = design(SCEPTICAL, looks)
        false = false_under_prior(trial)
        rows.append(
            {
                "looks": looks,
                "coverage": float(trial.coverage(prob=PROB)),
                "bias of the posterior mean": round(float(trial.risk("posterior_mean").bias), 9),
                "bias of the MLE": round(float(trial.risk("mle").bias), 9),
                "false positives, if θ < 0": false / float(SCEPTICAL.prior.cdf(0)),
                "false share of successes": false / float(trial.outcomes().power),
            }
        )
    table = pd.DataFrame(rows)
    study.table(table, digits=3)
    return table


class Simulated(NamedTuple):
    """One value for each trial."""

    succeeded: np.ndarray
    error: np.ndarray
    covered: np.ndarray


def simulate(trial, thetas, rng):
    """Run a trial for each θ, one look after another."""
    n = np.zeros(thetas.size)
    total = np.zeros(thetas.size)
    succeeded = np.zeros(thetas.size, dtype=bool)
    for size in trial.looks:
        added = np.where(succeeded, 0, size - n)
        total += rng.normal(added * thetas, NOISE_SD * np.sqrt(added))
        n += added
        posterior = trial.model.posterior(n=n, mean=total / n)
        succeeded = posterior.sf(0) > THRESHOLD
    lower, upper = posterior.interval(PROB)
    return Simulated(succeeded, posterior.mean() - thetas, (lower <= thetas) & (thetas <= upper))


def check_by_simulation(study, rng):
    trials = 5000 if study.quick else 200_000
    for name, model in PRIORS.items():
        trial = design(model, LOOKS)
        for theta in (0, EFFECT):
            exact = [
                trial.outcomes(theta=theta).power,
                trial.risk("posterior_mean", theta=theta).bias,
                trial.coverage(theta=theta, prob=PROB),
            ]
            study.claim(
                f"With the {name} at θ = {theta:g}, simulated trials have the exact chance of "
                "success, bias and coverage.",
                exact,
                simulate(trial, np.full(trials, theta), rng),
            )

    trial = design(SCEPTICAL, LOOK_COUNTS[-1])
    thetas = SCEPTICAL.prior.rvs(trials, rng)
    found = simulate(trial, thetas, rng)
    study.claim("Under the prior, the posterior mean has no bias at the stop.", 0, found.error)
    study.claim(f"Under the prior, the coverage at the stop is {PROB:.0%}.", PROB, found.covered)
    false = false_under_prior(trial)
    study.claim(
        "Under the prior, the looks raise the chance of a false success.",
        false,
        found.succeeded & (thetas < 0),
        holds=false > false_under_prior(design(SCEPTICAL, 1)),
    )


def main():
    study = Study("What does it cost to look at the data early?")
    study.setting("Sceptical prior", SCEPTICAL)
    study.setting("Trial", f"at most {N} observations, with evenly spaced looks")
    study.symbols(
        "bias",
        "coverage",
        "MLE",
        "MCSE",
        θ="the true mean of the observations",
        look="an analysis of the data so far, after which the trial may stop",
    )

    show_false_positives(study)
    corrected = show_designs(study)
    show_estimates(study)
    averaged = show_prior_average(study)
    check_by_simulation(study, np.random.default_rng(study.seed))

    once = design(FLAT, 1)
    flat = design(FLAT, LOOKS)
    sceptical = design(SCEPTICAL, LOOKS)
    most = LOOK_COUNTS[-1]
    study.answer(
        f"With a flat prior, false positives rise from {false_positives(once):.1%} at one look "
        f"to {false_positives(flat):.1%} at {LOOKS} looks, and to "
        f"{false_positives(design(FLAT, most)):.1%} at {most}."
    )
    study.answer(
        f"With {LOOKS} looks the estimate at the stop is too high, by up to {bias(flat).max():.2f} "
        f"on average. The coverage of the {PROB:.0%} interval falls as low as "
        f"{coverage(flat).min():.1%}."
    )
    study.answer(
        f"A sceptical prior worth {SCEPTICAL_STRENGTH:g} observations takes the false positives at "
        f"{LOOKS} looks to {false_positives(sceptical):.1%}, and the power at θ = {EFFECT:g} from "
        f"{flat.outcomes(theta=EFFECT).power:.0%} to {sceptical.outcomes(theta=EFFECT).power:.0%}. "
        f"It has a bias of its own: at θ = {THETAS[-1]:.3g} the estimate is too low by "
        f"{-bias(sceptical)[-1]:.2f}, and the coverage is {coverage(sceptical)[-1]:.0%}."
    )
    study.answer(
        f"With the flat prior, a threshold of {corrected.success.threshold:.4f} brings the false "
        f"positives back to {corrected.type_i_error:.1%}, with a power of "
        f"{corrected.outcomes(theta=EFFECT).power:.0%}."
    )
    rates = averaged["false positives, if θ < 0"]
    study.answer(
        f"If θ is drawn from the prior, the coverage stays {PROB:.0%} and the posterior mean has "
        "no bias, however often we look. False positives still rise: among trials whose θ is below "
        f"0, from {rates.iloc[0]:.2%} at one look to {rates.iloc[-1]:.2%} at {most}."
    )
    study.write()


if __name__ == "__main__":
    main()
