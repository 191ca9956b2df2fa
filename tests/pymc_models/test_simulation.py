"""Forward draws follow the density that MCMC scores, and share nothing between replications."""

import cProfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

import model_zoo as zoo
from conjugacy.pymc_models import LOG_LIKELIHOOD, Simulator, UserModel, evaluate
from conjugacy_models.graphs import random_ops
from conjugacy_models.graphs.interpreter import run
from model_zoo import X, built

COUNT = 4000
RARE = 1e-4  # the chance that one test of a right simulator fails


def draw(fill, theta=None, quantities=None):
    simulator = Simulator(zoo.read(fill), quantities, theta)
    return simulator.draw(COUNT, np.random.default_rng(0))


def assert_follows(values, distribution):
    assert stats.kstest(np.ravel(values), distribution.cdf).pvalue > RARE


def assert_independent_normals(values):
    assert_follows(values, stats.norm)
    correlations = np.corrcoef(values.T)[np.triu_indices(values.shape[1], 1)]
    assert np.abs(correlations).max() < 4.5 / np.sqrt(len(values))


def test_each_replication_has_its_own_parameters_and_noise():
    values, data = draw(zoo.regression)
    mean = values["beta"][:, :1] + values["beta"][:, 1:] * X
    noise = (data["y"] - mean) / values["sigma"][:, None]
    assert_independent_normals(np.c_[values["beta"], noise])
    assert_follows(values["sigma"], stats.halfnorm)


def test_noise_stays_separate_when_every_parameter_is_fixed():
    _, data = draw(zoo.regression, {"beta": [1, 2], "sigma": 0.5})
    assert_independent_normals((data["y"] - 1 - 2 * X) / 0.5)


def test_series_have_independent_innovations():
    values, data = draw(zoo.series)
    sd, rho, lagged = values["sd"][:, None], values["rho"], data["lagged"]
    shocks = (lagged[:, 2:] - rho[:, :1] * lagged[:, 1:-1] - rho[:, 1:] * lagged[:, :-2]) / sd
    steps = np.diff(values["walk"]) / sd
    assert_independent_normals(np.c_[shocks, steps, lagged[:, :2], values["walk"][:, 0]])


def test_a_drawn_covariance_is_the_one_that_makes_the_data():
    values, data = draw(zoo.covariance, quantities=["L", "packed_corr"])
    white = np.linalg.solve(values["L"], np.swapaxes(data["y"] - values["mu"][:, None], 1, 2))
    assert_independent_normals(white.reshape(COUNT, -1))
    assert_follows(values["packed_corr"][:, 0, 1], stats.beta(2, 2, loc=-1, scale=2))


def test_truncation_and_censoring():
    values, data = draw(zoo.limited)
    rate = values["rate"]
    ends = stats.gamma(2).cdf([0.5, 3])
    assert_follows(stats.gamma(2).cdf(rate), stats.uniform(ends[0], ends[1] - ends[0]))
    assert_follows(
        np.expm1(-rate[:, None] * data["wait"]) / np.expm1(-2 * rate[:, None]), stats.uniform
    )
    censored = (data["y"] == 2).mean(axis=1) - stats.norm.sf(2, rate)
    surplus = data["count"].mean(axis=1) + rate / np.expm1(-rate)
    assert data["count"].min() == 1
    assert stats.ttest_1samp([censored, surplus], 0, axis=1).pvalue.min() > RARE


def test_categories_and_mixtures_follow_their_own_weights():
    values, data = draw(zoo.categories)
    assert_follows(values["p"][:, 0], stats.beta(1, 5))
    assert data["kind"].dtype.kind == data["counts"].dtype.kind == "i"
    chance = np.exp(values["shift"][:, 0]) / np.exp(values["shift"]).sum(axis=1)
    # Weighting by the chance itself exposes a replication that used another's.
    gaps = [
        ((data["kind"] == 0).mean(axis=1) - chance) * chance,
        (data["counts"][:, 0, 0] - 5 * values["p"][:, 0]) * values["p"][:, 0],
    ]
    assert stats.ttest_1samp(gaps, 0, axis=1).pvalue.min() > RARE
    values, data = draw(zoo.mixture)
    below = stats.norm.cdf(data["y"][..., None] - values["centres"][:, None])
    assert_independent_normals(stats.norm.ppf((below * values["weights"][:, None]).sum(axis=-1)))


@pytest.mark.parametrize("fill", zoo.ALL, ids=lambda fill: fill.__name__)
def test_deterministics_and_log_likelihood_match_pymcs(fill):
    model = built(fill)
    user = zoo.read(fill)
    values, data = Simulator(user).draw(3, np.random.default_rng(0))
    names = [*user.deterministics, LOG_LIKELIHOOD]
    found = evaluate(user, names, values, data)
    # PyMC's own route: set the last replication's data and true values, and compile.
    observed = pm.observe(model, {name: rows[-1] for name, rows in data.items()})
    fixed = pm.do(observed, {name: rows[-1] for name, rows in values.items()})
    outputs = [*(fixed[name] for name in user.deterministics), fixed.logp()]
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        expected = pytensor.function([], outputs)()
    for name, value in zip(names, expected, strict=True):
        assert found[name][-1] == pytest.approx(value, rel=1e-7)


