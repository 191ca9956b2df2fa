"""Small versions of real algorithms. Each is right by default, and a keyword breaks it.

All chains advance together. Points `u` have shape (chain, dim), or (chain, walker, dim).
"""

import numpy as np
from scipy import special

from conjugacy_models.targets.eight_schools import ESTIMATES, STANDARD_ERRORS


def run_chains(target, step, u, warm_up, draws):
    kept = np.empty((len(u), draws, target.dim))
    for iteration in range(-warm_up, draws):
        u = step(u)
        if iteration >= 0:
            kept[:, iteration] = u
    return target.constrain(kept)


def accept(rng, log_ratio, new, old):
    return np.where((-rng.standard_exponential(log_ratio.shape) < log_ratio)[..., None], new, old)


def exact_starts(target, rng, *shape):
    """In place of a long warm-up."""
    return target.unconstrain(target.from_normal(rng.standard_normal((*shape, target.dim))))


def scale_of(target):
    """In place of tuning: each coordinate's sd, roughly."""
    return np.array([np.ptp(own.from_normal(np.array([-1.0, 1.0]))) / 2 for own in target.margins])


def metropolis(log_density=None, propose=None, width=2.4, warm_up=50, start=exact_starts):
    def sampler(target, *, chains, draws, seed):
        rng = np.random.default_rng(seed)
        scale = width * scale_of(target)

        def logp(u):
            return log_density(target, u) if log_density else target.logp(u)

        def step(u):
            new = propose(target, u, rng) if propose else u + scale * rng.standard_normal(u.shape)
            height, new_height = logp(np.array([u, new]))
            with np.errstate(invalid="ignore"):  # a faulty density may be zero at both
                return accept(rng, new_height - height, new, u)

        return run_chains(target, step, start(target, rng, chains), warm_up, draws)

    return sampler


def adaptive(langevin=False, hastings=1.0, warm_up=2000):
    """Random-walk Metropolis or MALA, whose one step size is tuned in warm-up from a cold start."""
    wanted_rate = 0.574 if langevin else 0.3

    def sampler(target, *, chains, draws, seed):
        rng = np.random.default_rng(seed)
        u = rng.uniform(-2, 2, (chains, target.dim))
        size = np.ones((chains, 1))
        height = target.logp(u)
        slope = target.grad(u)
        kept = np.empty((chains, draws, target.dim))
        for iteration in range(-warm_up, draws):
            noise = rng.standard_normal(u.shape)
            new = u + size * noise
            with np.errstate(all="ignore"):
                if langevin:
                    new += size**2 / 2 * slope
                new_height = target.logp(new)
                log_ratio = new_height - height
                if langevin:
                    new_slope = target.grad(new)
                    back = noise + size / 2 * (slope + new_slope)
                    log_ratio += hastings * (np.vecdot(noise, noise) - np.vecdot(back, back)) / 2
            moves = -rng.standard_exponential(chains) < log_ratio
            np.copyto(u, new, where=moves[:, None])
            np.copyto(height, new_height, where=moves)
            if langevin:
                np.copyto(slope, new_slope, where=moves[:, None])
            if iteration < 0:
                size *= np.exp((moves[:, None] - wanted_rate) / (warm_up + iteration + 1) ** 0.5)
            else:
                kept[:, iteration] = u
        return target.constrain(kept)

    return sampler


def leapfrog(target, u, momentum, size, inverse_mass=1):
    momentum = momentum + size / 2 * target.grad(u)
    u = u + size * inverse_mass * momentum
    return u, momentum + size / 2 * target.grad(u)


def hmc(kinetic_factor=0.5):
    def sampler(target, *, chains, draws, seed):
        rng = np.random.default_rng(seed)
        size = 0.4 * scale_of(target)

        def energy(u, momentum):
            return kinetic_factor * np.vecdot(momentum, momentum) - target.logp(u)

        def step(u):
            momentum = rng.standard_normal(u.shape)
            new, last = u, momentum
            for _ in range(3):
                new, last = leapfrog(target, new, last, size, 2 * kinetic_factor)
            return accept(rng, energy(u, momentum) - energy(new, last), new, u)

        return run_chains(target, step, exact_starts(target, rng, chains), 50, draws)

    return sampler


