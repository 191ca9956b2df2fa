"""Reading a prior that a user wrote in PyMC: its support, its density, and what rules it out."""

import hashlib
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.dist_math import SplineWrapper
from pymc.distributions.mixture import MixtureTransformWarning
from pymc.model.fgraph import fgraph_from_model, model_from_fgraph
from pymc.model.transform.conditioning import change_value_transforms
from pymc.model.transform.optimization import freeze_dims_and_data
from pytensor.compile.ops import FromFunctionOp
from pytensor.graph.basic import Constant
from pytensor.graph.op import HasInnerGraph, Op
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.tensor.sharedvar import TensorSharedVariable
from pytensor.tensor.symbolic import TensorSymbolicOp
from pytensor.tensor.variable import TensorVariable

from conjugacy_models.checks import Array
from conjugacy_models.distributions.support import REAL_LINE, Support
from conjugacy_models.graphs.array_ops import Varying
from conjugacy_models.graphs.interpreter import Evaluation
from conjugacy_models.numerics.arrays import batch_slices
from conjugacy_models.priors.pymc_parts import Part, read_parts, transform_range

# These keep the density's digits where θ rounds to an end of its range.
_REWRITES = ("canonicalize", "stabilize", "specialize", "local_check_parameter_to_ninf_switch")
_NEEDLESS_REWRITES = ("cxx_only",)  # one of them runs the C compiler to look for BLAS
_POINTS_AT_ONCE = 8192  # a mixture's arrays are as many times larger as it has components


class PriorModel(NamedTuple):
    model: pm.Model
    parts: list[Part]


class Density(NamedTuple):
    domain: Support
    log_density: Callable[[Array], Array]
    """On the unconstrained scale of `domain`, Jacobian included."""


class _Transform(NamedTuple):
    domain: Support
    sign: int
    """The factor that turns PyMC's unconstrained value into `u`."""


@pytensor.config.change_flags(floatX="float64")
def build_model(build: Callable[[], object], allowed: Support) -> PriorModel:
    """Run the user's lines once, so that later changes to their variables change nothing."""
    if not callable(build):
        raise ValueError(f"build must be a function that creates 'theta', got {build!r}")
    with pm.Model(model=None) as model, warnings.catch_warnings():
        warnings.simplefilter("ignore", MixtureTransformWarning)  # one is chosen below
        build()
    names = [variable.name for variable in model.free_RVs]
    if names != ["theta"]:
        raise ValueError(
            f"build must create exactly one random variable, named 'theta'; got {names}. "
            "The reference is one-dimensional quadrature, so state the prior on θ itself, "
            "as with pm.StudentT, pm.LogitNormal, pm.Truncated or pm.Mixture"
        )
    if model.observed_RVs or model.potentials:
        raise ValueError("build must create only the prior, with no observed data or pm.Potential")
    if model["theta"].ndim:
        raise ValueError("build must make 'theta' a single number, got a vector")
    if not model["theta"].dtype.startswith("float"):
        raise ValueError("build must give 'theta' a continuous distribution, got a discrete one")
    model = _freeze(model)
    parts = read_parts(model["theta"])
    return PriorModel(_confine(model, parts, allowed), parts)


def _freeze(model: pm.Model) -> pm.Model:
    """A copy in which every number that could be set later is a constant."""
    model = freeze_dims_and_data(model)
    if not any(isinstance(leaf, TensorSharedVariable) for leaf in graph_inputs(model.free_RVs)):
        return model
    graph, _ = fgraph_from_model(model)
    shared = [leaf for leaf in graph.inputs if isinstance(leaf, TensorSharedVariable)]
    graph.replace_all([(leaf, pt.constant(leaf.get_value())) for leaf in shared])
    return model_from_fgraph(graph)


def _hull(ranges: list[Support]) -> Support:
    return Support(min(each.lower for each in ranges), max(each.upper for each in ranges))


