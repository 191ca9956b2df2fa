"""A user's model as a problem for samplers, checked against conjugate answers."""

import logging

import numpy as np
import pymc as pm
import pytensor
import pytest
import xarray as xr
from scipy import stats

import model_zoo as zoo
from conjugacy import BetaBernoulli, sample_posterior
from conjugacy.pymc_models import Fitting, UserModel, choose_sampler
from conjugacy.sampling.fits import Mcmc
from conjugacy.sampling.problem import Run
from conjugacy.sampling.samplers import Sampler
from model_zoo import X, built


def means():
    """Each city's posterior is Normal, with mean y / 2 and variance 1 / 2."""
    pm.modelcontext(None).add_coord("city", ["Oslo", "Rome"])
    level = pm.Normal("level", dims="city")
    pm.Deterministic("gap", level[0] - level[1])
    pm.Normal("y", level, observed=pm.Data("held", [1.0, 3.0]), dims="city")


def exact_sampler(target, *, chains, draws, seed):
    centre = target.data["y"] / 2
    return {"level": np.random.default_rng(seed).normal(centre, 0.5**0.5, (chains, draws, 2))}


@pytest.fixture
def uncompiled():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


@pytest.mark.usefixtures("uncompiled")
def test_real_data_add_their_log_likelihood():
    fitting = Fitting(UserModel(built(zoo.nested)), with_real_data=True)
    (_, target) = fitting.problem({"arm::y": [1, 7]}).targets()
    found = target.model.compile_logp(jacobian=False)({"arm::rate_logodds__": np.log(0.3 / 0.7)})
    expected = stats.beta.logpdf(0.3, 2, 3) + stats.binom.logpmf([4, 7], 10, 0.3).sum()
    assert found == pytest.approx(expected)


@pytest.mark.usefixtures("uncompiled")
@pytest.mark.parametrize("fill", [means, zoo.black_box])
def test_a_target_has_its_own_datas_density(fill):
    user = UserModel(built(fill))
    y = user.observed["y"] + 1
    (target,) = Fitting(user).problem({"y": [y]}).targets()
    points = np.linspace(-1, 1, 3 * target.dim).reshape(3, -1)
    mean = points if fill is means else 2 * points
    expected = stats.norm.logpdf(points).sum(axis=1) + stats.norm.logpdf(y, mean).sum(axis=1)
    assert target.logp(points) == pytest.approx(expected)
    assert np.array_equal(target.constrain(points), points)
    if fill is means:
        assert target.grad(points[0]) == pytest.approx(y - 2 * points[0])


@pytest.mark.parametrize(
    "wrap",
    [
        lambda level: level,
        lambda level: {"level": level},
        lambda level: xr.DataTree.from_dict(
            {"posterior": xr.Dataset({"level": (("city", "draw", "chain"), level.T)})}
        ),
    ],
)
def test_a_users_sampler_gives_only_the_free_variables(wrap):
    level = np.random.default_rng(0).normal(size=(2, 5, 2))
    y = np.array([[0.0, 1.0], [5.0, 2.0]])
    problem = Fitting(UserModel(built(means)), "gap", log_likelihood=True).problem({"y": y})
    sampler = Sampler.resolve(lambda target, **_: wrap(level))
    values = sampler.sample(problem, Run(2, 0, 5), np.random.default_rng(0)).values
    assert np.allclose(values[..., 2], level[..., 0] - level[..., 1])
    assert np.allclose(values[..., 3], stats.norm.logpdf(y[:, None, None], level).sum(axis=-1))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"first": np.full((2, 6), 0.9)}, "whole numbers"),
        ({"first": np.zeros((2, 5))}, r"shape \(data sets, 6\)"),
        ({"first": np.zeros((2, 6)), "count": np.zeros((3, 6))}, "same number"),
        ({"count": [np.nan] * 6}, "finite"),
        ({"count": np.zeros((0, 6))}, "number of data sets"),
        ({"slope": [1.0]}, "not an observed variable"),
        (np.zeros(6), "dict"),
    ],
)
def test_bad_data(data, message):
    with pytest.raises(ValueError, match=message):
        sample_posterior(built(zoo.two_outcomes), data=data)


def test_each_kind_of_model_takes_its_own_kind_of_data():
    with pytest.raises(ValueError, match="by name"):
        sample_posterior(built(means), X)
    with pytest.raises(ValueError, match="for a PyMC model"):
        sample_posterior(BetaBernoulli(alpha=1, beta=1), data={"y": [1]})


def test_many_fits_match_the_closed_form_on_any_number_of_cores(monkeypatch):
    y = np.random.default_rng(0).normal(0, 3, (384, 2))
    tree = sample_posterior(built(means), data={"held": y}, seed=1)
    level = tree["posterior"]["level"]
    assert level.dims == ("chain", "draw", "fit", "city")
    assert level["city"].values.tolist() == ["Oslo", "Rome"]
    assert tree["fits"]["converged"].all()
    error = np.sqrt(0.5 / tree["fits"]["min_ess"].values[:, None])
    assert np.abs((level.mean(["chain", "draw"]).values - y / 2) / error).max() < 5
    monkeypatch.setattr("conjugacy.tasks.machine.available_cores", lambda: 1)
    alone = sample_posterior(built(means), data={"held": y}, seed=1)
    assert alone.identical(tree)


def test_failed_fits_are_returned_marked_and_counted():
    def sometimes_stuck(target, **settings):
        level = exact_sampler(target, **settings)["level"]
        if level.mean() > 10:
            level[0] += 5
        return level

    y = [[0, 0], [100, 100], [1, 1]]
    with pytest.warns(UserWarning, match="1 of 3 fits did not converge") as caught:
        tree = sample_posterior(built(means), data={"y": y}, sampler=sometimes_stuck)
    assert caught[0].filename == __file__
    assert tree["fits"]["converged"].values.tolist() == [True, False, True]


def test_a_models_own_data_give_one_fit():
    tree = sample_posterior(built(means), quantities="gap", sampler=exact_sampler)
    gap = tree["posterior"]["gap"]
    assert gap.dims == ("chain", "draw")
    assert float(gap.mean()) == pytest.approx(-1, abs=4 / np.sqrt(gap.size))


@pytest.mark.usefixtures("uncompiled")
def test_discrete_unknowns_go_to_pymc_and_fits_are_independent(caplog):
    def switch():
        pm.Normal("y", 2 * pm.Bernoulli("on", 0.3), observed=0.0)

    y = np.array([0.5, 2.0])
    fitting = Fitting(UserModel(built(switch)))
    problem = fitting.problem({"y": y})
    with caplog.at_level(logging.WARNING, "conjugacy"):
        mcmc = choose_sampler(fitting, problem, Mcmc.checked(tune=20, draws=20))
    assert "on is discrete" in caplog.text
    run = Run(chains=1, tune=20, draws=1500)
    first, again = (mcmc.sampler.sample(problem, run, np.random.default_rng(0)) for _ in range(2))
    assert np.array_equal(first.values, again.values)
    odds = 0.3 / 0.7 * np.exp(2 * y - 2)
    # Each step proposes the other state four times in five, so draws are antithetic.
    assert np.allclose(
        first.values.mean(axis=(1, 2, 3)), odds / (1 + odds), atol=4 * 0.5 / 1500**0.5
    )
