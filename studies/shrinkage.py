"""How far does the prior pull the estimate?

The posterior mean is a weighted average of the MLE, which uses the data alone, and the prior mean.
The weight on the prior mean is called the shrinkage. We hold the MLE fixed, and watch the posterior
mean as the sample grows and as the prior strengthens. MCMC checks every point.
"""

import numpy as np

from conjugacy import BetaBernoulli, NormalNormal, Study, plots, sample_posterior, sweep

# Settings. Change any of them, and the report follows.
PRIOR_MEAN = 0.2
STRENGTH = 4  # the number of observations that the prior is worth
NOISE_SD = 0.5  # of one Normal observation
N = 10
SUCCESSES = 7  # out of N. The Normal data are given the same mean.
MULTIPLES = [1, 3, 10, 30, 100, 1000]  # the sample grows to N times each of these
STRENGTHS = np.logspace(-3, 4, 8)

MLE = SUCCESSES / N
NORMAL = NormalNormal.from_strength(PRIOR_MEAN, STRENGTH, noise_sd=NOISE_SD)
BETA = BetaBernoulli.from_strength(PRIOR_MEAN, STRENGTH)
MODELS = {"Normal–Normal": NORMAL, "Beta–Bernoulli": BETA}


def data_of_size(model, n):
    """A summary of n observations whose MLE is always the same."""
    if isinstance(model, NormalNormal):
        return {"n": n, "mean": MLE}
    return {"n": n, "successes": round(MLE * n)}


def weighted_average(model, n):
    """The posterior mean, by the formula that this study is about."""
    shrinkage = model.shrinkage(n)
    return (1 - shrinkage) * MLE + shrinkage * PRIOR_MEAN


def posterior_mean_is_near(value, model, n):
    posterior = model.posterior(**data_of_size(model, n))
    return abs(posterior.mean() - value) < 0.001


def check_by_mcmc(study, statement, cases, x, reaches_limits):
    """Check the formula for each (model, n) in `cases`, and return what to plot against `x`."""
    exact = []
    found = []
    mcse = []
    for i, (model, n) in enumerate(cases):
        fit = sample_posterior(model, **data_of_size(model, n), seed=study.seed + i)["fits"]
        exact.append(weighted_average(model, n))
        found.append(fit["mean"].item())
        mcse.append(fit["mcse_mean"].item())

    lies_between = np.allclose(exact, np.clip(exact, min(MLE, PRIOR_MEAN), max(MLE, PRIOR_MEAN)))
    study.claim(statement, exact, found, mcse, by="MCMC", holds=lies_between and reaches_limits)
    return [
        plots.Level(PRIOR_MEAN),
        plots.Line("mle", x, np.full(len(x), MLE)),
        plots.Line("posterior_mean", x, exact),
        plots.Points("posterior_mean", x, found, mcse, "mcmc"),
    ]


def grow_the_sample(study, name, model):
    sizes = [N * multiple for multiple in MULTIPLES]
    cases = [(model, n) for n in sizes]
    statement = (
        f"{name}: the posterior mean lies between the MLE and the prior mean, and tends to the MLE "
        "as n grows."
    )
    huge_n = N * (10**9 // N)
    reaches_mle = posterior_mean_is_near(MLE, model, huge_n)
    layers = check_by_mcmc(study, statement, cases, sizes, reaches_mle)
    return plots.Panel(f"{name}, m = {STRENGTH:g}", "sample size n", "estimate", layers, log="x")


def strengthen_the_prior(study, name, model):
    cases = [(model.with_strength(strength), N) for strength in STRENGTHS]
    statement = (
        f"{name}: the posterior mean lies between the MLE and the prior mean, and tends to the MLE "
        "as m → 0 and to the prior mean as m → ∞."
    )
    reaches_mle = posterior_mean_is_near(MLE, model.with_strength(1e-6), N)
    reaches_prior_mean = posterior_mean_is_near(PRIOR_MEAN, model.with_strength(1e9), N)
    layers = check_by_mcmc(study, statement, cases, STRENGTHS, reaches_mle and reaches_prior_mean)
    return plots.Panel(f"{name}, n = {N}", "prior strength m", "estimate", layers, log="x")


def show_shrinkage(study):
    study.section(
        "Shrinkage",
        "The same formula holds in both models.",
        r"\mathrm{posterior\ mean} = (1-\lambda)\,\mathrm{MLE} + \lambda\,\mu, "
        r"\qquad \lambda = \frac{m}{m+n}",
    )
    # With no replications, a sweep gives exact values alone.
    sizes = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000]
    grid = sweep(NORMAL, n=sizes, strength=np.logspace(0, 3, 31), theta=0, replications=0)
    caption = "Shrinkage falls with the sample size and rises with the prior's strength."
    study.figure(plots.plot_shrinkage(grid), caption)


def show_limits(study):
    study.section("The three limits", f"The MLE is {MLE:g} and the prior mean is {PRIOR_MEAN:g}.")
    against_n = [grow_the_sample(study, name, model) for name, model in MODELS.items()]
    against_m = [strengthen_the_prior(study, name, model) for name, model in MODELS.items()]
    caption = "The posterior mean moves between the MLE and the prior mean (the thin grey line)."
    study.figure(against_n + against_m, caption)


def show_flat_prior(study):
    flat = BetaBernoulli(alpha=1, beta=1)
    exact = (SUCCESSES + 1) / (N + 2)
    study.section(
        "The flat prior",
        f"Even the flat {flat.prior_name} has a strength, m = {flat.strength:g}. With {SUCCESSES} "
        f"successes in {N} its posterior mean is {exact:.3f}, and the MLE is {MLE:.3f}.",
    )
    fit = sample_posterior(flat, n=N, successes=SUCCESSES, seed=study.seed)["fits"]
    statement = "The flat prior gives (k + 1)/(n + 2), whereas the MLE is k/n."
    study.claim(statement, exact, fit["mean"], fit["mcse_mean"], by="MCMC")


def main():
    study = Study("How far does the prior pull the estimate?")
    for name, model in MODELS.items():
        study.setting(name, model)
    study.setting("Data", f"{SUCCESSES} successes in n = {N}, or Normal data with the same mean")
    study.symbols("θ", "n", "k", "m", "λ", "MLE", "MCMC", "MCSE")

    show_shrinkage(study)
    show_limits(study)
    show_flat_prior(study)

    study.answer(
        "By the share λ = m / (m + n) of the way from the MLE to the prior mean, in both models. "
        "The strength m is the number of observations that the prior is worth."
    )
    study.answer(
        f"With n = {N}, a prior worth {STRENGTH:g} observations has λ = {BETA.shrinkage(N):.2f}. "
        "The pull vanishes as n grows or m falls to 0, and is total as m grows."
    )
    study.write()


if __name__ == "__main__":
    main()
