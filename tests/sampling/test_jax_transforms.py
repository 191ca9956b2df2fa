"""The transformations that speed the sampler up mean what `jax.vmap` means."""

import jax
import jax.numpy as jnp
import numpy as np
import pymc as pm
import pytest

import model_zoo
from conjugacy.pymc_models import Fitting, UserModel
from conjugacy.sampling.hmc.jax_transforms import in_single_precision, narrowed, over_last_axis
from conjugacy.sampling.hmc.metric import Metric
from conjugacy.sampling.hmc.whitened import Posteriors, Whitened
from conjugacy.sampling.jax_density import jax_density
from conjugacy.sampling.policies import CAUTIOUS
from conjugacy.sampling.problem import Problem
from conjugacy.sampling.runtime import set_up_jax

MATRIX = np.random.default_rng(0).normal(size=(12, 6))
GROUPS = np.arange(12) % 3


def regression(u, y):
    return jnp.sum(((y - MATRIX @ u) / jnp.exp(u[0])) ** 2) + jnp.sum(y @ MATRIX * u)


def groups(u, y):
    table = u.reshape(3, 2)
    both = table[GROUPS] @ MATRIX[:2]
    return jnp.sum(jnp.where(y > 0, both.T, 0.5)) + jnp.sum(u[(y > 0).astype(int)])


def others(u, y):
    root = jnp.linalg.cholesky(jnp.eye(6) + jnp.outer(u, u))
    walk = jax.lax.scan(lambda level, step: (0.5 * level + step, level), u[0], y)[1]
    return jnp.sum(jnp.log(jnp.diag(root))) + jax.nn.logsumexp(jnp.r_[walk, jnp.cumsum(u), 1.0])


def reductions(u, y):
    """Over short axes and long ones, and over several at once."""
    scores = y[:, None, None] * u.reshape(2, 3)
    by_row = jnp.sum(jnp.sin(scores.max(axis=2)) * jnp.sum(jnp.exp(scores), axis=(1, 2))[:, None])
    return by_row + jnp.sum(jnp.cos(scores.sum(axis=0))) + jnp.sum(scores.sum(axis=(0, 2)) ** 2)


def matrices(u, y):
    """With a loop over 6 rows, and with none over 2."""
    total = 0.0
    for rows in (6, 2):
        root = jnp.linalg.cholesky(jnp.eye(rows) + jnp.outer(u, u)[:rows, :rows])
        given = y.reshape(rows, -1)
        solved = jax.scipy.linalg.solve_triangular(root, given, lower=True)
        total += jnp.sum(jnp.sin(root @ jax.scipy.linalg.solve_triangular(root.T, solved)))
    return total


@pytest.mark.parametrize(
    "density",
    [regression, groups, others, reductions, pytest.param(matrices, marks=pytest.mark.slow)],
)
def test_values_and_gradients_are_those_of_vmap(density):
    set_up_jax()
    rng = np.random.default_rng(1)
    u, y = rng.normal(size=(6, 5)), rng.normal(size=(12, 5))
    function = jax.value_and_grad(density)
    one_fit = [jax.ShapeDtypeStruct((size,), float) for size in (6, 12)]

    @jax.jit
    def three_ways(u, y):
        single = over_last_axis(in_single_precision(function, one_fit), [True, True])
        double = over_last_axis(function, [True, True])
        return jax.vmap(function, -1, -1)(u, y), double(u, y), single(narrowed(u), narrowed(y))

    for expected, double, single in zip(*three_ways(u, y), strict=True):
        np.testing.assert_allclose(double, expected, rtol=1e-11, atol=1e-13)
        assert single.dtype == np.float32
        np.testing.assert_allclose(single, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.slow
@pytest.mark.parametrize("fill", [model_zoo.categories, model_zoo.covariance, model_zoo.mixture])
def test_single_precision_keeps_the_force_of_variables_with_exact_constraints(fill):
    density = jax_density(Fitting(UserModel(model_zoo.built(fill))).problem())
    terms = density.prepare(density.own_inputs)

    def force(u):
        return [jax.grad(density.log_density)(u, terms)]

    single = in_single_precision(force, [jax.ShapeDtypeStruct((density.size,), float)])
    both = jax.jit(lambda u: (force(u)[0], single(narrowed(u))[0]))
    for point in np.random.default_rng(2).normal(size=(10, density.size)):
        expected, found = both(point)
        np.testing.assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize("dim", [3, 60, 123])  # each of these metrics is laid out differently
def test_a_whitened_force_follows_the_chain_rule(dim):
    def build():
        with pm.Model() as model:
            pm.Normal("theta", shape=dim)
        return model

    density = jax_density(Problem(build, policy=CAUTIOUS))
    rng = np.random.default_rng(dim)
    whitening = Metric.diagonal(rng.normal(size=(2, dim)), np.ones((2, dim)))
    whitening = whitening._replace(
        scale=rng.normal(size=whitening.scale.shape),
        directions=np.linalg.qr(rng.normal(size=whitening.directions.shape)).Q,
        gains=rng.exponential(size=whitening.gains.shape),
    )
    z = rng.normal(size=(2, dim, 4))

    @jax.jit
    def values_and_force(z, whitening):
        z, whitening = jax.tree.map(lambda array: jnp.moveaxis(array, 0, -1), (z, whitening))
        target = Whitened(density, Posteriors([], whitening), chains=4)
        return jnp.moveaxis(jnp.stack([target.values(z), target.force(z, precise=True)]), -1, 1)

    values, force = np.asarray(values_and_force(z, whitening))
    scale = whitening.scale
    if not whitening.is_dense:
        axes, gains = whitening.directions, whitening.gains[:, None]
        scale = scale[..., None] * (np.eye(dim) + axes * (gains - 1) @ axes.mT)
    theta = whitening.centre[..., None] + scale @ z
    np.testing.assert_allclose(values, theta)
    np.testing.assert_allclose(force, scale.mT @ -theta)
    np.testing.assert_allclose(whitening.whiten(theta), z)
    np.testing.assert_allclose(whitening.gradient(force), -theta)
