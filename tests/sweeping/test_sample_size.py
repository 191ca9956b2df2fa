"""The size that a PyMC model needs, and the search for it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from conjugacy import BetaBernoulli, NormalNormal, sample_size
from conjugacy.cli.main import run
from conjugacy.sweeping.size_search import Try, search
from sweeping.plain_models import NOISE_SD, means

R = 1000
PLAN = {"theta": {"effect": 1}, "null": {"effect[Oslo]": 0}}


def simulated(true_power, seed):
    rng = np.random.default_rng(seed)
    return lambda n: Try(n, rng.binomial(R, true_power(n)) / R, np.nan)


@given(st.floats(0.02, 1.5), st.sampled_from([0.5, 0.8, 0.9]), st.integers(0, 10**6))
def test_the_search_ends_near_the_smallest_size(effect, goal, seed):
    def power(n):
        return stats.nct.sf(stats.t.isf(0.025, n), n, effect * n**0.5) if n else 0

    (n, _, _), _ = search(simulated(power, seed), 20, goal, R, no_data=0.025)
    error = (goal * (1 - goal) / R) ** 0.5
    assert power(n) > goal - 4 * error
    assert power(n - 1) < goal + 6 * error


def test_the_search_takes_few_tries():
    def power(n):
        return stats.norm.cdf(0.3 * n**0.5 - 1.96)

    searches = [search(simulated(power, seed), 20, 0.8, R, 0.025) for seed in range(50)]
    assert np.mean([len(tries) for _, tries in searches]) < 4


def test_a_power_that_levels_off_ends_the_search():
    power = simulated(lambda n: 0.4 * n / (n + 10), seed=0)
    with pytest.raises(ValueError, match="no n that was tried gives a power of"):
        search(power, 20, 0.8, R, no_data=0.025)


@pytest.mark.parametrize(
    ("model", "keywords", "message"),
    [
        (means(), {}, "a function that takes n"),
        (means, {"null": 0}, "a dict of one quantity"),
        (means, {"theta": [{"effect": 1}]}, "one dict of the true values"),
        (means, {"null": {"effect": 2}}, "on the alternative's side"),
        (means, {"grid": {"scale": [1, 2]}}, "give 'scale' one value"),
        (means, {"effect": 1}, "only for the built-in families"),
        (BetaBernoulli(alpha=1, beta=1), {"n": 5}, "only with a function"),
    ],
)
def test_a_bad_plan_is_refused_before_any_fit(model, keywords, message):
    with pytest.raises(ValueError, match=message):
        sample_size(model, **PLAN | keywords)


@pytest.mark.slow
def test_a_simulated_size_has_the_power_that_it_states(capsys):
    size = sample_size(means, **PLAN, seed=1)
    family = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=NOISE_SD)
    assert abs(size.power - family.power(n=size.n, theta=1, null=0).item()) < 4 * size.power_mcse
    assert 0.8 <= size.power < 0.8 + 3 * size.power_mcse
    flags = ["--theta", "effect=1", "--null", "effect[Oslo]=0"]
    assert run(["size", "sweeping.plain_models:means", *flags]) == 0
    assert f"n = {size.n} gives a power of {size.power:.1%}" in capsys.readouterr().out
