"""The user's model as it was handed over, computed by PyMC itself."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Variable
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.random.type import RandomType

from conjugacy_models.checks import Array
from conjugacy_models.graphs.internals import shallow_copy
from conjugacy_models.graphs.lock import using_pytensor

# No compiler is needed, and the rewrites that guard against overflow are those of pm.sample.
_IN_PYTHON = Mode(
    "py", RewriteDatabaseQuery(["fast_compile", "canonicalize", "stabilize"], exclude=["cxx_only"])
)


class Scores(NamedTuple):
    """A model at one point, with one data set."""

    densities: dict[str, Array]
    """The terms of the log density, Jacobians included, by random variable or Potential."""
    values: dict[str, Array]
    """By free variable or Deterministic."""


class Original:
    """It shares the user's graph, and remembers what each pm.Data held."""

    def __init__(self, model: pm.Model) -> None:
        self._model = shallow_copy(model)
        self._data = {variable.name: variable for variable in model.data_vars}
        outputs = [*model.named_vars.values(), *model.rvs_to_values.values()]
        self._held = {
            leaf: leaf.get_value(borrow=True)
            for leaf in graph_inputs(outputs)
            if isinstance(leaf, SharedVariable) and not isinstance(leaf.type, RandomType)
        }
        self._functions: dict[tuple[str, ...], _Function] = {}

    def scores(
        self, names: tuple[str, ...], point: Mapping[str, Array], data: Mapping[str, Array]
    ) -> Scores | None:
        """With the values of these variables. `data` has every observed variable, and any pm.Data.

        There are none where PyMC gives none, as when a matrix has no Cholesky factor, or an
        operation runs only in JAX.
        """
        held = self._held | {self._data[name]: data[name] for name in data if name in self._data}
        with _in_python():
            if names not in self._functions:
                self._functions[names] = _Function(self._model, names, list(self._held))
            try:
                return self._functions[names](point, data, [held[leaf] for leaf in self._held])
            except (NotImplementedError, ValueError):
                return None


class _Function:
    def __init__(self, original: pm.Model, names: Sequence[str], shared: list[Variable]) -> None:
        model = shallow_copy(original)
        observed = {variable: variable.type() for variable in model.observed_RVs}
        model.rvs_to_values = {**model.rvs_to_values, **observed}
        self._free = [variable.name for variable in model.free_RVs]
        self._observed = [variable.name for variable in observed]
        self._terms = [variable.name for variable in (*model.basic_RVs, *model.potentials)]
        self._names = names

        outputs = model.logp(sum=False)
        outputs += model.replace_rvs_by_values([model[name] for name in names])
        settable = {variable: variable.type() for variable in shared}
        self._compiled = pm.compile(
            [*model.value_vars, *observed.values(), *settable.values()],
            [pt.as_tensor(output, allow_xtensor_conversion=True) for output in outputs],
            givens=settable,
            mode=_IN_PYTHON,
            on_unused_input="ignore",
            allow_input_downcast=True,
        )

    def __call__(
        self, point: Mapping[str, Array], data: Mapping[str, Array], held: Sequence[Array]
    ) -> Scores:
        position = [point[name] for name in self._free]
        observed = [data[name] for name in self._observed]
        outputs = self._compiled(*position, *observed, *held)
        densities = dict(zip(self._terms, outputs, strict=False))
        values = dict(zip(self._names, outputs[len(self._terms) :], strict=True))
        return Scores(densities, values)


@contextmanager
def _in_python() -> Iterator[None]:
    """The graphs inside loops are compiled on first use, in the default mode."""
    with (
        using_pytensor(),
        pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""),
        warnings.catch_warnings(action="ignore"),
        np.errstate(all="ignore"),
    ):
        yield
