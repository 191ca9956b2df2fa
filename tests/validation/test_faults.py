"""Each kind of fault that has been reported in real samplers must fail, and say why."""

import re

import numpy as np
import pytest
from scipy import special

import real_samplers as real
import toy_samplers
from conjugacy import BetaBernoulli, make_target, validate
from real_samplers import ensemble, metropolis
from toy_samplers import altered, exact

SIDE_BY_SIDE = {"chains": 64, "draws": 250}
"""A loop in Python costs the same for any number of chains."""


def log_prior(target, u):
    return target.source.prior.log_density(u[..., 0])


def log_jacobian(target, u):
    return target.domain.log_jacobian(u[..., 0])


def without_one_observation(target, u):
    n, mean = target.data
    return make_target(target.source, n=n - 1, mean=mean).logp(u)


def from_the_prior(target, u, rng):
    return target.source.prior.from_normal(rng.standard_normal(u.shape))


def single_precision(target, u):
    theta = special.expit(u[..., 0]).astype(np.float32)
    n, k = np.float32(target.data)
    return ((k + 1) * np.log(theta) + (n - k + 1) * np.log1p(-theta)).astype(float)


def broken_near_one(target, u):
    return np.where(special.expit(u[..., 0]) > 1 - 1e-4, -np.inf, target.logp(u))


def cold_starts(target, rng, chains):
    return rng.uniform(-2, 2, (chains, target.dim))


def one_seed_for_all_chains(target, *, chains, draws, seed):
    return np.concatenate([metropolis()(target, chains=1, draws=draws, seed=seed)] * chains)


def with_its_warm_up(target, *, chains, draws, seed):
    return metropolis(warm_up=0)(target, chains=chains, draws=50 + draws, seed=seed)


NO_JACOBIAN = metropolis(lambda target, u: target.logp(u) - log_jacobian(target, u))
SYMMETRIC = make_target(BetaBernoulli(alpha=2, beta=2), [0, 1] * 3)
IN_ALGORITHMS = {
    "proposal density left out": (
        metropolis(propose=from_the_prior),
        "beta-skewed",
        "mean .* high",
    ),
    "Jacobian dropped": (NO_JACOBIAN, "beta-skewed", "mean .* too low"),
    "Jacobian dropped, symmetric": (NO_JACOBIAN, SYMMETRIC, "sd .* too large"),
    "Jacobian twice": (
        metropolis(lambda target, u: target.logp(u) + log_jacobian(target, u)),
        "beta-skewed",
        "mean .* too high",
    ),
    "wrong kinetic energy": (
        real.hmc(kinetic_factor=0.25),
        "normal-small-n",
        "sd (2[789]|3[01]).* too small",  # a halved variance is an sd 29% too small
    ),
    "prior ignored": (
        metropolis(lambda target, u: target.logp(u) - log_prior(target, u)),
        "normal-conflict",
        "mean .* too high",
    ),
    "likelihood ignored": (metropolis(log_prior), "normal-small-n", "mean .* too low"),
    "one observation dropped": (
        metropolis(without_one_observation),
        "normal-small-n",
        "sd .* too large",
    ),
    "lopsided slice": (real.slice_sampler(left_share=0.9), "normal-wide", "mean .* too high"),
    "wrong U-turn test": (real.nuts(checks_subtrees=False), "correlated-2d", "sd .* too large"),
    "correlation lost": (
        real.gibbs(simultaneous=True),
        "correlated-2d",
        r"^fail: correlation of θ\[0\] and θ\[1\] .* too low",
    ),
    "one seed for all chains": (one_seed_for_all_chains, "normal-wide", "identical"),
    "warm-up added to the draws": (with_its_warm_up, "normal-wide", r"shape \(64, 300, 1\)"),
    "warm-up in place of draws": (
        metropolis(warm_up=0, start=cold_starts),
        "normal-conflict",
        "warm-up",
    ),
    "single precision": (metropolis(single_precision), "beta-huge-n", "on beta-huge-n"),
    "density breaks near a boundary": (
        metropolis(broken_near_one),
        ["beta-near-0", "beta-near-1"],
        "^[^\n]* on beta-near-1$",
    ),
    "element-wise update from a stale point": (
        real.elementwise_metropolis(stale=True),
        "correlated-10d",
        "sd .* too large",
    ),
    "wrong snooker move": (
        ensemble(real.snooker(power_share=0.5)),
        "correlated-10d",
        "sd .* too small",
    ),
    "wrong exponent in the stretch move": (
        ensemble(real.stretch(extra_power=1)),
        "correlated-2d",
        "sd .* too large",
    ),
    "proposals redrawn at a bound": (
        real.bounded_walk(redraws=True),
        "beta-skewed",
        "mean .* high",
    ),
}
WITHOUT_THEIR_FAULTS = {
    "Metropolis": (metropolis(), ["beta-skewed", "beta-near-1", "beta-huge-n", "normal-conflict"]),
    "HMC": (real.hmc(), "normal-small-n"),
    "NUTS": (real.nuts(), "correlated-2d"),
    "slice": (real.slice_sampler(), "normal-wide"),
    "Gibbs": (real.gibbs(), "correlated-2d"),
    "Gibbs in a funnel": (real.eight_schools_gibbs, "eight-schools-centred"),
    "element-wise": (real.elementwise_metropolis(), "correlated-10d"),
    "snooker": (ensemble(real.snooker()), "correlated-10d"),
    "stretch": (ensemble(real.stretch()), "correlated-2d"),
    "bounded walk": (real.bounded_walk(), "beta-skewed"),
}


