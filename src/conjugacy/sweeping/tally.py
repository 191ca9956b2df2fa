"""All that is kept of a stretch of replications. Stretches merge, and give a cell's figures.

A series has one number for each replication, and every simulated figure summarises a series. A
`Tally` holds the moments of each series, the checks of MCMC, and a few fits' draws.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from conjugacy.sampling import agreement
from conjugacy.sampling.diagnostics import Summary
from conjugacy.sampling.fits import Fits
from conjugacy.storage.folder import digest
from conjugacy.storage.work import Arrays
from conjugacy.sweeping import moments
from conjugacy.sweeping.estimators import PosteriorMean
from conjugacy.sweeping.moments import Moments, SimulatedFigure, is_dominated, merge, moments_of
from conjugacy.sweeping.protocols import (
    DataSets,
    Estimates,
    Estimator,
    FigureName,
    Inference,
    KnownPosterior,
    Posterior,
    Replications,
    Series,
)
from conjugacy.sweeping.records import Listing, Whose
from conjugacy_models.checks import Array

RATES = ("covered", "covered_less_bias", "rejected", "failed")
"""The kinds of series that hold only 0 and 1."""

MEASURES_OF: dict[str, dict[str, Callable[[Moments], SimulatedFigure]]] = {
    "error": {
        "bias": moments.mean,
        "variance": moments.variance,
        "mse": moments.mean_square,
        "empirical_se": moments.sd,
    },
    "absolute_error": {"mean_absolute_error": moments.mean},
    "se": {"model_se": moments.root_mean_square},
    "covered": {"coverage": moments.rate},
    "covered_less_bias": {"bias_eliminated_coverage": moments.rate},
    "width": {"width": moments.mean},
    "squared_mcmc_error": {"excess_variance": moments.mean},
    "rejected": {"power": moments.rate},
    "failed": {"failures": moments.rate},
    "posterior_variance": {"posterior_variance": moments.mean},
    "excess_squared_error": {"excess_mse": moments.mean},
}
_LISTED_KINDS = ("error", "absolute_error", "se", "covered", "width", "rejected")
_ABOUT_THE_MEAN = ("variance", "empirical_se")
DENSITY_POINTS = 121
_DENSITY_RANGE = (0.0005, 0.9995)


def estimates_of(
    estimators: Iterable[Estimator],
    method: str,
    data: DataSets,
    posteriors: Mapping[str, Posterior],
) -> dict[Whose, Estimates]:
    """Each estimator gives those that it can from the data and these posteriors."""
    return {
        Whose(quantity, estimator.name, method): estimates
        for estimator in estimators
        for quantity, estimates in estimator.estimate(data, posteriors).items()
    }


def series_of(
    estimates: Mapping[Whose, Estimates], replications: Replications
) -> dict[Series, Array]:
    """With the gaps of MCMC's estimates from the `simulated` ones, where there are both."""
    series = {}
    for whose, found in estimates.items():
        truth = replications.truth[whose.quantity]
        errors = series[Series(*whose, "error")] = found.error(truth)
        if found.interval is not None:
            series[Series(*whose, "covered")] = found.interval.covers(truth).astype(float)
            series[Series(*whose, "width")] = found.interval.width()
        without_mcmc = series.get(Series(whose.quantity, whose.estimator, "simulated", "error"))
        if whose.method == "mcmc" and without_mcmc is not None:
            series[Series(*whose, "squared_mcmc_error")] = (errors - without_mcmc) ** 2
    return series


def listed_series(listing: Listing) -> dict[Series, Array]:
    """A user's estimator is measured on the data sets where it did not fail. No fit is left out."""
    series = {}
    for whose, records in listing.records.items():
        is_fit = whose.method == "mcmc"
        for kind in (*_LISTED_KINDS, "posterior_variance" if is_fit else "failed"):
            given = records.gives(kind)
            if given.any():
                values = records.series(kind)
                series[Series(*whose, kind)] = values if is_fit else values[given]

        # Estimators see the same data, so the paired difference of their risks is the precise one.
        of_mean = listing.records.get(Whose(whose.quantity, PosteriorMean.name, "mcmc"))
        given = records.gives("error")
        if of_mean is not None and of_mean is not records and given.any():
            excess = records.series("error") ** 2 - of_mean.series("error") ** 2
            name = Series(whose.quantity, whose.estimator, "mcmc", "excess_squared_error")
            series[name] = excess if is_fit else excess[given]
    return series


