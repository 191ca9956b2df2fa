"""Users' own models: `sample_posterior` beside nutpie and BlackJAX NUTS, on the same data.

Each contender runs alone in a fresh process, with every core, on data drawn from the prior. A fit
is 4 × (500 + 1,000), and its ESS is the least over the unknowns and their squared deviations. Ours
is timed through the public call, with its diagnostics and reruns; the others are not charged for
diagnostics. Compiling is left out. Arguments choose among "speed", "scaling" and "simuk".
"""

import logging
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cloudpickle
import numpy as np
import pymc as pm

from conjugacy import calibrate, sample_posterior
from conjugacy.pymc_models import Fitting, Simulator, UserModel
from conjugacy.sampling.diagnostics import summarise
from conjugacy.sampling.problem import Run
from conjugacy.tasks import available_cores

CORES = available_cores()
RUN = Run(chains=4, tune=500, draws=1000)
OUR_FITS = 1024
PEERS_FITS = 32


def predictors(n, count):
    return np.random.default_rng(0).normal(size=(n, count))


def linear(n=50):
    with pm.Model() as model:
        mean = pm.Normal("intercept") + predictors(n, 4) @ pm.Normal("beta", shape=4)
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=np.zeros(n))
    return model


def logistic(n=100):
    with pm.Model() as model:
        logit = pm.Normal("intercept") + predictors(n, 4) @ pm.Normal("beta", shape=4)
        pm.Bernoulli("y", logit_p=logit, observed=np.zeros(n, dtype=int))
    return model


def eight_schools():
    errors = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
    with pm.Model() as model:
        effects = pm.Normal("mu", 0, 5) + pm.HalfNormal("tau", 5) * pm.Normal("z", shape=8)
        pm.Normal("y", effects, errors, observed=np.zeros(8))
    return model


def varying_intercepts(groups=20, n=100):
    with pm.Model() as model:
        intercepts = pm.Normal("mu") + pm.HalfNormal("tau") * pm.Normal("z", shape=groups)
        mean = intercepts[np.arange(n) % groups] + pm.Normal("slope") * predictors(n, 1)[:, 0]
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=np.zeros(n))
    return model


def poisson_regression(n=80):
    exposure = np.linspace(0.5, 4, n)
    with pm.Model() as model:
        log_rate = pm.Normal("intercept", 1) + predictors(n, 3) @ pm.Normal("beta", 0, 0.5, shape=3)
        pm.Poisson("y", exposure * pm.math.exp(log_rate), observed=np.zeros(n, dtype=int))
    return model


def robust_decay(n=40):
    hours = np.linspace(0, 8, n)
    with pm.Model() as model:
        decay = pm.math.exp(-pm.LogNormal("rate", -1, 0.4) * hours)
        level = pm.Normal("floor") + pm.LogNormal("dose", 2, 0.3) * decay
        noise = pm.LogNormal("sigma", -1, 0.5)
        pm.StudentT("y", nu=4, mu=level, sigma=noise, observed=np.zeros(n))
    return model


MODELS = {
    "linear regression": linear,
    "logistic regression": logistic,
    "eight schools": eight_schools,
    "varying intercepts": varying_intercepts,
    "Poisson regression (not tuned on)": poisson_regression,
    "decay curve with t noise (not tuned on)": robust_decay,
}


def ours(model, data):
    def run():
        with warnings.catch_warnings(action="ignore"):  # failed fits are counted below
            return sample_posterior(model, data={"y": data}, workers=CORES)

    def draws_of(result):
        arrays = [v.transpose("fit", "chain", "draw", ...) for v in result["posterior"].values()]
        return [np.reshape(array.values, (*array.shape[:3], -1)) for array in arrays]

    return run, draws_of


def nutpie_compiled_once(model, data):
    import nutpie

    problem = Fitting(UserModel(model)).problem({"y": data})
    compiled = nutpie.compile_pymc_model(problem.build(), freeze_model=False)
    lengths = {"chains": RUN.chains, "tune": RUN.tune, "draws": RUN.draws}

    def fit(row):
        options = {"cores": 1, "seed": 1, "save_warmup": False, "progress_bar": False}
        return nutpie.sample(compiled.with_data(**row), **lengths, **options)["posterior"]

    def run():
        with ThreadPoolExecutor(CORES) as pool:  # a fit a core, so that no core waits for a chain
            return list(pool.map(fit, problem.rows()))

    def draws_of(traces):
        shape = (len(traces), RUN.chains, RUN.draws, -1)
        return [np.reshape([trace[name] for trace in traces], shape) for name in problem.variables]

    return run, draws_of


def blackjax_nuts(model, data):
    import jax

    from conjugacy.sampling.backends.jax_nuts import blackjax_chain
    from conjugacy.sampling.jax_density import jax_density

    problem = Fitting(UserModel(model)).problem({"y": data})
    density = jax_density(problem)

    def chain(row, key):
        terms = density.prepare(row)
        start = density.origin + jax.random.uniform(key, (density.size,), minval=-1, maxval=1)
        key = jax.random.fold_in(key, 1)
        path = blackjax_chain(
            lambda u: density.log_density(u, terms), key, start, RUN.tune, RUN.draws
        )
        return jax.vmap(density.constrain, (0, None))(path.positions, terms)

    pieces = [problem.take(index) for index in np.split(np.arange(len(data)), CORES)]
    keys = jax.random.split(jax.random.key(1), (pieces[0].fits, RUN.chains))
    options = {"xla_cpu_prefer_vector_width": 512}
    fits = jax.jit(jax.vmap(jax.vmap(chain, (None, 0))), compiler_options=options)
    compiled = fits.lower(pieces[0].inputs, keys).compile()

    def run():
        with ThreadPoolExecutor(CORES) as pool:
            return list(pool.map(lambda piece: np.asarray(compiled(piece.inputs, keys)), pieces))

    return run, lambda parts: [np.concatenate(parts)]


