"""Ordered variables and imputed values are drawn from the density that MCMC scores."""

import warnings

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pymc.distributions import transforms
from scipy import integrate, stats

from conjugacy import calibrate, sample_posterior, summary_table, sweep
from conjugacy.pymc_models import Fitting, Simulator, UserModel
from model_zoo import X, built

COUNT = 4000
RARE = 1e-4  # the chance that one test of a right simulator fails
ORDERED = transforms.ordered
GAPS = np.array([0.3, np.nan, -1.0, 0.5, np.nan, 1.2])


def model_of(fill):
    with warnings.catch_warnings(action="ignore", category=pm.exceptions.ImputationWarning):
        return built(fill)


def draw(prior, theta=None):
    user = UserModel(built(lambda: pm.Normal("y", prior().sum(), observed=X)))
    return Simulator(user, theta=theta).draw(COUNT, np.random.default_rng(0))


def assert_follows(values, cdf):
    assert stats.kstest(np.ravel(values), cdf).pvalue > RARE


def by_quadrature(density, low, high):
    grid = np.linspace(low, high, 4001)
    mass = integrate.cumulative_trapezoid(density(grid), grid, initial=0)
    return lambda values: np.interp(values, grid, mass / mass[-1])


def assert_order_statistics(uniforms):
    size = uniforms.shape[-1]
    for rank in (1, size // 2, size):
        assert_follows(uniforms[..., rank - 1], stats.beta(rank, size + 1 - rank).cdf)


def tilted(name="c", parent=None):
    """The pair is in order with the chance Φ(√2 m)."""
    m = pm.Normal("m") if parent is None else parent
    return pm.Normal(name, pt.stack([-m, m]), transform=ORDERED, initval=[-1, 1])


def test_the_order_changes_the_parents_marginal():
    values, data = draw(tilted)
    assert_follows(values["m"], stats.skewnorm(np.sqrt(2)).cdf)
    assert_follows(np.diff(values["c"]), stats.halfnorm(scale=np.sqrt(6)).cdf)
    assert_follows(data["y"] - values["c"].sum(axis=1, keepdims=True), stats.norm.cdf)


def test_a_set_parent_stays_set():
    values, _ = draw(tilted, {"m": -1})
    step = stats.truncnorm(np.sqrt(2), np.inf, loc=-2, scale=np.sqrt(2))
    assert_follows(np.diff(values["c"]), step.cdf)


def test_two_orders_both_weigh_on_a_shared_parent():
    def prior():
        m = pm.Normal("m")
        return tilted("c", m) + tilted("d", -m / 2)

    def density(m):
        return stats.norm.pdf(m) * stats.norm.cdf(np.sqrt(2) * m) * stats.norm.cdf(-m / np.sqrt(2))

    assert_follows(draw(prior).values["m"], by_quadrature(density, -8, 8))


def test_exchangeable_elements_are_sorted_and_leave_their_parents_alone():
    def prior():
        return pm.Normal("c", np.ones(30), pm.HalfNormal("s"), shape=(2, 30), transform=ORDERED)

    values, _ = draw(prior)
    assert_follows(values["s"], stats.halfnorm.cdf)
    assert_order_statistics(stats.norm.cdf((values["c"] - 1) / values["s"][:, None, None]))


def test_sorting_is_not_enough_where_the_share_depends_on_a_parent():
    def prior():
        descending = transforms.Ordered(positive=True, ascending=False)
        return pm.Normal("c", pm.Normal("m"), shape=3, transform=descending, initval=[3, 2, 1])

    values, _ = draw(prior)
    cdf = by_quadrature(lambda m: stats.norm.pdf(m) * stats.norm.cdf(m) ** 3, -8, 8)
    assert_follows(values["m"], cdf)
    assert (np.diff(values["c"]) < 0).all()


def test_the_order_applies_after_the_default_transform():
    values, _ = draw(lambda: pm.Exponential("c", 1, shape=12, transform=ORDERED))
    assert_order_statistics(stats.expon.cdf(values["c"]))
    # Below an upper bound PyMC takes the log of the distance to it, so the values descend.
    values, _ = draw(lambda: pm.TruncatedNormal("c", upper=0, shape=4, transform=ORDERED))
    assert_order_statistics(stats.halfnorm.cdf(-values["c"]))


def test_a_child_is_drawn_from_parents_in_order():
    def prior():
        c = pm.Normal("c", shape=2, transform=ORDERED, initval=[0, 1])
        return pm.Normal("d", [0, 1], c[1] - c[0], transform=ORDERED)

    def density(step):
        return stats.norm.pdf(step, scale=np.sqrt(2)) * stats.norm.cdf(1 / (np.sqrt(2) * step))

    assert_follows(np.diff(draw(prior).values["c"]), by_quadrature(density, 1e-9, 12))


def test_orders_that_share_nothing_do_not_multiply_their_losses():
    def prior():
        return sum(pm.Normal(name, [1.5, -1.5], transform=ORDERED) for name in "abcd")

    values, _ = draw(prior)
    step = stats.truncnorm(3 / np.sqrt(2), np.inf, loc=-3, scale=np.sqrt(2))
    assert_follows([np.diff(values[name]) for name in "abcd"], step.cdf)


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.floats(-2, 2), st.floats(0.5, 2), st.floats(0.5, 2))
def test_the_step_between_any_two_normals(shift, first, second):
    values, _ = draw(lambda: pm.Normal("c", [0, shift], [first, second], transform=ORDERED))
    sd = np.hypot(first, second)
    assert_follows(np.diff(values["c"]), stats.truncnorm(-shift / sd, np.inf, shift, sd).cdf)