def test_indexing_loops_and_ragged_arrays_match_numpy():
    def fill():
        a = pm.Normal("a", shape=(3, 4))
        pm.Deterministic("picked", a[[2, 0], [1, 1]] + a[::-1, 0][:2] + a.T[a[0].argmax(), 1:])
        pm.Deterministic("above", a[a > 0].sum())
        pm.Deterministic("solved", pt.linalg.solve(a[:, :3], a[:, 3]))
        running = pytensor.scan(
            lambda row, total: total / 2 + row, [a], [pt.zeros(4)], return_updates=False
        )
        pm.Deterministic("running", running[-1])
        pm.Normal("y", a.sum(), observed=0)

    simulator = Simulator(UserModel(built(fill)), ["picked", "above", "solved", "running"])
    for quantities in (simulator.layout.names, ["picked", "solved", "running"]):
        values, _ = Simulator(simulator.user, quantities).draw(5, np.random.default_rng(0))
        for index, a in enumerate(values["a"]):
            expected = {
                "picked": a[[2, 0], [1, 1]] + a[::-1, 0][:2] + a.T[a[0].argmax(), 1:],
                "above": a[a > 0].sum(),
                "solved": np.linalg.solve(a[:, :3], a[:, 3]),
                "running": a[0] / 4 + a[1] / 2 + a[2],
            }
            for name in quantities:
                assert values[name][index] == pytest.approx(expected[name])


def test_theta_is_an_intervention():
    user = zoo.read(zoo.schools)
    simulator = Simulator(user, ["tau", "effect"], {"effect": [1, 2, 3]})
    values, data = simulator.draw(COUNT, np.random.default_rng(0))
    assert_independent_normals((data["y"] - [1, 2, 3]) / [15, 10, 16])
    assert_follows(values["tau"], stats.halfcauchy(scale=5))
    assert np.array_equal(simulator.fixed, [np.nan, 1, 2, 3], equal_nan=True)
    assert simulator.cut_off == ("tau",)
    on_the_edge = Simulator(user, "effect", {"mu": 1, "tau": 0, "z": 2})
    assert on_the_edge.fixed.tolist() == [1, 1, 1]


def test_given_values_make_their_own_data():
    simulator = Simulator(UserModel(built(zoo.discrete)), given_free=True)
    free = {"which": np.arange(COUNT) % 2, "level": np.linspace(-50, 50, COUNT)}
    _, data = simulator.draw_given(free, np.random.default_rng(0))
    assert_independent_normals(data["y"] - (free["which"] + free["level"])[:, None])


def test_threads_get_the_same_draws():
    simulator = Simulator(zoo.read(zoo.series))

    def lagged(seed):
        return simulator.draw(50, np.random.default_rng(seed)).data["lagged"]

    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(lagged, range(8))), [*map(lagged, range(8))])


CHANCES = np.random.default_rng(0).dirichlet(np.ones(4), size=(5, 1))


@pytest.mark.parametrize(
    ("op", "parameters"),
    [
        (pt.random.basic.categorical, [CHANCES]),
        (pt.random.basic.multinomial, [np.arange(7)[None], CHANCES]),
        (pt.random.basic.dirichlet, [3 * CHANCES]),
        (pt.random.basic.dirichlet, [CHANCES / 1000]),
    ],
)
def test_rows_drawn_at_once_are_those_that_pytensor_draws_one_by_one(op, parameters):
    ours = random_ops.draw(op, np.random.default_rng(1), parameters, (5, 7))
    theirs = op.rng_fn(np.random.default_rng(1), *parameters, (5, 7))
    np.testing.assert_allclose(ours, theirs, rtol=1e-12)


def test_clipping_and_log1mexp_are_pytensors():
    x = pt.vector("x")
    values = np.array([-800, -40, -1, -0.5, -1e-20, 0, np.nan])
    for output in (pt.log1mexp(x), pt.clip(x, -2, -0.7)):
        with np.errstate(all="ignore"):
            theirs = output.eval({x: values}, mode="FAST_COMPILE")
        np.testing.assert_allclose(run({"x": output}, {x: values[None]}, 1)["x"][0], theirs)


def test_python_does_no_work_for_each_row_of_data():
    def calls(rows):
        def fill():
            w = pm.Dirichlet("w", np.ones(2))
            pm.NormalMixture("mixed", w, [-1, 1], observed=np.zeros(rows))
            spread = pt.clip(pt.log1mexp(-w[0] * np.arange(1, rows + 1)), -1, 0)
            pm.Normal("clipped", spread, observed=np.zeros(rows))
            pm.Multinomial("counts", 2, w, observed=np.ones((rows, 2)))
            pm.Dirichlet("shares", 1 + w, observed=np.full((rows, 2), 0.5))

        model = built(fill)
        outputs = {each.name: each for each in model.observed_RVs}
        rng = np.random.default_rng(0)
        run(outputs, {}, 1, rng)
        with cProfile.Profile() as profile:
            run(outputs, {}, 2, rng)
        return sum(entry.callcount for entry in profile.getstats())

    assert calls(2000) - calls(10) < 100
