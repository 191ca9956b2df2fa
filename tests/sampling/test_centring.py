"""Non-centred terms are found and centred, which leaves the posterior as it was."""

import jax
import jax.numpy as jnp
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import model_zoo
from conjugacy import sample_posterior
from conjugacy.pymc_models import Fitting, UserModel
from conjugacy.sampling.hmc.centring import centred, find_offsets
from conjugacy.sampling.jax_density import jax_density

GROUP = np.arange(12) % 3
X = np.linspace(-1, 2, 12)


def intercepts():
    effects = pm.Normal("mu") + pm.HalfNormal("tau") * pm.Normal("z", 0, 2, shape=3)
    pm.Normal("y", effects[GROUP], pm.HalfNormal("sigma"), observed=np.zeros(12))


def slopes():
    effects = pm.Normal("z", shape=(3, 2))[GROUP] * pm.Exponential("tau", 1, shape=2)
    pm.Gamma("y", 2, pm.math.exp(effects[:, 0] + effects[:, 1] * X), observed=np.zeros(12))


def horseshoe():
    beta = pm.Normal("z", shape=2) * pm.HalfCauchy("tau", 1) * pm.HalfCauchy("local", 1, shape=2)
    pm.Bernoulli("y", logit_p=np.c_[X, X**2] @ beta, observed=GROUP > 0)


def walk():
    level = pm.math.exp(pm.Normal("log_tau")) * pm.ZeroSumNormal("z", shape=4).cumsum()
    pm.Poisson("y", pm.math.exp(level), observed=[1, 0, 3, 2])


def already_centred():
    effects = pm.Normal("effects", 0, pm.HalfNormal("tau"), shape=3)
    pm.Normal("y", effects[GROUP], 1, observed=X)


def not_a_product():
    level = pm.HalfNormal("dose") * pm.math.exp(-pm.LogNormal("rate") * X)
    pm.Normal("y", level, 1, observed=X)


def used_twice():
    z = pm.Normal("z")
    pm.Normal("y", pm.HalfNormal("tau") * z * X + z, 1, observed=X)


def problem_of(fill):
    return Fitting(UserModel(model_zoo.built(fill))).problem()


@pytest.mark.parametrize(
    ("fill", "scales_of_each_offset", "precision"),
    [
        (intercepts, {2: [1], 3: [1], 4: [1]}, 1 / 4),
        (slopes, {0: [6], 1: [7], 2: [6], 3: [7], 4: [6], 5: [7]}, 1),
        (horseshoe, {0: [2, 3], 1: [2, 4]}, 1),
        (walk, {1: [0], 2: [0], 3: [0]}, 1),
    ],
)
def test_offsets_are_found_with_their_scales(fill, scales_of_each_offset, precision):
    offsets = find_offsets(problem_of(fill))
    found = np.flatnonzero(np.isfinite(offsets.prior_precision))
    assert {j: offsets.scales[offsets.scale_of[:, j]].tolist() for j in found} == (
        scales_of_each_offset
    )
    np.testing.assert_allclose(offsets.prior_precision[found], precision)


@pytest.mark.parametrize("fill", [already_centred, not_a_product, used_twice, model_zoo.regression])
def test_other_terms_are_not_offsets(fill):
    assert find_offsets(problem_of(fill)) is None


def test_data_that_say_little_are_told_from_data_that_say_much():
    assert find_offsets(problem_of(intercepts)).informed
    assert not find_offsets(problem_of(model_zoo.schools)).informed


@pytest.mark.parametrize("fill", [intercepts, horseshoe])
def test_the_centred_density_has_the_jacobian_of_its_map(fill):
    problem = problem_of(fill)
    offsets = find_offsets(problem)
    own = jax_density(problem)
    # With a flat density and no transforms, what is left is the map and its log Jacobian.
    bare = own._replace(log_density=lambda u, terms: 0.0, constrain=lambda u, terms: u)
    density = centred(bare, offsets)
    rng = np.random.default_rng(0)
    terms = [rng.exponential(50, own.size) * np.isfinite(offsets.prior_precision)]
    point = jnp.asarray(rng.normal(size=own.size))
    jacobian = jax.jit(jax.jacfwd(density.constrain))(point, terms)
    expected = np.log(np.linalg.det(jacobian))
    assert expected < -1
    assert float(density.log_density(point, terms)) == pytest.approx(expected)


def test_precise_data_converge_at_once_to_the_posterior_by_quadrature():
    # The first four groups pin their effects down a thousand times more tightly than tau does.
    errors = np.array([0.001] * 4 + [0.05, 0.5, 5, 50])
    with pm.Model() as model:
        effects = pm.Normal("mu") + pm.HalfNormal("tau") * pm.Normal("z", shape=8)
        pm.Normal("y", effects, errors, observed=np.zeros(8))
    rng = np.random.default_rng(3)
    data = rng.normal(rng.normal(size=(32, 8)), errors)
    result = sample_posterior(model, data={"y": data})
    assert result["fits"]["converged"].all()
    assert result["fits"]["attempts"].mean() < 1.25

    # Given tau, mu and z integrate out.
    taus = np.geomspace(1e-4, 6, 800)
    heights = [
        stats.multivariate_normal(cov=1 + np.diag(tau**2 + errors**2)).logpdf(data) for tau in taus
    ]
    weights = np.exp(heights).T * stats.halfnorm.pdf(taus) * taus
    exact = weights @ taus / weights.sum(axis=1)
    sd = np.sqrt(weights @ taus**2 / weights.sum(axis=1) - exact**2)
    draws = result["posterior"]["tau"]
    gaps = (draws.mean(("chain", "draw")) - exact) / (sd / np.sqrt(result["fits"]["min_ess"]))
    assert abs(gaps.sum()) < 4 * np.sqrt(32)
    assert abs(gaps).max() < 4.5