class FitChecks(NamedTuple):
    """How well MCMC did: totals and extremes over fits, which merge by block."""

    failed_fits: Array
    rerun_fits: Array
    divergences: Array
    blamed: Array
    # By quantity:
    max_rhat: Array
    min_ess: Array
    total_ess: Array
    # By quantity, and then by what is compared. NaN where there is no exact posterior:
    max_gap_in_sd: Array
    max_gap_in_mcse: Array
    total_squared_gap_in_mcse: Array

    def merge(self, other: "FitChecks") -> "FitChecks":
        return FitChecks(
            failed_fits=self.failed_fits + other.failed_fits,
            rerun_fits=self.rerun_fits + other.rerun_fits,
            divergences=self.divergences + other.divergences,
            blamed=np.concatenate([self.blamed, other.blamed]),
            max_rhat=np.maximum(self.max_rhat, other.max_rhat),
            min_ess=np.minimum(self.min_ess, other.min_ess),
            total_ess=self.total_ess + other.total_ess,
            max_gap_in_sd=np.maximum(self.max_gap_in_sd, other.max_gap_in_sd),
            max_gap_in_mcse=np.maximum(self.max_gap_in_mcse, other.max_gap_in_mcse),
            total_squared_gap_in_mcse=(
                self.total_squared_gap_in_mcse + other.total_squared_gap_in_mcse
            ),
        )

    def columns(self, position: int, fits: int) -> dict[str, float]:
        """The row of diagnostics.csv for the quantity at this position."""
        columns = {
            "failed_fits": self.failed_fits.item(),
            "rerun_fits": self.rerun_fits.item(),
            "divergences": self.divergences.item(),
            "max_rhat": self.max_rhat[position],
            "min_ess": self.min_ess[position],
            "mean_ess": self.total_ess[position] / fits,
        }
        rms_gap = np.sqrt(self.total_squared_gap_in_mcse / fits)
        for index, compared in enumerate(agreement.QUANTITIES):
            columns[f"max_{compared}_gap_in_sd"] = self.max_gap_in_sd[position, index]
            columns[f"max_{compared}_gap_in_mcse"] = self.max_gap_in_mcse[position, index]
            columns[f"rms_{compared}_gap_in_mcse"] = rms_gap[position, index]
        return columns


class KeptFits(NamedTuple):
    draws: Array  # (fit, chain, draw, quantity)
    diverging: Array  # (fit, chain, draw)
    attempts: Array  # (fit,)
    truth: Array  # (fit, quantity), as are the next two
    rhat: Array
    ess: Array
    statistic_names: Array
    statistics: Array  # (statistic, fit)
    density_points: Array  # (quantity, point), of the first fit's exact posterior or else NaN
    density: Array


def summaries_by_quantity(inference: Inference, fits: Fits) -> dict[str, Summary]:
    columns = zip(*(field.T for field in fits.summary), strict=True)
    return {
        quantity: Summary(*fields)
        for quantity, fields in zip(inference.quantities, columns, strict=True)
    }


def check_fits(
    inference: Inference,
    fits: Fits,
    exact: Mapping[str, KnownPosterior],
    prob: float,
    unimodal: bool,
) -> FitChecks:
    failed = ~fits.converged
    shape = (len(inference.quantities), len(agreement.QUANTITIES), failed.size)
    gap_in_sd = np.full(shape, np.nan)
    gap_in_mcse = np.full(shape, np.nan)
    for position, (quantity, summary) in enumerate(summaries_by_quantity(inference, fits).items()):
        if quantity in exact:
            in_sd, in_mcse = agreement.gaps(summary, exact[quantity].distribution, prob)
            gap_in_sd[position] = in_sd
            gap_in_mcse[position] = in_mcse
            if not unimodal:
                failed |= agreement.missed_a_mode(in_mcse)
    return FitChecks(
        failed_fits=np.asarray(failed.sum()),
        rerun_fits=np.asarray(np.sum(fits.attempts > 1)),
        divergences=np.asarray(fits.divergences.sum()),
        blamed=inference.blame(fits),
        max_rhat=fits.verdict.rhat.max(axis=0),
        min_ess=fits.verdict.ess.min(axis=0),
        total_ess=np.minimum(fits.summary.ess_mean, fits.summary.ess_sd).sum(axis=0),
        max_gap_in_sd=np.abs(gap_in_sd).max(axis=-1),
        max_gap_in_mcse=np.abs(gap_in_mcse).max(axis=-1),
        total_squared_gap_in_mcse=np.sum(gap_in_mcse**2, axis=-1),
    )


