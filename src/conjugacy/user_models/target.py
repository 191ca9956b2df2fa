"""What a user's own sampler is handed for one data set, and what is made of its draws."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from conjugacy.sampling.compiled import once_per_structure, using_pytensor
from conjugacy.sampling.imports import load_jax
from conjugacy.sampling.problem import Problem
from conjugacy.sampling.pymc_reused import set_inputs
from conjugacy.user_models.evaluation import evaluate, run
from conjugacy_models.checks import Array, Numbers

if TYPE_CHECKING:
    from conjugacy.user_models.fitting import Fitting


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
        return self.fitting.user.layout().size

    @cached_property
    def dim(self) -> int:
        return sum(int(np.prod(shape)) for shape in _graphs(self.problem).shapes)

    @cached_property
    def data(self) -> dict[str, Array]:
        user = self.fitting.user
        given = {name: self.row[self.fitting.input_name(name)] for name in self.replaced}
        held = {user.pymc[name]: values for name, values in given.items()}
        return user.observed_given(held) | given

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
        graphs = _graphs(self.problem)
        flatten = self.fitting.user.layout().flatten
        return self._at(u, lambda points, row: flatten(graphs.at(graphs.free, points, row)))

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
        free = user.layout().split(draws.reshape(-1, self.size))
        count = draws.shape[0] * draws.shape[1]
        data = {name: np.broadcast_to(own, (count, *own.shape)) for name, own in self.data.items()}
        flat = layout.flatten(evaluate(user, layout.names, free, data))
        return flat.reshape(*draws.shape[:2], layout.size)

    def flatten(self, draws: object) -> Array:
        """The free variables' draws end to end, from an array, an ArviZ tree or arrays by name."""
        if isinstance(draws, xr.DataTree):
            draws = (draws["posterior"] if "posterior" in draws.children else draws).dataset
        if isinstance(draws, xr.Dataset):
            draws = draws.transpose("chain", "draw", ...)
        if isinstance(draws, Mapping):
            return self.fitting.user.layout().flatten(draws)
        return np.asarray(draws, dtype=float)


type _Function = Callable[[Array, Mapping[str, Array]], Array]
"""Of points along the first axis, and one row of inputs."""


class _Graphs(NamedTuple):
    model: pm.Model
    shapes: list[tuple[int, ...]]
    free: dict[str, pt.TensorVariable]

    def at(
        self, outputs: Mapping[str, pt.TensorVariable], points: Array, row: Mapping[str, Array]
    ) -> dict[str, Array]:
        count = len(points)
        given = {
            self.model[name]: np.broadcast_to(values, (count, *values.shape))
            for name, values in row.items()
        }
        cuts = np.cumsum([np.prod(shape, dtype=int) for shape in self.shapes])[:-1]
        parts = np.split(points, cuts, axis=1)
        for value, part, shape in zip(self.model.value_vars, parts, self.shapes, strict=True):
            given[value] = part.reshape(count, *shape)
        return run(outputs, given, count)


@once_per_structure
def _graphs(problem: Problem) -> _Graphs:
    model = problem.build()
    if model.discrete_value_vars:
        raise ValueError(
            f"{model.discrete_value_vars[0].name!r} is discrete, so this model has no "
            "unconstrained scale. Use target.model"
        )
    start = model.initial_point(random_seed=0)
    shapes = [start[value.name].shape for value in model.value_vars]
    values = model.replace_rvs_by_values(model.free_RVs)
    names = [variable.name for variable in model.free_RVs]
    return _Graphs(model, shapes, dict(zip(names, values, strict=True)))


class _Density(NamedTuple):
    logp: _Function
    grad: _Function


@once_per_structure
def _density(problem: Problem) -> _Density:
    load_jax()
    import jax

    from conjugacy.sampling.jax_density import jax_density, why_not_jax

    if why_not_jax(problem):
        return _slow_density(_graphs(problem))
    density = jax_density(problem)

    def logp(point: jax.Array, row: Mapping[str, Array]) -> jax.Array:
        return density.log_density(point, density.prepare(row))

    return _Density(*(jax.jit(jax.vmap(each, (0, None))) for each in (logp, jax.grad(logp))))


def _slow_density(graphs: _Graphs) -> _Density:
    """By PyTensor, one point at a time, for what JAX cannot run."""
    model = graphs.model
    cuts = np.cumsum([np.prod(shape, dtype=int) for shape in graphs.shapes])[:-1]
    compiled: dict[str, Callable[..., Array]] = {}

    def at(kind: str, points: Array, row: Mapping[str, Array]) -> Array:
        with using_pytensor():
            if kind not in compiled:
                compiled[kind] = model.compile_logp() if kind == "logp" else model.compile_dlogp()
            set_inputs(model, row)
            results = []
            for point in points:
                parts = zip(model.value_vars, np.split(point, cuts), graphs.shapes, strict=True)
                named = {value.name: part.reshape(shape) for value, part, shape in parts}
                results.append(np.array(compiled[kind](named)))
        return np.array(results)

    return _Density(partial(at, "logp"), partial(at, "grad"))
