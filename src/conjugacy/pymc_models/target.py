"""What a user's own sampler is handed for one data set, and what is made of its draws."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pymc as pm
import xarray as xr

from conjugacy.pymc_models.evaluation import evaluate, repeated
from conjugacy.pymc_models.layout import Layout, Variable
from conjugacy.pymc_models.probes import unconstrained_layout
from conjugacy.pymc_models.scoring import scoring
from conjugacy.sampling.backends.pymc_reused import set_inputs
from conjugacy.sampling.compiled import once_per_structure, using_pytensor
from conjugacy.sampling.imports import load_jax
from conjugacy.sampling.problem import Problem
from conjugacy_models.checks import Array, Numbers

if TYPE_CHECKING:
    from conjugacy.pymc_models.fitting import Fitting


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

    fitting: "Fitting"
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
    load_jax()
    import jax

    from conjugacy.sampling.jax_density import jax_density, why_not_jax

    if why_not_jax(problem):
        return _slow_density(problem.build())
    density = jax_density(problem)

    def logp(point: jax.Array, row: Mapping[str, Array]) -> jax.Array:
        return density.log_density(point, density.prepare(row))

    return _Density(*(jax.jit(jax.vmap(each, (0, None))) for each in (logp, jax.grad(logp))))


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