@pytest.mark.parametrize("name", IN_ALGORITHMS)
def test_a_fault_in_a_real_algorithm_fails(name):
    sampler, targets, words = IN_ALGORITHMS[name]
    result = validate(sampler, targets=targets, **SIDE_BY_SIDE)
    assert result.verdict == "fail"
    assert re.search(words, result.message), result.message


@pytest.mark.parametrize("name", WITHOUT_THEIR_FAULTS)
def test_the_same_algorithms_pass_without_their_faults(name):
    sampler, targets = WITHOUT_THEIR_FAULTS[name]
    assert validate(sampler, targets=targets, **SIDE_BY_SIDE).verdict == "pass"


@pytest.mark.slow
def test_a_hastings_term_that_is_slightly_off_is_shown_by_its_evidence():
    targets = ["correlated-2d", "normal-unknown-sd", "regression-correlated"]
    sampler = real.adaptive(langevin=True, hastings=0.95, warm_up=500)
    message = validate(sampler, targets=targets, chains=64).message
    stated = re.findall(r"sd ([\d.]+)% ± ([\d.]+)% too small", message)
    assert stated, message
    assert all(float(size) > 4 * float(se) for size, se in stated)


def with_chain(change):
    def alter(theta, target):
        theta[3] = change(theta, target)
        return theta

    return altered(alter)


def with_value(value):
    return altered(lambda theta, _: np.where(np.arange(theta.shape[1])[:, None] == 7, value, theta))


IN_DRAWS = {
    "two chains share a seed": (
        with_chain(lambda theta, _: theta[9]),
        "normal-wide",
        "chains 3 and 9 are identical",
    ),
    "quasi-random chains share a seed": (
        lambda target, **run: toy_samplers.sobol(target, **run)[[0] * 16],
        "normal-wide",
        "identical",
    ),
    "stuck chain": (with_chain(lambda theta, _: theta[3, 0]), "correlated-2d", "chain 3 is stuck"),
    "no chain moves": (altered(lambda theta, _: 0 * theta + theta[:, :1]), "normal-wide", "stuck"),
    "one stray chain": (
        with_chain(lambda theta, target: theta[3] + 0.3 * target.exact.std()),
        "normal-wide",
        "chain 3 is 0.[23]",
    ),
    "NaN": (with_value(np.nan), "default", "NaN or infinite on normal-small-n"),
    "outside the support": (with_value(1.5), "beta-skewed", "outside the support"),
    "a negative variance": (with_value(-1.0), "normal-unknown-sd", "outside the support"),
    "on the boundary": (with_value(0.0), "beta-conflict", "into a tail"),
    "a variance of zero": (with_value(0.0), "normal-unknown-sd", "into a tail"),
    "no last axis": (altered(lambda theta, _: theta[..., 0]), "normal-wide", r"shape \(16, 2000\)"),
}


