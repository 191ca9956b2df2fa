"""A user's model as a `Problem`: one compiled model, with each data set as its inputs.

`UserTarget` is one of those data sets, as a user's own sampler sees it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.basic import Variable as GraphVariable
from pytensor.graph.replace import graph_replace
from pytensor.xtensor.basic import xtensor_from_tensor
from pytensor.xtensor.type import XTensorType

from conjugacy.pymc_models import copies, data_check, graphs, probes, refusals
from conjugacy.pymc_models.evaluation import evaluate
from conjugacy.pymc_models.fingerprint import fingerprint
from conjugacy.pymc_models.layout import LOG_LIKELIHOOD, Layout, Variable
from conjugacy.pymc_models.model import Names, UserModel
from conjugacy.pymc_models.probes import scoring, unconstrained_layout
from conjugacy.sampling.backends.pymc import set_inputs
from conjugacy.sampling.policies import CAUTIOUS
from conjugacy.sampling.problem import Problem
from conjugacy.sampling.runtime import on_cpu, once_per_structure
from conjugacy_models.checks import Array, Numbers
from conjugacy_models.graphs.interpreter import repeated
from conjugacy_models.graphs.lock import using_pytensor

REAL_DATA = "real_data__"
"""The Potential that holds the likelihood of the model's own data, beside that of new data."""


class Fitting:
    """What to draw from a model's posterior, whatever the data."""

    def __init__(
        self,
        user: UserModel,
        quantities: Names = None,
        log_likelihood: bool = False,
        with_real_data: bool = False,
    ) -> None:
        self.user = user
        self.with_real_data = with_real_data
        self.quantities = user.layout(quantities)
        variables = user.layout([*user.free, *self.quantities.names]).variables
        self.model_names = tuple(variable.name for variable in variables)
        if log_likelihood:
            if LOG_LIKELIHOOD in user.pymc.named_vars:
                raise ValueError(f"the name {LOG_LIKELIHOOD!r} is reserved: rename that variable")
            variables += (Variable(LOG_LIKELIHOOD),)
        self.layout = Layout(variables)
        """Of a draw: the free variables, the chosen Deterministics, then the log likelihood."""
        self.columns = self.layout.columns(self.quantities)
        if with_real_data:
            refusals.require_priors_free_of_data(user.pymc)
        self._identity = user.token if user.holds_user_code else self._behaviour()

    def _behaviour(self) -> str:
        """Two models share compiled code only if PyMC, too, finds them equal at a point."""
        user = self.user
        point = {name: rows[-1] for name, rows in probes.nearby(user).items()}
        try:
            scores = user.original.scores(self.model_names, point, user.observed)
        except (IndexError, AssertionError):
            scores = None  # it is refused by name, unless the data replace its cause
        if scores is None:
            return user.token
        return fingerprint([], user.fingerprint, scores).digest

    def problem(
        self, data: Mapping[str, object] | None = None, self_drawn: bool = False
    ) -> Problem:
        """A fit for each row of the data, which are named by observed variable or by pm.Data.

        Whatever is not named keeps the model's own values. Values that the likelihood rules out
        are refused, unless the model drew them itself and they only rounded to an edge.
        """
        user = self.user
        if data is None:
            data = repeated(user.observed, 1)
        else:
            self.require_replaceable(data)
        problem = self.posed(user.checked_batch(data))
        data_check.require_computable(user, problem)
        if not self_drawn and (found := data_check.first_impossible(user, problem)):
            (row,) = problem.take(np.array([found.fit])).rows()
            raise ValueError(found.message(self.data_in(row)[found.name], problem.fits))
        return problem

    def posed(self, batch: Mapping[str, Array]) -> Problem:
        """As `problem`, for data that have been checked."""
        names = tuple(sorted(batch))
        return Problem(
            build=partial(self.build, names),
            structure=f"{self._identity} {self.layout.names} {names} {self.with_real_data}",
            inputs={self.input_name(name): batch[name] for name in names},
            fits=len(batch[names[0]]) if names else 1,
            variables=self.layout.names,
            target=partial(UserTarget, self, names),  # type: ignore[arg-type]  # no exact answer
            size=self.layout.size,
            policy=CAUTIOUS,
            wanted=self.columns,
        )

    def data_in(self, row: Mapping[str, Array]) -> dict[str, Array]:
        """From one row of a problem's inputs: every observed variable, and the new pm.Data."""
        user = self.user
        names = [
            name for name in (*user.observed, *user.data_names) if self.input_name(name) in row
        ]
        given = {name: row[self.input_name(name)] for name in names}
        held = {user.pymc[name]: values for name, values in given.items()}
        return user.observed_given(held) | given

    def require_replaceable(self, data: Mapping[str, object]) -> None:
        model = self.user.pymc
        choices = [*self.user.observed, *self.user.data_names]
        for name in data:
            if name not in choices:
                raise ValueError(
                    f"data names {name!r}, which is not an observed variable or a pm.Data of the "
                    f"model. It has {', '.join(choices) or 'none'}"
                )
        replaced = [name for name in data if name in self.user.observed]
        for name in replaced:
            for holder in refusals.holders(model, name):
                if holder.name in data:
                    raise ValueError(
                        f"data names both {name!r} and its pm.Data {holder.name!r}: give one"
                    )
        chosen = [model[name] for name in self.quantities.names]
        refusals.require_data_unshared(
            model,
            replaced,
            [*model.basic_RVs, *model.potentials, *chosen],
            "In sample_posterior, give the data as {holder!r}. Otherwise use the variable "
            "{name!r} itself there, or give a fixed predictor a pm.Data of its own",
        )

    def input_name(self, name: str) -> str:
        """The name of the pm.Data through which a variable's new values enter."""
        return f"{name}__data" if name in self.user.observed else name

    def build(self, replaced: tuple[str, ...]) -> pm.Model:
        """A new PyMC model, in which the values of these variables can be set."""
        user = self.user
        with using_pytensor():
            settable = [name for name in replaced if name not in user.observed]
            model = copies.thawed(user.pymc, settable, self.layout.names)
            if self.with_real_data:
                own = {model[name]: user.pymc[name] for name in settable}
                real = graph_replace(_log_likelihood(model), own, strict=False).copy(REAL_DATA)
                model.potentials.append(real)
                model.add_named_variable(real)
            for name in replaced:
                if name in user.observed:
                    self._observe_input(model, name)
            if LOG_LIKELIHOOD in self.layout.names:
                with model:
                    pm.Deterministic(LOG_LIKELIHOOD, _log_likelihood(model))
            for name, value in user.initial_values.items():
                model.set_initval(model[name], value)
        return model

    def _observe_input(self, model: pm.Model, name: str) -> None:
        variable = model[name]
        own = self.user.observed[name]
        data = pytensor.shared(np.array(own), self.input_name(name), shape=own.shape)
        model.data_vars.append(data)
        model.add_named_variable(data)
        value = data
        if isinstance(variable.type, XTensorType):
            value = xtensor_from_tensor(data, variable.type.dims)
        model.values_to_rvs.pop(model.rvs_to_values[variable], None)
        model.rvs_to_values[variable] = value
        model.values_to_rvs[value] = variable


