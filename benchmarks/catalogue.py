"""Published models: `sample_posterior` beside nutpie.

    python benchmarks/catalogue.py PATH [MODEL ...]

PATH is a clone of github.com/ricardoV94/pymc-model-catalogue. nutpie fits a model's real data
several times. We fit 128 data sets from that posterior's predictive distribution, through the
public call, so our diagnostics and reruns count. Each has all the cores and 4 × (500 + 1,000)
iterations. Compiling is left out by timing a second call, but a very long first call of ours is
taken as it is. A fit's ESS is the lesser of bulk and tail ESS for its worst unknown.
"""

import argparse
import runpy
import warnings
from pathlib import Path
from subprocess import CalledProcessError
from typing import NamedTuple

import numpy as np

from any_model import CORES, RUN, alone, seconds_of
from conjugacy import sample_posterior
from conjugacy.pymc_models import Simulator, UserModel
from conjugacy.sampling.diagnostics import (
    Evidence,
    Summary,
    by_moments_or_ranks,
    rank_scores,
    summarise,
)

MODELS = """eight_schools_centered sr12_tadpole_predator sr08_wine_judges sr16_gp_oceanic_tools
sr14_correlated_varying_effects multilevel_varying_intercept longitudinal_unconditional_growth
weibull_aft_param3 putting_distance_angle rugby_analytics forecasting_structural_ar
gp_marginal_matern52 gaussian_mixture_model GLM_ordinal_regression
missing_data_chained_uniform""".split()

OUR_FITS = 128
NUTPIE_FITS = 4
WORTH_REPEATING = 75  # seconds


class Speed(NamedTuple):
    seconds_a_fit: float
    ess: float
    """The mean over the fits, or over every second one of ours."""
    converged: float
    """The share of the fits, by our rule for both samplers."""

    @property
    def rate(self):
        return self.ess / self.seconds_a_fit

    def __str__(self):
        return f"{1e3 * self.seconds_a_fit:,.1f}; {self.ess:,.0f}; {self.converged:.0%}"


def load(path):
    with warnings.catch_warnings(action="ignore"):
        return runpy.run_path(str(path))["build_model"]()


def series_of(posterior, user):
    """One fit's free variables, with shape (value, chain, draw)."""
    arrays = {name: posterior[name].transpose("chain", "draw", ...) for name in user.free}
    return np.moveaxis(user.layout(user.free).flatten(arrays), -1, 0)


def least_ess(series):
    ranked = summarise(rank_scores(series), prob=0.9)
    return np.nanmin([ranked.ess_mean, ranked.ess_lower, ranked.ess_upper])


def has_converged(series, diverging):
    summary = Summary(*(column[None] for column in summarise(series, prob=0.95)))
    return by_moments_or_ranks(Evidence(summary, series[None], diverging[None])).converged[0]


def nutpie_on_real_data(path):
    """Its speed, and the data sets for us."""
    import nutpie

    model, start = load(path)
    user = UserModel(model)
    # The catalogue has cleared the initial values without which an ordered variable cannot start.
    usual = model.initial_point()
    needed = {name: start[name] for name in start if not np.isfinite(usual[name]).all()}
    compiled = nutpie.compile_pymc_model(model, var_names=user.free, initial_points=needed)
    options = {"chains": RUN.chains, "tune": RUN.tune, "draws": RUN.draws, "cores": CORES}

    def fit(seed):
        return nutpie.sample(compiled, **options, seed=seed, save_warmup=False, progress_bar=False)

    fit(0)
    seconds, traces = seconds_of(lambda: [fit(seed) for seed in range(1, 1 + NUTPIE_FITS)])
    series = [series_of(trace["posterior"], user) for trace in traces]
    diverging = [trace["sample_stats"]["diverging"].to_numpy() for trace in traces]
    ess = [least_ess(each) for each in series]
    converged = list(map(has_converged, series, diverging))
    speed = Speed(seconds / NUTPIE_FITS, np.mean(ess), np.mean(converged))

    rng = np.random.default_rng(7)
    best = series[np.argmax(ess)]
    draws = rng.permutation(best.reshape(len(best), -1).T)[:OUR_FITS]
    free = user.layout(user.free).split(draws)
    return speed, Simulator(user, given_free=True).draw_given(free, rng).data


def ours(path, data):
    model, _ = load(path)
    user = UserModel(model)

    def run():
        with warnings.catch_warnings(action="ignore"):  # failed fits are counted below
            return sample_posterior(model, data=data, quantities=user.free, workers=CORES)

    seconds, result = seconds_of(run)
    if seconds < WORTH_REPEATING:
        del result
        seconds, result = seconds_of(run)
    posterior = result["posterior"].dataset
    ess = [least_ess(series_of(posterior.isel(fit=fit), user)) for fit in range(0, OUR_FITS, 2)]
    return Speed(seconds / OUR_FITS, np.mean(ess), float(result["fits"]["converged"].mean()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("models", nargs="*", default=MODELS)
    arguments = parser.parse_args()

    print("Each cell has the ms a fit, the ESS, and the share of fits that converged.\n")
    print("| Model | Ours | nutpie | Ratio |\n|---|--:|--:|--:|")
    ratios = []
    for name in arguments.models:
        path = arguments.path.resolve() / "models" / f"{name}.py"
        try:
            theirs, data = alone(nutpie_on_real_data, path)
            own = alone(ours, path, data)
        except CalledProcessError:  # its error is shown above
            print(f"| `{name}` | failed | | |", flush=True)
            continue
        ratios.append(own.rate / theirs.rate)
        print(f"| `{name}` | {own} | {theirs} | {ratios[-1]:.1f} |", flush=True)
    print(f"\nGeometric mean: {np.exp(np.mean(np.log(ratios))):.1f}")


if __name__ == "__main__":
    main()
