"""The pieces of work in a sweep. Each is a pure function that returns plain arrays."""

from dataclasses import dataclass

import numpy as np

from conjugacy.sampling import agreement
from conjugacy.sampling.convergence import Mcmc, fast_generator, fit_all
from conjugacy.sampling.problem import Problem
from conjugacy.storage.folder import digest
from conjugacy.storage.work import Arrays
from conjugacy.sweeping.moments import moments_of
from conjugacy.sweeping.plan import KEPT_FITS, Cell, Settings
from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution, interval_score
from conjugacy_models.exact import intervals, risk
from conjugacy_models.likelihood import Data
from conjugacy_models.model import ESTIMATORS

BLOCK = 512
"""Data are drawn this many replications at a time, so every sampler sees the same data."""

DENSITY_POINTS = 121
CURVE_MEASURES = ("bias", "variance", "mse")


@dataclass(frozen=True)
class ExactTask:
    """Returns "names" (estimator/measure) and their "values"."""

    cell: Cell
    prob: float
    fits = 0

    @property
    def key(self) -> str:
        return digest("exact", self.cell.key, self.prob)

    @property
    def user_code(self) -> tuple[str, ...]:
        return self.cell.user_code

    def __call__(self) -> Arrays:
        model, n, truth, prob = self.cell.model, float(self.cell.n), self.cell.truth, self.prob
        at = np.array([n]), np.array([self.cell.theta])
        sampling = self.cell.sampling
        found: dict[str, Array] = {}
        for name in ESTIMATORS:
            errors = (
                risk.risk_under(model, name, n, truth)
                if truth
                else risk.risk_at(model, name, *at, sampling)
            )
            found |= {f"{name}/{measure}": getattr(errors, measure) for measure in CURVE_MEASURES}
            if truth and model.linear_form(name):
                terms = risk.variance_terms(model, name, n, truth)._asdict()
                found |= {f"{name}/{measure}": value for measure, value in terms.items()}
        if truth:
            interval = (
                intervals.coverage_under(model, n, truth, prob),
                intervals.width_under(model, n, truth, prob),
            )
        else:
            interval = (
                intervals.coverage_at(model, *at, prob, sampling),
                intervals.width_at(model, *at, prob, sampling),
            )
        found["posterior_mean/coverage"], found["posterior_mean/width"] = interval
        return {
            "names": np.array(list(found)),
            "values": np.array([np.ravel(v)[0] for v in found.values()]),
        }


@dataclass(frozen=True)
class CurveTask:
    """Exact risk along θ, for the report's explorer: (estimator, measure, θ)."""

    cell: Cell
    thetas: tuple[float, ...]
    fits = 0

    @property
    def key(self) -> str:
        return digest("curve", self.cell.key, self.thetas)

    @property
    def user_code(self) -> tuple[str, ...]:
        return self.cell.user_code

    def __call__(self) -> Arrays:
        at = np.array([float(self.cell.n)]), np.array(self.thetas)
        risks = [
            risk.risk_at(self.cell.model, name, *at, self.cell.sampling) for name in ESTIMATORS
        ]
        return {
            "values": np.array(
                [[getattr(r, measure)[0] for measure in CURVE_MEASURES] for r in risks]
            )
        }


def closed_form_series(cell: Cell, data: Data, theta: Array, u: Array, prob: float) -> Arrays:
    """Each replication's errors and interval. `u` is θ on the likelihood's unconstrained scale."""
    model, series = cell.model, {}
    posterior = model.update(data)
    for name in ESTIMATORS:
        estimate, rest = model.split_estimate(name, data)
        series[f"{name}/error"] = (estimate - theta) + rest
    score = posterior.to_normal(posterior.domain.convert(u, model.likelihood.domain))
    series["posterior_mean/coverage"] = 1.0 * (np.abs(score) <= interval_score(prob))
    series["posterior_mean/width"] = posterior.width(prob)
    return series


