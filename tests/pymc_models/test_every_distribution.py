"""Both checks of a model, on every distribution that PyMC exports and on each family of Bambi's.

A few run by default, and the rest under `pytest -m slow`.
"""

# ruff: noqa: C408  (the parameters read as they do in a call)

import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from bambi.defaults.families import BUILTIN_FAMILIES

from conjugacy.pymc_models import Fitting, Simulator, UserModel, choose_sampler, draw_check
from conjugacy.sampling.fits import Mcmc

pytestmark = pytest.mark.filterwarnings("ignore")

RING = np.roll(np.eye(6, dtype=int), 1, axis=0) + np.roll(np.eye(6, dtype=int), -1, axis=0)
COV = np.array([[1, 0.5], [0.5, 2]])
GRID = np.linspace(-3, 3, 61)


def normal(*arguments, **keywords):
    return pm.Normal.dist(*arguments, **keywords)


def simplex(p):
    return pt.stack([p / 2, p / 2, 1 - p])


# From three random parents: m is real, s is positive, and p is a probability.
PARAMETERS = {
    "AR": lambda m, s, p: dict(rho=[p], sigma=s, init_dist=normal(), steps=4),
    "AsymmetricLaplace": lambda m, s, p: dict(kappa=1 + p, mu=m, b=s),
    "Bernoulli": lambda m, s, p: dict(p=p),
    "Beta": lambda m, s, p: dict(alpha=s, beta=1 + p),
    "BetaBinomial": lambda m, s, p: dict(n=9, alpha=s, beta=1 + p),
    "Binomial": lambda m, s, p: dict(n=9, p=p),
    "CAR": lambda m, s, p: dict(mu=m * np.ones(6), W=RING, alpha=p, tau=s),
    "Categorical": lambda m, s, p: dict(p=simplex(p)),
    "Cauchy": lambda m, s, p: dict(alpha=m, beta=s),
    "Censored": lambda m, s, p: dict(dist=normal(m, s), lower=-1, upper=1),
    "ChiSquared": lambda m, s, p: dict(nu=s),
    "CustomDist": lambda m, s, p: dict(dist=lambda size: pt.exp(normal(0, 2, size=size))),
    "Dirichlet": lambda m, s, p: dict(a=pt.stack([s, 1 + p, 2])),
    "DirichletMultinomial": lambda m, s, p: dict(n=9, a=s * simplex(p)),
    "DiscreteUniform": lambda m, s, p: dict(lower=0, upper=pt.ceil(3 * s)),
    "DiscreteWeibull": lambda m, s, p: dict(q=p, beta=s),
    "EulerMaruyama": lambda m, s, p: dict(
        dt=0.1, sde_fn=lambda x, a, b: (-a * x, b), sde_pars=(p, s), init_dist=normal(), steps=4
    ),
    "ExGaussian": lambda m, s, p: dict(mu=m, sigma=s, nu=1 + p),
    "Exponential": lambda m, s, p: dict(lam=s),
    "GARCH11": lambda m, s, p: dict(omega=s, alpha_1=p / 2, beta_1=0.3, initial_vol=1.0, steps=4),
    "Gamma": lambda m, s, p: dict(alpha=s, beta=p),
    "GaussianRandomWalk": lambda m, s, p: dict(mu=m, sigma=s, init_dist=normal(), steps=4),
    "Geometric": lambda m, s, p: dict(p=p),
    "Gumbel": lambda m, s, p: dict(mu=m, beta=s),
    "HalfCauchy": lambda m, s, p: dict(beta=s),
    "HalfNormal": lambda m, s, p: dict(sigma=s),
    "HalfStudentT": lambda m, s, p: dict(nu=2 + p, sigma=s),
    "HurdleGamma": lambda m, s, p: dict(psi=p, alpha=s, beta=1),
    "HurdleLogNormal": lambda m, s, p: dict(psi=p, mu=m, sigma=s),
    "HurdleNegativeBinomial": lambda m, s, p: dict(psi=p, mu=1 + s, alpha=2),
    "HurdlePoisson": lambda m, s, p: dict(psi=p, mu=s),
    "HyperGeometric": lambda m, s, p: dict(N=40, k=pt.ceil(30 * p).astype(int), n=10),
    "Interpolated": lambda m, s, p: dict(x_points=GRID, pdf_points=np.exp(-(GRID**2))),
    "InverseGamma": lambda m, s, p: dict(alpha=s, beta=p),
    "KroneckerNormal": lambda m, s, p: dict(mu=m * np.ones(4), covs=[s * COV, COV], sigma=p),
    "Kumaraswamy": lambda m, s, p: dict(a=s, b=1 + p),
    "LKJCholeskyCov": lambda m, s, p: dict(n=3, eta=2, sd_dist=pm.Exponential.dist(s, size=3)),
    "LKJCorr": lambda m, s, p: dict(n=3, eta=2),
    "Laplace": lambda m, s, p: dict(mu=m, b=s),
    "LogNormal": lambda m, s, p: dict(mu=m, sigma=s),
    "Logistic": lambda m, s, p: dict(mu=m, s=s),
    "LogitNormal": lambda m, s, p: dict(mu=m, sigma=s),
    "MatrixNormal": lambda m, s, p: dict(mu=m * np.ones((2, 2)), rowcov=s * COV, colcov=COV),
    "Mixture": lambda m, s, p: dict(w=[p, 1 - p], comp_dists=[normal(m), pm.Laplace.dist(0, s)]),
    "Moyal": lambda m, s, p: dict(mu=m, sigma=s),
    "Multinomial": lambda m, s, p: dict(n=9, p=simplex(p)),
    "MvGaussianRandomWalk": lambda m, s, p: dict(
        mu=m * np.ones(2), cov=s * COV, init_dist=pm.MvNormal.dist(np.zeros(2), COV), steps=3
    ),
    "MvNormal": lambda m, s, p: dict(mu=m * np.ones(2), cov=s * COV),
    "MvStudentT": lambda m, s, p: dict(nu=3 + p, mu=m * np.ones(2), scale=s * COV),
    "MvStudentTRandomWalk": lambda m, s, p: dict(
        nu=4, mu=m * np.ones(2), scale=s * COV, init_dist=pm.MvNormal.dist([0, 0], COV), steps=3
    ),
    "NegativeBinomial": lambda m, s, p: dict(mu=s, alpha=1 + p),
    "Normal": lambda m, s, p: dict(mu=m, sigma=s),
    "NormalMixture": lambda m, s, p: dict(w=[p, 1 - p], mu=[m, 2], sigma=s),
    "OrderedLogistic": lambda m, s, p: dict(eta=m, cutpoints=pt.stack([0, s])),
    "OrderedMultinomial": lambda m, s, p: dict(eta=m, cutpoints=pt.stack([0, s]), n=9),
    "OrderedProbit": lambda m, s, p: dict(eta=m, cutpoints=pt.stack([0, s])),
    "Pareto": lambda m, s, p: dict(alpha=s, m=p),
    "Poisson": lambda m, s, p: dict(mu=s),
    "RandomWalk": lambda m, s, p: dict(
        init_dist=normal(), innovation_dist=pm.Laplace.dist(m, s), steps=4
    ),
    "Rice": lambda m, s, p: dict(nu=p, sigma=s),
    "SkewNormal": lambda m, s, p: dict(mu=m, sigma=s, alpha=3 * p),
    "SkewStudentT": lambda m, s, p: dict(a=2 + p, b=3, mu=m, sigma=s),
    "StickBreakingWeights": lambda m, s, p: dict(alpha=s, K=3),
    "StudentT": lambda m, s, p: dict(nu=2 + p, mu=m, sigma=s),
    "Triangular": lambda m, s, p: dict(lower=-s, c=p, upper=1),
    "Truncated": lambda m, s, p: dict(dist=pm.Gamma.dist(s, 1), lower=p),
    "TruncatedNormal": lambda m, s, p: dict(mu=m, sigma=s, lower=-p, upper=2),
    "Uniform": lambda m, s, p: dict(lower=m, upper=m + s),
    "VonMises": lambda m, s, p: dict(mu=m, kappa=s),
    "Wald": lambda m, s, p: dict(mu=s, lam=1 + p),
    "Weibull": lambda m, s, p: dict(alpha=s, beta=p),
    "Wishart": lambda m, s, p: dict(nu=4 + s, V=COV),
    "ZeroInflatedBinomial": lambda m, s, p: dict(psi=p, n=9, p=s / (1 + s)),
    "ZeroInflatedNegativeBinomial": lambda m, s, p: dict(psi=p, mu=s, alpha=2),
    "ZeroInflatedPoisson": lambda m, s, p: dict(psi=p, mu=s),
    "ZeroSumNormal": lambda m, s, p: dict(sigma=s, shape=4),
}
NOT_TRIED = {
    *("Continuous", "Discrete", "Distribution", "SymbolicRandomVariable"),  # base classes
    *("DensityDist", "Lognormal", "WishartBartlett"),  # other names
    *("Flat", "HalfFlat", "ICAR", "Simulator"),  # no draws, or no density
    "DiracDelta",  # nothing random
    "PolyaGamma",  # needs another library
}
PRIORS_ONLY = {"LKJCholeskyCov", "LKJCorr", "Interpolated", "CustomDist"}
REFUSED = {
    ("CAR", "free"): "do not follow",
    ("CAR", "observed"): "do not follow",
    ("HurdleGamma", "free"): "do not follow",  # MCMC never lands on the mass at zero
    ("HurdleLogNormal", "free"): "do not follow",
    ("Censored", "free"): "censored but not observed",
}
QUICK = {"Dirichlet", "HurdlePoisson", "VonMises", "poisson"}


