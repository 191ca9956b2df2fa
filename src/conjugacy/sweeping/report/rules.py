"""The statistical rules behind a sweep's findings.

First those that set simulation and MCMC against exact values, and then those that find a bias or a
wrong coverage where there are no exact values.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
import xarray as xr

from conjugacy.priors import family_named
from conjugacy.sampling.agreement import QUANTITIES
from conjugacy_models.checks import Array

FALSE_ALARM = 0.001
"""For each verdict or finding, over a whole sweep. Its tests share it equally."""

ROUNDING = 1e-9
"""Figures whose relative difference is less than this are equal."""

_THETA_ROUNDING = 1e-15
_RATE_ACCURACY = 1e-6  # of an exact coverage that comes from quadrature
_NOTHING_SEEN = 1e6  # a shortfall in variance at which every replication gave the same error
_USUAL_MISSES = 0.1  # of figures beyond their 95% limits, with room for approximate limits
_MCSE_SLACK = 1.5  # an MCSE is itself an estimate, from an estimated ESS
_NEGLIGIBLE_SD = 0.001

MOST_FAILED = 0.1
"""The share of a cell's fits, or of an estimator's data sets, that may fail. Beyond it, a figure
says more of the failures than of the method."""

_COVERAGE_SLACK = 0.1  # of the stated rate of misses: interval ends from draws are not exact


class Contest(NamedTuple):
    """By cell. Where the rival does not exist, all three are false."""

    wins: Array
    ties: Array
    losses: Array


def contest(risk: Array, rival_risk: Array) -> Contest:
    ties = np.isclose(risk, rival_risk, rtol=ROUNDING, atol=0)
    return Contest(wins=(risk < rival_risk) & ~ties, ties=ties, losses=(risk > rival_risk) & ~ties)


class FigurePlace(NamedTuple):
    cell: int
    estimator: str
    measure: str


class SimulationVerdict(NamedTuple):
    figures: int
    """Those of bias, variance and risk that have Monte Carlo error."""
    within_two_mcse: int
    usual_share: float
    """Within 2 MCSE: 95%, or less with few replications."""
    agrees: bool
    worst: FigurePlace
    """The figure that chance explains least."""


def judge_simulation(summary: xr.Dataset, replications: int) -> SimulationVerdict:
    figures = summary.sel(measure=["bias", "variance", "mse"])
    gap = abs(figures["simulated"] - figures["exact"])
    rounding = _rounding(figures["exact"])
    random = np.isfinite(gap) & (figures["simulated_mcse"] > rounding)
    within_two = random & (gap < 2 * figures["simulated_mcse"])

    scores = (gap / (_cautious_mcse(figures, replications) + rounding)).where(np.isfinite(gap))
    t_chances = scores.copy(data=2 * scipy.special.stdtr(replications - 1, -scores.values))
    coverage_chances = _coverage_chances(summary, replications)
    by_measure = t_chances.to_dataset("measure").assign(coverage=coverage_chances)
    chances = by_measure.to_dataarray("measure")
    one_is_far = chances.min() < FALSE_ALARM / 2 / max(1, int(chances.count()))

    # Cells are independent, so a small error that many share shows in the count of near misses.
    misses = (chances < 0.05).sum("cell")
    as_many = scipy.stats.binom.sf(misses - 1, chances.count("cell"), _USUAL_MISSES)
    many_are_off = as_many.min() < FALSE_ALARM / 2 / as_many.size

    worst = chances.isel(chances.fillna(1).argmin(...))
    return SimulationVerdict(
        figures=int(random.sum()),
        within_two_mcse=int(within_two.sum()),
        usual_share=1 - 2 * scipy.special.stdtr(replications - 1, -2),
        agrees=not (one_is_far or many_are_off),
        worst=FigurePlace(worst["cell"].item(), worst["estimator"].item(), worst["measure"].item()),
    )


def _by_measure(**parts: xr.DataArray) -> xr.DataArray:
    return xr.Dataset(parts).to_dataarray("measure")


def _rounding(exact: xr.DataArray) -> xr.DataArray:
    """How far rounding can move each figure. That is all its error where the data cannot vary."""
    size = exact.sel(measure="mse", drop=True) ** 0.5
    of_error = ROUNDING * size + _THETA_ROUNDING * abs(exact["theta"].fillna(0))
    of_square = of_error * (2 * size + of_error)
    return _by_measure(bias=of_error, variance=of_square, mse=of_square) + np.finfo(float).tiny


def without_rounding(exact: xr.DataArray) -> xr.DataArray:
    """With 0 for a bias that is only rounding, as at a θ that equals the prior mean."""
    rounding = _rounding(exact).sel(measure="bias", drop=True)
    is_rounding = (exact["measure"] == "bias") & (abs(exact) < rounding) & np.isfinite(rounding)
    return exact.where(~is_rounding, 0)


def _cautious_mcse(figures: xr.Dataset, replications: int) -> xr.DataArray:
    """A simulation that happens to miss the rare, large errors also understates its own MCSE.

    So it is scaled up by the shortfall in variance, and is at least what Normal errors would give.
    """
    exact = figures["exact"].to_dataset("measure")
    variance = exact["variance"].clip(min=0)
    if_normal = _by_measure(
        bias=variance,
        variance=2 * variance**2,
        mse=2 * variance**2 + 4 * exact["bias"] ** 2 * variance,
    )
    seen = figures["simulated"].sel(measure="variance", drop=True)
    shortfall = (variance / seen).fillna(1).clip(min=1)
    scale = _by_measure(bias=xr.ones_like(shortfall), variance=shortfall, mse=shortfall)
    scaled = (figures["simulated_mcse"] * scale).where(scale < _NOTHING_SEEN, np.inf)
    unseen = _rare_count(figures).where(shortfall > 1, 0) / replications
    unseen = _by_measure(bias=xr.zeros_like(unseen), variance=unseen, mse=unseen)
    return scaled.clip(min=(if_normal / replications) ** 0.5) + unseen


def _rare_count(figures: xr.Dataset) -> xr.DataArray:
    """The squared error of two more events. Outcomes too rare to see can hold most of a risk."""
    steps = [family_named(name).likelihood_type.step for name in figures["model"].values]
    return (2 * xr.DataArray(steps, dims="cell") / figures["n"].where(figures["n"] > 0, 1)) ** 2


def _coverage_chances(summary: xr.Dataset, replications: int) -> xr.DataArray:
    """Two-sided, from the binomial count of intervals that hold θ."""
    coverage = summary.sel(measure="coverage", drop=True)
    covered = np.round(coverage["simulated"].values * replications)
    rate = coverage["exact"].values.clip(_RATE_ACCURACY, 1 - _RATE_ACCURACY)
    count = scipy.stats.binom(replications, rate)
    return coverage["exact"].copy(data=2 * np.minimum(count.cdf(covered), count.sf(covered - 1)))


def gap_columns(diagnostics: xr.Dataset, pattern: str) -> xr.DataArray:
    """One kind of gap, by cell and by what is `compared`: the mean, the sd and the two ends."""
    columns = {name: diagnostics[pattern.format(name)] for name in QUANTITIES}
    return xr.Dataset(columns).to_dataarray("compared")


def mcmc_disagreements(diagnostics: xr.Dataset, replications: int) -> xr.DataArray:
    """Laid out as `gap_columns`: whether MCMC is further from exact than chance explains."""
    # Draws that round to an end of θ's range can be many MCSE off, yet right to every digit.
    matters = gap_columns(diagnostics, "max_{}_gap_in_sd") > _NEGLIGIBLE_SD
    typical = gap_columns(diagnostics, "rms_{}_gap_in_mcse").where(matters)
    cells = diagnostics.sizes["cell"]
    share = FALSE_ALARM / 3 / len(QUANTITIES)

    largest = gap_columns(diagnostics, "max_{}_gap_in_mcse")
    one_fit = largest > rms_limit(1, share / (cells * replications))
    one_cell = typical > rms_limit(replications, share / cells)
    found = (one_fit & matters) | one_cell

    # What remains may be off a little everywhere.
    rest = typical.where(~found)
    fits = rest.count("cell").values.clip(min=1) * replications
    all_cells = (rest**2).mean("cell") ** 0.5 > rms_limit(fits, share)
    return found | (all_cells & (rest > _MCSE_SLACK))


def rms_limit(fits: int | Array, chance: float) -> Array:
    """The root mean square gap, in MCSE, that so many fits exceed with at most this chance."""
    return _MCSE_SLACK * np.sqrt(scipy.special.chdtri(fits, chance) / fits)


class Sides(NamedTuple):
    """By figure: whether it is shown to be below its reference, or above it."""

    below: pd.Series
    above: pd.Series


def usable(figures: pd.DataFrame, replications: int) -> pd.DataFrame:
    """The figures on which a finding may rest."""
    too_many_failed = figures["unconverged"] & (figures["failed_fits"] > MOST_FAILED * replications)
    too_many_failed |= replications - figures["replications"] > MOST_FAILED * replications
    is_finite = np.isfinite(figures["value"]) & np.isfinite(figures["mcse"])
    return figures[is_finite & ~figures["dominated"] & ~too_many_failed]


def _each_tail(figures: int) -> float:
    """Bonferroni's share, which holds however the figures depend on each other."""
    return FALSE_ALARM / 2 / figures


