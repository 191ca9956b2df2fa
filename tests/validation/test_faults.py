"""Each kind of fault that has been reported in real samplers must fail, and say why."""

import re

import numpy as np
import pytest
from scipy import special

import toy_samplers
from conjugacy import BetaBernoulli, make_target, validate
from conjugacy_models.likelihood import Data
from conjugacy_models.targets.base import ScalarTarget
from toy_samplers import altered, exact


def metropolis(log_density=None, propose=None, warm_up=300, start=0.0):
    """A random walk on the unconstrained scale, with hooks for faults."""

    def sampler(target, *, chains, draws, seed):
        rng, logp = np.random.default_rng(seed), log_density or (lambda t, u: t.logp(u))
        scale = 1.2 * (target.exact.from_normal(1.0) - target.exact.from_normal(-1.0))
        u = target.exact.from_normal(np.full((chains, target.dim), start))
        height, kept = logp(target, u), []
        for _ in range(warm_up + draws):
            new = propose(target, u, rng) if propose else u + scale * rng.standard_normal(u.shape)
            new_height = logp(target, new)
            move = np.log(rng.random(chains)) < new_height - height
            u, height = np.where(move[:, None], new, u), np.where(move, new_height, height)
            kept.append(u)
        return target.constrain(np.stack(kept[warm_up:], axis=1))

    return sampler


def hmc(kinetic_factor):
    def sampler(target, *, chains, draws, seed):
        rng, step = np.random.default_rng(seed), 0.3 * target.exact.std()
        u, kept = np.tile(target.exact.mean(), (chains, 1)), []
        for _ in range(100 + draws):
            momentum = start = rng.standard_normal(u.shape)
            new = u
            for _ in range(3):
                momentum = momentum + step / 2 * target.grad(new)
                new = new + step * momentum * 2 * kinetic_factor
                momentum = momentum + step / 2 * target.grad(new)
            gain = (
                target.logp(new)
                - target.logp(u)
                + kinetic_factor * np.sum(start**2 - momentum**2, -1)
            )
            u = np.where((np.log(rng.random(chains)) < gain)[:, None], new, u)
            kept.append(u)
        return np.stack(kept[100:], axis=1)

    return sampler


def slice_sampler(left_share):
    """Its window should be placed at random, and here can lean to one side."""

    def sampler(target, *, chains, draws, seed):
        rng, width = np.random.default_rng(seed), 4 * target.exact.std()
        u, kept = np.tile(target.exact.mean(), (chains, 1)), []
        for _ in range(100 + draws):
            level = target.logp(u) + np.log(rng.random(chains))
            low = u - width * left_share * rng.random(u.shape)
            high, searching, u = low + width, np.ones(u.shape, dtype=bool), u.copy()
            while searching.any():
                new = rng.uniform(low, high)
                inside = searching & (target.logp(new) > level)[:, None]
                low, high = np.where(new < u, new, low), np.where(new < u, high, new)
                u[inside], searching = new[inside], searching & ~inside
            kept.append(u)
        return np.stack(kept[100:], axis=1)

    return sampler


def wrong_model(change):
    def sampler(target, **run):
        if target.dim == 1:
            target = ScalarTarget(target.name, *change(target.source, target.data))
        return exact()(target, **run)

    return sampler


def one_fewer(model, data):
    return model, model.likelihood.from_total(
        data.n - 1, data.statistic * model.likelihood.total_per_statistic(data.n - 1)
    )


def from_the_prior(target, u, rng):
    return target.source.prior.from_normal(rng.standard_normal(u.shape))


def single_precision(target, u):
    theta, (n, k) = special.expit(u[:, 0]).astype(np.float32), np.float32(target.data)
    return ((k + 1) * np.log(theta) + (n - k + 1) * np.log1p(-theta)).astype(float)


def broken_near_one(target, u):
    return np.where(special.expit(u[:, 0]) > 1 - 1e-4, -np.inf, target.logp(u))


def with_chain(change):
    def alter(theta, target):
        theta[3] = change(theta, target)
        return theta

    return altered(alter)


def with_value(value):
    return altered(lambda theta, _: np.where(np.arange(theta.shape[1])[:, None] == 7, value, theta))


def transient(z):
    return z + 3 * np.exp(-np.arange(z.shape[1]) / 15)[:, None]


def raises(target, *, chains, draws, seed):
    raise RuntimeError("the mass matrix is singular")


