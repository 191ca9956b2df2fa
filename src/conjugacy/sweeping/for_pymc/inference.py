"""A user's model as a sweep's `Inference`, and the test of a null that gives its power."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from conjugacy.arguments import wrong_kind
from conjugacy.pymc_models.fitting import Fitting
from conjugacy.pymc_models.layout import Layout
from conjugacy.pymc_models.sources import code_in
from conjugacy.sampling.convergence import Fits, Mcmc, fit_all
from conjugacy.sampling.diagnostics import Summary
from conjugacy.sampling.problem import Problem
from conjugacy.sweeping.estimators import PosteriorMean
from conjugacy.sweeping.for_pymc.by_quantity import by_quantity
from conjugacy.sweeping.protocols import DataSets, Inference, Series
from conjugacy_models import checks
from conjugacy_models.checks import Array
from conjugacy_models.options import option

ALTERNATIVES = ("greater", "less")


class NullTest(NamedTuple):
    """It rejects where the posterior probability of the alternative exceeds the threshold."""

    nulls: Mapping[str, float]
    """By quantity."""
    threshold: float
    alternative: str

    @classmethod
    def checked(
        cls, null: object, threshold: float, alternative: str, quantities: Layout
    ) -> "NullTest":
        if null is None:
            null = {}
        if not isinstance(null, Mapping):
            example = f"a dict by quantity, such as {{{quantities.names[0]!r}: 0}}"
            raise wrong_kind(option("null"), example, null)
        return cls(
            by_quantity(null, quantities, option("null"), fills=True),
            checks.probability(option("threshold"), threshold),
            checks.choice(option("alternative"), alternative, ALTERNATIVES),
        )

    def rejects(self, draws: Array) -> Array:
        """From draws of shape (fit, chain, draw, null), for each fit and null."""
        nulls = np.array(list(self.nulls.values()))
        beyond = draws > nulls if self.alternative == "greater" else draws < nulls
        return beyond.mean(axis=(1, 2)) > self.threshold


@dataclass(frozen=True)
class ModelInference(Inference):
    fitting: Fitting
    test: NullTest
    draws_own_data: bool

    has_exact_figures = False
    interval_includes_ends = True

    @property
    def quantities(self) -> tuple[str, ...]:
        return self.fitting.quantities.labels

    @property
    def user_code(self) -> tuple[str, ...]:
        return code_in(self.fitting.user)

    def problem(self, data: DataSets) -> Problem:
        return self.fitting.problem(data, self.draws_own_data)

    def fit(
        self, problem: Problem, mcmc: Mcmc, rng: np.random.Generator, keep: int, prob: float
    ) -> Fits:
        """Convergence is judged on every free variable, whether or not it is a quantity."""
        columns = self.fitting.columns
        places = dict(zip(self.quantities, columns, strict=True))
        tested = [places[quantity] for quantity in self.test.nulls]

        def test(_: Array, draws: Array) -> dict[str, Array]:
            return {"rejected": self.test.rejects(draws[..., tested])}

        fits = fit_all(problem, mcmc, rng, keep, prob, reduce=test)
        summary = Summary(*(field[:, columns] for field in fits.summary))
        verdict = fits.verdict._replace(
            rhat=fits.verdict.rhat[:, columns], ess=fits.verdict.ess[:, columns]
        )
        return fits._replace(summary=summary, verdict=verdict, kept=fits.kept[..., columns])

    def further_series(self, fits: Fits, series: Mapping[Series, Array]) -> dict[Series, Array]:
        def of_mean(quantity: str, kind: str) -> Series:
            return Series(quantity, PosteriorMean.name, "mcmc", kind)

        further = {}
        for quantity, sd in zip(self.quantities, fits.summary.sd.T, strict=True):
            further[of_mean(quantity, "posterior_variance")] = sd**2
        for quantity, rejected in zip(self.test.nulls, fits.reduced["rejected"].T, strict=True):
            further[of_mean(quantity, "rejected")] = rejected.astype(float)
        # Estimators see the same data, so the paired difference of their risks is the precise one.
        for name, errors in series.items():
            if name.kind == "error" and name.estimator != PosteriorMean.name:
                excess = errors**2 - series[of_mean(name.quantity, "error")] ** 2
                further[name._replace(method="mcmc", kind="excess_squared_error")] = excess
        return further