def _log_likelihood(model: pm.Model) -> GraphVariable:
    """Of the data that the model observes now, as a function of its free variables."""
    placeholders, densities = graphs.plain_densities(model, model.observed_RVs)
    total = pt.sum([pt.as_tensor(each, allow_xtensor_conversion=True).sum() for each in densities])
    meanings = {placeholders[variable]: variable for variable in model.free_RVs}
    for variable in model.observed_RVs:
        meanings[placeholders[variable]] = model.rvs_to_values[variable]
    return graph_replace(total, meanings, strict=False)


@dataclass(frozen=True, eq=False, repr=False)
class UserTarget:
    """A user's model with one data set. Points lie along the last axis, with any leading ones.

    Attributes
    ----------
    model : pymc.Model
        The model with that data set, built on first use.
    data : dict of arrays
        That data set, by observed variable.
    dim : int
        The length of a point on the unconstrained scale, which `logp` and `grad` take.
    size : int
        The length of a draw: the free variables' own values, end to end.
    names : tuple of str
        The free variables, in that order.
    """

    fitting: Fitting
    replaced: tuple[str, ...]
    row: Mapping[str, Array]

    @cached_property
    def problem(self) -> Problem:
        batch = {name: self.row[self.fitting.input_name(name)][None] for name in self.replaced}
        return self.fitting.posed(batch)

    def __repr__(self) -> str:
        return f"Target({self.name!r})"

    @property
    def name(self) -> str:
        return ", ".join(self.names)

    @property
    def names(self) -> tuple[str, ...]:
        return self.fitting.user.free

    @property
    def size(self) -> int:
        return self._free.size

    @property
    def dim(self) -> int:
        return self._unconstrained.size

    @cached_property
    def _unconstrained(self) -> Layout:
        if discrete := self.fitting.user.pymc.discrete_value_vars:
            raise ValueError(
                f"{discrete[0].name!r} is discrete, so this model has no unconstrained scale. Use "
                "target.model"
            )
        return unconstrained_layout(self.fitting.user)

    @cached_property
    def _free(self) -> Layout:
        return self.fitting.user.layout(self.names)

    @cached_property
    def data(self) -> dict[str, Array]:
        return self.fitting.data_in(self.row)

    @cached_property
    def model(self) -> pm.Model:
        return self.build()

    def build(self) -> pm.Model:
        """A new copy of the PyMC model."""
        model = self.problem.build()
        set_inputs(model, self.row)
        return model

    def logp(self, u: Numbers) -> Array:
        """The log density on the unconstrained scale, Jacobian included, up to a constant."""
        return self._at(u, _density(self.problem).logp)

    def grad(self, u: Numbers) -> Array:
        """The gradient of `logp`."""
        return self._at(u, _density(self.problem).grad)

    def constrain(self, u: Numbers) -> Array:
        """A draw, from a point on the unconstrained scale."""
        return self._at(u, self._constrained)

    def _constrained(self, points: Array, row: Mapping[str, Array]) -> Array:
        scored = scoring(self.problem)
        free = {name: scored.values[name] for name in self.names}
        values = scored.at(free, self._unconstrained.split(points), repeated(row, len(points)))
        return self._free.flatten(values)

    def _at(self, u: Numbers, function: "_Function") -> Array:
        points = np.asarray(u, dtype=float)
        if points.shape[-1:] != (self.dim,):
            raise ValueError(f"a point has {self.dim} values, got shape {points.shape}")
        results = np.asarray(function(points.reshape(-1, self.dim), self.row))
        return results.reshape(points.shape[:-1] + results.shape[1:])

    def complete(self, draws: Array) -> Array:
        """The problem's values, from draws of the free variables with shape (chain, draw, size)."""
        user = self.fitting.user
        layout = self.fitting.layout
        if layout.names == user.free:
            return draws
        free = self._free.split(draws.reshape(-1, self.size))
        count = draws.shape[0] * draws.shape[1]
        flat = layout.flatten(evaluate(user, layout.names, free, repeated(self.data, count)))
        return flat.reshape(*draws.shape[:2], layout.size)

    def flatten(self, draws: object) -> Array:
        """The free variables' draws end to end, from an array, an ArviZ tree or arrays by name."""
        if isinstance(draws, xr.DataTree):
            draws = (draws["posterior"] if "posterior" in draws.children else draws).dataset
        if isinstance(draws, xr.Dataset):
            draws = draws.transpose("chain", "draw", ...)
        if isinstance(draws, Mapping):
            return self._free.flatten(draws)
        return np.asarray(draws, dtype=float)


