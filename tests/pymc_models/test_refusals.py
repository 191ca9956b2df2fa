"""A model that cannot be simulated as it is scored is refused, by name, with a way out."""

import warnings

import numpy as np
import pymc as pm
import pytest
from pymc.distributions import transforms

import model_zoo as zoo
from conjugacy.pymc_models import Fitting, Simulator, UserModel
from model_zoo import X, built


def with_prior(prior):
    return lambda: pm.Normal("y", prior().sum(), observed=X)


def potential():
    mu = pm.Normal("mu")
    pm.Potential("penalty", -(mu**2))
    pm.Normal("y", mu, observed=X)


def with_gaps(distribution, *parameters, **more):
    def fill():
        with warnings.catch_warnings(action="ignore"):
            distribution("y", *parameters, observed=np.array([1, np.nan]), **more)

    return fill


def own_past():
    y = pm.Data("series", X)
    pm.Normal("y", pm.Normal("rho") * y[:-1], observed=y[1:])


def prior_from_data():
    y = pm.Data("series", X)
    pm.Normal("y", pm.Normal("mu", y.mean()), observed=y)


def scaled():
    pm.Normal("y", pm.Normal("mu"), observed=X, total_size=60)


def density_only():
    pm.CustomDist("y", pm.Normal("mu"), logp=lambda y, mu: -((y - mu) ** 2), observed=X)


def flat_walk():
    return pm.GaussianRandomWalk("mu", init_dist=pm.Flat.dist(), steps=3)


FLAT = with_prior(lambda: pm.Flat("mu"))
ORDERED = with_prior(lambda: pm.Normal("mu", [-1, 1], transform=transforms.ordered))
FITTED_ONLY = {
    "Potential 'penalty'.*truth=": potential,
    "'mu'.*improper.*theta": FLAT,
    "'mu'.*init_dist": with_prior(flat_walk),
    "'mu'.*'ordered' allows only 0 of.*posterior": with_prior(
        lambda: pm.Normal("mu", [9, -9], transform=transforms.ordered, initval=[0, 1])
    ),
    "'mu'.*'interval'": with_prior(
        lambda: pm.Normal("mu", transform=transforms.Interval(-3, None))
    ),
    "'mu'.*'simplex'": with_prior(lambda: pm.Normal("mu", shape=3, transform=transforms.simplex)),
    "'mu'.*'log'": with_prior(lambda: pm.Gamma("mu", 2, 1, transform=transforms.log)),
    "'mu' is censored": with_prior(lambda: pm.Censored("mu", pm.Normal.dist(), 0, None)),
    "'y_unobserved' is censored": with_gaps(pm.Censored, pm.Normal.dist(), 0, None),
    "'y_unobserved' have a transform": with_gaps(pm.Normal, transform=transforms.log),
    "no observed variable": lambda: pm.Normal("mu"),
    "'series'.*'y' uses": own_past,
    "'series'.*'mu' uses": prior_from_data,
    "'y' has total_size": scaled,
    "'y' is a CustomDist with no random": density_only,
    "'y' cannot be simulated": lambda: pm.Normal("y", 0, pm.Normal("sd"), observed=X),
}


@pytest.mark.parametrize("message", FITTED_ONLY)
def test_what_cannot_be_simulated_can_still_be_fitted(message):
    user = UserModel(built(FITTED_ONLY[message]))
    with pytest.raises(ValueError, match=message):
        Simulator(user)
    assert [each.name for each in Fitting(user).problem().build().free_RVs] == list(user.free)


def test_a_random_density_cannot_be_fitted():
    def minibatch():
        pm.Normal("y", pm.Normal("mu"), observed=pm.Minibatch(X, batch_size=2), total_size=6)

    def draws_only():
        pm.CustomDist("y", pm.Normal("mu"), random=lambda mu, rng, size: mu, observed=0.0)

    def stray_noise():
        pm.Normal("y", pm.Normal("mu") + pm.Normal.dist(), observed=X)

    with pytest.raises(ValueError, match=r"'y'.*Minibatch"):
        UserModel(built(minibatch))
    with pytest.raises(ValueError, match="'y' has no log density"):
        UserModel(built(draws_only))
    with pytest.raises(ValueError, match="log density of 'y' is itself random"):
        UserModel(built(stray_noise))


def test_the_ways_out_work():
    wide = with_prior(lambda: pm.Uniform("mu", default_transform=transforms.Interval(-1, 2)))
    cases = [
        Simulator(UserModel(built(FLAT)), theta={"mu": 50}),
        Simulator(UserModel(built(ORDERED)), theta={"mu": [20, 30]}),
    ]
    for simulator in cases:
        assert np.abs(simulator.draw(5, np.random.default_rng(0)).data["y"] - 50).max() < 6
    Simulator(UserModel(built(wide)))
    with_potential = UserModel(built(potential))
    Simulator(with_potential, given_free=True, with_real_data=True)
    with pytest.raises(ValueError, match="Potential"):
        Simulator(with_potential, given_free=True)


def with_a_summary():
    mu = pm.Normal("mu")
    pm.Deterministic("twice", 2 * mu)
    pm.Normal("y", mu, observed=0)


@pytest.mark.parametrize(
    ("fill", "theta", "message"),
    [
        (zoo.regression, {"sigma": -1}, "'sigma' to -1.*rules out"),
        (zoo.regression, {"beta": [1, 2, 3]}, r"shape \(3,\)"),
        (zoo.regression, {"mu": np.nan}, "finite"),
        (zoo.regression, {"sigam": 1}, "Did you mean 'sigma'"),
        (zoo.regression, 0.5, "dict"),
        (zoo.covariance, {"packed_stds": 1}, "must also set the correlations"),
        (with_a_summary, {"twice": 1}, "data do not depend on it"),
        (zoo.categories, {"p": [0.5, 0.5, 0.5]}, "'p'.*rules out"),
        (zoo.categories, {"shift": [1, 1, 1]}, "'shift'.*rules out"),
        (zoo.discrete, {"which": 0.5}, "whole numbers"),
        (zoo.discrete, {"which": 2}, "'which'.*rules out"),
        (ORDERED, {"mu": [1, 0]}, "'mu'.*rules out"),
    ],
)
def test_impossible_true_values(fill, theta, message):
    with pytest.raises(ValueError, match=message):
        Simulator(UserModel(built(fill)), theta=theta)


@pytest.mark.parametrize("likelihood", [pm.Normal, pm.Poisson])
def test_a_vague_prior_that_overflows_points_to_the_posterior(likelihood):
    def fill():
        likelihood("y", pm.math.exp(pm.Normal("mu", 0, 1000)), observed=[1, 2])

    with pytest.raises(ValueError, match=r"'y'.*vague prior.*protocol=.posterior"):
        Simulator(UserModel(built(fill)))
