"""The model that is fitted and simulated is the one that the user gave, or it is refused."""

import jax
import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.jax.dispatch import jax_funcify
from pytensor.raise_op import Assert
from scipy import special, stats

from conjugacy import calibrate, load, sample_posterior, summary_table, sweep
from conjugacy.cli.main import run
from conjugacy.pymc_models import (
    LOG_LIKELIHOOD,
    Fitting,
    Simulator,
    UserModel,
    choose_sampler,
    evaluate,
    fitting,
    model,
)
from conjugacy.pymc_models.fingerprint import Fingerprint
from conjugacy.pymc_models.labels import in_model_order
from conjugacy.pymc_models.layout import Variable
from conjugacy.sampling.fits import Mcmc
from model_zoo import X, built

CITIES = ["Oslo", "Bergen", "Aalto"]
GROUPS = np.array([0, 1, 2, 0, 1, 2])


def checked(pymc_model, quantities=None):
    fitted = Fitting(UserModel(pymc_model), quantities)
    problem = fitted.problem()
    choose_sampler(fitted, problem, Mcmc.checked())
    return problem


def exact_sampler(target, *, chains, draws, seed):
    """For `slope`, with data `y` and `x`, a standard Normal prior and noise of sd 1."""
    x = target.data.get("x", X)
    precision = 1 + x @ x
    mean = x @ target.data["y"] / precision
    return np.random.default_rng(seed).normal(mean, precision**-0.5, (chains, draws, 1))


def line(x=X):
    pm.Normal("y", pm.Normal("slope") * pm.Data("x", x), observed=np.zeros(len(x)))


def biases(result, estimator):
    rows = summary_table(result).query("measure == 'bias' and estimator == @estimator")
    return rows.set_index("quantity")


# Compiled code


def extreme(kind):
    pm.modelcontext(None).add_coord("g", range(3))
    a = pmd.Normal("a", dims="g")
    pmd.Deterministic("end", getattr(a, kind)("g"))
    pmd.Normal("y", a, observed=pmd.as_xtensor(np.array([-3.0, 0, 19]), dims=("g",)))


def test_the_largest_and_the_smallest_are_different_models():
    users = [UserModel(built(extreme, kind=kind)) for kind in ("max", "min", "max")]
    assert users[0].fingerprint != users[1].fingerprint
    assert users[0].fingerprint == users[2].fingerprint
    assert not users[0].holds_user_code
    for kind in ("max", "min"):
        checked(built(extreme, kind=kind), "end")


def wrapped(k):
    scaled = pytensor.wrap_jax(jax.jit(lambda b: k * b))
    with pm.Model() as result:
        pm.Normal("y", scaled(pm.Normal("b", 0, 10)), 0.1, observed=np.full(4, 6.0))
    return result


def test_what_the_hash_cannot_see_shares_neither_code_nor_saved_work(tmp_path):
    assert checked(wrapped(1)).structure != checked(wrapped(3)).structure
    result = sweep(
        wrapped,
        grid={"k": [1, 3]},
        theta={"b": 2},
        estimators={"mean": lambda y: {"b": y.mean()}},
        replications=20,
        exact_only=True,
        out=tmp_path,
    )
    assert biases(result, "mean")["value"].tolist() == pytest.approx([0, 4], abs=0.05)


def test_a_wrong_hit_in_the_cache_is_avoided_or_caught(monkeypatch):
    monkeypatch.setattr(model, "fingerprint", lambda *_: Fingerprint("same", is_complete=True))
    first, second = (built(line, x=x) for x in (X, 2 * X))
    assert checked(first).structure != checked(second).structure

    monkeypatch.setattr(fitting, "fingerprint", lambda *_: Fingerprint("same", is_complete=True))
    checked(first)
    with pytest.raises(ValueError, match=r"log density of 'y' is .* where PyMC gives"):
        checked(second)


class Double(Op):
    """Its form in JAX is wrong."""

    __props__ = ()

    def make_node(self, x):
        return Apply(self, [x], [x.type()])

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.asarray(2 * inputs[0])


jax_funcify.register(Double)(lambda op, **_: lambda x: 2.001 * x)


def test_a_difference_between_jax_and_pymc_is_refused_by_name():
    def fill(in_likelihood):
        mu = pm.Normal("mu")
        twice = pm.Deterministic("twice", Double()(mu))
        pm.Normal("y", twice if in_likelihood else mu, observed=X + 3)

    with pytest.raises(ValueError, match=r"log density of 'y' .* in JAX.*pymc-nuts"):
        sample_posterior(built(fill, in_likelihood=True))
    with pytest.raises(ValueError, match=r"value of 'twice' .* in JAX"):
        sample_posterior(built(fill, in_likelihood=False), quantities="twice")


