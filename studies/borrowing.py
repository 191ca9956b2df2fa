"""What does a historical control gain, and what does it cost?

A trial can borrow from earlier studies, by giving its control arm a prior that sums them up. It
then needs fewer patients. But if today's control rate has drifted from the old one, the trial takes
that drift for an effect of the treatment. We follow both as the true control rate moves, for a
plain historical prior and for a robust one that can let go of history.
"""

import numpy as np
import pandas as pd

from conjugacy import BetaBernoulli, Study, TwoArm, plots, sample_size

# Settings. Change any of them, and the report follows.
HISTORICAL = BetaBernoulli(alpha=11, beta=32)
ROBUST_WEIGHT = 0.2  # the prior probability that history does not apply
N_CONTROL = 20
N_TREATMENT = 40
EFFECT = 0.25  # the gain in the response rate that the trial is planned to find
DRIFTED_RATE = 0.45  # a true control rate that history did not foresee
THRESHOLD = 0.975
POWER = 0.8

FLAT = BetaBernoulli(alpha=1, beta=1)
DESIGNS = {
    "no borrowing": TwoArm(control=FLAT, treatment=FLAT),
    "plain borrowing": TwoArm(control=HISTORICAL, treatment=FLAT),
    "robust borrowing": TwoArm(control=HISTORICAL.robustify(ROBUST_WEIGHT), treatment=FLAT),
}
SIZES = {"n_control": N_CONTROL, "n_treatment": N_TREATMENT}
HISTORICAL_RATE = float(HISTORICAL.prior.mean())
CHECKED_RATES = [HISTORICAL_RATE, DRIFTED_RATE]
RATES = np.linspace(0.02, 0.98 - EFFECT, 60)


def success_rate(design, theta, effect):
    """With an effect this is the power, and without one it is the type I error."""
    return design.power(**SIZES, theta=theta, effect=effect, threshold=THRESHOLD).values


def risk(design, theta):
    """Of the estimated effect, when the treatment has none."""
    return design.risk("posterior_mean", **SIZES, theta=theta, effect=0)


def panel(title, ylabel, measure, level=None):
    """A line for each design. `measure` takes a design, and gives a value for each of RATES."""
    layers = [plots.Line(name, RATES, measure(design)) for name, design in DESIGNS.items()]
    if level is not None:
        layers.append(plots.Level(level))
    return plots.Panel(title, "true control rate θ", ylabel, layers)


def show_gain(study):
    """Return the size that each design needs when history is right."""
    study.section(
        "What borrowing gains",
        f"A trial succeeds if P(effect > 0 | data) is above {THRESHOLD:g}. History puts the "
        f"control rate near {HISTORICAL_RATE:.2f}, and is worth {HISTORICAL.strength:g} patients.",
    )
    power = panel(
        f"Power for an effect of {EFFECT:g}",
        "chance of success",
        lambda design: success_rate(design, RATES, EFFECT),
    )
    error = panel("Error of the estimated effect", "MSE", lambda design: risk(design, RATES).mse)
    caption = (
        "Borrowing lowers the MSE only while the true control rate is near the historical one."
    )
    study.figure([power, error], caption)

    plan = {"theta": HISTORICAL_RATE, "effect": EFFECT, "power": POWER, "threshold": THRESHOLD}
    ratio = N_TREATMENT / N_CONTROL
    sizes = {name: sample_size(design, **plan, ratio=ratio) for name, design in DESIGNS.items()}
    study.section(
        "The size of the trial",
        f"These sizes give a power of {POWER:.0%} if the true control rate is the historical one.",
    )
    rows = [
        {
            "design": name,
            "controls": size.n_control,
            "treated": size.n_treatment,
            "power": size.power,
            "type I error": size.type_i_error,
        }
        for name, size in sizes.items()
    ]
    study.table(pd.DataFrame(rows), digits=3)
    return {name: size.n_control + size.n_treatment for name, size in sizes.items()}


def show_cost(study):
    study.section(
        "What borrowing costs",
        "Now the treatment does nothing. The prior pulls the control's estimate toward history. "
        "Where the true rate is higher, the treatment therefore looks better than it is. The "
        "robust prior moves its weight to a flat component as the data contradict history.",
    )
    type_i_error = panel(
        "Type I error",
        "chance of a false success",
        lambda design: success_rate(design, RATES, 0),
        level=1 - THRESHOLD,
    )
    bias = panel("Bias of the estimated effect", "bias", lambda d: risk(d, RATES).bias, level=0)
    caption = f"The thin grey lines mark a type I error of {1 - THRESHOLD:.1%}, and no bias."
    study.figure([type_i_error, bias], caption)