def nuts(checks_subtrees=True, depth=4, size=0.35):
    """The multinomial No-U-Turn sampler.

    Doubling in random directions puts the start at a uniform place among 2**depth points, so the
    whole orbit is integrated first, and the tree is then read from it.
    """
    length = 2**depth

    def orbit(target, u, rng):
        momentum = rng.standard_normal(u.shape)
        both_ways = np.array([-size, size])[:, None, None]
        points = np.empty((2 * length - 1, 2, *u.shape))
        points[length - 1] = u, momentum
        for distance in range(1, length):
            u, momentum = leapfrog(target, u, momentum, both_ways)
            points[length - 1 - distance] = u[0], momentum[0]
            points[length - 1 + distance] = u[1], momentum[1]
        chains = np.arange(points.shape[2])
        start = rng.integers(length, size=chains.size)
        window = length - 1 - start + np.arange(length)[:, None]
        return points[window, 0, chains], points[window, 1, chains], start

    def step(target, u, rng):
        points, momenta, start = orbit(target, u, rng)
        chains = np.arange(len(u))
        level = np.zeros(len(u), dtype=int)
        stopped = np.zeros((length, len(u)), dtype=bool)  # for each subtree of the current level
        for doubling in range(depth):
            grows = (level == doubling) & ~stopped[start >> doubling, chains]
            if checks_subtrees:
                grows &= ~stopped[(start >> doubling) ^ 1, chains]
            level += grows
            width = 2 << doubling
            first, last = slice(0, None, width), slice(width - 1, None, width)
            span = points[last] - points[first]
            turned = (np.vecdot(span, momenta[first]) < 0) | (np.vecdot(span, momenta[last]) < 0)
            stopped = turned | stopped[::2] | stopped[1::2] if checks_subtrees else turned
        in_tree = np.arange(length)[:, None] >> level == start >> level
        log_weights = target.logp(points) - np.vecdot(momenta, momenta) / 2
        noisy = np.where(in_tree, log_weights + rng.gumbel(size=in_tree.shape), -np.inf)
        return points[noisy.argmax(axis=0), chains]

    def sampler(target, *, chains, draws, seed):
        rng = np.random.default_rng(seed)
        starts = exact_starts(target, rng, chains)
        return run_chains(target, lambda u: step(target, u, rng), starts, 20, draws)

    return sampler


def slice_sampler(left_share=1.0):
    """Its window should be placed at random, and can be made to lean to one side."""

    def sampler(target, *, chains, draws, seed):
        rng = np.random.default_rng(seed)
        width = 4 * scale_of(target)

        def step(u):
            level = target.logp(u) - rng.standard_exponential(chains)
            low = u - width * left_share * rng.random(u.shape)
            high = low + width
            searching = np.ones(u.shape, dtype=bool)
            while searching.any():
                new = rng.uniform(low, high)
                inside = searching & (target.logp(new) > level)[:, None]
                low = np.where(new < u, new, low)
                high = np.where(new < u, high, new)
                u = np.where(inside, new, u)
                searching &= ~inside
            return u

        return run_chains(target, step, exact_starts(target, rng, chains), 50, draws)

    return sampler


def gibbs(simultaneous=False):
    """For Normal targets. Updating all coordinates from the old point loses their correlation."""

    def sampler(target, *, chains, draws, seed):
        rng = np.random.default_rng(seed)
        precision = np.diag(target.grad(np.zeros(target.dim)) - target.grad(np.eye(target.dim)))

        def step(old):
            u = old.copy()
            for i, own in enumerate(precision):
                slope = target.grad(old if simultaneous else u)[:, i]
                u[:, i] += slope / own + rng.standard_normal(chains) / np.sqrt(own)
            return u

        return run_chains(target, step, exact_starts(target, rng, chains), 50, draws)

    return sampler