NO_JACOBIAN = metropolis(lambda t, u: t.logp(u) - t.domain.log_jacobian(u).sum(-1))
FAULTS = {
    "proposal density left out": (metropolis(propose=from_the_prior), ["beta-skewed"], "mean"),
    "Jacobian dropped": (NO_JACOBIAN, ["beta-skewed"], "mean .* too low"),
    "Jacobian dropped, symmetric": (
        NO_JACOBIAN,
        [make_target(BetaBernoulli(alpha=2, beta=2), [0, 1] * 3)],
        "sd .* too large",
    ),
    "Jacobian twice": (
        metropolis(lambda t, u: t.logp(u) + t.domain.log_jacobian(u).sum(-1)),
        ["beta-skewed"],
        "mean .* too high",
    ),
    "wrong kinetic energy": (
        hmc(kinetic_factor=0.25),
        ["normal-small-n"],
        "sd (2[89]|30).* too small",
    ),
    "prior ignored": (
        wrong_model(lambda m, d: (m.with_strength(1e-3), d)),
        "default",
        "normal-conflict",
    ),
    "likelihood ignored": (
        wrong_model(lambda m, d: (m, Data(0 * d.n, 0 * d.n))),
        "default",
        "normal-small-n",
    ),
    "one observation dropped": (wrong_model(one_fewer), "default", "normal-small-n"),
    "lopsided slice": (slice_sampler(0.9), ["normal-wide"], "mean .* too high"),
    "wrong U-turn test": (
        exact(distort=lambda z: 0.95 * z, only="correlated-2d"),
        "default",
        r"sd [45]\.\d% ± 0\.\d% too small on correlated-2d",
    ),
    "correlation lost": (
        toy_samplers.recorrelated(lambda _: 0),
        "default",
        "correlation .* too low",
    ),
    "one seed for all chains": (
        altered(lambda theta, _: theta[[0] * len(theta)]),
        "default",
        "identical",
    ),
    "two chains share a seed": (
        with_chain(lambda theta, _: theta[9]),
        "default",
        "chains 3 and 9 are identical",
    ),
    "warm-up among the draws": (
        lambda t, chains, draws, seed: exact()(t, chains=chains, draws=draws + 500, seed=seed),
        "default",
        r"shape \(16, 2500",
    ),
    "transient at the start": (exact(distort=transient), ["normal-wide"], "warm-up"),
    "single precision": (metropolis(single_precision), ["beta-huge-n"], "beta-huge-n"),
    "density breaks near a boundary": (
        metropolis(broken_near_one),
        ["beta-near-0", "beta-near-1"],
        "on beta-near-1",
    ),
    "stuck chain": (with_chain(lambda theta, _: theta[3, 0]), "default", "chain 3 is stuck"),
    "one stray chain": (
        with_chain(lambda theta, t: theta[3] + 0.3 * t.exact.std()),
        ["normal-wide"],
        "chain 3 is 0.[23]",
    ),
    "rounded": (altered(toy_samplers.rounded), ["normal-wide"], "rounded to about 0.1 sd"),
    "NaN": (with_value(np.nan), "default", "NaN"),
    "outside the support": (with_value(1.5), ["beta-skewed"], "outside the support"),
    "on the boundary": (with_value(0.0), ["beta-conflict"], "into a tail"),
    "no last axis": (
        altered(lambda theta, _: theta[..., 0]),
        ["normal-wide"],
        r"shape \(16, 2000\)",
    ),
    "an exception": (raises, "default", "RuntimeError: the mass matrix is singular"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_real_kind_of_fault_fails(name):
    sampler, targets, words = FAULTS[name]
    result = validate(sampler, targets=targets)
    assert result.verdict == "fail"
    assert re.search(words, result.message), result.message


@pytest.mark.parametrize("name", toy_samplers.PLANTED)
def test_a_small_planted_fault_fails(name):
    assert validate(toy_samplers.PLANTED[name]).verdict == "fail"


@pytest.mark.parametrize(
    ("sampler", "targets"),
    [
        (metropolis(), ["beta-skewed", "beta-near-1", "beta-huge-n", "gamma-counts"]),
        (hmc(kinetic_factor=0.5), ["normal-small-n"]),
        (slice_sampler(1), ["normal-wide"]),
    ],
)
def test_the_same_samplers_pass_without_their_faults(sampler, targets):
    assert validate(sampler, targets=targets).verdict == "pass"