def outcomes_that_succeed(design):
    """For each count of controls and each of the treated, whether the trial is a success."""
    edges = np.linspace(0, 1, 2001)
    middles = (edges[1:] + edges[:-1]) / 2
    control = design.control.posterior(n=N_CONTROL, successes=np.arange(N_CONTROL + 1)[:, None])
    treated = design.treatment.posterior(
        n=N_TREATMENT, successes=np.arange(N_TREATMENT + 1)[:, None]
    )
    # Sum, over thin slices of the control's rate, the chance that the treatment's is higher.
    return np.diff(control.cdf(edges)) @ treated.sf(middles).T > THRESHOLD


def check_by_simulation(study, name, design, rng):
    trials = 2000 if study.quick else 50_000
    rates = np.array(CHECKED_RATES)[:, None]
    controls = rng.binomial(N_CONTROL, rates, (2, trials))
    untouched = rng.binomial(N_TREATMENT, rates, (2, trials))
    helped = rng.binomial(N_TREATMENT, rates + EFFECT, (2, trials))

    succeeds = outcomes_that_succeed(design)
    simulated = [succeeds[controls, untouched], succeeds[controls, helped]]
    exact = [success_rate(design, CHECKED_RATES, effect) for effect in (0, EFFECT)]
    statement = f"With {name}, simulated trials have the exact type I error and power."
    study.claim(statement, exact, simulated)

    errors = design.treatment.estimate("posterior_mean", n=N_TREATMENT, successes=untouched)
    errors -= design.control.estimate("posterior_mean", n=N_CONTROL, successes=controls)
    statement = f"With {name}, simulated trials have the exact bias."
    study.claim(statement, risk(design, CHECKED_RATES).bias.values, errors)


def main():
    study = Study("What does a historical control gain, and what does it cost?")
    study.setting("Historical prior", HISTORICAL)
    study.setting("Robust prior", DESIGNS["robust borrowing"].control)
    study.setting("Prior of the treatment, and of the control without borrowing", FLAT)
    study.setting("Trial", f"{N_CONTROL} controls and {N_TREATMENT} treated")
    study.symbols(
        "bias",
        "MSE",
        "MCSE",
        θ="the true response rate of the controls",
        effect="the response rate of the treated, minus θ",
    )

    patients = show_gain(study)
    show_cost(study)
    rng = np.random.default_rng(study.seed)
    for name, design in DESIGNS.items():
        check_by_simulation(study, name, design, rng)

    none, plain, robust = DESIGNS.values()
    study.answer(
        f"If history is right, borrowing takes the power from "
        f"{success_rate(none, HISTORICAL_RATE, EFFECT):.0%} to "
        f"{success_rate(plain, HISTORICAL_RATE, EFFECT):.0%}. If the control rate has drifted from "
        f"{HISTORICAL_RATE:.2f} to {DRIFTED_RATE:g}, it takes the type I error from "
        f"{success_rate(none, DRIFTED_RATE, 0):.1%} to {success_rate(plain, DRIFTED_RATE, 0):.1%}, "
        f"and the estimated effect has a bias of {risk(plain, DRIFTED_RATE).bias:.3f}."
    )
    study.answer(
        f"A robust prior with a weight of {ROBUST_WEIGHT:g} has a power of "
        f"{success_rate(robust, HISTORICAL_RATE, EFFECT):.0%} if history is right. After the same "
        f"drift its type I error is {success_rate(robust, DRIFTED_RATE, 0):.1%}, and its bias is "
        f"{risk(robust, DRIFTED_RATE).bias:.3f}."
    )
    study.answer(
        f"Over control rates from {RATES[0]:.2f} to {RATES[-1]:.2f}, the type I error reaches "
        f"{success_rate(plain, RATES, 0).max():.0%} with the plain prior and "
        f"{success_rate(robust, RATES, 0).max():.0%} with the robust one."
    )
    study.answer(
        f"If history is right, a power of {POWER:.0%} needs {patients['no borrowing']} patients "
        f"without borrowing, {patients['plain borrowing']} with the plain prior, and "
        f"{patients['robust borrowing']} with the robust one."
    )
    study.write()


if __name__ == "__main__":
    main()
