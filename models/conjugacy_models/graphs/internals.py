"""Every private name of PyMC, PyTensor and Bambi that the project relies on.

Any minor release may change these, so `pyproject.toml` allows only those that are tested. Read this
file first when raising a bound.
"""

import sys
from collections.abc import Callable
from typing import Any

import pymc as pm
from pymc.distributions.distribution import _support_point
from pymc.distributions.multivariate import _LKJCholeskyCovRV
from pymc.distributions.shape_utils import _change_dist_size
from pymc.distributions.transforms import _default_transform
from pymc.logprob.abstract import _icdf, _logcdf, _logprob
from pymc.logprob.transforms import Transform
from pytensor.compile.ops import FromFunctionOp
from pytensor.graph.basic import Variable
from pytensor.graph.op import Op
from pytensor.link.jax.ops import JAXOp

type Bambi = Any
"""One of Bambi's objects. The library is optional, and gives no types."""

type Dispatcher = Any
"""A `functools.singledispatch` function, whose type is itself private."""

_LIBRARIES = ("pytensor.", "pymc.")
_JAX_DISPATCH = "pytensor.link.jax.dispatch.basic"


def default_transform(variable: Variable) -> Transform | None:
    return _default_transform(variable.owner.op, variable)


def dispatchers() -> list[Dispatcher]:
    """Where `pm.CustomDist`, or a user, registers the functions for a new kind of operation."""
    found = [_logprob, _logcdf, _icdf, _support_point, _change_dist_size]
    if _JAX_DISPATCH in sys.modules:
        found.append(sys.modules[_JAX_DISPATCH].jax_funcify)
    return found


def distribution_name(op: Op) -> str:
    return getattr(op, "_print_name", [type(op).__name__])[0]


def is_packed_covariance(variable: Variable) -> bool:
    """Whether it is the free variable of a `pm.LKJCholeskyCov`."""
    return isinstance(variable.owner.op, _LKJCholeskyCovRV)


def is_users_own(op: Op) -> bool:
    """Whether it runs code that the graph does not show."""
    op = getattr(op, "scalar_op", op)
    if isinstance(op, FromFunctionOp | JAXOp) or hasattr(op, "_random_fn"):
        return True
    return not type(op).__module__.startswith(_LIBRARIES)


def code_of(op: Op) -> list[Callable[..., object] | None]:
    """The methods in which a user's own operation keeps its code."""
    return [getattr(type(op), name, None) for name in ("perform", "rng_fn", "_random_fn")]


def shallow_copy(model: pm.Model) -> pm.Model:
    """Its attributes can be replaced, and its graph is the model's own."""
    stand_in = object.__new__(type(model))
    vars(stand_in).update(vars(model), _parent=None)
    return stand_in


def has_priors_set_later(model: Bambi) -> bool:
    """Whether `set_priors` was called."""
    return bool(model._added_priors)
