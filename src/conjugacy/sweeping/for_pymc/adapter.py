"""A user's PyMC model as the parts of a sweep: its `Process`, `Inference` and `Estimator`s."""

import difflib
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from conjugacy.arguments import wrong_kind
from conjugacy.pymc_models.fitting import Fitting
from conjugacy.pymc_models.labels import in_model_order
from conjugacy.pymc_models.layout import Layout
from conjugacy.pymc_models.model import UserModel
from conjugacy.pymc_models.refusals import holders
from conjugacy.pymc_models.sources import Source, code_in
from conjugacy.sampling.diagnostics import Summary
from conjugacy.sampling.fits import Fits, Mcmc, fit_all
from conjugacy.sampling.problem import Problem
from conjugacy.sweeping import moments
from conjugacy.sweeping.estimators import PosteriorMean, PosteriorMedian
from conjugacy.sweeping.moments import SimulatedFigure
from conjugacy.sweeping.protocols import (
    DataSets,
    Estimate,
    Estimator,
    Inference,
    Posterior,
    Process,
    Replications,
    Series,
    TrueValues,
)
from conjugacy_models import checks
from conjugacy_models.checks import Array
from conjugacy_models.graphs.interpreter import run
from conjugacy_models.options import option
from conjugacy_models.user_code import UserFunction

_MOST_PRIOR_DRAWS = 200_000
_FEWEST_PRIOR_DRAWS = 10_000
_MOST_PRIOR_VALUES = 10**7
_TAIL_DRAWS = 400
_LEAST_TAIL_INDEX = 2.5  # the variance is finite above 2, and the estimate is good to 5%

ALTERNATIVES = ("greater", "less")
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


def checked_functions(estimators: object) -> dict[str, UserFunction]:
    if estimators is None:
        return {}
    if not isinstance(estimators, Mapping):
        wanted = "a dict of functions by name, such as {'ols': function}"
        raise wrong_kind(option("estimators"), wanted, estimators)
    functions = {}
    for name, function in estimators.items():
        if not isinstance(name, str) or not name or name in (each.name for each in BAYESIAN):
            raise ValueError(f"an estimator cannot be named {name!r}: choose another name")
        functions[name] = UserFunction.of(f"the estimator {name!r}", function)
    return functions


class UserEstimator(Estimator):
    """`function(**data)` returns a dict by quantity, for one data set.

    It may also name, as parameters, the model's pm.Data and the cell's own arguments.
    """

    def __init__(
        self,
        name: str,
        function: UserFunction,
        user: UserModel,
        quantities: Layout,
        arguments: Mapping[str, object],
        trial: DataSets,
    ) -> None:
        """It is tried on the first data set of `trial`, to learn what it estimates."""
        self._name = name
        self._function = function
        self._layout = quantities
        self._not_studied = {*user.free, *user.deterministics} - set(quantities.names)
        offered = {**arguments, **_constant_data(user)}
        if lacking := function.lacking([*trial, *offered]):
            raise ValueError(
                f"{function.role} needs {lacking[0]!r}, but it can be given only "
                f"{', '.join([*trial, *offered])}"
            )
        self._fixed = {name: offered[name] for name in function.parameters if name in offered}
        self._estimated = tuple(self._apply(trial, 0))
        if not self._estimated:
            raise ValueError(
                f"{function.role} estimates none of the quantities ({', '.join(quantities.names)})"
            )

    @property
    def name(self) -> str:
        return self._name

    @property
    def fingerprint(self) -> str:
        # A pm.Data is part of the cell's key, but an argument need not have changed the model.
        plain = {
            name: value
            for name, value in self._fixed.items()
            if isinstance(value, str | float | int)
        }
        return f"{self._name} {self._function.fingerprint} {plain}"

    @property
    def user_code(self) -> tuple[str, ...]:
        return (self._function.role,)

    def estimate(self, data: DataSets, posteriors: Mapping[str, Posterior]) -> dict[str, Estimate]:
        count = len(next(iter(data.values())))
        rows = [self._apply(data, row) for row in range(count)]
        for row in rows:
            if differing := row.keys() ^ self._estimated:
                raise ValueError(
                    f"{self._function.role} estimates {min(differing)!r} for some data sets, and "
                    "not for others. It must estimate the same quantities every time"
                )
        return {
            quantity: Estimate(np.array([row[quantity] for row in rows]))
            for quantity in self._estimated
        }

    def _apply(self, data: DataSets, row: int) -> dict[str, float]:
        function = self._function
        given = self._fixed | {name: values[row] for name, values in function.taken(data).items()}
        estimates = function(**{name: _own_copy(value) for name, value in given.items()})
        if not isinstance(estimates, Mapping):
            raise ValueError(
                f"{function.role} must return a dict by quantity, such as "
                f"{{{self._layout.names[0]!r}: ...}}; got {reprlib.repr(estimates)}"
            )
        studied = {
            name: value
            for name, value in estimates.items()
            if str(name).partition("[")[0] not in self._not_studied
        }
        return by_quantity(studied, self._layout, function.role)


def _own_copy(value: object) -> object:
    """A function that sorts or centres its data in place must not change what is fitted."""
    return value.copy() if isinstance(value, np.ndarray) else value


def _constant_data(user: UserModel) -> dict[str, Array]:
    """The model's pm.Data, less those that hold observed values, which each data set replaces."""
    replaced = {holder.name for name in user.observed for holder in holders(user.pymc, name)}
    return {name: user.held(name) for name in user.data_names if name not in replaced}


def by_quantity(
    given: Mapping[str, object], quantities: Layout, origin: str, fills: bool = False
) -> dict[str, float]:
    """Numbers that a user gives by a variable's name, `beta`, or by a single value's, `beta[0]`.

    With `fills`, one number stands for all of a variable's values.
    """
    variables = {variable.name: variable for variable in quantities.variables}
    numbers: dict[str, float] = {}
    for name, value in given.items():
        if name not in variables and name not in quantities.labels:
            raise _not_a_quantity(name, quantities, origin)
        shape = variables[name].shape if name in variables else ()
        if name in variables:
            value = in_model_order(variables[name], value)
        array = checks.finite(f"the value of {name!r} from {origin}", value)
        if fills and not array.ndim:
            array = np.broadcast_to(array, shape)
        if np.squeeze(array).shape != tuple(length for length in shape if length != 1):
            raise ValueError(
                f"{origin} gives {name!r} the shape {array.shape}, but its shape is {shape}"
            )
        labels = variables[name].labels if name in variables else [name]
        if twice := numbers.keys() & labels:
            raise ValueError(f"{origin} gives {min(twice)!r} twice")
        numbers.update(zip(labels, array.ravel().tolist(), strict=True))
    return numbers


def _not_a_quantity(name: object, quantities: Layout, origin: str) -> ValueError:
    close = difflib.get_close_matches(str(name), [*quantities.names, *quantities.labels], n=1)
    hint = f". Did you mean {close[0]!r}?" if close else ""
    return ValueError(
        f"{origin} names {name!r}, which is not among the quantities "
        f"({', '.join(quantities.names)}){hint}"
    )