@pytest.mark.parametrize("name", IN_DRAWS)
def test_a_fault_in_the_draws_fails(name):
    sampler, targets, words = IN_DRAWS[name]
    result = validate(sampler, targets=targets)
    assert result.verdict == "fail"
    assert re.search(words, result.message), result.message


@pytest.mark.parametrize("name", toy_samplers.PLANTED)
def test_a_small_planted_fault_fails(name):
    assert validate(toy_samplers.PLANTED[name]).verdict == "fail"


def with_random_signs(z, rng):
    z[..., 7] = z[..., 3] * rng.choice([-1, 1], z.shape[:2])


def on_a_checkerboard(z, rng):
    squares = np.floor(4 * special.ndtr(z)).sum(axis=-1)
    z[..., 1] *= np.where(squares % 2, -1, 1)


def with_tied_signs(z, rng):
    z[..., 8] = np.abs(z[..., 8]) * np.sign(z[..., 1] * z[..., 4])


def with_a_shared_spread(z, rng):
    degrees = 30
    spread = np.sqrt(rng.chisquare(degrees, (*z.shape[:2], 1)) / degrees)
    z[:] = special.ndtri(special.stdtr(degrees, z / spread))


@pytest.mark.parametrize(
    ("entangle", "target", "words"),
    [
        (with_random_signs, "correlated-10d", r"θ\[3\] and θ\[7\]"),
        (on_a_checkerboard, "normal-unknown-sd", ""),
        (with_tied_signs, "correlated-10d", r"θ\[1\], θ\[4\] and θ\[8\]"),
        (with_a_shared_spread, "regression-50d", "extreme together"),
    ],
)
def test_normal_scores_that_are_not_independent_fail(entangle, target, words):
    def sampler(target, *, chains, draws, seed):
        rng = np.random.default_rng(seed)
        z = rng.standard_normal((chains, draws, target.dim))
        entangle(z, rng)
        return target.from_normal(z)

    result = validate(sampler, targets=target, draws=500)
    assert result.verdict == "fail"
    assert re.search(words, result.message), result.message


@pytest.mark.parametrize("target", ["normal-unknown-sd", "eight-schools-centred"])
def test_a_funnel_with_the_right_margins_and_correlations_fails(target):
    def gaussian_copula(target, *, chains, draws, seed):
        z = np.random.default_rng(seed).standard_normal((chains, draws, target.dim))
        return toy_samplers.from_margins(target, z @ np.linalg.cholesky(target.correlation).T)

    assert validate(gaussian_copula, targets=target).message.startswith("fail: joint shape wrong")


def test_a_shift_is_not_also_called_a_wrong_sd_or_correlation():
    message = validate(toy_samplers.shifted(0.6), targets="correlated-2d").message
    assert re.fullmatch(r"fail: mean [^;]*0\.[56]\d+ ± [^;]* too high on correlated-2d", message)


@pytest.mark.parametrize(
    ("sampler", "targets"),
    [
        (exact(), "default"),
        (exact(0.99), "normal-wide"),
        (metropolis(lambda target, u: 1.2 * target.logp(u)), "normal-wide"),
    ],
)
def test_an_ignored_seed_is_named(sampler, targets):
    def ignores_its_seed(target, *, chains, draws, seed):
        return sampler(target, chains=chains, draws=draws, seed=0)

    result = validate(ignores_its_seed, targets=targets)
    assert re.fullmatch("fail: the seed is ignored: [^\n;]*", result.message)
