"""Effective draws a second: the batched sampler beside three other ways to run the same fits.

Each contender runs alone in a fresh process, with every core. A fit is 4 × (500 + 1,000), and
its ESS is the lesser of θ's and its squared deviation's. Ours is timed with its diagnostics
and reruns; the others are not charged for diagnostics. The first call includes compiling.
"""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import cloudpickle
import numpy as np

from conjugacy import BetaBernoulli, CustomPrior, NormalNormal
from conjugacy.sampling.diagnostics import summarise
from conjugacy.sampling.fits import Mcmc, fast_generator, fit_all
from conjugacy.sampling.problem import Problem, Run
from conjugacy.tasks import available_cores
from conjugacy_models.likelihood import Data

CORES, RUN, REPEATS = available_cores(), Run(chains=4, tune=500, draws=1000), 3
CLEAN_UP = ExitStack()
NORMAL = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=2)


def student():
    import pymc as pm

    return CustomPrior(build=lambda: pm.StudentT("theta", nu=3), likelihood=NORMAL)


CASES = {  # the model, n and the true θ
    "Normal–Normal": (lambda: NORMAL, 20, 0.5),
    "Beta–Bernoulli": (lambda: BetaBernoulli(alpha=2, beta=5), 20, 0.3),
    "skewed: Jeffreys, 0 of 10": (lambda: BetaBernoulli(alpha=0.5, beta=0.5), 10, 0.0),
    "Student-t prior": (student, 20, 0.5),
}


def in_threads(function, data, size):
    pieces = [
        Data(*(a[first : first + size] for a in data)) for first in range(0, data.n.size, size)
    ]
    with ThreadPoolExecutor(CORES) as pool:
        return list(pool.map(function, pieces, range(len(pieces))))


def ours(model):
    def fit(data, seed):
        found = fit_all(Problem.of_data(model, data), Mcmc.checked(), fast_generator(seed), keep=3)
        assert found.converged.all()
        return np.minimum(found.scalar.ess_mean, found.scalar.ess_sd)

    return partial(in_threads, fit, size=512)


def pymc_fit(pickled_model, n, statistic):
    import pymc as pm

    options = {"nuts_sampler": "pymc", "quiet": True, "compute_convergence_checks": False}
    with cloudpickle.loads(pickled_model).pymc_given(Data(n, statistic)):
        trace = pm.sample(RUN.draws, tune=RUN.tune, chains=RUN.chains, cores=1, **options)
    return trace["posterior"]["theta"].values[None]


def pymc_loop(model):
    # A loop on each core is faster than pm.sample's own process for each chain.
    pool = CLEAN_UP.enter_context(ProcessPoolExecutor(CORES))
    return lambda data: list(pool.map(partial(pymc_fit, cloudpickle.dumps(model)), *data))


def nutpie_compiled_once(model):
    from conjugacy.sampling.backends.nutpie import sample

    return lambda data: [
        sample(Problem.of_data(model, data), RUN, fast_generator(0)).values[..., 0]
    ]


def blackjax_nuts(model):
    import jax

    jax.config.update("jax_enable_x64", True)
    from conjugacy.sampling.backends.jax_nuts import blackjax_chain

    binary = isinstance(model, BetaBernoulli)

    def log_density(n, statistic, position):
        u = position[0]
        if binary:
            return -(model.alpha + statistic) * jax.nn.softplus(-u) - (
                model.beta + n - statistic
            ) * jax.nn.softplus(u)
        prior = -(u**2) / 2 if model is NORMAL else -2 * jax.numpy.log1p(u**2 / 3)
        return prior - n * (statistic - u) ** 2 / (2 * NORMAL.noise_sd**2)

    def chain(n, statistic, key):
        start = jax.random.uniform(jax.random.fold_in(key, 1), (1,), minval=-2, maxval=2)
        u = blackjax_chain(partial(log_density, n, statistic), key, start, RUN.tune, RUN.draws)[0][
            :, 0
        ]
        return jax.nn.sigmoid(u) if binary else u

    fits = jax.jit(
        jax.vmap(jax.vmap(chain, (None, None, 0))),
        compiler_options={"xla_cpu_prefer_vector_width": 512},
    )

    def fit(data, seed):
        return np.asarray(
            fits(*data, jax.random.split(jax.random.key(seed), (data.n.size, RUN.chains)))
        )

    return partial(in_threads, fit, size=64)


def independent_draws(model):
    def fit(data, seed):
        posterior = model.update(Data(*(a[:, None, None] for a in data)))
        return posterior.rvs((data.n.size, RUN.chains, RUN.draws), fast_generator(seed))

    return partial(in_threads, fit, size=64)


CONTENDERS = {  # and the fits that each is timed on
    "ours": (ours, 8192),
    "`pm.sample` loop": (pymc_loop, 4 * CORES),
    "nutpie, compiled once": (nutpie_compiled_once, 32),
    "BlackJAX NUTS, by hand": (blackjax_nuts, 512),
    "independent draws (the floor)": (independent_draws, 2048),
}


def measure(case, contender):
    (build, n, theta), (prepare, fits) = CASES[case], CONTENDERS[contender]
    model = build()
    data = Data(
        np.full(fits, float(n)),
        model.likelihood.simulate(np.random.default_rng(0), n, np.full(fits, theta)),
    )
    run, seconds = prepare(model), []
    for _ in range(1 + REPEATS):
        started = time.perf_counter()
        output = np.concatenate(run(data))
        seconds.append(time.perf_counter() - started)
    CLEAN_UP.close()
    if output.ndim > 1:
        found = summarise(output, 0.95)
        output = np.minimum(found.ess_mean, found.ess_sd)
    warm = np.median(seconds[1:])
    return warm / fits, output.mean(), max(seconds[0] - warm, 0)


def main():
    print(
        "| Target | Sampler | ms a fit | ESS | Effective draws a second | Ours ÷ this | First "
        "call's extra s |"
    )
    print("|---|---|--:|--:|--:|--:|--:|")
    for case in CASES:
        rates = []
        for contender in CONTENDERS:
            if CASES[case][0] is student and CONTENDERS[contender][0] is independent_draws:
                continue  # there is no direct way to draw from this posterior
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                seconds, ess, compiling = pool.submit(measure, case, contender).result()
            rates.append(ess / seconds)
            ratio = float(f"{rates[0] / rates[-1]:.3g}")
            cells = (
                f"{seconds * 1e3:,.3f} | {ess:,.0f} | {float(f'{rates[-1]:.3g}'):,.0f} | "
                f"{ratio:,g} | {compiling:.1f}"
            )
            print(f"| {case} | {contender} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
