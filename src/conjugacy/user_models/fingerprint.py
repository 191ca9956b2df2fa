"""A hash of a graph that is the same in every process, and changes with any constant in it."""

import hashlib
import sysconfig
from collections.abc import Mapping, Sequence
from functools import partial
from types import CodeType, FunctionType

import numpy as np
import scipy
from pytensor.compile.ops import FromFunctionOp
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.op import HasInnerGraph, Op
from pytensor.graph.traversal import toposort

_LIBRARIES = ("pytensor.", "pymc.")
_INSTALLED = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))
_DEEPEST = 6  # how far to follow what a user's function refers to


def is_users_own(op: Op) -> bool:
    """Whether it runs code that the graph does not show."""
    op = getattr(op, "scalar_op", op)
    if isinstance(op, FromFunctionOp) or hasattr(op, "_random_fn"):
        return True
    return not type(op).__module__.startswith(_LIBRARIES)


def fingerprint(outputs: Sequence[Variable], *extras: object) -> str:
    """Of the graph, and of any extras, such as names. Variables' own names play no part."""
    return hashlib.sha256(repr([_graph(outputs), _describe(extras)]).encode()).hexdigest()[:20]


def _graph(outputs: Sequence[Variable], inputs: Sequence[Variable] = ()) -> str:
    numbers = {variable: number for number, variable in enumerate(inputs)}

    def refer(variable: Variable) -> object:
        if isinstance(variable, Constant):
            return _describe(variable.data)
        return numbers.setdefault(variable, len(numbers))

    lines = [
        [_operation(node.op), [*map(refer, node.inputs)], [*map(refer, node.outputs)]]
        for node in toposort(outputs)
    ]
    return hashlib.sha256(repr([lines, [*map(refer, outputs)]]).encode()).hexdigest()


def _operation(op: Op) -> list[object]:
    parts: list[object] = [type(op).__name__]
    if isinstance(op, HasInnerGraph) and hasattr(op, "inner_outputs"):
        parts.append(_graph(op.inner_outputs, op.inner_inputs))
        parts.append(repr(getattr(op, "info", None)))  # the lags of a scan
    parts += [_describe(getattr(op, name)) for name in getattr(op, "__props__", ())]
    parts.append(_describe(getattr(op, "spline", None)))
    if is_users_own(op):
        code = [getattr(type(op), name, None) for name in ("perform", "rng_fn", "_random_fn")]
        parts.append(_describe([code, vars(op)]))
    return parts


def _describe(thing: object, depth: int = 0) -> object:
    """Its numbers, text and code, without any address in memory."""
    deeper = partial(_describe, depth=depth + 1)
    if depth > _DEEPEST:
        return type(thing).__name__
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
            return _operation(thing)
        case partial():
            return deeper([thing.func, thing.args, thing.keywords])
        case FunctionType():
            return [deeper(part) for part in _function_parts(thing)]
        case CodeType():
            return [thing.co_code, thing.co_names, deeper(thing.co_consts)]
        case scipy.interpolate.UnivariateSpline():
            return deeper([thing.get_knots(), thing.get_coeffs()])
    return type(thing).__name__


def _function_parts(function: FunctionType) -> list[object]:
    code = function.__code__
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    is_installed = code.co_filename.startswith(_INSTALLED)
    # A library's globals hold caches and registries, which differ from process to process.
    named = [] if is_installed else [function.__globals__.get(name) for name in code.co_names]
    return [code, function.__defaults__, *cells, *named]
