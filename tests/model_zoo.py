"""Small models of the kinds that users write. Each function fills the model that is open."""

from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.ops import wrap_py

from conjugacy.pymc_models import UserModel

X = np.linspace(-1, 1, 6)


@cache
def read(fill):
    """One `UserModel` for all the tests that leave it as it is, so that it is checked once."""
    return UserModel(built(fill))


def built(fill, **settings):
    with pm.Model() as model:
        fill(**settings)
    return model


def regression(scale=1.0):
    model = pm.modelcontext(None)
    model.add_coords({"term": ["level", "slope"], "row": range(6)})
    design = pm.Data("design", np.column_stack([np.ones(6), X]), dims=("row", "term"))
    beta = pm.Normal("beta", 0, scale, dims="term")
    sigma = pm.HalfNormal("sigma", 1)
    mu = pm.Deterministic("mu", design @ beta, dims="row")
    pm.Normal("y", mu, sigma, observed=pm.Data("y_data", X**2, dims="row"), dims="row")


def schools():
    pm.modelcontext(None).add_coord("city", ["Oslo", "Rome", "Lima"])
    mu = pm.Normal("mu", 0, 5)
    tau = pm.HalfCauchy("tau", 5)
    z = pm.Normal("z", dims="city")
    effect = pm.Deterministic("effect", mu + tau * z, dims="city")
    pm.Normal("y", effect, [15, 10, 16], observed=[28, 8, -3], dims="city")


def two_outcomes():
    slope = pm.Normal("slope")
    first = pm.Bernoulli("first", logit_p=slope * X, observed=[0, 1, 0, 1, 1, 1])
    pm.Poisson("count", pt.exp(slope * first), observed=np.ones(6))


def covariance():
    sd = pm.Exponential.dist(1, size=2)
    chol, _, _ = pm.LKJCholeskyCov("packed", n=2, eta=2, sd_dist=sd)
    pm.Deterministic("L", chol)
    pm.MvNormal("y", pm.Normal("mu", shape=2), chol=chol, observed=np.c_[X, X**2])


def categories():
    p = pm.Dirichlet("p", [1, 2, 3])
    shift = pm.ZeroSumNormal("shift", shape=3)
    pm.Categorical("kind", logit_p=shift, observed=[0, 1, 2, 2])
    pm.Multinomial("counts", 5, p, observed=[[1, 2, 2], [0, 0, 5]])


def matrix():
    weights = pm.Normal("weights", shape=(2, 3))
    level = pm.Uniform("level", -1, 2)
    pm.StudentT("y", 4, mu=level + weights[[0, 1, 1, 0]].sum(axis=1), observed=X[:4])


def limited():
    rate = pm.Truncated("rate", pm.Gamma.dist(2, 1), lower=0.5, upper=3)
    pm.Censored("y", pm.Normal.dist(rate, 1), lower=None, upper=2, observed=X + 1)
    pm.Truncated("count", pm.Poisson.dist(rate), lower=1, observed=[1, 2, 3])
    pm.Truncated("wait", pm.Exponential.dist(rate), upper=2, observed=[0.5, 1.0])


def series():
    sd = pm.HalfNormal("sd")
    walk = pm.GaussianRandomWalk("walk", sigma=sd, init_dist=pm.Normal.dist(), steps=5)
    pm.Normal("y", walk, 1, observed=X)
    rho = pm.Normal("rho", 0, 0.3, shape=2)
    pm.AR("lagged", rho, sigma=sd, init_dist=pm.Normal.dist(shape=2), observed=X)


def mixture():
    weights = pm.Dirichlet("weights", [2, 2])
    centres = pm.Normal("centres", [-2, 2], 0.5)
    pm.NormalMixture("y", weights, centres, 1, observed=X)
    pm.ZeroInflatedPoisson("count", weights[0], 3, observed=[0, 0, 4])


def nested():
    with pm.Model("arm"):
        rate = pm.Beta("rate", 2, 3)
        pm.Binomial("y", 10, rate, observed=4)


def labelled():
    import pymc.dims as pmd

    pm.modelcontext(None).add_coords({"city": ["Oslo", "Rome"], "day": range(3)})
    level = pmd.Normal("level", 0, 1, dims="city")
    sd = pmd.HalfNormal("sd", 1)
    pmd.Deterministic("total", level.sum("city"))
    data = pmd.as_xtensor(X.reshape(2, 3), dims=("city", "day"))
    pmd.Normal("y", level, sd, observed=data, dims=("city", "day"))


def discrete():
    which = pm.Bernoulli("which", 0.3)
    level = pm.Normal("level")
    pm.Normal("y", level + which, 1, observed=X)


def custom(sd=2.0):
    def random(mu, rng, size):
        return rng.normal(mu, sd, size)

    def logp(value, mu):
        return pm.logp(pm.Normal.dist(mu, sd), value)

    pm.CustomDist("y", pm.Normal("mu"), logp=logp, random=random, observed=X)


def black_box(factor=2.0):
    @wrap_py(itypes=[pt.dscalar], otypes=[pt.dscalar])
    def scaled(value):
        return np.asarray(factor * value)

    pm.Normal("y", scaled(pm.Normal("mu")), 1, observed=X)


ALL = [
    regression,
    schools,
    two_outcomes,
    covariance,
    categories,
    matrix,
    limited,
    series,
    mixture,
    nested,
    labelled,
    discrete,
    custom,
    black_box,
]