def too_wide(name, mu, **more):
    return pm.CustomDist(
        name,
        mu,
        dist=lambda mu, size: pm.Normal.dist(mu, 1.5, size=size),
        logp=lambda value, mu: pm.logp(pm.Normal.dist(mu), value),
        **more,
    )


def test_faulty_draws_are_still_found():
    with pytest.raises(ValueError, match="'c' cannot be simulated as it is scored"):
        draw(lambda: too_wide("c", np.array([-1.0, 1.0]), transform=ORDERED))
    user = UserModel(model_of(lambda: too_wide("y", pm.Normal("mu"), observed=GAPS)))
    for given_free in (False, True):
        with pytest.raises(ValueError, match="'y_unobserved' cannot be simulated as it is scored"):
            Simulator(user, given_free=given_free)


def test_a_narrow_transform_before_the_order_is_still_refused():
    chain = transforms.Chain([transforms.log, ORDERED])
    with pytest.raises(ValueError, match="'c' has the transform 'log'"):
        draw(lambda: pm.Normal("c", [1, 2], transform=chain))


# Imputed values

COVARIANCE = 0.2 * np.eye(6) + 0.8


def chained():
    x = pm.Normal("x", pm.Normal("mu"), observed=GAPS)
    pm.Normal("y", pm.Normal("slope") * x, observed=np.roll(GAPS, 1))


def correlated():
    pm.MvNormal("y", pm.Normal("mu") * np.ones(6), COVARIANCE, observed=GAPS)


def simulated(fill, given_free):
    """Any gaps that are given hold an absurd value, which must not reach the new data."""
    user = UserModel(model_of(fill))
    simulator = Simulator(user, user.deterministics, given_free=given_free)
    rng = np.random.default_rng(0)
    if not given_free:
        return simulator.draw(COUNT, rng)
    free = {name: np.full((COUNT, *user.variable(name).shape), 50.0) for name in user.free}
    return simulator.draw_given(free | {"mu": np.ones(COUNT), "slope": np.ones(COUNT)}, rng)


@pytest.mark.parametrize("given_free", [False, True])
def test_a_missing_predictor_is_the_one_that_makes_the_data(given_free):
    values, data = simulated(chained, given_free)
    assert np.array_equal(values["x"][:, np.isfinite(GAPS)], data["x_observed"])
    assert np.array_equal(values["x"][:, np.isnan(GAPS)], values["x_unobserved"])
    assert_follows(values["x"] - values["mu"][:, None], stats.norm.cdf)
    assert_follows(values["y"] - values["slope"][:, None] * values["x"], stats.norm.cdf)


@pytest.mark.parametrize("given_free", [False, True])
def test_gaps_stay_correlated_with_the_data(given_free):
    values, _ = simulated(correlated, given_free)
    centred = values["y"] - values["mu"][:, None]
    squares = np.vecdot(centred, np.linalg.solve(COVARIANCE, centred.T).T)
    assert_follows(squares, stats.chi2(6).cdf)


@pytest.mark.parametrize("fill", [chained, correlated])
def test_gaps_that_depend_on_data_cannot_serve_two_data_sets(fill):
    user = UserModel(model_of(fill))
    with pytest.raises(ValueError, match="'y_unobserved' depends on the data"):
        Fitting(user, with_real_data=True)
    with pytest.raises(ValueError, match="drawn together with observed"):
        Simulator(user, theta={"y": 0})


def test_gaps_cannot_be_set_apart_from_data_that_they_are_correlated_with():
    with pytest.raises(ValueError, match="drawn together with observed"):
        Simulator(UserModel(model_of(correlated)), theta={"y_unobserved": 0})


# Whole jobs


def ordinal():
    eta = pm.Normal("slope") * np.linspace(-1, 1, 12)
    pm.OrderedLogistic("y", eta, tilted(), observed=np.arange(12) % 3, compute_p=False)


def missing_predictor():
    pm.Normal("y", pm.Normal("x", pm.Normal("mu"), observed=GAPS), observed=X)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fill", "protocol"),
    [(ordinal, "prior"), (correlated, "prior"), (missing_predictor, "posterior")],
)
def test_they_calibrate(fill, protocol):
    result = calibrate(model_of(fill), replications=200, protocol=protocol)
    assert result.verdict == "pass", result.message


@pytest.mark.slow
def test_a_sweep_and_a_batch_of_fits_with_gaps():
    model = model_of(correlated)
    rows = summary_table(sweep(model, protocol="posterior", replications=100))
    coverage = rows.query("measure == 'coverage' and quantity.str.startswith('y_unobserved')")
    assert len(coverage) == 2
    assert (coverage["value"] > 0.95 - 4 * np.sqrt(0.95 * 0.05 / 100)).all()

    data = Simulator(UserModel(model)).draw(3, np.random.default_rng(0)).data
    posterior = sample_posterior(model, data=data)["posterior"]
    is_seen = np.isfinite(GAPS)
    marginal = COVARIANCE + 1
    weights = np.linalg.solve(marginal[is_seen][:, is_seen], marginal[is_seen][:, ~is_seen])
    means = posterior["y_unobserved"].mean(["chain", "draw"])
    assert np.allclose(means, data["y_observed"] @ weights, atol=4 * 0.5 / np.sqrt(400))
