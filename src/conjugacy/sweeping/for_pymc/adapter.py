"""A user's PyMC model as the parts of a sweep: its `Process` and its `Inference`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from conjugacy.pymc_models.fitting import Fitting
from conjugacy.pymc_models.layout import Layout
from conjugacy.pymc_models.model import UserModel
from conjugacy.pymc_models.sources import Source, code_in
from conjugacy.sampling import failures
from conjugacy.sampling.diagnostics import Summary
from conjugacy.sampling.fits import Fits, Mcmc, fit_all
from conjugacy.sampling.problem import Problem
from conjugacy.sweeping import moments
from conjugacy.sweeping.estimators import Ends, PosteriorMean, PosteriorMedian
from conjugacy.sweeping.for_pymc.naming import named_quantities
from conjugacy.sweeping.moments import SimulatedFigure
from conjugacy.sweeping.protocols import (
    DataSets,
    Estimates,
    Inference,
    Process,
    Replications,
    TrueValues,
)
from conjugacy.sweeping.records import Listing, Records, Whose
from conjugacy_models import checks
from conjugacy_models.checks import Array
from conjugacy_models.graphs.interpreter import run
from conjugacy_models.options import option

_MOST_PRIOR_DRAWS = 200_000
_FEWEST_PRIOR_DRAWS = 10_000
_MOST_PRIOR_VALUES = 10**7
_TAIL_DRAWS = 400
_LEAST_TAIL_INDEX = 2.5  # the variance is finite above 2, and the estimate is good to 5%

ALTERNATIVES = ("greater", "less", "two-sided")
BAYESIAN = (PosteriorMean(), PosteriorMedian())


@dataclass(frozen=True)
class ModelProcess(Process):
    source: Source
    own_prior: UserModel | None = None
    """The fitted model, if the true values come from its prior and shrinkage is wanted."""

    @property
    def user_code(self) -> tuple[str, ...]:
        return self.source.user_code

    @property
    def block(self) -> int:
        return self.source.block

    @cached_property
    def fixed_values(self) -> Mapping[str, float]:
        values = zip(self.source.layout.labels, self.source.fixed.tolist(), strict=True)
        return {label: value for label, value in values if not np.isnan(value)}

    def simulate(self, rng: np.random.Generator, size: int) -> Replications:
        layout = self.source.layout
        drawn = self.source.draw(size, rng)
        columns = zip(layout.labels, layout.flatten(drawn.values).T, strict=True)
        return Replications(drawn.data, {label: TrueValues.of(values) for label, values in columns})

    def prior_variances(self, rng: np.random.Generator) -> dict[str, SimulatedFigure]:
        """From many more draws than there are replications, since they need no data or fit."""
        user = self.own_prior
        if user is None:
            return {}
        layout = self.source.layout
        count = int(
            np.clip(_MOST_PRIOR_VALUES // layout.size, _FEWEST_PRIOR_DRAWS, _MOST_PRIOR_DRAWS)
        )
        if user.holds_user_code:  # which runs for one draw at a time
            count = _FEWEST_PRIOR_DRAWS
        drawn = run({name: user.pymc[name] for name in layout.names}, {}, count, rng)
        variances = {}
        for variable in layout.variables:
            columns = drawn.pop(variable.name).reshape(count, -1).T
            for label, values in zip(variable.labels, columns, strict=True):
                if variance := finite_variance(values.astype(float)):
                    variances[label] = variance
        return variances


def finite_variance(draws: Array) -> SimulatedFigure | None:
    """None if the variance is 0, or if the tails are too heavy for it to exist or to be found."""
    if not np.isfinite(draws).all() or np.ptp(draws) <= 1e-12 * np.abs(draws).max():
        return None
    distances = np.abs(draws - np.median(draws))
    furthest = np.partition(distances, -_TAIL_DRAWS - 1)[-_TAIL_DRAWS - 1 :]
    furthest = furthest[furthest > 0]  # a discrete quantity may mostly equal its median
    inverse_tail_index = np.log(furthest / furthest.min()).mean()  # Hill (1975)
    if inverse_tail_index > 1 / _LEAST_TAIL_INDEX:
        return None
    found = moments.moments_of(draws)
    if moments.is_dominated(found, about=found.mean):
        return None
    return moments.variance(found)


class NullTest(NamedTuple):
    """It rejects where the posterior probability of the alternative exceeds the threshold.

    A user's estimator rejects where its interval lies wholly on the alternative's side.
    """

    nulls: Mapping[str, float]
    """By quantity."""
    threshold: float
    alternative: str

    @classmethod
    def checked(
        cls, null: Mapping[str, object], threshold: float, alternative: str, quantities: Layout
    ) -> "NullTest":
        nulls: dict[str, float] = {}
        for name, named in named_quantities(null, quantities, option("null")).items():
            values = named.flat(null[name], fills=True)
            checks.finite(f"the value of {name!r} from {option('null')}", values)
            nulls.update(zip(named.labels, values.tolist(), strict=True))
        return cls(
            nulls,
            checks.probability(option("threshold"), threshold),
            checks.choice(option("alternative"), alternative, ALTERNATIVES),
        )

    def rejects(self, draws: Array) -> Array:
        """From draws of shape (fit, chain, draw, null), for each fit and null."""
        nulls = np.array(list(self.nulls.values()))
        return self._on_the_alternatives_side(
            above=(draws > nulls).mean(axis=(1, 2)) > self.threshold,
            below=(draws < nulls).mean(axis=(1, 2)) > self.threshold,
        )

    def interval_rejects(self, quantity: str, ends: Ends) -> Array:
        """NaN where there is no interval."""
        null = self.nulls[quantity]
        rejects = self._on_the_alternatives_side(above=ends.lower > null, below=ends.upper < null)
        return np.where(np.isnan(ends.lower), np.nan, rejects)

    def _on_the_alternatives_side(self, above: Array, below: Array) -> Array:
        return {"greater": above, "less": below, "two-sided": above | below}[self.alternative]


@dataclass(frozen=True)
class ModelInference(Inference):
    fitting: Fitting
    test: NullTest
    draws_own_data: bool

    has_exact_figures = False

    @property
    def quantities(self) -> tuple[str, ...]:
        return self.fitting.quantities.labels

    @property
    def user_code(self) -> tuple[str, ...]:
        return code_in(self.fitting.user)

    def problem(self, data: DataSets) -> Problem:
        return self.fitting.problem(self._own(data), self.draws_own_data)

    def _own(self, data: DataSets) -> DataSets:
        """Without the covariates that only other models use."""
        named = self.fitting.user.pymc.named_vars
        return {name: values for name, values in data.items() if name in named}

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

    def blame(self, fits: Fits) -> Array:
        return failures.blame(fits.verdict.by_fit(), self.fitting.layout.labels)

    def listing(
        self, estimates: Mapping[Whose, Estimates], replications: Replications, fits: Fits | None
    ) -> Listing:
        fits_reject = {}
        if fits is not None:
            fits_reject = dict(zip(self.test.nulls, fits.reduced["rejected"].T, strict=True))
        records = {}
        for whose, found in estimates.items():
            quantity = whose.quantity
            absent = np.full(found.value.shape, np.nan)
            ends = found.interval if isinstance(found.interval, Ends) else Ends(absent, absent)
            rejected = absent
            if quantity in fits_reject and whose.estimator == PosteriorMean.name:
                rejected = fits_reject[quantity].astype(float)
            elif quantity in self.test.nulls:
                rejected = self.test.interval_rejects(quantity, ends)
            converged = ~np.isnan(found.value)
            if fits is not None and whose.method == "mcmc":
                converged = fits.converged
            records[whose] = Records(
                truth=replications.truth[quantity].values,
                estimate=found.value,
                se=absent if found.se is None else found.se,
                lower=ends.lower,
                upper=ends.upper,
                rejected=rejected,
                converged=converged,
            )
        data = self._own(replications.data)
        return Listing(records, {name: np.abs(data[name], dtype=float).sum() for name in data})