# Indices and impossible data


def grouped(index=GROUPS, hold=True):
    pm.modelcontext(None).add_coord("city", CITIES)
    a = pm.Normal("a", 0, 500, dims="city")
    pm.Normal("y", a[pm.Data("g", index) if hold else index], observed=np.zeros(6))


@pytest.mark.parametrize("wrong", [3, -4])
@pytest.mark.parametrize("sampler", ["batched", "nutpie"])
def test_an_index_out_of_range_is_refused_in_any_data_set(wrong, sampler):
    indices = np.tile(GROUPS, (600, 1))
    indices[431, 4] = wrong
    with pytest.raises(ValueError, match=f"'y'.*index in 'g' is out of range.*{wrong}"):
        sample_posterior(built(grouped), data={"g": indices}, sampler=sampler)


@pytest.mark.parametrize("job", [sample_posterior, sweep, calibrate])
@pytest.mark.parametrize("hold", [True, False])
def test_the_models_own_index_must_count_from_zero(job, hold):
    with pytest.raises(ValueError, match=r"'y'.*out of range.*Count from 0"):
        job(built(grouped, index=GROUPS + 1, hold=hold))


def test_an_index_that_only_a_quantity_uses_is_checked():
    def fill():
        grouped()
        pm.Deterministic("new", pm.modelcontext(None)["a"][pm.Data("h", [0])])

    with pytest.raises(ValueError, match=r"'new'.*'h' is out of range"):
        sample_posterior(built(fill), data={"h": [3]}, quantities="new")


def test_the_models_own_assertion_holds_for_every_data_set():
    def fill():
        x = pm.Data("x", X + 2)
        positive = Assert("x must be positive")(x, pt.all(x > 0))
        pm.Normal("y", pm.Normal("slope") * positive, observed=X)

    with pytest.raises(ValueError, match="'y' cannot be computed: x must be positive"):
        sample_posterior(built(fill), data={"x": [X + 2, X, X + 3]})


def coin():
    pm.Bernoulli("y", pm.Beta("p", 2, 2), observed=np.zeros(4, dtype=int))


@pytest.mark.parametrize("job", [sweep, calibrate])
def test_impossible_simulated_data_are_named_at_once(job):
    with pytest.raises(ValueError, match="y = 2 is impossible"):
        job(built(coin), simulate=lambda rng: ({"p": 0.5}, {"y": [1, 1, 2, 1]}))


def test_impossible_data_in_hand_are_named():
    with pytest.raises(ValueError, match="y = 2 is impossible at position 3 of data set 1"):
        sample_posterior(built(coin), data={"y": [[0, 1, 1, 0], [1, 1, 1, 2]]})
    with pytest.raises(ValueError, match="y = 2 is impossible"):
        sample_posterior(built(coin), data={"y": [2, 2, 2, 2]})
    with pytest.raises(ValueError, match=r"y = -1\. is impossible"):
        sample_posterior(built(lambda: pm.LogNormal("y", pm.Normal("mu"), observed=X)))


def test_data_that_only_distant_parameters_allow_are_possible():
    def fill():
        pm.Uniform("y", pm.Normal("lowest"), pm.HalfNormal("highest") + 1, observed=X / 10 + 0.5)

    fitted = Fitting(UserModel(built(fill)))
    assert fitted.problem({"y": [1e5 * X]}).fits == 1


# Labels

LEVELS = pd.Series({"Aalto": 300, "Bergen": 20, "Oslo": 1})


def test_true_values_estimates_and_nulls_are_matched_by_label():
    def means(y):
        return {"a": pd.Series(y).groupby(np.array(CITIES)[GROUPS]).mean()}

    result = sweep(
        built(grouped),
        theta={"a": LEVELS},
        estimators={"means": means},
        replications=100,
        exact_only=True,
    )
    rows = biases(result, "means")
    assert rows["theta"].to_dict() == {"a[Oslo]": 1, "a[Bergen]": 20, "a[Aalto]": 300}
    assert (rows["value"].abs() < 4.5 * rows["mcse"]).all()