def eight_schools_gibbs(target, *, chains, draws, seed):
    """The half-Cauchy prior is a mixture of inverse gammas, which makes every step exact."""
    rng = np.random.default_rng(seed)

    def step(u):
        log_tau, mu, effects = np.split(u, [1, 2], axis=1)
        mixing = rng.standard_exponential(mu.shape) / (1 / 25 + np.exp(-2 * log_tau))
        squares = np.sum((effects - mu) ** 2, axis=1, keepdims=True)
        variance = (mixing + squares / 2) / rng.standard_gamma(4.5, mu.shape)
        precision = 8 / variance + 1 / 25
        mu = rng.normal(effects.sum(axis=1, keepdims=True) / variance / precision, precision**-0.5)
        precision = 1 / variance + STANDARD_ERRORS**-2
        centre = (mu / variance + ESTIMATES / STANDARD_ERRORS**2) / precision
        return np.hstack([np.log(variance) / 2, mu, rng.normal(centre, precision**-0.5)])

    return run_chains(target, step, exact_starts(target, rng, chains), 50, draws)


def elementwise_metropolis(stale=False):
    """A stale one compares each move with the point at which the sweep began."""

    def sampler(target, *, chains, draws, seed):
        rng = np.random.default_rng(seed)
        jumps = np.diag(1.7 * scale_of(target))

        def step(old):
            u = old
            for jump in jumps:
                new = u + jump * rng.standard_normal((chains, 1))
                u = accept(rng, target.logp(new) - target.logp(old if stale else u), new, u)
            return u

        return run_chains(target, step, exact_starts(target, rng, chains), 50, draws)

    return sampler


def ensemble(move, walkers=40, thin=4, warm_up=60):
    """Each chain is a whole ensemble, whose halves move in turn."""

    def sampler(target, *, chains, draws, seed):
        rng = np.random.default_rng(seed)
        halves = exact_starts(target, rng, 2, chains, walkers // 2)
        kept = []
        for iteration in range(-warm_up, -(-draws // walkers) * thin):
            for own in (0, 1):
                u = halves[own]
                new, log_factor = move(u, halves[1 - own], rng)
                halves[own] = accept(rng, log_factor + target.logp(new) - target.logp(u), new, u)
            if iteration >= 0 and iteration % thin == 0:
                kept.append(np.concatenate(halves, axis=1))
        return target.constrain(np.concatenate(kept, axis=1)[:, :draws])

    return sampler


def stretch(extra_power=0):
    def move(u, others, rng):
        partner = others[:, rng.integers(u.shape[1], size=u.shape[1])]
        factor = (1 + rng.random(u.shape[:2])) ** 2 / 2
        power = u.shape[-1] - 1 + extra_power
        return partner + factor[..., None] * (u - partner), power * np.log(factor)

    return move


def snooker(power_share=1.0):
    def move(u, others, rng):
        order = rng.permutation(u.shape[1])
        anchor, first, second = (others[:, np.roll(order, shift)] for shift in range(3))
        distance = np.linalg.norm(u - anchor, axis=-1)
        direction = (u - anchor) / distance[..., None]
        jump = 1.7 * np.vecdot(first - second, direction)
        power = power_share * (u.shape[-1] - 1)
        return u + jump[..., None] * direction, power * np.log(np.abs(1 + jump / distance))

    return move


def bounded_walk(redraws=False):
    """A walk on a probability itself. A proposal out of range should be rejected."""

    def sampler(target, *, chains, draws, seed):
        rng = np.random.default_rng(seed)

        def logp(u):
            return target.logp(u) - target.domain.log_jacobian(u)[:, 0]

        def step(u):
            theta = special.expit(u)
            new = theta + 0.15 * rng.standard_normal(u.shape)
            while (outside := (new <= 0) | (new >= 1)).any():
                instead = theta + 0.15 * rng.standard_normal(u.shape) if redraws else theta
                new = np.where(outside, instead, new)
            new = special.logit(new)
            return accept(rng, logp(new) - logp(u), new, u)

        return run_chains(target, step, exact_starts(target, rng, chains), 50, draws)

    return sampler