def _confine(model: pm.Model, parts: list[Part], allowed: Support) -> pm.Model:
    """Transform θ onto the range that the prior and the likelihood share.

    PyMC's own transform can be wider, as for pm.LogitNormal or a Gamma truncated above. If the
    prior has mass outside the shared range, its density then fails to integrate to 1.
    """
    theta = model["theta"]
    transformed = transform_range(model.rvs_to_transforms[theta], theta)
    own = _hull([part.support for part in parts])
    shared = own.within(_hull(transformed)).within(allowed)
    if transformed == [shared]:
        return model
    if not shared.lower < shared.upper:
        raise ValueError(
            f"the prior runs from {own.lower:g} to {own.upper:g}, but this likelihood needs θ "
            f"between {allowed.lower:g} and {allowed.upper:g}"
        )
    bounds = [end if np.isfinite(end) else None for end in (shared.lower, shared.upper)]
    return change_value_transforms(model, {"theta": pm.distributions.transforms.Interval(*bounds)})


def _hides_detail(op: Op) -> bool:
    """Whether an operation holds code or numbers that its printed form leaves out."""
    op = getattr(op, "core_op", op)
    op = getattr(op, "scalar_op", op)
    if isinstance(op, TensorSymbolicOp):
        return False
    from_library = type(op).__module__.startswith(("pytensor.", "pymc."))
    return not from_library or isinstance(op, FromFunctionOp | SplineWrapper | HasInnerGraph)


@pytensor.config.change_flags(floatX="float64")
def digest(model: pm.Model) -> str | None:
    """A hash of the log density's graph and constants, or None if they do not determine it."""
    graph = model.logp()
    if any(_hides_detail(node.op) for node in toposort([graph])):
        return None
    hashed = hashlib.sha256(pytensor.dprint(graph, file="str").encode())
    for leaf in graph_inputs([graph]):
        if isinstance(leaf, Constant):
            hashed.update(repr(np.asarray(leaf.data).tolist()).encode())
    return hashed.hexdigest()[:20]


def unnamed_distribution(model: pm.Model) -> TensorVariable:
    theta = model["theta"].owner.clone().outputs[model["theta"].index]
    theta.name = None
    return theta


def _at(output: TensorVariable, value: TensorVariable, points: Array) -> Array:
    return Evaluation(len(points), None, {value: Varying(points)}).rows(output)


def _read_transform(model: pm.Model) -> _Transform:
    """Recognise θ's transform from where it sends a few points."""
    (value,) = model.value_vars
    (theta,) = model.replace_rvs_by_values([model["theta"]])
    probes = np.array([-np.inf, -2.0, -0.5, 1.0, 3.0, np.inf])
    mapped = _at(theta, value, probes)
    sign = 1 if mapped[1] < mapped[2] else -1
    ends = mapped[[0, -1]]
    ends = np.where(np.isnan(ends), [-sign * np.inf, sign * np.inf], ends)
    domain = Support(*ends[::sign].tolist()) if np.isfinite(ends).any() else REAL_LINE
    if not np.allclose(domain.constrain(sign * probes[1:-1]), mapped[1:-1], rtol=1e-9):
        raise ValueError("'theta' must keep PyMC's usual transform: none, log, logit or interval")
    return _Transform(domain, sign)


@pytensor.config.change_flags(floatX="float64")
def read_density(model: pm.Model) -> Density:
    domain, sign = _read_transform(model)
    (value,) = model.value_vars
    stable = rewrite_graph(model.logp(), include=_REWRITES, exclude=_NEEDLESS_REWRITES)

    def on_any_shape(u: Array) -> Array:
        flat = sign * np.ravel(u).astype(float)
        values = np.empty(flat.size)
        for chunk in batch_slices(flat.size, _POINTS_AT_ONCE):
            values[chunk] = _at(stable, value, flat[chunk])
        return np.where(values < np.inf, values, -np.inf).reshape(np.shape(u))

    return Density(domain, on_any_shape)
