"""All that is kept of a stretch of replications. Stretches merge, and give a cell's figures.

A series has one number for each replication, and every simulated figure summarises a series. A
`Tally` holds the moments of each series, the checks of MCMC, a few fits' draws and a short listing.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from conjugacy.sampling import agreement
from conjugacy.sampling.diagnostics import Summary
from conjugacy.sampling.fits import Fits
from conjugacy.storage.folder import digest
from conjugacy.storage.work import Arrays
from conjugacy.sweeping import moments
from conjugacy.sweeping.moments import Moments, SimulatedFigure, is_dominated, merge, moments_of
from conjugacy.sweeping.plan import Cell
from conjugacy.sweeping.protocols import (
    DataSets,
    Estimator,
    FigureName,
    Inference,
    KnownPosterior,
    Posterior,
    Replications,
    Series,
)
from conjugacy_models.checks import Array

_RATES = ("covered", "rejected")

MEASURES_OF: dict[str, dict[str, Callable[[Moments], SimulatedFigure]]] = {
    "error": {"bias": moments.mean, "variance": moments.variance, "mse": moments.mean_square},
    "covered": {"coverage": moments.rate},
    "width": {"width": moments.mean},
    "squared_mcmc_error": {"excess_variance": moments.mean},
    "rejected": {"power": moments.rate},
    "posterior_variance": {"posterior_variance": moments.mean},
    "excess_squared_error": {"excess_mse": moments.mean},
}
DENSITY_POINTS = 121
_DENSITY_RANGE = (0.0005, 0.9995)


def simulated_series(
    cell: Cell, replications: Replications, exact: Mapping[str, Posterior]
) -> dict[Series, Array]:
    """Of every estimator that can do with the data and the exact posteriors."""
    series: dict[Series, Array] = {}
    for estimator in cell.estimators:
        series |= _series_of(estimator, "simulated", replications, exact)
    return series


def mcmc_series(
    cell: Cell,
    replications: Replications,
    sampled: Mapping[str, Posterior],
    simulated: Mapping[Series, Array],
) -> dict[Series, Array]:
    """Of the estimators that use posteriors, and of their gaps from the `simulated` estimates."""
    series: dict[Series, Array] = {}
    for estimator in cell.estimators:
        if estimator.uses_posteriors:
            series |= _series_of(estimator, "mcmc", replications, sampled)
    for name, values in list(series.items()):
        without_mcmc = simulated.get(name._replace(method="simulated"))
        if name.kind == "error" and without_mcmc is not None:
            series[name._replace(kind="squared_mcmc_error")] = (values - without_mcmc) ** 2
    return series


def _series_of(
    estimator: Estimator,
    method: str,
    replications: Replications,
    posteriors: Mapping[str, Posterior],
) -> dict[Series, Array]:
    series = {}
    for quantity, estimate in estimator.estimate(replications.data, posteriors).items():
        truth = replications.truth[quantity]
        by_kind = {"error": estimate.error(truth)}
        if estimate.interval is not None:
            by_kind["covered"] = estimate.interval.covers(truth).astype(float)
            by_kind["width"] = estimate.interval.width()
        for kind, values in by_kind.items():
            series[Series(quantity, estimator.name, method, kind)] = values
    return series


class FitChecks(NamedTuple):
    """How well MCMC did: totals and extremes over fits, which merge by block."""

    failed_fits: Array
    rerun_fits: Array
    divergences: Array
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


class Listing(NamedTuple):
    """A bounded number of replications, one by one, and the true values where fits failed.

    Replications are along the first axis of each array, and quantities along the second.
    """

    most_listed: Array
    lowest_truth: Array
    """Over all the replications, listed or not. This and the next have only the quantities."""
    highest_truth: Array
    listed_truth: Array
    estimate: Array
    lower: Array
    upper: Array
    converged: Array
    failed_truth: Array

    @classmethod
    def of(cls, truth: Array, fits: Fits | None, start: int, most: int) -> "Listing":
        """Of the replications from `start` on. Without fits, none is listed."""
        if fits is None:
            estimate = lower = upper = truth[:0]
            converged = np.ones(0, dtype=bool)
        else:
            estimate, lower, upper = fits.summary.mean, fits.summary.lower, fits.summary.upper
            converged = fits.converged
        listed = slice(int(np.clip(most - start, 0, len(converged))))
        return cls(
            most_listed=np.asarray(most),
            lowest_truth=truth.min(axis=0),
            highest_truth=truth.max(axis=0),
            listed_truth=truth[listed],
            estimate=estimate[listed],
            lower=lower[listed],
            upper=upper[listed],
            converged=converged[listed],
            failed_truth=truth[np.flatnonzero(~converged)[:most]],
        )

    def merge(self, later: "Listing") -> "Listing":
        def joined(own: Array, other: Array) -> Array:
            return np.concatenate([own, other])[: int(self.most_listed)]

        return Listing(
            most_listed=self.most_listed,
            lowest_truth=np.minimum(self.lowest_truth, later.lowest_truth),
            highest_truth=np.maximum(self.highest_truth, later.highest_truth),
            listed_truth=joined(self.listed_truth, later.listed_truth),
            estimate=joined(self.estimate, later.estimate),
            lower=joined(self.lower, later.lower),
            upper=joined(self.upper, later.upper),
            converged=joined(self.converged, later.converged),
            failed_truth=joined(self.failed_truth, later.failed_truth),
        )


class MethodFigure(NamedTuple):
    name: FigureName
    method: str
    figure: SimulatedFigure
    dominated: bool = False


class Tally(NamedTuple):
    moments: Mapping[Series, Moments]
    only_outcome: str
    """A digest of the data if every replication gave the same, and otherwise empty."""
    checks: FitChecks | None = None
    kept: KeptFits | None = None
    listing: Listing | None = None

    def merge(self, later: "Tally") -> "Tally":
        merged = {name: merge(own, later.moments[name]) for name, own in self.moments.items()}
        only_outcome = self.only_outcome if self.only_outcome == later.only_outcome else ""
        checks = self.checks.merge(later.checks) if self.checks and later.checks else None
        listing = self.listing.merge(later.listing) if self.listing and later.listing else None
        return Tally(merged, only_outcome, checks, self.kept, listing)

    def figures(self, unseen: Mapping[Series, Array]) -> list[MethodFigure]:
        """`unseen` holds the series at an outcome that could have occurred, and never did."""
        any_fit_failed = self.checks is not None and self.checks.failed_fits > 0
        figures = []
        for series, seen in self.moments.items():
            missed = unseen.get(series._replace(method="simulated"))
            for measure, summarise in MEASURES_OF[series.kind].items():
                figure = summarise(seen)
                # A rate's own error already allows for one contrary replication.
                if missed is not None and series.kind not in _RATES:
                    with_missed = summarise(merge(seen, moments_of(missed)))
                    figure = figure._replace(mcse=with_missed.mcse)
                name = FigureName(series.quantity, series.estimator, measure)
                centre = seen.mean if measure == "variance" else 0.0
                dominated = series.kind not in _RATES and is_dominated(seen, centre)
                method = series.method
                # Dropping the fits that failed would bias the figure.
                if method == "mcmc" and any_fit_failed:
                    figures.append(MethodFigure(name, method, SimulatedFigure(np.nan, np.nan)))
                    method = "mcmc_unconverged"
                figures.append(MethodFigure(name, method, figure, dominated))
        return figures

    def to_arrays(self) -> Arrays:
        arrays = {
            "series": np.array(list(self.moments)),
            "moments": np.array(list(self.moments.values())),
            "only_outcome": np.array(self.only_outcome),
        }
        for record in (self.checks, self.kept, self.listing):
            if record:
                arrays |= record._asdict()
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Tally":
        rows = zip(arrays["series"].tolist(), arrays["moments"], strict=True)
        by_series = {Series(*name): Moments(*values) for name, values in rows}
        only_outcome = arrays["only_outcome"].item()
        checks = _record(FitChecks, arrays)
        kept = _record(KeptFits, arrays)
        return cls(by_series, only_outcome, checks, kept, _record(Listing, arrays))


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


def _record[R: (FitChecks, KeptFits, Listing)](kind: type[R], arrays: Arrays) -> R | None:
    if not arrays.keys() >= set(kind._fields):
        return None
    return kind(**{field: arrays[field] for field in kind._fields})


def only_outcome_of(data: DataSets) -> str:
    if any(np.any(values != values[0]) for values in data.values()):
        return ""
    return digest({name: values[0].tolist() for name, values in data.items()})