def simulated(model, fits):
    return Simulator(UserModel(model)).draw(fits, np.random.default_rng(7)).data["y"]


def seconds_of(function):
    started = time.perf_counter()
    result = function()
    return time.perf_counter() - started, result


def measure(build, contender):
    """The ms a fit, the mean of the fits' least ESS, and the share that did not converge."""
    model = build()
    fits = OUR_FITS if contender is ours else PEERS_FITS
    run, draws_of = contender(model, simulated(model, fits))
    if contender is ours:
        run()  # compiles
    seconds, result = seconds_of(run)
    least = np.full(fits, np.inf)
    for draws in draws_of(result):
        for value in np.moveaxis(draws, -1, 0):
            found = summarise(value, 0.95)
            least = np.minimum(least, np.nan_to_num(np.minimum(found.ess_mean, found.ess_sd)))
    failed = 1 - float(result["fits"]["converged"].mean()) if contender is ours else None
    return 1e3 * seconds / fits, least.mean(), failed


def alone(function, *arguments):
    """In a fresh process. One of multiprocessing's would count as a worker, and start none."""
    script = """import pathlib, sys, cloudpickle
file = pathlib.Path(sys.argv[1])
function, arguments = cloudpickle.loads(file.read_bytes())
file.write_bytes(cloudpickle.dumps(function(*arguments)))"""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "call")
        file.write_bytes(cloudpickle.dumps((function, arguments)))
        subprocess.check_call([sys.executable, "-c", script, file], cwd=Path(__file__).parent)
        return cloudpickle.loads(file.read_bytes())


def speed():
    print("| Model | Ours | nutpie | BlackJAX NUTS | Ours ÷ the better | Ours unconverged |")
    print("|---|--:|--:|--:|--:|--:|")
    ratios = []
    for name, build in MODELS.items():
        rows = [alone(measure, build, c) for c in (ours, nutpie_compiled_once, blackjax_nuts)]
        rates = [ess / ms for ms, ess, _ in rows]
        ratios.append(rates[0] / max(rates[1:]))
        cells = " | ".join(f"{ms:.3g}; {ess:,.0f}" for ms, ess, _ in rows)
        print(f"| {name} | {cells} | {ratios[-1]:.1f} | {rows[0][2]:.1%} |", flush=True)
    print(f"Geometric mean: {np.exp(np.mean(np.log(ratios))):.1f}")


def cost(build, size, fits):
    model = build(*size)
    run, _ = ours(model, simulated(model, fits))
    run()
    seconds, result = seconds_of(run)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    converged = int(result["fits"]["converged"].sum())
    return f"{1e3 * seconds / fits:,.0f} | {converged} of {fits} | {peak:,.0f}"


def many_means(count):
    with pm.Model() as model:
        means = pm.Normal("means", pm.Normal("centre"), 1, shape=count - 1)
        pm.Normal("y", means, 1, observed=np.zeros(count - 1))
    return model


def scaling():
    print("| Model | ms a fit | Converged | Peak MB |\n|---|--:|--:|--:|")
    for n in (100, 1000, 10_000):
        print(f"| linear regression, n = {n:,} | {alone(cost, linear, [n], 64)} |", flush=True)
    print(f"| 1,000 unknowns | {alone(cost, many_means, [1000], 8)} |")


def against_simuk():
    import simuk

    logging.getLogger("pymc").setLevel(logging.ERROR)
    model = linear()
    calibrate(model, replications=1000)
    our_seconds, _ = seconds_of(lambda: calibrate(model, replications=1000, seed=2))
    settings = {"draws": RUN.draws, "tune": RUN.tune, "chains": RUN.chains, "cores": CORES}

    def their_run(replications):
        simuk.SBC(model, num_simulations=replications, sample_kwargs=settings).run_simulations()

    their_run(1)
    their_seconds, _ = seconds_of(lambda: their_run(8))
    ratio = (their_seconds / 8) / (our_seconds / 1000)
    print(
        f"A replication: ours {our_seconds:.2f} ms, simuk {their_seconds / 8:.2f} s: {ratio:.0f}×"
    )


def cold_start():
    script = "import sys, any_model, conjugacy; conjugacy.calibrate(any_model.linear(), "
    script += "replications=1000, out=sys.argv[1])"
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-c", script, out]
        seconds, _ = seconds_of(lambda: subprocess.check_call(command, cwd=Path(__file__).parent))
    print(f"1,000 replications with their report, from a cold start: {seconds:.1f} s")


if __name__ == "__main__":
    chosen = sys.argv[1:] or ["speed", "scaling", "simuk"]
    if "speed" in chosen:
        speed()
    if "scaling" in chosen:
        scaling()
    if "simuk" in chosen:
        cold_start()
        against_simuk()
