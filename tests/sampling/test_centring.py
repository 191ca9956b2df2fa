"""Effects are found however they are written, and centring them leaves the posterior as it was."""

import jax
import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import model_zoo
from conjugacy import calibrate, sample_posterior
from conjugacy.pymc_models import Fitting, UserModel
from conjugacy.sampling.hmc.centring import CentredTerms, Information, find_centring
from conjugacy.sampling.jax_density import jax_density

GROUP = np.arange(24) % 6
X = np.linspace(-1, 2, 24)
Y = np.sin(np.arange(24.0))


def observe(mean):
    pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=Y)


def lkj():
    return pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1))[0]


def lines(effects):
    observe(effects[GROUP, 0] + effects[GROUP, 1] * X)


def centred():
    observe(pm.Normal("a", pm.Normal("mu"), pm.HalfNormal("tau"), shape=6)[GROUP])


def non_centred():
    observe((pm.Normal("mu") + pm.HalfNormal("tau") * pm.Normal("a", 0, 2, shape=6))[GROUP])


def indexed_first():
    observe(pm.Normal("a", shape=6)[GROUP] * X / pm.math.sqrt(pm.Gamma("precision", 2, 1)))


def student():
    observe(pm.StudentT("a", nu=4, mu=pm.Normal("mu"), sigma=pm.HalfNormal("tau"), shape=6)[GROUP])


def log_normal():
    rates = pm.LogNormal("a", pm.Normal("mu"), pm.HalfNormal("tau"), shape=6)
    pm.Poisson("y", rates[GROUP], observed=GROUP)


def zero_sum():
    observe(pm.ZeroSumNormal("a", pm.HalfNormal("tau"), shape=6)[GROUP])


