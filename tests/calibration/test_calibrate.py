"""`calibrate` on PyMC models. Most fits are exact draws, which compile nothing."""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from matplotlib import pyplot
from scipy import stats

from conjugacy import calibrate, load, plots, report, summary_table
from conjugacy.cli.main import run
from conjugacy.testing import assert_calibrated

REAL_DATA = np.array([2.0, 3.0, 1.5, 2.5])
SCHOOL_SDS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
SCHOOL_EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
SHORT = {"chains": 2, "draws": 500}


def normal_mean(noise_sd=1):
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Deterministic("positive", mu > 0)
        pm.Deterministic("one", 0 * mu + 1)
        pm.Normal("y", mu, noise_sd, observed=REAL_DATA)
    return model


def exact(target, *, chains, draws, seed, earlier=()):
    data = np.concatenate([earlier, target.data["y"]])
    precision = 1 + data.size
    rng = np.random.default_rng(seed)
    return rng.normal(data.sum() / precision, precision**-0.5, (chains, draws, 1))


def prior(target, *, chains, draws, seed):
    return np.random.default_rng(seed).standard_normal((chains, draws, 1))


def noisier(rng):
    mu = rng.standard_normal()
    return {"mu": mu}, {"y": rng.normal(mu, 1.5, REAL_DATA.size)}


@pytest.fixture(scope="module")
def passed(tmp_path_factory):
    out = tmp_path_factory.mktemp("calibration")
    quantities = ["mu", "positive", "one"]
    result = assert_calibrated(
        normal_mean(), replications=200, quantities=quantities, sampler=exact, out=out, **SHORT
    )
    return result, out


def test_exact_draws_pass_and_the_result_is_saved(passed):
    result, out = passed
    table = summary_table(result)
    assert table["quantity"].tolist() == ["mu", "positive", "one", "joint_log_likelihood"]
    assert table["verdict"].tolist() == ["pass", "pass", "constant", "pass"]
    assert f"a bias of {result.detectable_bias:g} posterior sd" in result.message
    assert load(out).identical(result)
    assert pd.read_csv(out / "summary.csv")["coverage"][0] == table["coverage"][0]
    assert "Pass: no error was found in 200 replications" in (out / "report.html").read_text()


def test_arviz_draws_the_saved_ranks(passed):
    result = load(passed[1])
    drawn = az.plot_ecdf_pit(result, var_names=["mu", "positive"], backend="matplotlib")
    ranks, difference = drawn.viz["ecdf_lines"]["mu"].item().get_data()
    pyplot.close("all")
    assert ranks.size == 200
    assert 0 < np.abs(difference).max() < stats.kstwo(200).isf(0.001)


def test_only_the_log_likelihood_shows_a_sampler_that_returns_the_prior():
    result = calibrate(normal_mean, replications=200, sampler=prior, **SHORT)
    assert summary_table(result)["verdict"].tolist() == ["pass", "fail"]
    assert result.verdict == "fail"
    assert "the draws fit the data worse than the true values do" in result.message


@pytest.mark.parametrize("source", [{"simulate": noisier}, {"truth": partial(normal_mean, 1.5)}])
def test_data_with_other_noise_fail(source):
    result = calibrate(normal_mean(), replications=500, sampler=exact, **source, **SHORT)
    assert result.verdict == "fail"
    assert "intervals for mu are too narrow: 95% covers" in result.message
    error_sd = np.sqrt(1 + 4 * 1.5**2) / 5
    coverage = 2 * stats.norm.cdf(1.96 / np.sqrt(5) / error_sd) - 1
    mu = summary_table(result).iloc[0]
    assert abs(mu["coverage"] - coverage) < 4 * mu["coverage_mcse"]


def test_under_the_posterior_a_refit_needs_the_real_data_too():
    settings = {"replications": 128, "protocol": "posterior", **SHORT}
    model = normal_mean()
    result = assert_calibrated(model, sampler=partial(exact, earlier=REAL_DATA), **settings)
    assert result["posterior_sbc"]["mu"].shape == (1, 128)
    true_values = result["fits"]["true_value"].sel(quantity="mu")
    assert stats.kstest(true_values, stats.norm(9 / 5, 5**-0.5).cdf).pvalue > 0.001
    with pytest.raises(AssertionError, match="estimates of mu are too low"):
        assert_calibrated(model, sampler=exact, **settings)


def centred_schools():
    with pm.Model() as model:
        tau = pm.HalfNormal("tau", 5)
        theta = pm.Normal("theta", 0, tau, shape=8)
        pm.Normal("y", theta, SCHOOL_SDS, observed=SCHOOL_EFFECTS)
    return model


def schools_by_quadrature(target, *, chains, draws, seed, least_tau):
    """Independent draws, which show no sign of what they leave out."""
    rng = np.random.default_rng(seed)
    y = target.data["y"]
    grid = np.linspace(least_tau, 30, 600)
    variances = grid[:, None] ** 2 + SCHOOL_SDS**2
    density = np.exp(-(grid**2) / 50 - np.sum(np.log(variances) + y**2 / variances, axis=1) / 2)
    cdf = np.cumsum(np.r_[0, density[1:] + density[:-1]])
    tau = np.interp(rng.uniform(0, cdf[-1], (chains, draws, 1)), cdf, grid)
    weight = tau**2 / (tau**2 + SCHOOL_SDS**2)
    return np.concatenate([tau, rng.normal(weight * y, np.sqrt(weight) * SCHOOL_SDS)], axis=-1)