def limit_in_mcse(figures: int, replications: int) -> float:
    return float(-scipy.special.stdtrit(replications - 1, _each_tail(figures)))


def against_zero(figures: pd.DataFrame, scale: pd.Series, replications: int) -> Sides:
    """For means over replications. A figure that is tiny beside `scale` is only rounding."""
    margin = limit_in_mcse(len(figures), replications) * figures["mcse"] + ROUNDING * scale
    return Sides(below=figures["value"] < -margin, above=figures["value"] > margin)


def largest_possible(figures: pd.DataFrame, scale: pd.Series, replications: int) -> pd.Series:
    """How far from zero each figure may truly be, as a share of `scale`, for all at once."""
    margin = limit_in_mcse(len(figures), replications) * figures["mcse"]
    return ((figures["value"].abs() + margin) / scale).fillna(0)


def against_stated_rate(coverage: pd.Series, prob: float, replications: pd.Series) -> Sides:
    covered = (coverage * replications).round()
    count = scipy.stats.binom(replications, prob)
    tail = _each_tail(len(coverage))
    matters = (coverage - prob).abs() > _COVERAGE_SLACK * (1 - prob)
    return Sides(
        below=matters & (count.cdf(covered) < tail), above=matters & (count.sf(covered - 1) < tail)
    )


def replications_to_show_excess(figures: int, prob: float) -> int:
    """With fewer, not even intervals that always cover are shown to cover too often."""
    return math.floor(math.log(_each_tail(figures)) / math.log(prob)) + 1


def least_coverage_possible(coverage: pd.Series, replications: pd.Series) -> float:
    """Clopper and Pearson's lower limit, over all the figures at once."""
    covered = (coverage * replications).round()
    if not covered.all():
        return 0
    missed = replications - covered
    return float(scipy.special.betaincinv(covered, missed + 1, _each_tail(len(coverage))).min())