def nested():
    regions = pm.Normal("region", pm.Normal("mu"), pm.HalfNormal("between"), shape=3)
    observe(pm.Normal("a", regions[np.arange(6) // 2], pm.HalfNormal("within"))[GROUP])


def cutpoints():
    ordered = pm.distributions.transforms.ordered
    cuts = pm.Normal("a", [-2, 0, 2], pm.HalfNormal("tau", 0.5), transform=ordered)
    pm.OrderedLogistic("y", pm.Normal("slope") * X, cuts, observed=GROUP % 4)


def rows_of_cutpoints():
    ordered = pm.distributions.transforms.ordered
    cuts = pm.Normal("cuts", np.tile(np.arange(5.0) - 2, (2, 1)), transform=ordered)
    slopes = pm.Normal("a", 0, pm.HalfNormal("tau"), shape=6)
    pm.OrderedLogistic("y", slopes[GROUP] * X, cuts[GROUP % 2], observed=GROUP)


def horseshoe():
    beta = pm.Normal("a", shape=2) * pm.HalfCauchy("tau", 1) * pm.HalfCauchy("local", 1, shape=2)
    pm.Bernoulli("y", logit_p=np.c_[X, X**2] @ beta, observed=GROUP > 1)


def walk():
    start = pm.Normal.dist(0, 10)
    drift = pm.Normal("drift", 0, 0.2)
    observe(pm.GaussianRandomWalk("a", drift, pm.HalfNormal("tau"), init_dist=start, steps=23))


def summed_steps():
    observe(pm.Normal("level") + (pm.HalfNormal("tau") * pm.Normal("a", shape=24)).cumsum())


def correlated():
    lines(pm.MvNormal("a", pm.Normal("mu", shape=2), chol=lkj(), shape=(6, 2)))


def correlated_by_columns():
    lines(pm.math.dot(lkj(), pm.Normal("a", shape=(2, 6))).T)


def correlated_by_rows():
    lines(pm.Normal("mu", shape=2) + pm.Normal("a", shape=(6, 2)) @ lkj().T)


def fixed_spread():
    observe(pm.Normal("a", pm.Normal("mu"), 1, shape=6)[GROUP])


def used_twice():
    z = pm.Normal("z")
    pm.Normal("y", pm.HalfNormal("tau") * z * X + z, 1, observed=X)


# For each effect: its members, its groups, and whether it is rotated.
EFFECTS = {
    centred: [(1, 6, False)],
    non_centred: [(1, 6, False)],
    indexed_first: [(1, 6, False)],
    student: [(1, 6, False)],
    log_normal: [(1, 6, False)],
    zero_sum: [(1, 5, False)],
    nested: [(1, 3, False), (1, 6, False)],
    cutpoints: [(1, 3, False)],
    rows_of_cutpoints: [(1, 6, False)],
    horseshoe: [(1, 2, False)],
    walk: [(1, 24, True)],
    summed_steps: [(1, 24, True)],
    correlated: [(2, 6, False)],
    correlated_by_columns: [(2, 6, False)],
    correlated_by_rows: [(2, 6, False)],
}
QUICK = (nested, cutpoints, walk, correlated_by_columns)


def problem_of(fill):
    return Fitting(UserModel(model_zoo.built(fill))).problem()


@pytest.mark.parametrize(
    "fill", [pytest.param(f, marks=() if f in QUICK else pytest.mark.slow) for f in EFFECTS]
)
def test_effects_are_found_and_their_map_has_its_inverse_and_its_jacobian(fill):
    problem = problem_of(fill)
    centring = find_centring(problem)
    found = [(e.grouping.members, e.grouping.groups, e.basis is not None) for e in centring.effects]
    assert found == EFFECTS[fill]

    # With a flat density and no transforms, what is left is the map and its log Jacobian.
    own = jax_density(problem)
    bare = own._replace(log_density=lambda u, terms: 0.0, constrain=lambda u, terms: u)
    density = centring.applied_to(bare)
    rng = np.random.default_rng(0)
    informed = []
    for terms in density.prepare(own.own_inputs).effects:
        root = rng.normal(size=terms.information.precision.shape)
        pull = rng.normal(size=terms.information.pull.shape)
        information = Information(np.einsum("ikg,jkg->ijg", root, root), pull)
        informed.append(terms._replace(information=information))
    terms = CentredTerms(own.prepare(own.own_inputs), informed)

    @jax.jit(compiler_options={"xla_backend_optimization_level": 0})
    def at(point):
        jacobian = jax.jacfwd(density.constrain)(point, terms)
        gap = density.log_density(point, terms) - jax.numpy.linalg.slogdet(jacobian)[1]
        return gap, centring._from_model(density.constrain(point, terms), terms)

    points = rng.normal(size=(2, own.size))
    (gap, back), (other_gap, _) = map(at, points)
    assert float(gap) == pytest.approx(float(other_gap), abs=1e-9)  # up to a constant
    np.testing.assert_allclose(back, points[0], atol=1e-8)


@pytest.mark.parametrize("fill", [fixed_spread, used_twice])
def test_other_unknowns_are_not_effects(fill):
    assert find_centring(problem_of(fill)) is None


@pytest.mark.slow
# A horseshoe's prior simulates data that separate perfectly, which no change of variables mends.
@pytest.mark.parametrize("fill", [fill for fill in EFFECTS if fill is not horseshoe])
def test_every_form_converges_on_data_from_its_prior(fill):
    result = calibrate(model_zoo.built(fill), replications=256)
    assert result["fits"]["converged"].mean() >= 0.97
    assert result.attrs["verdict"] != "fail"


ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def test_the_centred_schools_match_quadrature_from_weak_data_to_strong():
    with pm.Model() as model:
        effects = pm.Normal("effects", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=8)
        pm.Normal("y", effects, pm.Data("errors", ERRORS), observed=np.zeros(8))
    rng = np.random.default_rng(3)
    errors = ERRORS * np.geomspace(1, 1e-4, 16)[:, None]
    data = rng.normal(rng.normal(0, 5, (16, 8)), errors)
    data[0] = [28, 8, -3, 7, -1, 1, 18, 12]  # Rubin (1981)
    result = sample_posterior(model, data={"y": data, "errors": errors})
    assert result["fits"]["converged"].all()

    # Given tau, mu and the effects integrate out.
    taus = np.geomspace(1e-5, 500, 600)
    for fit in range(16):
        variances = taus[:, None] ** 2 + errors[fit] ** 2
        precision = 1 / 25 + np.sum(1 / variances, axis=1)
        heights = stats.norm.logpdf(data[fit], 0, np.sqrt(variances)).sum(axis=1)
        heights += (np.sum(data[fit] / variances, axis=1) ** 2 / precision - np.log(precision)) / 2
        weights = special.softmax(heights + stats.halfcauchy.logpdf(taus, scale=5) + np.log(taus))
        levels = np.array([0.05, 0.5, 0.95])
        points = np.interp(levels, np.cumsum(weights) - weights / 2, taus)
        draws = result["posterior"]["tau"].isel(fit=fit).to_numpy().ravel()
        errors_of_shares = np.sqrt(levels * (1 - levels) / float(result["fits"]["min_ess"][fit]))
        assert np.all(abs(np.mean(draws[:, None] < points, axis=0) - levels) < 4 * errors_of_shares)