def test_data_and_simulated_values_are_matched_by_label():
    def fill():
        pm.modelcontext(None).add_coord("city", CITIES)
        pm.Normal("y", pm.Normal("a", 0, 500, dims="city"), observed=np.zeros(3), dims="city")

    def echo(target, *, chains, draws, seed):
        return np.random.default_rng(seed).normal(target.data["y"], 1e-3, (chains, draws, 3))

    tree = sample_posterior(built(fill), data={"y": pd.DataFrame([LEVELS, LEVELS])}, sampler=echo)
    assert np.allclose(tree["posterior"]["a"].sel(city="Aalto"), 300, atol=0.1)
    result = sweep(
        built(fill),
        simulate=lambda rng: ({"a": LEVELS}, {"y": LEVELS[["Bergen", "Oslo", "Aalto"]]}),
        estimators={"same": lambda y: {"a": y}},
        replications=4,
        exact_only=True,
    )
    assert biases(result, "same")["value"].tolist() == [0, 0, 0]


@given(st.permutations(range(3)), st.permutations(range(3)), st.booleans())
def test_any_order_of_labels_and_dimensions_gives_the_same_values(rows, columns, transposed):
    variable = Variable("a", (3, 3), ("city", "year"), (CITIES, ("2001", "2002", "2003")))
    values = np.arange(9).reshape(3, 3)
    array = xr.DataArray(values, {"city": CITIES, "year": [2001, 2002, 2003]})
    shuffled = array.isel(city=list(rows), year=list(columns))
    assert np.array_equal(in_model_order(variable, shuffled.T if transposed else shuffled), values)
    assert np.array_equal(in_model_order(variable, shuffled.to_pandas()), values)


def test_labels_that_do_not_match_are_refused_and_row_numbers_are_not_labels():
    cities = Variable("a", (3,), ("city",), (CITIES,))
    with pytest.raises(ValueError, match=r"'a' have the labels aalto.*Oslo, Bergen"):
        in_model_order(cities, LEVELS.rename(str.lower))
    assert in_model_order(cities, LEVELS.to_dict()).tolist() == [1, 20, 300]
    assert in_model_order(cities, pd.Series([5, 6, 7])).tolist() == [5, 6, 7]

    unlabelled = Variable("a", (3,), ("a_dim_0",), (range(3),))
    shuffled = pd.Series([5, 6, 7], index=[2, 0, 1])
    assert in_model_order(unlabelled, shuffled, is_data=True).tolist() == [5, 6, 7]
    with pytest.raises(ValueError, match="labels or only row numbers"):
        in_model_order(unlabelled, shuffled)


# Covariates


def drawn_covariate():
    pm.Normal("y", pm.Normal("slope") * pm.Normal("x", shape=6), observed=np.zeros(6))


def observed_covariate():
    pm.Normal("y", pm.Normal("slope") * pm.Normal("x", observed=X), observed=np.zeros(6))


@pytest.mark.parametrize("fill", [lambda: line(-X), drawn_covariate, observed_covariate])
def test_the_fit_sees_the_covariate_that_made_the_data(fill):
    result = sweep(
        built(line),
        truth=built(fill),
        theta={"slope": 0.8},
        estimators={"ols": lambda y, x: {"slope": x @ y / (x @ x)}},
        replications=400,
        exact_only=True,
    )
    (row,) = biases(result, "ols").itertuples()
    assert abs(row.value) < 4 * row.mcse < 0.2


def test_a_drawn_covariate_reaches_the_sampler_and_the_log_likelihood():
    settings = {"sampler": exact_sampler, "replications": 100, "draws": 400}
    assert calibrate(built(line), truth=built(drawn_covariate), **settings).verdict == "pass"
    user = UserModel(built(line))
    data = {"y": X[None], "x": 3 * X[None]}
    found = evaluate(user, [LOG_LIKELIHOOD], {"slope": np.array([2.0])}, data)[LOG_LIKELIHOOD]
    assert found == pytest.approx(stats.norm(6 * X).logpdf(X).sum())


def test_the_real_data_keep_their_own_covariate():
    fitted = Fitting(UserModel(built(line)), with_real_data=True)
    (target,) = fitted.problem({"y": [X], "x": [3 * X]}).targets()
    expected = -(1 + X @ X) * 2**2 / 2 + stats.norm(6 * X).logpdf(X).sum() + X @ X / 2
    unit = stats.norm.logpdf(np.zeros(6)).sum()
    assert target.logp([2.0]) - target.logp([0.0]) == pytest.approx(expected - unit)


def test_a_priors_settings_stay_the_models_own_and_a_lone_number_is_not_guessed():
    def fill(width=1.0, noise=1.0):
        slope = pm.Normal("slope", 0, pm.Data("width", width))
        pm.Normal("y", slope * X, pm.Data("noise", noise), observed=np.zeros(6))

    settings = {"replications": 2, "exact_only": True, "theta": {"slope": 0}}
    settings["estimators"] = {"width": lambda width: {"slope": width}}
    result = sweep(built(fill), truth=built(fill, width=9.0), **settings)
    assert biases(result, "width")["value"].item() == 1
    with pytest.raises(ValueError, match=r"another 'noise'.*rename"):
        sweep(built(fill), truth=built(fill, noise=2.0), **settings)


