"""Exact draws, and exact draws with planted faults, for the validator's tests and benchmark."""

import numpy as np
from scipy import signal, special, stats


def autoregressive(rho, shape, seed):
    """Standard normals with this lag-1 autocorrelation along the second axis."""
    noise = np.random.default_rng(seed).standard_normal(shape)
    noise[:, 1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], noise, axis=1)


def exact(rho=0.5, distort=None, only=None):
    """Exact draws, with their normal scores distorted on every target or on `only` one."""

    def sampler(target, *, chains, draws, seed):
        z = autoregressive(rho, (chains, draws, target.dim), seed)
        return target.from_normal(distort(z) if distort and only in (None, target.name) else z)

    return sampler


def altered(change, only=None):
    """Exact draws, then `change(theta, target)` on θ's own scale."""

    def sampler(target, **run):
        theta = exact()(target, **run)
        return change(theta, target) if only in (None, target.name) else theta

    return sampler


def on_margins(target, theta, change):
    """θ with `change` applied to each coordinate's own normal scores."""
    u = target.unconstrain(theta)
    for index, margin in enumerate(target.margins):
        u[..., index] = margin.from_normal(change(margin.to_normal(u[..., index])))
    return target.constrain(u)


def from_margins(target, z):
    """θ whose coordinates have these normal scores, however they depend on each other."""
    u = [margin.from_normal(z[..., index]) for index, margin in enumerate(target.margins)]
    return target.constrain(np.stack(u, axis=-1))


def shifted(sds, only=None):
    def sampler(target, **run):
        if target.dim == 1:
            return exact(distort=lambda z: z + sds, only=only)(target, **run)
        # A shift of the independent scores would be more than this many sd.
        shift = altered(lambda theta, _: on_margins(target, theta, lambda z: z + sds), only)
        return shift(target, **run)

    return sampler


def antithetic(layout="pairs"):
    """Exact draws, each with its mirror image: next to it, later on, or in another chain."""

    def sampler(target, *, chains, draws, seed):
        z = np.random.default_rng(seed).standard_normal((chains, draws, target.dim))
        if layout == "pairs":
            z[:, 1::2] = -z[:, ::2]
        elif layout == "halves":
            z[:, draws // 2 :] = -z[:, : draws // 2]
        else:
            z[1::2] = -z[::2]
        return target.from_normal(z)

    return sampler


def sobol(target, *, chains, draws, seed):
    """Scrambled Sobol points, independent by chain."""
    power = int(np.ceil(np.log2(draws)))
    streams = np.random.default_rng(seed).spawn(chains)
    points = [stats.qmc.Sobol(target.dim, bits=52, rng=rng).random_base2(power) for rng in streams]
    return target.from_normal(special.ndtri(np.array(points)[:, :draws]))


def lattice(target, *, chains, draws, seed):
    """A Kronecker sequence, with a random shift for each chain."""
    primes = [n for n in range(2, 250) if all(n % factor for factor in range(2, n))]
    steps = np.arange(draws)[:, None] * np.sqrt(primes[: target.dim])
    shifts = np.random.default_rng(seed).random((chains, 1, target.dim))
    return target.from_normal(special.ndtri((shifts + steps) % 1))


def two_lines(target, *, chains, draws, seed):
    """On `correlated-2d`, the margins and the correlation are right, but all draws lie on an X."""
    if target.name != "correlated-2d":
        return exact()(target, chains=chains, draws=draws, seed=seed)
    rng = np.random.default_rng(seed)
    first = rng.standard_normal((chains, draws))
    alike = rng.random(first.shape) < (1 + target.correlation[0, 1]) / 2
    return from_margins(target, np.stack([first, np.where(alike, first, -first)], axis=-1))


def heavy_tails(z, degrees=25):
    """Student's t with unit variance, by its Cornish–Fisher expansion."""
    t = z + (z**3 + z) / (4 * degrees) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * degrees**2)
    return t * np.sqrt(1 - 2 / degrees)


def cut_tails(z, at=3):
    kept = 1 - 2 * special.ndtr(-at)
    return special.ndtri(0.5 + (special.ndtr(z) - 0.5) * kept) / stats.truncnorm.std(-at, at)


def rounded(theta, target):
    step = target.exact.std() / 10
    return np.clip(np.round(theta / step) * step, *target.exact.support())


def recorrelated(change):
    def sampler(target, *, chains, draws, seed):
        z = autoregressive(0.5, (chains, draws, target.dim), seed)
        if target.name != "correlated-2d":
            return target.from_normal(z)
        rho = change(target.correlation[0, 1])
        return from_margins(target, z @ np.linalg.cholesky([[1, rho], [rho, 1]]).T)

    return sampler


def sticky_metropolis(target, *, chains, draws, seed):
    """A right independence sampler with a proposal so wide that it repeats most draws."""
    rng, width = np.random.default_rng(seed), 4 ** (1 / target.dim**0.6)
    proposals = rng.standard_normal((draws, chains, target.dim))
    proposals[1:] *= width  # the first is an exact draw, in place of a warm-up
    weights = np.exp(-np.sum(proposals**2, axis=-1) * (1 - width**-2) / 2)
    thresholds = weights / rng.random((draws, chains))
    current, accepted = weights[0].copy(), np.ones((draws, chains), dtype=bool)
    for i in range(1, draws):
        np.copyto(current, weights[i], where=np.greater(thresholds[i], current, out=accepted[i]))
    latest = np.maximum.accumulate(accepted * np.arange(draws)[:, None])
    return target.from_normal(proposals[latest, np.arange(chains)].swapaxes(0, 1))


PLANTED = {
    "mean 0.02 sd off on every target": shifted(0.02),
    "sd 2% too small on every target": exact(distort=lambda z: 0.98 * z),
    "sd 2% too large on every target": exact(distort=lambda z: 1.02 * z),
    "mean 0.1 sd off on one target": shifted(0.1, "beta-skewed"),
    "tails of a t with 25 degrees of freedom": exact(distort=heavy_tails),
    "tails cut off at 3 sd": exact(distort=cut_tails),
    "draws rounded to 0.1 sd on one target": altered(rounded, "normal-wide"),
    "correlation 0.1 too low on one target": recorrelated(lambda rho: rho - 0.1),
    "draws on two lines on one target": two_lines,
}
RIGHT = {
    **{f"exact, autocorrelation {rho}": exact(rho) for rho in (-0.5, 0, 0.5, 0.9)},
    "antithetic pairs": antithetic("pairs"),
    "antithetic halves of a chain": antithetic("halves"),
    "antithetic chains": antithetic("chains"),
    "scrambled Sobol points": sobol,
    "a shifted lattice": lattice,
    "Metropolis that repeats draws": sticky_metropolis,
}