@dataclass(frozen=True)
class ReplicationsTask:
    """Simulate replications `start` to `stop`, fit them, and reduce them to moments."""

    cell: Cell
    settings: Settings
    start: int
    stop: int

    @property
    def key(self) -> str:
        return digest(
            "replications", self.cell.key, self.settings.stream_key, self.start, self.stop
        )

    @property
    def user_code(self) -> tuple[str, ...]:
        mcmc = self.settings.mcmc
        if mcmc and mcmc.sampler.function:
            return *self.cell.user_code, f"the sampler {mcmc.sampler.name}"
        return self.cell.user_code

    @property
    def fits(self) -> int:
        return self.stop - self.start

    def _generator(self, purpose: int, position: int) -> np.random.Generator:
        return fast_generator(int(self.cell.key, 16), purpose, position, self.settings.seed)

    def _simulate(self) -> tuple[Data, Array, Array]:
        cell, likelihood = self.cell, self.cell.sampling
        block, offset = divmod(self.start, BLOCK)
        rng = self._generator(0, block)
        if cell.truth:
            prior = cell.truth.prior
            u = prior.from_normal(rng.standard_normal(BLOCK))
            theta, u = prior.domain.constrain(u), likelihood.domain.convert(u, prior.domain)
        else:
            theta = np.full(BLOCK, cell.theta)
            u = likelihood.domain.unconstrain(theta)
        part = slice(offset, offset + self.fits)
        statistic = likelihood.simulate(rng, cell.n, theta)[part]
        return Data(np.full(self.fits, float(cell.n)), statistic), theta[part], u[part]

    def __call__(self) -> Arrays:
        data, theta, u = self._simulate()
        simulated = closed_form_series(self.cell, data, theta, u, self.settings.prob)
        series = {f"simulated/{name}": values for name, values in simulated.items()}
        output = {"statistics": np.array([data.statistic.min(), data.statistic.max()])}
        if self.settings.mcmc:
            output |= self._fit(self.settings.mcmc, data, theta, series)
        moments = np.array([moments_of(values) for values in series.values()])
        return {**output, "names": np.array(list(series)), "moments": moments}

    def _fit(self, mcmc: Mcmc, data: Data, theta: Array, series: Arrays) -> Arrays:
        """Add the MCMC series, and return the diagnostics and any kept draws."""
        model, prob = self.cell.model, self.settings.prob
        keep = min(KEPT_FITS, self.fits) if self.start == 0 else 0
        fits = fit_all(
            Problem.of_data(model, data), mcmc, self._generator(1, self.start), keep, prob
        )
        found = fits.scalar
        for name, estimate in (("posterior_mean", found.mean), ("posterior_median", found.median)):
            series[f"mcmc/{name}/error"] = estimate - theta
            series[f"mcmc/{name}/excess_variance"] = (
                estimate - theta - series[f"simulated/{name}/error"]
            ) ** 2
        series["mcmc/posterior_mean/coverage"] = 1.0 * (
            (found.lower < theta) & (theta < found.upper)
        )
        series["mcmc/posterior_mean/width"] = found.upper - found.lower

        in_sd, in_mcse = agreement.gaps(found, model.update(data), prob)
        failed = agreement.failed(found, in_mcse, model.unimodal)
        output = {
            "counts": np.array([failed.sum(), np.sum(fits.attempts > 1), fits.divergences.sum()]),
            "worst": np.abs([found.rhat, 1 / found.ess, *in_sd, *in_mcse]).max(axis=1),
            "totals": np.sum([np.minimum(found.ess_mean, found.ess_sd), *in_mcse**2], axis=1),
        }
        if keep:
            first = model.update(Data(data.n[0], data.statistic[0]))
            output |= {
                "draws": fits.kept[..., 0],
                "diverging": fits.kept_diverging,
                "kept": np.array(
                    [data.statistic, theta, found.rhat, found.ess_mean, fits.attempts]
                )[:, :keep],
                "density": density_curve(first),
            }
        return output


def density_curve(distribution: Distribution) -> Array:
    """Points for plotting, and the density at them."""
    x = np.linspace(distribution.ppf(0.0005), distribution.ppf(0.9995), DENSITY_POINTS)
    return np.array([x, distribution.pdf(x)])