def test_a_truth_whose_data_lie_in_another_order_is_refused():
    def fill(cities):
        pm.modelcontext(None).add_coord("city", cities)
        pm.Normal("y", pm.Normal("mu"), observed=np.zeros(3), dims="city")

    with pytest.raises(ValueError, match="'y' in another order"):
        sweep(built(fill, cities=CITIES), truth=built(fill, cities=CITIES[::-1]))


# True values and simulation


def test_a_set_value_that_another_hides_is_cut_off_or_refused():
    def fill():
        pm.Normal("y", 0, pm.Deterministic("s", pt.exp(pm.Normal("log_s"))), observed=X)

    user = UserModel(built(fill))
    with pytest.raises(ValueError, match=r"'s' to 5.*'log_s' make that 1"):
        Simulator(user, theta={"log_s": 0, "s": 5})

    def centred():
        pm.Normal("y", pm.Normal("a", pm.Normal("mu"), shape=6), observed=X)

    assert Simulator(UserModel(built(centred)), theta={"mu": 50, "a": 0}).cut_off == ("mu",)


def test_a_choice_and_a_hand_written_logistic_are_simulated():
    def fill():
        a = pm.Normal("a", 0, 1000)
        pm.Normal("y", pytensor.ifelse(a > 0, a + X, 2 * X), 1e-3, observed=X)
        odds = pm.Deterministic("odds", pt.exp(a))
        pm.Bernoulli("z", pm.Deterministic("p", odds / (1 + odds)), observed=1)

    values, data = Simulator(UserModel(built(fill)), "p").draw(200, np.random.default_rng(0))
    a = values["a"][:, None]
    assert np.allclose(data["y"], np.where(a > 0, a + X, 2 * X), atol=0.01)
    assert np.allclose(values["p"], special.expit(values["a"]))
    assert values["a"].max() > 710  # where exp overflows


# Names and arguments


def test_a_dimension_with_a_slash_is_saved(tmp_path):
    def fill():
        pm.modelcontext(None).add_coord("site/year", ["a/1"])
        pm.Normal("y", pm.Normal("slope", dims="site/year") * X, observed=X)

    settings = {"sampler": exact_sampler, "draws": 400}
    calibrate(built(fill), replications=4, out=tmp_path, **settings)
    assert load(tmp_path)["prior_sbc"]["site_year"].values.tolist() == ["a/1"]
    assert "site_year" in sample_posterior(built(fill), **settings)["posterior"].dims


def test_a_variable_named_as_a_dimension_of_the_result_is_refused_first():
    with pytest.raises(ValueError, match="'draw' is a dimension"):
        calibrate(built(lambda: pm.Normal("y", pm.Normal("draw"), observed=X)))


@pytest.mark.slow
def test_nutpie_takes_data_that_nothing_wanted_uses():
    def fill():
        line()
        pm.Deterministic("forecast", pm.modelcontext(None)["slope"] * pm.Data("x_new", [1.0]))

    tree = sample_posterior(built(fill), data={"x_new": [2.0], "y": X}, sampler="nutpie")
    slope = tree["posterior"]["slope"]
    error = slope.std() / np.sqrt(tree["fits"]["min_ess"])
    assert abs(slope.mean() - X @ X / (1 + X @ X)) < 4.5 * error


def sized(n, scale):
    with pm.Model() as result:
        pm.Normal("y", pm.Normal("slope", 0, scale) * X[:n], observed=np.zeros(n))
    return result


def test_calibrate_passes_one_cells_arguments_to_the_function():
    settings = {"sampler": exact_sampler, "replications": 100, "draws": 400}
    assert calibrate(sized, n=6, grid={"scale": 1}, **settings).verdict == "pass"
    assert calibrate(sized, n=6, grid={"scale": [30]}, **settings).verdict == "fail"
    with pytest.raises(ValueError, match="give 'n' one value in n="):
        calibrate(sized, grid={"scale": 1})
    with pytest.raises(ValueError, match="needs 'scale'"):
        calibrate(sized, n=6)


def test_the_command_passes_them_too(tmp_path, monkeypatch, capsys):
    (tmp_path / "unbuilt.py").write_text("def build(n, scale):\n    raise ValueError\n")
    monkeypatch.chdir(tmp_path)
    assert run(["calibrate", "unbuilt:build", "--n", "6", "--grid", "scale=0.5"]) == 2
    assert "build(n=6, scale=0.5)" in capsys.readouterr().err
