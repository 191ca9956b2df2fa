"""A hash of a graph that is the same in every process, and changes with any constant in it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.op import HasInnerGraph, Op
from pytensor.graph.traversal import toposort
from pytensor.graph.type import Type

from conjugacy_models.graphs.internals import code_of, is_users_own
from conjugacy_models.user_code import Hasher

_LABELS = ("name", "output_types_preference", "spline")  # the graph or `operation` shows these


class Fingerprint(NamedTuple):
    digest: str
    is_complete: bool
    """If not, the graph holds something unseen, and another graph may have the same digest."""


def fingerprint(outputs: Sequence[Variable], *extras: object) -> Fingerprint:
    """Of the graph, and of any extras, such as names. Variables' own names play no part."""
    hasher = _GraphHasher()
    digest = hasher.digest([hasher.graph(outputs), hasher.describe(extras)])
    return Fingerprint(digest[:20], hasher.is_complete)


class _GraphHasher(Hasher):
    def graph(self, outputs: Sequence[Variable], inputs: Sequence[Variable] = ()) -> str:
        numbers = {variable: number for number, variable in enumerate(inputs)}

        def refer(variable: Variable) -> object:
            if isinstance(variable, Constant):
                return self.describe(variable.data)
            return numbers.setdefault(variable, len(numbers))

        lines = [
            [self.operation(node.op), [*map(refer, node.inputs)], [*map(refer, node.outputs)]]
            for node in toposort(outputs)
        ]
        return self.digest([lines, [*map(refer, outputs)]])

    def operation(self, op: Op) -> list[object]:
        parts: list[object] = [type(op).__name__]
        has_graph = isinstance(op, HasInnerGraph) and hasattr(op, "inner_outputs")
        if has_graph:
            parts.append(self.graph(op.inner_outputs, op.inner_inputs))
            parts.append(repr(getattr(op, "info", None)))  # the lags of a scan
        parts += [self.describe(getattr(op, name)) for name in getattr(op, "__props__", ())]
        parts.append(self.describe(getattr(op, "spline", None)))
        if is_users_own(op):
            self.is_complete = False  # its code may read anything
            parts.append(self.describe([code_of(op), vars(op)]))
        elif not has_graph and not hasattr(op, "__props__"):
            parts += [self.describe(setting) for setting in _settings(op)]
        return parts

    def describe(self, thing: object, depth: int = 0) -> object:
        if scipy.sparse.issparse(thing):
            entries = scipy.sparse.coo_array(thing)
            thing = [entries.shape, entries.coords, entries.data]
        match thing:
            case Op() if not is_users_own(thing):
                return self.operation(thing)
            case scipy.interpolate.UnivariateSpline():
                thing = [thing.get_knots(), thing.get_coeffs()]
            case Constant():
                thing = thing.data
            case Type():
                return repr(thing)
            case type() if issubclass(thing, np.generic):
                return thing.__name__
            case type() if issubclass(thing, Exception):
                return "type"  # what a failed check raises changes no number
            case pd.Series() | pd.DataFrame():
                thing = thing.to_numpy()
        return super().describe(thing, depth)


def _settings(op: Op) -> list[object]:
    """All that an operation holds, for one that does not declare what matters."""
    slots = [name for kind in type(op).__mro__ for name in vars(kind).get("__slots__", ())]
    names = [name for name in (*slots, *vars(op)) if name not in _LABELS]
    return [getattr(op, name, None) for name in names]
