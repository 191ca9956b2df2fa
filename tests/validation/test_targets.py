"""A target's PyMC model, its NumPy density and its exact answer are one posterior."""

import numpy as np
import pytest
from scipy import integrate, stats

from conjugacy import NormalInverseGamma, make_target, suite
from conjugacy_models.targets import eight_schools

TARGETS = {target.name: target for target in suite() + suite("hard")}
VECTORS = [name for name, target in TARGETS.items() if target.dim > 1]


def scores(target, count):
    return np.random.default_rng(0).normal(size=(count, target.dim))


@pytest.mark.parametrize("name", TARGETS)
def test_the_numpy_density_is_the_pymc_density(name):
    target = TARGETS[name]
    model = target.model
    theta = target.from_normal(scores(target, 4))
    u = target.unconstrain(theta)
    outputs = [model.logp(), model.dlogp(), *model.replace_rvs_by_values([model["theta"]])]
    evaluate = model.compile_fn(outputs, inputs=model.value_vars, mode="FAST_COMPILE")
    ends = np.cumsum([np.prod(value.type.shape, dtype=int) for value in model.value_vars])

    def at(point):
        parts = zip(model.value_vars, np.split(point, ends[:-1]), strict=True)
        return evaluate({value.name: part.reshape(value.type.shape) for value, part in parts})

    logp, grad, in_model = zip(*map(at, u), strict=True)
    assert np.ptp(logp - target.logp(u)) < 1e-6
    np.testing.assert_allclose(target.grad(u), grad, rtol=1e-6)
    np.testing.assert_allclose(target.constrain(u), np.reshape(in_model, u.shape))


@pytest.mark.parametrize("name", VECTORS)
def test_the_conditional_scores_turn_the_density_into_a_standard_normal(name):
    """By a change of variables. Each score depends on earlier coordinates only."""
    target = TARGETS[name]
    z = 1.5 * scores(target, 20)
    theta = target.from_normal(z)
    np.testing.assert_allclose(target.to_normal(theta), z, atol=1e-7)
    u = target.unconstrain(theta)
    steps = 1e-6 * np.eye(target.dim)
    ahead, behind = (target.to_normal(target.constrain(u[:, None] + s)) for s in (steps, -steps))
    _, log_jacobian = np.linalg.slogdet(ahead - behind)
    assert np.ptp(stats.norm.logpdf(z).sum(axis=1) + log_jacobian - target.logp(u)) < 1e-4


@pytest.mark.parametrize("name", ["normal-unknown-sd", "eight-schools-centred", "correlated-2d"])
def test_the_margins_and_correlations_are_those_of_exact_draws(name):
    target = TARGETS[name]
    engine = stats.qmc.MultivariateNormalQMC(np.zeros(target.dim), rng=0)
    u = target.unconstrain(target.from_normal(engine.random(2**18)))
    z = np.array([margin.to_normal(own) for margin, own in zip(target.margins, u.T, strict=True)])
    # Independent draws would have errors of 0.002, and quasi-random ones have far less.
    np.testing.assert_allclose(z.mean(axis=1), 0, atol=5e-4)
    np.testing.assert_allclose(np.cov(z), target.correlation, atol=1e-3)
    np.testing.assert_allclose(stats.kurtosis(z, axis=1), 0, atol=0.02)


def test_a_model_with_two_unknowns_is_refused_as_a_target():
    model = NormalInverseGamma(prior_mean=0, strength=1, prior_noise_sd=1, noise_strength=1)
    with pytest.raises(ValueError, match="one unknown"):
        make_target(model, [1.0, 2.5, 0.3])


def test_the_eight_schools_tau_against_the_marginal_likelihood():
    def density(tau):
        cov = np.diag(eight_schools.STANDARD_ERRORS**2 + tau**2) + 5**2
        return stats.multivariate_normal(cov=cov).pdf(eight_schools.ESTIMATES) / (25 + tau**2)

    cuts = [0, 0.01, 1, 5, 30, np.inf]
    pieces = [integrate.quad(density, *cuts[i : i + 2], epsabs=0)[0] for i in range(5)]
    margin = TARGETS["eight-schools-centred"].margins[0]
    found = stats.norm.cdf(margin.to_normal(np.log(cuts[1:-1])))
    np.testing.assert_allclose(found, np.cumsum(pieces)[:-1] / sum(pieces), rtol=1e-7)
