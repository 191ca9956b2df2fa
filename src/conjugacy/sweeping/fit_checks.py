"""How well MCMC did on a stretch of replications, and the few fits that keep their draws."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from conjugacy.sampling import agreement, heavy_tails
from conjugacy.sampling.convergence import Fits
from conjugacy.sampling.diagnostics import Summary
from conjugacy.sweeping.protocols import Inference, KnownPosterior, Replications
from conjugacy_models.checks import Array

DENSITY_POINTS = 121
_DENSITY_RANGE = (0.0005, 0.9995)


class FitChecks(NamedTuple):
    """Totals and extremes over fits, which merge by block."""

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
            in_sd, in_mcse = heavy_tails.gaps(summary, exact[quantity].distribution, prob)
            gap_in_sd[position] = in_sd
            gap_in_mcse[position] = in_mcse
            failed |= agreement.failed(summary, in_mcse, unimodal)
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
