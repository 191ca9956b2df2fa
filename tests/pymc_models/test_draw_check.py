"""Draws that do not follow their density are refused, and those that only round are not."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

from conjugacy import sample_posterior, sweep
from conjugacy.pymc_models import Simulator, UserModel
from model_zoo import X, built


def custom(random, logp, observed=X):
    def fill():
        mu = pm.Normal("mu")
        if observed is None:
            pm.Normal("y", pm.CustomDist("v", mu, random=random, logp=logp), observed=X)
        else:
            pm.CustomDist("v", mu, random=random, logp=logp, observed=observed)

    return fill


def normal_logp(value, mu):
    return pm.logp(pm.Normal.dist(mu), value)


def symbolic(dist, logp=normal_logp, observed=X):
    return lambda: pm.CustomDist("v", pm.Normal("mu"), dist=dist, logp=logp, observed=observed)


def root_with_a_wrong_spread():
    v = pm.CustomDist(
        "v", dist=lambda size: pm.Normal.dist(0, 1.25, size=size), logp=lambda v: -(v**2) / 2
    )
    pm.Normal("y", v, observed=X)


def positive_logp(value, mu):
    return pm.logp(pm.TruncatedNormal.dist(mu, lower=0), value)


WRONG = {
    "spread": symbolic(lambda mu, size: pm.Normal.dist(mu, 1.25, size=size)),
    "location": symbolic(lambda mu, size: pm.Normal.dist(mu + 0.1, size=size)),
    "shared noise": symbolic(lambda mu, size: np.ones(6) * pm.Normal.dist(mu)),
    "support": symbolic(lambda mu, size: pm.Normal.dist(mu, size=size), positive_logp, X + 2),
    "some weights": symbolic(
        lambda mu, size: pm.Normal.dist(mu, size=size),
        lambda value, mu: np.array([1, 1, 1, 1, 1, 4]) * normal_logp(value, mu),
    ),
    "a long variable": symbolic(
        lambda mu, size: pm.Normal.dist(mu, 2, size=size), observed=np.zeros(3000)
    ),
    "python draws": custom(lambda mu, rng, size: rng.normal(2 * mu, 1, size), normal_logp),
    "a prior's shape": custom(lambda mu, rng, size: rng.laplace(mu, 1, size), normal_logp, None),
    "a prior without parents": root_with_a_wrong_spread,
}


@pytest.mark.parametrize("fault", WRONG)
def test_a_fault_is_refused_by_name(fault):
    with pytest.raises(ValueError, match="'v' cannot be simulated as it is scored"):
        Simulator(UserModel(built(WRONG[fault])))


def test_it_holds_for_fixed_values_and_the_posterior_and_a_truth():
    user = UserModel(built(WRONG["spread"]))
    for arguments in ({"theta": {"mu": 3}}, {"given_free": True}):
        with pytest.raises(ValueError, match="'v' cannot be simulated"):
            Simulator(user, **arguments)
    right = built(lambda: pm.Normal("v", pm.Normal("mu"), observed=X))
    with pytest.raises(ValueError, match="'v' cannot be simulated"):
        sweep(right, truth=built(WRONG["spread"]))


def test_what_is_not_drawn_is_not_checked():
    simulator = Simulator(UserModel(built(root_with_a_wrong_spread)), theta={"v": 1})
    assert simulator.fixed.tolist() == [1]

    def anything(target, *, chains, draws, seed):
        return np.random.default_rng(seed).normal(size=(chains, draws, 1))

    tree = sample_posterior(built(WRONG["spread"]), sampler=anything)
    assert "log_likelihood" in tree
    assert "posterior_predictive" not in tree


def vague_precision():
    pm.Normal("y", pm.Normal("mu", 0, 1000), pm.Gamma("sd", 0.02, 0.02) + 1e-300, observed=X)


def shares_at_the_edges():
    pm.Beta("y", pm.Gamma("a", 1, 50), pm.Gamma("b", 1, 50), observed=np.full(6, 0.5))


def enormous_counts():
    pm.Poisson("y", pt.exp(pm.Normal("level", 38, 0.5)), observed=np.ones(6))


def moving_limit():
    limit = pm.Normal("limit", 1, 0.3)
    pm.Censored("y", pm.Normal.dist(pm.Normal("mu")), None, limit, observed=X - 2)


def censored_covariate():
    x = pm.Censored("x", pm.Normal.dist(), 0, None, observed=X.clip(0))
    pm.Normal("y", pm.Normal("slope") * x, observed=X)


def nearly_singular():
    covariance = pm.gp.cov.ExpQuad(1, pm.Gamma("length", 20, 4))(np.linspace(0, 1, 12)[:, None])
    pm.MvNormal("y", np.zeros(12), covariance + 1e-13 * np.eye(12), observed=np.zeros(12))


WITHOUT_A_CONSTANT = symbolic(
    lambda mu, size: pm.Poisson.dist(pt.exp(mu), size=size),
    lambda value, mu: value * mu - pt.exp(mu),
    np.ones(6, dtype=int),
)
AWKWARD = [
    vague_precision,
    shares_at_the_edges,
    enormous_counts,
    moving_limit,
    censored_covariate,
    nearly_singular,
    WITHOUT_A_CONSTANT,
]


@pytest.mark.parametrize("fill", AWKWARD, ids=lambda fill: fill.__name__)
def test_an_awkward_but_right_model_is_accepted(fill):
    user = UserModel(built(fill))
    Simulator(user)
    assert user.drawn_rightly == {*user.free, *user.observed}
