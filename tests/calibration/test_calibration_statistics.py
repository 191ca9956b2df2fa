"""Ranks and verdicts on draws whose faults are known, with a standard Normal posterior."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

from conjugacy.calibration import uniformity
from conjugacy.calibration.ranks import Ranks, allowance, count_draws, rank
from conjugacy.calibration.verdict import judge
from conjugacy.sampling.diagnostics import summarise


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def ranks_of(truth, draws, ess, rng):
    ess = np.broadcast_to(ess, len(truth))
    return rank(count_draws(truth, draws), draws.shape[-1], ess, rng)


def exact_ranks(rng, replications, bias=0.0, width=1.0, quantities=1):
    """As among endless independent draws from Normal(bias, width)."""
    truth = rng.standard_normal((replications, quantities))
    fractions = stats.norm.cdf(truth, bias, width)
    draws = np.full(replications, 10**6)
    return Ranks(fractions, fractions, draws, np.zeros(truth.shape, dtype=bool))


def judged(ranks, unconverged=0, **more):
    replications, quantities = ranks.thinned.shape
    labels = ["tau", *(f"z[{index}]" for index in range(quantities - 1))]
    return judge(labels, ranks, np.arange(replications) >= unconverged, **more)


@given(draws=st.integers(1, 70), ess=st.floats(0, 200) | st.just(np.nan), seed=st.integers(0, 99))
def test_a_rank_lies_in_its_place_among_no_more_draws_than_the_ess(draws, ess, seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(4, size=(3, 2)).astype(float)
    values = rng.integers(4, size=(3, 2, draws)).astype(float)
    ranks = ranks_of(truth, values, ess, rng)
    place = ranks.as_sampled * (draws + 1)
    assert np.all(place >= np.sum(values < truth[..., None], axis=-1))
    assert np.all(place <= np.sum(values <= truth[..., None], axis=-1) + 1)
    assert np.all((ranks.thinned > 0) & (ranks.thinned < 1))
    assert np.all(ranks.independent_draws <= np.fmax(ess, 1))


@pytest.mark.parametrize("ess", [1, 30])
def test_ties_up_to_rounding_are_broken_at_random(rng, ess):
    truth = 0.1 + rng.poisson(0.5, size=(20_000, 1))
    draws = (0.1 + rng.poisson(0.5, size=(20_000, 1, 30))) * (1 + 1e-13)
    assert stats.kstest(ranks_of(truth, draws, ess, rng).thinned[:, 0], "uniform").pvalue > 0.001


def test_a_small_spread_about_a_large_value_is_no_tie(rng):
    truth = 1.7e9 + rng.standard_normal((5000, 1))
    draws = 1.7e9 + rng.standard_normal((5000, 1, 30))
    assert stats.kstest(ranks_of(truth, draws, 30, rng).thinned[:, 0], "uniform").pvalue > 0.001


@pytest.mark.parametrize(("correlation", "chains"), [(-0.9, 2), (0.9, 4), (0.99, 4), (0.999, 1)])
def test_right_but_autocorrelated_draws_stay_within_the_allowance(rng, correlation, chains):
    fits = 2000
    noise = rng.standard_normal((fits, chains, 250))
    noise[..., 1:] *= np.sqrt(1 - correlation**2)
    draws = signal.lfilter([1], [1, -correlation], noise)
    ess = summarise(draws, 0.95).ess
    ranks = ranks_of(rng.standard_normal((fits, 1)), draws.reshape(fits, 1, -1), ess, rng)
    assert judged(ranks, unconverged=fits).verdict == "inconclusive"
    if correlation >= 0.99:  # without thinning, these same draws would be failed
        unthinned = Ranks(ranks.as_sampled, ranks.as_sampled, np.full(fits, 250), ranks.all_tied)
        assert judged(unthinned).verdict == "fail"


@pytest.mark.parametrize("replications", [5, 100, 1000, 10**6])
@pytest.mark.parametrize("quantities", [1, 100])
def test_the_chances_of_all_false_alarms_add_up_to_at_most_one_in_a_thousand(
    replications, quantities
):
    tests = uniformity.Tests(replications, quantities, allowance=0)
    counts = stats.binom(replications, uniformity.EXPECTED)
    total = quantities * np.sum(counts.cdf(tests.fewest - 1) + counts.sf(tests.most))
    assert total <= 0.001
    if replications >= 1000:
        assert total > 0.0005


@pytest.mark.parametrize(("replications", "quantities"), [(100, 2), (1000, 100)])
def test_the_stated_smallest_errors_are_found_and_half_of_them_are_not(
    rng, replications, quantities
):
    tests = uniformity.Tests(replications, quantities, allowance(np.array([2000])))
    smallest = tests.detectable()

    def power(**error):
        trials = exact_ranks(rng, replications, quantities=400, **error).thinned
        return tests.failed(uniformity.count_ranks(trials)).any(axis=1).mean()

    def powers(part):
        return [
            power(bias=part * smallest.bias),
            power(width=1 - part * smallest.narrowing),
            power(width=1 + part * smallest.widening),
        ]

    assert min(powers(1)) > 0.9 - 3 * np.sqrt(0.9 * 0.1 / 400)
    assert max(powers(0.5)) < 0.5


@pytest.mark.parametrize(
    ("error", "words", "expected"),
    [
        ({"width": 0.8}, "intervals for tau are too narrow: 95% covers", 0.8831),
        ({"width": 1.3}, "intervals for tau are too wide: 95% covers", 0.9892),
        ({"bias": 0.3}, "estimates of tau are too high: the true value is below", 0.6179),
        ({"bias": -3}, "estimates of tau are too low: the true value is below", 0.0013),
    ],
)
def test_a_fault_is_named_and_measured(rng, error, words, expected):
    result = judged(exact_ranks(rng, 4000, **error))
    finding = result.message.splitlines()[1]
    assert result.verdict == "fail"
    assert finding.startswith(words)
    share, error = map(float, re.search(r"([\d.]+)% ± ([\d.]+)%", finding).groups())
    assert abs(share - 100 * expected) < 4 * error


def test_a_missing_tail_is_named(rng):
    ranks = exact_ranks(rng, 4000)
    ranks.thinned[:] = np.maximum(ranks.thinned - 0.03, 0) / 0.97
    assert "0.5% point for tau is too high" in judged(ranks).message


@pytest.mark.parametrize(
    ("replications", "unconverged", "bias", "verdict", "says"),
    [
        (100, 1, 0, "pass", "The smallest errors"),
        (100, 2, 0, "inconclusive", "2 of 100 fits did not converge"),
        (99, 0, 0, "inconclusive", "at least 100 replications"),
        (1, 0, 0, "inconclusive", "1 replication of"),
        (30, 30, 3, "fail", "runs that are too short"),
    ],
)
def test_the_verdict_follows_its_rule(rng, replications, unconverged, bias, verdict, says):
    result = judged(exact_ranks(rng, replications, bias), unconverged)
    assert result.verdict == verdict
    assert says in result.message


def test_true_values_from_a_failed_fit_prove_nothing(rng):
    result = judged(exact_ranks(rng, 1000, bias=3), truth_is_sound=False)
    assert result.verdict == "inconclusive"
    assert "The fit to the real data did not converge" in result.message


def test_a_constant_is_not_tested_and_cannot_pass_alone(rng):
    ranks = ranks_of(np.ones((200, 1)), np.ones((200, 1, 50)), 50, rng)
    result = judged(ranks)
    assert result.summary["verdict"].item() == "constant"
    assert result.verdict == "inconclusive"


@pytest.mark.parametrize("bias", [0, 1])
def test_fits_that_fail_on_the_priors_data_point_to_the_posterior(bias):
    ranks = exact_ranks(np.random.default_rng(0), 200, bias=bias)
    assert "protocol='posterior'" in judged(ranks, unconverged=20, from_prior=True).message
    assert "protocol='posterior'" not in judged(ranks, unconverged=20).message
    assert "protocol='posterior'" not in judged(ranks, from_prior=True).message
