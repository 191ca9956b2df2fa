"""The rewritten density and its gradient are PyMC's own."""

import jax
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import model_zoo
from conjugacy.pymc_models import Fitting, UserModel
from conjugacy.sampling.jax_density import jax_density

X = np.linspace(-1, 1, 10)
CATEGORY = np.array([0, 4, 1, 3, 2, 2, 0, 1, 4, 3])


def cutpoints():
    return pm.Normal("cuts", [-2, -1, 1, 2], transform=pm.distributions.transforms.ordered)


def ordered_logistic():
    pm.OrderedLogistic("y", pm.Normal("slope") * X, cutpoints(), observed=CATEGORY)


def differences_of_a_cdf():
    cdf = pm.math.invprobit((cutpoints() - pm.Normal("slope") * X[:, None]) / 4)
    parts = [cdf[:, 0][:, None], cdf[:, 1:] - cdf[:, -4:-1], 1 - cdf[:, -1][:, None]]
    pm.Categorical("y", pt.concatenate(parts, axis=1), observed=CATEGORY)


def softmax():
    scores = pm.Normal("slopes", shape=5) * X[:, None]
    pm.Categorical("y", pm.math.softmax(scores, axis=1), observed=CATEGORY)


def reversed_columns():
    weights = pt.exp(pm.Normal("slopes", shape=5) * X[:, None])[:, ::-1]
    pm.Categorical("y", weights / weights.sum(axis=1, keepdims=True), observed=CATEGORY)


def cut_from_many_columns():
    weights = pt.exp(pm.Normal("slope") * np.outer(X, np.linspace(0, 1, 2000)))[:, 3:8]
    pm.Categorical("y", weights / weights.sum(axis=1, keepdims=True), observed=CATEGORY)


def counted_from_the_end():
    means = pm.Normal("slopes", shape=5) * X[:, None]
    chosen = means[np.arange(10)[:, None], pm.Data("column", CATEGORY[:, None] - 5)]
    pm.Normal("y", chosen, observed=X[:, None])


SUMS = [model_zoo.regression, model_zoo.matrix, model_zoo.series]
PICKS = [ordered_logistic, differences_of_a_cdf, softmax, reversed_columns]
PICKS += [cut_from_many_columns, counted_from_the_end]


@pytest.mark.parametrize("fill", SUMS + PICKS)
def test_rewrites_leave_the_density_and_its_gradient_as_pymc_has_them(fill):
    model = model_zoo.built(fill)
    density = jax_density(Fitting(UserModel(model)).problem())
    rng = np.random.default_rng(0)
    point = {name: rng.normal(size=like.shape) for name, like in model.initial_point().items()}
    flat = np.concatenate([point[value.name].ravel() for value in model.value_vars])
    both = jax.jit(jax.value_and_grad(density.log_density))
    value, gradient = both(flat, density.prepare(density.own_inputs))
    expected = model.compile_fn([model.logp(), model.dlogp()], mode="FAST_COMPILE")(point)
    assert float(value) == pytest.approx(expected[0], rel=1e-12)
    np.testing.assert_allclose(gradient, expected[1], rtol=1e-9)
    if fill in PICKS:
        terms = density.prepare(density.own_inputs)
        assert "gather" not in str(jax.make_jaxpr(density.log_density)(flat, terms))
