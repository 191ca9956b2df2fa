"""How `fit` copes with rows that scatter, with data that are not Normal, and with few events.

    python benchmarks/own_data.py [coverage] [arms] [normality] [flat] [--runs 2000]

The rules are called as `fit` calls them, but without the rest of a fit, which takes far longer.
"""

import argparse
from collections.abc import Callable

import numpy as np
import pandas as pd

from conjugacy.fitting.groups import Groups, choose_layout, read_groups
from conjugacy.fitting.influence import decided_by_prior
from conjugacy.fitting.normality import check_normality
from conjugacy.fitting.scatter import check_scatter
from conjugacy.reading.sources import Reading
from conjugacy_models import BetaBernoulli, GammaPoisson, NormalInverseGamma, NormalNormal
from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.families.conjugate import Conjugate
from conjugacy_models.families.flat import flat_prior
from conjugacy_models.likelihood import Data

THETA = 0.1
SIZES = {
    "30 equal": np.full(30, 1000.0),
    "30 skewed": np.round(20_000 / np.arange(1, 31)),
    "30 dominated": np.r_[30_000.0, np.full(29, 1000)],
    "8 skewed": np.round(20_000 / np.arange(1, 9)),
    "8 dominated": np.r_[30_000.0, np.full(7, 1000)],
}
# The rows' own θ has the variance of a mean of this many observations. Beta(20, 180) has 200.
STRENGTHS = (20, 200, 2000, np.inf)
COLUMNS = {
    BetaBernoulli: {"successes": "y", "trials": "n"},
    GammaPoisson: {"events": "y", "exposure": "n"},
    NormalNormal: {"column": "y", "se": "se"},
    NormalInverseGamma: {"column": "y"},
}
COMPARED_DRAWS = 4000


def groups_of(family: type[Conjugate], **columns: Array) -> Groups:
    layout = choose_layout(family, COLUMNS[family])
    return read_groups(pd.DataFrame(columns), layout, COLUMNS[family], ["g"], None, Reading())


def scattered_arms(
    family: type[Conjugate], sizes: Array, strength: float, arms: int, rng: np.random.Generator
) -> tuple[Distribution, bool]:
    """The stated posteriors under a flat prior, and whether they were widened."""
    n = np.tile(sizes, arms)
    noise = {"noise_sd": 0.3} if family is NormalNormal else {}
    population = family.from_strength(THETA, min(strength, 1e9), **noise)
    y = population.likelihood.simulate(rng, n, population.prior.rvs(n.size, rng))
    groups = groups_of(family, y=y, n=n, se=0.3 / np.sqrt(n), g=np.arange(n.size) // sizes.size)
    likelihood = family.likelihood_type(**groups.implied)
    flat = flat_prior(family, likelihood)
    widening = check_scatter(groups, likelihood, 0.95, flat.fixed_strength or np.nan).widening
    data = widening.data if widening else likelihood.from_total(groups.n, groups.total)
    return flat.update(data), widening is not None


def by_design(title: str, judge: Callable[[Distribution], bool], arms: int, runs: int, rng) -> None:
    print(f"{title} (and the share of fits that were widened), at the strengths {STRENGTHS}")
    for family in (BetaBernoulli, GammaPoisson, NormalNormal):
        for name, sizes in SIZES.items():
            cells = []
            for strength in STRENGTHS:
                fits = (scattered_arms(family, sizes, strength, arms, rng) for _ in range(runs))
                share, widened = np.mean([(judge(found), is_wide) for found, is_wide in fits], 0)
                cells.append(f"{share:6.1%} ({widened:6.1%})")
            print(f"{family.name:<15} {name:<13}", *cells, flush=True)


def coverage(runs: int, rng: np.random.Generator) -> None:
    def covers(posterior: Distribution) -> bool:
        return 0.025 < posterior.cdf(THETA).item() < 0.975

    by_design("Coverage of the 95% interval", covers, 1, runs, rng)


def arms(runs: int, rng: np.random.Generator) -> None:
    def differ(posteriors: Distribution) -> bool:
        first, second = posteriors.rvs((COMPARED_DRAWS, 2), rng).T
        return not 0.025 < np.mean(first > second) < 0.975

    by_design("Identical arms whose difference excludes 0", differ, 2, runs // 2, rng)


def normality(runs: int, rng: np.random.Generator) -> None:
    def with_code(shape: tuple[int, int]) -> Array:
        values = rng.normal(70, 5, shape)
        values[0, 0] = -999
        return values

    sources = {
        "Normal": rng.standard_normal,
        "rounded to ½ sd": lambda shape: np.round(rng.normal(70, 2, shape)),
        "rounded to 1 sd": lambda shape: np.round(rng.normal(70, 1, shape)),
        "one −999": with_code,
        "lognormal(0, 1)": lambda shape: rng.lognormal(0, 1, shape),
        "lognormal(0, ½)": lambda shape: rng.lognormal(0, 0.5, shape),
        "t with 3 degrees": lambda shape: rng.standard_t(3, shape),
    }
    print("Called not Normal, by groups × values:", *sources, sep="  ")
    one_group = [(1, n) for n in (3, 5, 10, 20, 40, 100, 1000, 20_000)]
    for shape in (*one_group, (2, 40), (30, 4), (30, 20), (1000, 3), (1000, 10)):
        g = np.repeat(np.arange(shape[0]), shape[1])
        shares = []
        for number, draw in enumerate(sources.values()):
            count = 2 * runs if number < 3 else runs // 4
            alarms = 0
            for _ in range(count):
                groups = groups_of(NormalInverseGamma, y=draw(shape).ravel(), g=g)
                found = check_normality(groups, with_shape=True)
                alarms += bool(found and not found["normal"])
            shares.append(f"{alarms / count:7.2%}")
        print(f"{shape[0]:>5} × {shape[1]:<6}", *shares, flush=True)


def flat(runs: int, rng: np.random.Generator) -> None:
    """Arms with one θ. The last is the control, and the highest posterior mean leads."""
    designs = [(5,), (10,), (1, 1), (3, 3), (5, 5), (3, 12), (3,) * 10, (5,) * 10, (0.012, 12)]
    for family in (BetaBernoulli, GammaPoisson):
        likelihood = family.likelihood_type()
        for expected in designs:
            n = np.round(np.array(expected) / 0.012)
            alarms = 0
            for _ in range(5 * runs):
                data = Data(n, likelihood.simulate(rng, n, np.full(n.size, 0.012)))
                means = (data.statistic + 1) / n
                ranking = means / means.sum() if n.size > 1 else None
                found = decided_by_prior(likelihood, data, n > 0, ranking, control=n.size - 1)
                alarms += found is not None
            print(f"{family.name:<15} expected events {expected}: {alarms / (5 * runs):.2%}")


if __name__ == "__main__":
    checks = {"coverage": coverage, "arms": arms, "normality": normality, "flat": flat}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", choices=list(checks))
    parser.add_argument("--runs", type=int, default=2000)
    arguments = parser.parse_args()
    for name in arguments.checks or checks:
        checks[name](arguments.runs, np.random.default_rng(1))
