"""`fit` with an unknown sd and with flat priors, against classical intervals and quadrature."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from conjugacy import NormalInverseGamma, fit, load, summary_table
from conjugacy.fitting.report.findings import findings
from conjugacy.fitting.unknown_sd import check_unknown_sd_prior
from conjugacy_models.exact.conflict import predicted_mean, surprise_of_sd
from conjugacy_models.likelihood import Sample

FAMILY = "normal-inverse-gamma"
MODEL = NormalInverseGamma(prior_mean=10, strength=2, prior_noise_sd=2, noise_strength=5)
RNG = np.random.default_rng(0)
GROUPS = {"old": RNG.normal(10, 2, 30), "new": RNG.normal(11, 1, 12), "tiny": np.array([9, 12.5])}


def frame(groups):
    return pd.concat(pd.DataFrame({"arm": name, "y": values}) for name, values in groups.items())


def exact_fit(groups, model=FAMILY, **options):
    return fit(frame(groups), model, column="y", by="arm", exact_only=True, **options)


def t_of(x):
    return stats.t(len(x) - 1, np.mean(x), stats.sem(x))


def test_the_flat_prior_gives_the_classical_intervals():
    result = exact_fit(GROUPS, flat_prior=True, prob=0.9)
    for row, x in zip(summary_table(result).itertuples(), GROUPS.values(), strict=True):
        assert (row.lower, row.upper) == pytest.approx(t_of(x).interval(0.9))
        assert row.posterior_mean == pytest.approx(x.mean())
        variances = (x.size - 1) * x.var(ddof=1) / stats.chi2.ppf([0.95, 0.5, 0.05], x.size - 1)
        assert (row.noise_sd_lower, row.noise_sd, row.noise_sd_upper) == pytest.approx(
            variances**0.5
        )
    text = " ".join(findings(result))
    assert "sd is infinite for tiny" in text
    assert "no check for conflict" in text
    assert "sensitivity" not in result


def test_comparisons_match_quadrature():
    groups = GROUPS | {"tiny": np.array([9, 12.5, 10])}
    table = summary_table(exact_fit(groups, flat_prior=True, control="old")).set_index("group")
    old, new, tiny = map(t_of, groups.values())

    def over_new(function):
        return integrate.quad(lambda theta: new.pdf(theta) * function(theta), 0, 22, points=[11])[0]

    row = table.loc["new"]
    assert row["prob_best"] == pytest.approx(over_new(lambda t: old.cdf(t) * tiny.cdf(t)), abs=1e-6)
    assert row["prob_above_control"] == pytest.approx(over_new(old.cdf), abs=1e-6)
    assert over_new(lambda t: old.sf(t - row["difference_lower"])) == pytest.approx(0.025, abs=1e-6)
    assert table["prob_best"].sum() == pytest.approx(1, abs=1e-6)


def test_each_group_can_have_its_own_prior_on_both_unknowns():
    other = NormalInverseGamma(prior_mean=12, strength=1, prior_noise_sd=0.7, noise_strength=0.5)
    models = {"old": MODEL, "new": other, "tiny": MODEL}
    result = exact_fit(GROUPS, models)
    for row in summary_table(result).itertuples():
        model = models[row.group]
        x = GROUPS[row.group]
        assert (row.lower, row.upper) == pytest.approx(model.posterior(x).interval())
        assert row.noise_sd == pytest.approx(model.noise_posterior(x).median())
        own = result["sensitivity"].to_dataset().sel(group=row.group, strength=model.strength)
        assert own["lower"] == pytest.approx(row.lower)


@pytest.mark.parametrize(
    ("family", "options", "values", "expected"),
    [
        ("beta-bernoulli", {}, [1, 0, 0, 1, 1], stats.beta(4, 3)),
        ("normal-normal", {"noise_sd": 3}, [1, 2, 4, 9], stats.norm(4, 1.5)),
        ("gamma-poisson", {}, [0, 0, 0], stats.gamma(1, scale=1 / 3)),
        ("gamma-poisson", {}, [2, 5, 3], stats.gamma(11, scale=1 / 3)),
    ],
)
def test_every_family_has_a_flat_prior(family, options, values, expected):
    result = exact_fit({"a": values}, family, flat_prior=True, **options)
    (row,) = summary_table(result).itertuples()
    assert (row.lower, row.upper) == pytest.approx(expected.interval(0.95))
    is_checked = "No conflict" in " ".join(findings(result))
    assert is_checked == (family == "beta-bernoulli")


@pytest.mark.slow
@pytest.mark.parametrize("family", ["normal-normal", "gamma-poisson"])
def test_mcmc_runs_under_a_constant_density(family):
    options = {"noise_sd": 2} if family == "normal-normal" else {}
    result = fit(frame({"a": [2, 5, 4]}), family, column="y", flat_prior=True, **options)
    assert any(line.startswith("MCMC agrees") for line in findings(result))


@pytest.mark.slow
def test_mcmc_agrees_on_any_scale_and_a_saved_result_makes_its_report(tmp_path):
    groups = {"far": 3e5 + GROUPS["old"], "minute": 1e-9 * GROUPS["tiny"]}
    fit(frame(groups), FAMILY, column="y", by="arm", flat_prior=True, out=tmp_path)
    result = load(tmp_path)
    assert any(
        line.startswith("MCMC agrees with the exact posterior:") for line in findings(result)
    )
    assert result["posterior"]["sigma"].dims == ("chain", "draw", "group")
    table = summary_table(result)
    for row, x in zip(table.itertuples(), groups.values(), strict=True):
        below = stats.chi2.sf((x.size - 1) * x.var(ddof=1) / row.mcmc_noise_sd**2, x.size - 1)
        assert abs(below - 0.5) < 4.5 * 0.5 / 400**0.5  # a converged fit has an ESS of 400
    assert "The noise" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("groups", "model", "options", "message"),
    [
        (GROUPS | {"one": [3.0]}, FAMILY, {"flat_prior": True}, "'one' has only 1 observation"),
        (GROUPS | {"same": [0.1] * 3}, FAMILY, {"flat_prior": True}, "'same' has no spread"),
        ({"a": [0.0, 0.0]}, FAMILY, {"flat_prior": True}, "the data have no spread"),
        (GROUPS, FAMILY, {}, "needs prior_noise_sd and noise_strength.*flat_prior=True"),
        (GROUPS, FAMILY, {"learn_prior": True}, "not available for normal-inverse-gamma"),
        (GROUPS, MODEL, {"robust_weight": 0.2}, "takes no mixture"),
        (GROUPS, MODEL, {"flat_prior": True}, "takes a family's name"),
        (GROUPS, FAMILY, {"flat_prior": True, "strength": 1}, "leave out strength"),
        (GROUPS, FAMILY, {"flat_prior": True, "noise_sd": 1}, "takes no noise_sd"),
        (GROUPS, "normal-normal", {"flat_prior": True}, "not known, use model='normal-inverse"),
    ],
)
def test_refusals_name_their_cause(groups, model, options, message):
    with pytest.raises(ValueError, match=message):
        exact_fit(groups, model, **options)


@pytest.mark.parametrize(
    ("values", "verdict"),
    [
        (GROUPS["old"], "No conflict"),
        (GROUPS["old"] + 15, "CONFLICT with the prior: the chance of a mean"),
        (10 + 20 * (GROUPS["old"] - 10), "CONFLICT with the prior: the chance of an sd"),
        (10 + (GROUPS["old"] - 10) / 20, "CONFLICT with the prior: the chance of an sd"),
        ([11.0, 11.0], "No conflict"),
    ],
)
def test_a_conflict_is_laid_at_the_right_door(values, verdict):
    assert verdict in " ".join(findings(exact_fit({"a": values}, MODEL)))


def test_a_vague_prior_conflicts_with_nothing_ordinary():
    vague = NormalInverseGamma(prior_mean=0, strength=1e-4, prior_noise_sd=1, noise_strength=0.002)
    groups = {str(arm): 50 + 4 * GROUPS["old"] + arm for arm in range(20)}
    text = " ".join(findings(exact_fit(groups, vague)))
    assert "No conflict" in text
    assert "hardly matters" in text


def drawn_from_the_prior(size):
    rng = np.random.default_rng(1)
    sigma = 2 * np.sqrt(5 / rng.chisquare(5, size))
    x = rng.normal(rng.normal(10, sigma / 2**0.5), sigma, (6, size))
    return Sample(np.full(size, 6.0), x.mean(axis=0), 6 * x.var(axis=0))


def test_the_checks_probabilities_are_uniform_under_the_prior():
    data = drawn_from_the_prior(4000)
    assert stats.kstest(surprise_of_sd(MODEL, data), "uniform").pvalue > 1e-4
    assert stats.kstest(predicted_mean(MODEL, data).cdf(data.statistic), "uniform").pvalue > 1e-4


@pytest.mark.parametrize(
    ("shift", "factor", "direction"), [(0, 1, None), (1, 1, "higher"), (0, 3, "noisier")]
)
def test_many_groups_together_reveal_what_none_does_alone(shift, factor, direction):
    n, mean, scatter = drawn_from_the_prior(100)
    data = Sample(n, 10 + factor**0.5 * (mean - 10) + shift, factor * scatter)
    together = check_unknown_sd_prior(MODEL, data, list(map(str, range(100))))["together"]
    assert (together["direction"] if together["conflict"] else None) == direction


def test_the_probability_for_all_groups_is_uniform_under_the_prior():
    sets = np.reshape(drawn_from_the_prior(1200), (3, 200, 6)).swapaxes(0, 1)
    checks = [check_unknown_sd_prior(MODEL, Sample(*data), list("abcdef")) for data in sets]
    chances = [check["together"]["p"] for check in checks]
    assert stats.kstest(chances, "uniform").pvalue > 1e-3
    assert max(chances) < 1


def test_groups_with_one_mean_are_not_said_to_span_a_range():
    result = exact_fit({"a": [1, 3], "b": [0, 4], "c": [1, 2, 3]}, flat_prior=True)
    assert findings(result)[0].startswith("All 3 groups have the same posterior mean. For a it is")