@pytest.mark.parametrize(("least_tau", "verdict"), [(0, "pass"), (0.7, "fail")])
def test_draws_that_miss_the_funnel_fail(least_tau, verdict):
    sampler = partial(schools_by_quadrature, least_tau=least_tau)
    result = calibrate(centred_schools, replications=200, sampler=sampler, **SHORT)
    assert result.verdict == verdict
    assert ("point for tau is too high" in result.message) == (verdict == "fail")


def test_draws_that_are_not_numbers_are_kept_and_never_pass():
    def lost(target, *, chains, draws, seed):
        return np.full((chains, draws, 1), np.nan)

    result = calibrate(normal_mean, replications=100, sampler=lost, chains=1, draws=20)
    assert result.verdict == "inconclusive"
    assert "100 of 100 fits did not converge" in report(result).html()


def test_saved_work_is_used_again_and_threads_change_nothing(tmp_path):
    settings = {"replications": 70, "sampler": exact, **SHORT}
    first = calibrate(normal_mean, out=tmp_path, **settings)
    seen = []
    with ThreadPoolExecutor(2) as threads:
        threaded = calibrate(
            normal_mean, executor=threads, progress=lambda *step: seen.append(step), **settings
        )
    assert seen[-1] == (70, 70)
    seen.clear()
    again = calibrate(
        normal_mean, out=tmp_path, progress=lambda *step: seen.append(step), **settings
    )
    assert not seen
    assert first.identical(threaded)
    assert first.identical(again)


def test_many_quantities_stay_readable_and_any_coords_are_saved(tmp_path):
    def shifted(target, *, chains, draws, seed):
        rng = np.random.default_rng(seed)
        values = rng.normal(target.data["y"] / 2, 0.5**0.5, (chains, draws, 40))
        values[..., 37] += 2
        return values

    with pm.Model(coords={"site": [("$a$", index) for index in range(40)]}) as model:
        pm.Normal("y", pm.Normal("effect", dims="site"), observed=np.zeros(40))
    result = calibrate(model, replications=32, sampler=shifted, out=tmp_path)
    titles = [axes.get_title() for axes in plots.plot_calibration(load(tmp_path)).axes]
    assert len(titles) == 12
    assert titles[:3] == ["all 41 together", "joint log likelihood", r"effect[('\$a\$', 37)]"]
    assert "estimates of effect[('$a$', 37)] are too high" in result.message


@pytest.mark.parametrize(
    ("given", "says"),
    [
        ({"replications": 0}, "replications"),
        ({"replications": 10**7}, "replications"),
        ({"protocol": "fixed"}, "prior, posterior"),
        ({"truth": normal_mean, "simulate": noisier}, "give one"),
        ({"quantities": "mew"}, "not a free variable"),
        ({"model": "my_module:model"}, "must be a pm.Model"),
        (
            {"quantities": "one", "simulate": lambda rng: ({"one": 1}, {"y": REAL_DATA})},
            "no true value for 'mu'",
        ),
    ],
)
def test_bad_input_is_named(given, says):
    with pytest.raises(ValueError, match=says):
        calibrate(**{"model": normal_mean, "sampler": exact, **given})


@pytest.mark.parametrize(
    ("sampler", "replications", "status", "says"),
    [
        ("exact", 100, 0, "Pass:"),
        ("prior", 100, 1, "Fail:"),
        ("exact", 9, 3, "Inconclusive:"),
        ("absent", 9, 2, ""),
    ],
)
def test_the_command_exits_as_validate_does(
    sampler, replications, status, says, monkeypatch, capsys
):
    monkeypatch.setitem(sys.modules, "my_module", sys.modules[__name__])
    flags = f"--sampler my_module:{sampler} --replications {replications} --chains 2 --draws 500"
    assert run(["calibrate", "my_module:normal_mean", *flags.split()]) == status
    assert says in capsys.readouterr().out


def correlated_regression():
    """Two predictors that are nearly the same."""
    x = np.linspace(-10, 10, 20)
    predictors = np.column_stack([x, x + 0.05 * np.cos(x)])
    with pm.Model() as model:
        slopes = pm.Normal("slope", shape=2)
        pm.Normal("y", predictors @ slopes, 1, observed=np.zeros(x.size))
    return model


def test_the_default_sampler_passes_on_a_correlated_regression():
    assert_calibrated(correlated_regression, replications=256)


@pytest.mark.slow
def test_advi_fails_on_a_correlated_regression():
    # Its 95% intervals miss 3 times in 5, so under 8 misses of 24 has a chance of about 0.002.
    result = calibrate(correlated_regression, replications=24, sampler="pymc-advi")
    assert result.verdict == "fail"
    assert summary_table(result)["verdict"][:2].tolist() == ["fail", "fail"]
