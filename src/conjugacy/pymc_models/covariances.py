"""True values for an `LKJCholeskyCov`, given as its sds and its correlations.

PyMC's free variable is the packed Cholesky factor, in which nobody states a truth. Its sds and
correlations are Deterministics that the data seldom depend on, so setting them would do nothing.
"""

from collections.abc import Mapping

import numpy as np

from conjugacy.pymc_models.labels import in_model_order
from conjugacy.pymc_models.model import UserModel
from conjugacy_models import checks
from conjugacy_models.checks import Array
from conjugacy_models.graphs import ancestry
from conjugacy_models.graphs.internals import is_packed_covariance
from conjugacy_models.graphs.interpreter import run

_SUFFIXES = {"sds": "_stds", "correlations": "_corr"}  # PyMC's own


def with_packed_factors(user: UserModel, theta: Mapping[str, object]) -> dict[str, object]:
    """`theta`, with each covariance's factor in place of its sds and correlations."""
    theta = dict(theta)
    model = user.pymc
    for factor in user.free:
        if not is_packed_covariance(model[factor]) or factor in theta:
            continue
        size = int(np.sqrt(2 * user.variable(factor).size))
        names = {role: name for name in theta if (role := _role(user, factor, size, name))}
        if len(names) == len(_SUFFIXES):
            sds = _sds(user, names["sds"], theta.pop(names["sds"]), size)
            given = theta.pop(names["correlations"])
            theta[factor] = _packed(sds, _correlations(user, names["correlations"], given, size))
            continue
        causes = {variable.name for variable in ancestry.sources(model.observed_RVs)}
        for name in set(names.values()) - causes:
            (lacking,) = _SUFFIXES.keys() - names.keys()
            raise ValueError(
                f"theta sets {name!r}, so it must also set the {lacking} of {factor!r}, as "
                f"{factor + _SUFFIXES[lacking]!r}: the two are drawn together"
            )
    return theta


def _role(user: UserModel, factor: str, size: int, name: str) -> str | None:
    """A Deterministic may have any name, so it is known by its value at one covariance."""
    model = user.pymc
    if name not in model.named_vars:
        return next((role for role, end in _SUFFIXES.items() if name == factor + end), None)
    random = ancestry.sources([model[name]], model.basic_RVs).intersection(model.basic_RVs)
    if name not in user.deterministics or random != {model[factor]}:
        return None
    sds = 2.0 + np.arange(size)
    correlations = _all_equal(0.25, size)
    value = run({name: model[name]}, {model[factor]: _packed(sds, correlations)[None]}, 1)[name][0]
    known = [("sds", sds), ("correlations", correlations)]
    if size == 2:
        known.append(("correlations", correlations[0, 1]))
    for role, expected in known:
        if value.shape == expected.shape and np.allclose(value, expected):
            return role
    return None


def _all_equal(correlation: float, size: int) -> Array:
    return np.where(np.eye(size), 1, correlation)


def _packed(sds: Array, correlations: Array) -> Array:
    factor = sds[:, None] * np.linalg.cholesky(correlations)
    return factor[np.tril_indices(sds.size)]


def _numbers(user: UserModel, name: str, given: object, shape: tuple[int, ...]) -> Array:
    """One number, or an array of this shape."""
    if name in user.deterministics:
        given = in_model_order(user.variable(name), given)
    values = checks.finite(f"the values of {name!r}", given)
    if values.shape not in ((), shape):
        raise ValueError(f"theta gives {name!r} shape {values.shape}, but its shape is {shape}")
    return values


def _sds(user: UserModel, name: str, given: object, size: int) -> Array:
    sds = np.broadcast_to(_numbers(user, name, given, (size,)), size)
    checks.require(sds > 0, f"the sds in {name!r}", "positive", sds)
    return sds


def _correlations(user: UserModel, name: str, given: object, size: int) -> Array:
    """One number stands for every pair."""
    values = _numbers(user, name, given, (size, size))
    matrix = values if values.ndim else _all_equal(values.item(), size)
    if not (np.allclose(matrix, matrix.T) and np.allclose(np.diag(matrix), 1)):
        raise ValueError(f"theta must give {name!r} a symmetric matrix with 1 on its diagonal")
    if np.linalg.eigvalsh(matrix).min() <= 1e-12:
        raise ValueError(
            f"theta gives {name!r} correlations that an LKJ prior rules out: each must lie "
            "strictly between −1 and 1, and their matrix must be positive definite"
        )
    return matrix
