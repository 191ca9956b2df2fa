"""An exposure is a real number. Trials and Normal observations come in whole numbers."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

from conjugacy import (
    BetaBernoulli,
    GammaPoisson,
    NormalNormal,
    TwoArm,
    sample_posterior,
    summary_table,
    sweep,
)
from conjugacy.cli.main import run

MODEL = GammaPoisson(shape=2, rate=1)
EVENTS = np.arange(200)


def posteriors(n):
    return stats.gamma(2 + EVENTS, scale=1 / (1 + n))


def test_the_posterior_and_the_shrinkage():
    assert MODEL.posterior(n=37.5, events=20).mean() == pytest.approx(22 / 38.5)
    assert MODEL.estimate("mle", n=[0.5, 2], events=3) == pytest.approx([6, 1.5])
    assert MODEL.shrinkage(0.25) == pytest.approx(0.8)


def test_the_predictive_is_negative_binomial():
    future = MODEL.predictive(n=37.5, events=20, size=0.4)
    exact = stats.nbinom(22, 38.5 / 38.9)
    assert future.pmf([0, 1, 2]) == pytest.approx(exact.pmf([0, 1, 2]))
    assert (future.cdf(1), future.var()) == pytest.approx((exact.cdf(1), exact.var()))


@pytest.mark.parametrize(("n", "theta"), [(37.5, 0.6), (0.3, 9.0), (0.002, 3.0)])
def test_measures_are_sums_over_the_counts(n, theta):
    chances = stats.poisson(n * theta).pmf(EVENTS)
    lower, upper = posteriors(n).interval(0.95)
    covers = (lower <= theta) & (theta <= upper)
    assert MODEL.coverage(n=n, theta=theta) == pytest.approx(chances @ covers)
    assert MODEL.width(n=n, theta=theta) == pytest.approx(chances @ (upper - lower))
    assert MODEL.power(n=n, theta=theta, null=0.4) == pytest.approx(chances @ (lower > 0.4))
    risk = MODEL.risk("posterior_median", n=[n], theta=theta)
    assert risk.mse.sel(n=n) == pytest.approx(chances @ (posteriors(n).median() - theta) ** 2)


def test_two_arms_are_a_sum_over_pairs_of_counts():
    """With equal priors, the treatment's share of the two scaled rates is Beta."""
    control, treatment = np.ogrid[:60, :60]
    prob_above = stats.beta(2 + treatment, 2 + control).sf(3.5 / (3.5 + 1.75))
    chances = stats.poisson(0.75 * 2).pmf(control) * stats.poisson(2.5 * 7).pmf(treatment)
    design = TwoArm(control=MODEL, treatment=MODEL)
    power = design.power(n_control=0.75, n_treatment=2.5, theta=2, effect=5)
    assert power == pytest.approx(np.sum(chances * (prob_above > 0.975)), abs=1e-7)
    seen = design.posterior(control={"n": 0.75, "events": 1}, treatment={"n": 2.5, "events": 9})
    assert seen.sf(0) == pytest.approx(prob_above[1, 9])


@pytest.mark.parametrize("unit", [1e-6, 0.37])
def test_the_unit_of_exposure_changes_no_answer(unit):
    def figures(unit):
        model = GammaPoisson(shape=2, rate=unit)
        truth = GammaPoisson(shape=5, rate=2 * unit)
        n = 8 * unit
        [(_, wins_up_to)] = model.beats_mle("posterior_median", n=n)
        trial = {"n_control": n, "n_treatment": n, "theta": 1 / unit, "effect": 1 / unit}
        return [
            wins_up_to * unit,
            model.risk("posterior_median", n=n, truth=truth).mse * unit**2,
            model.coverage(n=n, theta=4 / unit, interval="hdi"),
            TwoArm(control=model, treatment=truth).coverage(**trial),
        ]

    np.testing.assert_allclose(figures(unit), figures(1), rtol=1e-6)


def test_mcmc_sees_the_same_exposure():
    with MODEL.to_pymc(n=0.5, events=3) as model:
        assert pm.draw(model["n"]) == 0.5
    fit = sample_posterior(MODEL, n=0.5, events=3, seed=0)["fits"]
    assert abs(fit["mean"] - 5 / 1.5) < 4 * fit["mcse_mean"]


def test_a_sweep_takes_exposures_and_keeps_the_streams_of_whole_ones():
    def bias(n):
        table = summary_table(sweep(MODEL, n=n, theta=3, replications=500, exact_only=True))
        wanted = "protocol == 'fixed' and estimator == 'posterior_mean' and measure == 'bias'"
        return table.query(wanted).set_index(["method", "n"])

    mixed = bias([0.5, 4])
    values = mixed["value"]
    assert values["exact", 0.5] == pytest.approx((2 - 3) / 1.5)
    assert abs(values["simulated", 0.5] + 1 / 1.5) < 4 * mixed["mcse"]["simulated", 0.5]
    assert values["simulated", 4] == bias([4])["value"]["simulated", 4]


def test_the_command_line(tmp_path):
    draws = tmp_path / "draws.csv"
    np.savetxt(draws, stats.gamma(22, scale=1 / 1.5).rvs((1000, 4), random_state=0), delimiter=",")
    flags = "--model gamma-poisson --shape 2 --rate 1 --n 0.5 --events 20".split()
    assert run(["check", str(draws), *flags]) == 0


@pytest.mark.parametrize(
    "model", [BetaBernoulli(alpha=1, beta=1), NormalNormal(prior_mean=0, prior_sd=1, noise_sd=1)]
)
def test_other_sizes_stay_whole(model):
    calls = [
        lambda: model.posterior(n=2.5, **{model.likelihood.statistic_name: 1}),
        lambda: model.predictive(n=0, size=2.5),
        lambda: model.coverage(n=2.5),
        lambda: sweep({"counts": MODEL, "other": model}, n=2.5),
        lambda: TwoArm(control=model, treatment=model).power(
            n_control=2.5, n_treatment=2, theta=0.5, effect=0
        ),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="must be a whole number"):
            call()


def test_an_exposure_is_not_negative_and_events_stay_whole():
    with pytest.raises(ValueError, match="n must be an exposure of at least"):
        MODEL.posterior(n=-0.5, events=0)
    with pytest.raises(ValueError, match="events must be a whole number"):
        MODEL.posterior(n=0.5, events=0.5)
