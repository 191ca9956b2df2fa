"""A hash of a graph that is the same in every process, and changes with any constant in it."""

import hashlib
import sysconfig
from collections.abc import Mapping, Sequence
from functools import partial
from types import CodeType, FunctionType
from typing import NamedTuple

import numpy as np
import scipy
from pytensor.compile.ops import FromFunctionOp
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.op import HasInnerGraph, Op
from pytensor.graph.traversal import toposort
from pytensor.graph.type import Type
from pytensor.link.jax.ops import JAXOp

_LIBRARIES = ("pytensor.", "pymc.")
_INSTALLED = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))
_LABELS = ("name", "output_types_preference", "spline")  # the graph or `operation` shows these
_DEEPEST = 6  # how far to follow what a user's function refers to


def is_users_own(op: Op) -> bool:
    """Whether it runs code that the graph does not show."""
    op = getattr(op, "scalar_op", op)
    if isinstance(op, FromFunctionOp | JAXOp) or hasattr(op, "_random_fn"):
        return True
    return not type(op).__module__.startswith(_LIBRARIES)


class Fingerprint(NamedTuple):
    digest: str
    is_complete: bool
    """If not, the graph holds something unseen, and another graph may have the same digest."""


def fingerprint(outputs: Sequence[Variable], *extras: object) -> Fingerprint:
    """Of the graph, and of any extras, such as names. Variables' own names play no part."""
    describer = _Describer()
    text = repr([describer.graph(outputs), describer.describe(extras)])
    return Fingerprint(hashlib.sha256(text.encode()).hexdigest()[:20], describer.is_complete)


class _Describer:
    is_complete = True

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
        return hashlib.sha256(repr([lines, [*map(refer, outputs)]]).encode()).hexdigest()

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
            code = [getattr(type(op), name, None) for name in ("perform", "rng_fn", "_random_fn")]
            parts.append(self.describe([code, vars(op)]))
        elif not has_graph and not hasattr(op, "__props__"):
            parts += [self.describe(setting) for setting in _settings(op)]
        return parts

    def describe(self, thing: object, depth: int = 0) -> object:
        """Its numbers, text and code, without any address in memory."""
        deeper = partial(self.describe, depth=depth + 1)
        if depth > _DEEPEST:
            return self._unseen(thing)
        if thing is None or isinstance(thing, str | bytes | int | float | slice | range):
            return repr(thing)
        if scipy.sparse.issparse(thing):
            entries = scipy.sparse.coo_array(thing)
            return deeper([entries.shape, entries.coords, entries.data])
        if hasattr(thing, "__array__") and not isinstance(thing, Variable | type):
            array = np.asarray(thing)
            content = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
            return [array.dtype.str, array.shape, hashlib.sha256(content).hexdigest()]
        match thing:
            case list() | tuple():
                return [deeper(each) for each in thing]
            case Mapping():
                return [[deeper(key), deeper(value)] for key, value in thing.items()]
            case Op() if not is_users_own(thing):
                return self.operation(thing)
            case partial():
                return deeper([thing.func, thing.args, thing.keywords])
            case FunctionType():
                return [deeper(part) for part in _function_parts(thing)]
            case CodeType():
                return [thing.co_code, thing.co_names, deeper(thing.co_consts)]
            case scipy.interpolate.UnivariateSpline():
                return deeper([thing.get_knots(), thing.get_coeffs()])
            case Type():
                return repr(thing)
            case type() if issubclass(thing, np.generic):
                return thing.__name__
            case Constant():
                return deeper(thing.data)
            case type() if issubclass(thing, Exception):
                return "type"  # what a failed check raises changes no number
        return self._unseen(thing)

    def _unseen(self, thing: object) -> str:
        self.is_complete = False
        return type(thing).__name__


def _settings(op: Op) -> list[object]:
    """All that an operation holds, for one that does not declare what matters."""
    slots = [name for kind in type(op).__mro__ for name in vars(kind).get("__slots__", ())]
    names = [name for name in (*slots, *vars(op)) if name not in _LABELS]
    return [getattr(op, name, None) for name in names]


def _function_parts(function: FunctionType) -> list[object]:
    code = function.__code__
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    is_installed = code.co_filename.startswith(_INSTALLED)
    # A library's globals hold caches and registries, which differ from process to process.
    named = [] if is_installed else [function.__globals__.get(name) for name in code.co_names]
    return [code, function.__defaults__, *cells, *named]