def case(name, *more):
    return pytest.param(name, *more, marks=() if name in QUICK else pytest.mark.slow)


def model_with(name, role):
    with pm.Model() as model:
        parents = pm.Normal("m"), pm.Gamma("s", 8, 4), pm.Beta("p", 4, 4)
        variable = getattr(pm, name)("v", **PARAMETERS[name](*parents))
        pm.Normal("y", model["v"].sum(), observed=0.0)
    if role == "free":
        return model
    return pm.observe(model, {"v": pm.draw(variable, random_seed=0, mode="FAST_COMPILE")})


def check(model):
    """As a sweep does before its first fit."""
    user = UserModel(model)
    data = Simulator(user).draw(2, np.random.default_rng(0)).data
    fitting = Fitting(user, None if user.bambi else [*user.free, *user.deterministics])
    problem = fitting.problem(data)
    choose_sampler(fitting, problem, Mcmc.checked(), quietly=True)
    return user


def assert_a_weight_is_found(user, name, monkeypatch):
    right = draw_check.log_densities

    def weighted(*arguments):
        return {each: 3 * terms for each, terms in right(*arguments).items()}

    monkeypatch.setattr(draw_check, "log_densities", weighted)
    user.drawn_rightly.remove(name)
    with pytest.raises(ValueError, match="do not follow"):
        Simulator(user)


