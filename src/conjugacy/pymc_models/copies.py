"""A private copy of a user's model, in which every number is a constant, and its pickled form."""

import io
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager

import cloudpickle
import numpy as np
import pymc as pm
import pytensor
from pymc.model.fgraph import ModelDeterministic, fgraph_from_model, model_from_fgraph
from pymc.model.transform.optimization import freeze_dims_and_data
from pytensor.compile import SharedVariable, ViewOp
from pytensor.compile.ops import FromFunctionOp
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType
from pytensor.xtensor.type import XTensorType

from conjugacy.pymc_models.graphs import operations
from conjugacy_models.graphs.internals import dispatchers, is_users_own, shallow_copy


def initial_values(model: pm.Model) -> dict[str, object]:
    """Those that can move to a copy. One that is an expression gives way to PyMC's default."""
    return {
        variable.name: value
        for variable, value in model.rvs_to_initial_values.items()
        if value is not None and (isinstance(value, Constant) or not isinstance(value, Variable))
    }


def frozen_copy(model: pm.Model) -> pm.Model:
    """It has no initial values, since PyMC cannot copy a model that has."""
    stand_in = shallow_copy(model)
    stand_in.rvs_to_initial_values = dict.fromkeys(model.rvs_to_initial_values)
    _separate_aliases(stand_in)
    with _copying():
        graph, _ = editable(freeze_dims_and_data(stand_in))
    for leaf in list(graph.inputs):
        if isinstance(leaf, SharedVariable) and not isinstance(leaf.type, RandomType):
            graph.replace(leaf, leaf.type.make_constant(leaf.get_value()))
    return rebuilt(graph, model)


def _separate_aliases(stand_in: pm.Model) -> None:
    """PyMC's copies merge two names for one expression, so give the second a node of its own."""
    used = set(ancestors(stand_in.basic_RVs))
    taken = {*stand_in.basic_RVs, *stand_in.data_vars}
    named = dict(stand_in.named_vars)
    for variable in sorted(stand_in.deterministics, key=lambda each: each not in used):
        expression = variable
        while expression.owner is not None and isinstance(expression.owner.op, ViewOp):
            expression = expression.owner.inputs[0]
        if expression in taken:
            named[variable.name] = expression.copy(name=variable.name)
        taken.add(expression)
    stand_in.named_vars = named
    stand_in.deterministics = [named[variable.name] for variable in stand_in.deterministics]


def thawed(frozen: pm.Model, data: Iterable[str], deterministics: Collection[str]) -> pm.Model:
    """A copy in which these pm.Data can be set, and which has only these Deterministics."""
    graph, counterparts = editable(frozen)
    for name in data:
        constant = counterparts[frozen[name]].owner.inputs[0]
        if isinstance(constant.type, XTensorType):
            raise ValueError(f"{name!r} is data of pymc.dims, which cannot change from fit to fit")
        settable = pytensor.shared(np.array(constant.data), name, shape=constant.type.shape)
        graph.replace(constant, settable, import_missing=True)
    for index, output in reversed(list(enumerate(graph.outputs))):
        op = output.owner.op
        if isinstance(op, ModelDeterministic) and op.name not in deterministics:
            graph.remove_output(index)
    return rebuilt(graph, frozen)


def editable(model: pm.Model) -> tuple[FunctionGraph, Mapping[Variable, Variable]]:
    """A copy of the model as a graph, and the counterpart there of each of its variables."""
    with _copying():
        return fgraph_from_model(model)


def rebuilt(graph: FunctionGraph, source: pm.Model) -> pm.Model:
    """The model of an edited graph, with its variables in the order that they were written in."""
    model = model_from_fgraph(graph, mutate_fgraph=True)
    written = [*source.free_RVs, *source.observed_RVs, *source.deterministics]
    position = {variable.name: index for index, variable in enumerate(written)}
    for variables in (model.free_RVs, model.observed_RVs, model.deterministics):
        variables.sort(key=lambda variable: position[variable.name])
    return model


@contextmanager
def _copying() -> Iterator[None]:
    """PyMC warns against using a GP object with a copy of its model, which nobody here does."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected variables likely created by GP objects")
        yield


def pickled(model: pm.Model) -> bytes:
    """With the functions registered for the user's own operations, as by `pm.CustomDist`."""
    kinds = {type(op) for op in operations(model.named_vars.values()) if is_users_own(op)}
    registered = [
        (dispatcher, kind, dispatcher.registry[kind])
        for dispatcher in dispatchers()
        for kind in kinds
        if kind in dispatcher.registry
    ]
    file = io.BytesIO()
    _Pickler(file).dump((model, registered))
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """PyTensor pickles a `wrap_py` operation by its name, which another process may not know."""

    def reducer_override(self, thing: object) -> object:
        if isinstance(thing, FromFunctionOp):
            return object.__new__, (type(thing),), vars(thing)
        return super().reducer_override(thing)


def unpickled(content: bytes) -> pm.Model:
    model, registered = cloudpickle.loads(content)
    for dispatcher, kind, function in registered:
        dispatcher.register(kind, function)
    return model
