"""Which interval for a success rate keeps its promise?

A 95% interval should hold the true rate in 95% of experiments. With counts, no interval does so at
every rate. We compare two classical intervals, written here as ordinary functions, with two that
come from the posterior under Jeffreys' prior. All four get the same exact sums.
"""

import numpy as np
import pandas as pd
from scipy import stats

from conjugacy import BetaBernoulli, Study, plots, summary_table, sweep

# Settings. Change any of them, and the report follows.
N = 40
PROB = 0.95
THETA = 0.2  # the rate at which the sample size is varied
SIZES = np.arange(5, 201)
LOWEST_RATE = 0.01  # the rates that are judged run from this to 1 minus this

JEFFREYS = BetaBernoulli(alpha=0.5, beta=0.5)
UNIFORM = BetaBernoulli(alpha=1, beta=1)
RATES = np.linspace(LOWEST_RATE, 1 - LOWEST_RATE, 981)
Z = stats.norm.ppf((1 + PROB) / 2)


def wald(n, successes):
    """The estimate, give or take Z standard errors."""
    rate = successes / n
    reach = Z * np.sqrt(rate * (1 - rate) / n)
    return rate - reach, rate + reach


def wilson(n, successes):
    """The rates that are within Z of their own standard errors from the estimate."""
    centre = (successes + Z**2 / 2) / (n + Z**2)
    reach = Z * np.sqrt(successes * (n - successes) / n + Z**2 / 4) / (n + Z**2)
    return centre - reach, centre + reach


INTERVALS = {"Wald": wald, "Wilson": wilson, "Jeffreys": "eti", "highest-density": "hdi"}


def coverage(interval, **where):
    return JEFFREYS.coverage(interval=interval, prob=PROB, **where).values


def coverage_panels(title, xlabel, x, curves):
    """One panel for each interval, all on the same scale."""
    lowest = max(min(curve.min() for curve in curves.values()), PROB - 0.2)
    return [
        plots.Panel(
            f"The {name} interval, {title}",
            xlabel,
            "coverage",
            [plots.Level(PROB), plots.Line("exact coverage", x, curve)],
            ylim=(lowest - 0.005, 1.003),
        )
        for name, curve in curves.items()
    ]


def show_rates(study):
    """Return a table of how each interval does over the whole range of θ."""
    study.section(
        "Coverage at each rate",
        "The Jeffreys interval leaves equal posterior probability on each side. The "
        "highest-density interval is the shortest that holds as much of the same posterior. "
        "Coverage jumps wherever θ passes an end of the interval of some count.",
    )
    curves = {name: coverage(interval, n=N, theta=RATES) for name, interval in INTERVALS.items()}
    caption = f"The thin grey line is the promised {PROB:.0%}. The deepest dips may be cut off."
    study.figure(coverage_panels(f"n = {N}", "true rate θ", RATES, curves), caption)

    study.section(
        "Over all rates",
        "The means are over a θ that is equally likely to be anywhere from 0 to 1. The least "
        f"coverage is that at {RATES.size} rates from {RATES[0]:g} to {RATES[-1]:g}.",
    )
    rows = [
        {
            "interval": name,
            "mean coverage": float(coverage(interval, n=N, truth=UNIFORM)),
            "least coverage": curves[name].min(),
            "mean width": float(JEFFREYS.width(n=N, truth=UNIFORM, interval=interval, prob=PROB)),
        }
        for name, interval in INTERVALS.items()
    ]
    table = pd.DataFrame(rows)
    study.table(table, digits=3)
    return table.set_index("interval")


def show_sizes(study):
    """Return the Wald interval's coverage at each size."""
    study.section("Coverage at each sample size", "One more observation can lower the coverage.")
    curves = {name: coverage(each, n=SIZES, theta=THETA) for name, each in INTERVALS.items()}
    caption = f"Coverage at θ = {THETA:g}, as the sample grows."
    study.figure(coverage_panels(f"θ = {THETA:g}", "sample size n", SIZES, curves), caption)
    return curves["Wald"]


def check_by_simulation(study):
    """A sweep takes the same functions. It lists the equal-tailed interval as the mean's."""
    result = sweep(
        JEFFREYS,
        n=N,
        theta=sorted({LOWEST_RATE, THETA, 0.5}),
        prob=PROB,
        estimators={name: each for name, each in INTERVALS.items() if each != "eti"},
        replications=2000 if study.quick else 50_000,
        exact_only=True,
        seed=study.seed,
    )
    rows = summary_table(result).replace({"estimator": {"posterior_mean": "Jeffreys"}})
    rows = rows.query("measure == 'coverage' and method == 'simulated' and protocol == 'fixed'")
    for name, interval in INTERVALS.items():
        own = rows[rows["estimator"] == name]
        exact = coverage(interval, n=N, theta=own["theta"])
        study.claim(f"{name}: simulated experiments have the exact coverage.", exact, own)


def main():
    study = Study("Which interval for a success rate keeps its promise?")
    study.setting("Prior", JEFFREYS)
    study.setting("Level of every interval", f"{PROB:.0%}")
    study.symbols("θ", "n", "MCSE", coverage="how often an interval holds the true θ")

    table = show_rates(study)
    wald_by_size = show_sizes(study)
    check_by_simulation(study)

    mean = table["mean coverage"]
    least = table["least coverage"]
    study.answer(
        f"None does at every rate. With n = {N} and rates from {RATES[0]:g} to {RATES[-1]:g}, the "
        f"{least.idxmax()} interval has the best worst case, {least.max():.1%} for a promise of "
        f"{PROB:.0%}. The Wald interval covers "
        f"{mean['Wald']:.1%} on average, and {least['Wald']:.1%} at worst."
    )
    study.answer(
        f"On average, the Wilson interval covers {mean['Wilson']:.1%}, the Jeffreys interval "
        f"{mean['Jeffreys']:.1%}, and the highest-density interval {mean['highest-density']:.1%}."
    )
    saving = 1 - table.loc["highest-density", "mean width"] / table.loc["Jeffreys", "mean width"]
    study.answer(
        f"The highest-density interval is {saving:.1%} shorter than the Jeffreys interval on "
        f"average. Its least coverage is {least['highest-density']:.1%}, against "
        f"{least['Jeffreys']:.1%}."
    )
    study.answer(
        f"At θ = {THETA:g}, the Wald interval falls short of its promise at "
        f"{np.sum(wald_by_size < PROB)} of the {len(SIZES)} sample sizes from {min(SIZES)} to "
        f"{max(SIZES)}."
    )
    study.write()


if __name__ == "__main__":
    main()