def test_every_distribution_is_listed():
    assert set(PARAMETERS) | NOT_TRIED == set(pm.distributions.__all__)


@pytest.mark.parametrize(
    ("name", "role"),
    [
        case(name, role)
        for name in PARAMETERS
        for role in ("free", "observed")
        if role == "free" or name not in PRIORS_ONLY
    ],
)
def test_a_distribution(name, role, monkeypatch):
    model = model_with(name, role)
    if (name, role) in REFUSED:
        with pytest.raises(ValueError, match=f"'v'.*{REFUSED[name, role]}"):
            check(model)
    else:
        assert_a_weight_is_found(check(model), "v", monkeypatch)


def frame():
    rng = np.random.default_rng(0)
    counts = rng.multinomial(6, [0.3, 0.3, 0.4], size=24)
    positive = rng.gamma(3, 1, 24)
    return pd.DataFrame(
        {
            "x": rng.normal(size=24),
            "real": rng.normal(size=24).clip(-3, 3),
            "positive": positive,
            "hurdled": positive * (np.arange(24) % 3 > 0),
            "share": rng.beta(2, 2, 24),
            "flag": np.arange(24) % 2,
            "kind": pd.Categorical(list("abc") * 8, ordered=True),
            "n": 6,
            **dict(zip(("k", "k2", "k3"), counts.T, strict=True)),
        }
    )


RESPONSES = {
    "real": "asymmetriclaplace exgaussian gaussian laplace t vonmises",
    "positive": "exponential gamma lognormal wald weibull",
    "hurdled": "hurdle_gamma hurdle_lognormal",
    "share": "beta",
    "flag": "bernoulli",
    "kind": "categorical cumulative sratio",
    "p(k, n)": "beta_binomial binomial zero_inflated_binomial",
    "counts(k, k2, k3)": "dirichlet_multinomial multinomial",
    "k": "hurdle_negativebinomial hurdle_poisson negativebinomial poisson "
    "zero_inflated_negativebinomial zero_inflated_poisson",
}


@pytest.mark.parametrize("family", [case(family) for family in BUILTIN_FAMILIES])
def test_a_family_of_bambis(family, monkeypatch):
    (response,) = [name for name, families in RESPONSES.items() if family in families.split()]
    # Bambi's own priors, and its inverse links, give means that cannot be simulated.
    narrow = bambi.Prior("Normal", mu=0, sigma=0.3)
    link = "log" if family in ("gamma", "wald") else None
    model = bambi.Model(f"{response} ~ x", frame(), family, {"common": narrow}, link)
    user = check(model)
    assert_a_weight_is_found(user, *user.observed, monkeypatch)