type _Function = Callable[[Array, Mapping[str, Array]], Array]
"""Of points along the first axis, and one row of inputs."""


class _Density(NamedTuple):
    logp: _Function
    grad: _Function


@once_per_structure
def _density(problem: Problem) -> _Density:
    with on_cpu():
        import jax

        from conjugacy.sampling.jax_density import jax_density, why_not_jax

        if why_not_jax(problem):
            return _slow_density(problem.build())
        density = jax_density(problem)

    def logp(point: jax.Array, row: Mapping[str, Array]) -> jax.Array:
        return density.log_density(point, density.prepare(row))

    compiled = (jax.jit(jax.vmap(each, (0, None))) for each in (logp, jax.grad(logp)))
    return _Density(*map(on_cpu(), compiled))


def _slow_density(model: pm.Model) -> _Density:
    """By PyTensor, one point at a time, for what JAX cannot run."""
    start = model.initial_point(random_seed=0)
    layout = Layout(tuple(Variable(each.name, start[each.name].shape) for each in model.value_vars))
    compiled: dict[str, Callable[..., Array]] = {}

    def at(kind: str, points: Array, row: Mapping[str, Array]) -> Array:
        with using_pytensor():
            if kind not in compiled:
                compiled[kind] = model.compile_logp() if kind == "logp" else model.compile_dlogp()
            set_inputs(model, row)
            return np.array([np.array(compiled[kind](layout.split(point))) for point in points])

    return _Density(partial(at, "logp"), partial(at, "grad"))