def keep_fits(
    inference: Inference, fits: Fits, replications: Replications, prob: float
) -> KeptFits:
    count = len(fits.kept)
    kept = replications.take(slice(count))
    statistics = inference.statistics(kept.data)

    points = np.full((len(inference.quantities), DENSITY_POINTS), np.nan)
    density = np.full(points.shape, np.nan)
    exact = inference.exact_posteriors(kept.take(slice(1)).data, prob)
    for quantity, posterior in exact.items():
        position = inference.quantities.index(quantity)
        low, high = (posterior.distribution.ppf(level) for level in _DENSITY_RANGE)
        column = np.linspace(low, high, DENSITY_POINTS)
        points[position] = column.ravel()
        density[position] = posterior.distribution.pdf(column).ravel()

    return KeptFits(
        draws=fits.kept,
        diverging=fits.kept_diverging,
        attempts=fits.attempts[:count],
        truth=np.column_stack([kept.truth[quantity].values for quantity in inference.quantities]),
        rhat=fits.summary.rhat[:count],
        ess=fits.summary.ess_mean[:count],
        statistic_names=np.array(list(statistics), dtype=str),
        statistics=np.array(list(statistics.values())),
        density_points=points,
        density=density,
    )


class MethodFigure(NamedTuple):
    name: FigureName
    method: str
    figure: SimulatedFigure
    dominated: bool
    replications: int
    """Those that it rests on."""


class Tally(NamedTuple):
    moments: Mapping[Series, Moments]
    only_outcome: str
    """A digest of the data if every replication gave the same, and otherwise empty."""
    checks: FitChecks | None = None
    kept: KeptFits | None = None

    def merge(self, later: "Tally") -> "Tally":
        """A stretch lacks the series of an estimator that failed throughout it."""
        merged = {**self.moments, **later.moments}
        for name in self.moments.keys() & later.moments.keys():
            merged[name] = merge(self.moments[name], later.moments[name])
        only_outcome = self.only_outcome if self.only_outcome == later.only_outcome else ""
        checks = self.checks.merge(later.checks) if self.checks and later.checks else None
        return Tally(merged, only_outcome, checks, self.kept)

    def figures(self, unseen: Mapping[Series, Array]) -> list[MethodFigure]:
        """`unseen` holds the series at an outcome that could have occurred, and never did."""
        any_fit_failed = self.checks is not None and self.checks.failed_fits > 0
        figures = []
        for series, seen in self.moments.items():
            count = int(seen.size)
            if count < 2:  # there is then no Monte Carlo error
                continue
            missed = unseen.get(series._replace(method="simulated"))
            for measure, summarise in MEASURES_OF[series.kind].items():
                figure = summarise(seen)
                # A rate's own error already allows for one contrary replication.
                if missed is not None and series.kind not in RATES:
                    with_missed = summarise(merge(seen, moments_of(missed)))
                    figure = figure._replace(mcse=with_missed.mcse)
                name = FigureName(series.quantity, series.estimator, measure)
                centre = seen.mean if measure in _ABOUT_THE_MEAN else 0.0
                dominated = series.kind not in RATES and is_dominated(seen, centre)
                method = series.method
                # Dropping the fits that failed would bias the figure.
                if method == "mcmc" and any_fit_failed:
                    empty = SimulatedFigure(np.nan, np.nan)
                    figures.append(MethodFigure(name, method, empty, False, count))
                    method = "mcmc_unconverged"
                figures.append(MethodFigure(name, method, figure, dominated, count))
        return figures

    def to_arrays(self) -> Arrays:
        arrays = {
            "series": np.array(list(self.moments)),
            "moments": np.array(list(self.moments.values())),
            "only_outcome": np.array(self.only_outcome),
        }
        for record in (self.checks, self.kept):
            if record:
                arrays |= record._asdict()
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Tally":
        rows = zip(arrays["series"].tolist(), arrays["moments"], strict=True)
        by_series = {Series(*name): Moments(*values) for name, values in rows}
        only_outcome = arrays["only_outcome"].item()
        return cls(by_series, only_outcome, _record(FitChecks, arrays), _record(KeptFits, arrays))


def with_shrinkage(
    figures: list[MethodFigure], prior_variances: Mapping[str, SimulatedFigure]
) -> list[MethodFigure]:
    """Each mean posterior variance becomes its share of the prior's, or is left out."""
    result = []
    for each in figures:
        if each.name.measure != "posterior_variance":
            result.append(each)
        elif prior := prior_variances.get(each.name.quantity):
            share = each.figure.value / prior.value
            mcse = np.hypot(each.figure.mcse, share * prior.mcse) / prior.value
            name = each.name._replace(measure="shrinkage")
            result.append(each._replace(name=name, figure=SimulatedFigure(share, mcse)))
    return result


def _record[R: (FitChecks, KeptFits)](kind: type[R], arrays: Arrays) -> R | None:
    if not arrays.keys() >= set(kind._fields):
        return None
    return kind(**{field: arrays[field] for field in kind._fields})


def only_outcome_of(data: DataSets) -> str:
    if any(np.any(values != values[0]) for values in data.values()):
        return ""
    return digest({name: values[0].tolist() for name, values in data.items()})
