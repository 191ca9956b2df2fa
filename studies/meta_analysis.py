"""Which method should pool a handful of studies?

Each study reports an estimate with a known standard error, and its own true effect varies about a
common mean μ with the sd τ. With few studies, the data say little about τ. We fit three priors for
it by MCMC, and set them against two classical methods on the very same simulated meta-analyses.
The posteriors are then found again by quadrature over τ, as a check on MCMC.
"""

from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
from scipy import optimize, special, stats

from conjugacy import (
    Estimate,
    Study,
    comparison_table,
    paper_table,
    plots,
    replication_table,
    summary_table,
    sweep,
)

# Settings. Change any of them, and the report follows.
STUDIES = [3, 5, 10]  # in one meta-analysis
STANDARD_ERRORS = (0.15, 0.45)  # of the most and the least precise study
MU = 0.5  # the true mean effect
TAUS = [0.1, 0.5]  # the true heterogeneity
MU_PRIOR_SD = 4.0
REPLICATIONS = 1000
PROB = 0.95
LEAST_COVERAGE = 0.925  # that we would accept of such an interval

# Each prior for τ, as PyMC writes it and as SciPy does.
PRIORS = {
    "half-normal": (lambda: pm.HalfNormal("tau", 0.5), stats.halfnorm(scale=0.5)),
    "half-Cauchy": (lambda: pm.HalfCauchy("tau", 0.5), stats.halfcauchy(scale=0.5)),
    "uniform": (lambda: pm.Uniform("tau", 0, 2), stats.uniform(0, 2)),
}
LEVELS = (np.arange(400) + 0.5) / 400  # of the prior's quantiles at which quadrature takes τ
TAILS = np.array([1 - PROB, 1 + PROB]) / 2


def random_effects(studies, make_tau):
    """Each study's own effect is averaged out, which adds τ² to its variance."""
    with pm.Model() as model:
        se = pm.Data("se", np.linspace(*STANDARD_ERRORS, studies))
        mu = pm.Normal("mu", 0, MU_PRIOR_SD)
        tau = make_tau()
        pm.Normal("y", mu, pm.math.sqrt(se**2 + tau**2), observed=np.zeros(studies))
    return model


def pooled_by_moments(y, se):
    """DerSimonian and Laird's estimate of τ, the weights that it gives, and the weighted mean."""
    precisions = se**-2
    scatter = precisions @ (y - np.average(y, weights=precisions)) ** 2
    slope = precisions.sum() - precisions @ precisions / precisions.sum()
    tau = np.sqrt(max(0, (scatter - (len(y) - 1)) / slope))
    weights = 1 / (se**2 + tau**2)
    return tau, weights, np.average(y, weights=weights)


def dersimonian_laird(y, se):
    """Its interval treats the estimate of τ as if it were the truth."""
    tau, weights, mean = pooled_by_moments(y, se)
    error = weights.sum() ** -0.5
    lower, upper = mean + error * special.ndtri(TAILS)
    return {"mu": Estimate(mean, se=error, lower=lower, upper=upper), "tau": tau}


def hartung_knapp(y, se):
    """The same mean, with an error from the studies' own scatter, and Student's t."""
    _, weights, mean = pooled_by_moments(y, se)
    freedom = len(y) - 1
    error = np.sqrt(np.average((y - mean) ** 2, weights=weights) / freedom)
    lower, upper = mean + error * special.stdtrit(freedom, TAILS)
    return {"mu": Estimate(mean, se=error, lower=lower, upper=upper)}


def by_quadrature(y, se, taus):
    """Given τ, the posterior of μ is Normal. `taus` are evenly spaced quantiles of τ's prior."""
    weights = 1 / (se**2 + taus[:, None] ** 2)
    precisions = weights.sum(axis=1) + MU_PRIOR_SD**-2
    means = weights @ y / precisions
    misfit = weights @ y**2 - precisions * means**2
    chances = special.softmax((np.log(weights).sum(axis=1) - np.log(precisions) - misfit) / 2)

    def quantile(tail):
        def excess(mu):
            return chances @ special.ndtr((mu - means) * np.sqrt(precisions)) - tail

        return optimize.brentq(excess, -10 * MU_PRIOR_SD, 10 * MU_PRIOR_SD, xtol=1e-6)

    lower, upper = map(quantile, TAILS)
    return {"mu": Estimate(chances @ means, lower=lower, upper=upper), "tau": chances @ taus}


def simulate(study):
    """Two sweeps. They have one seed and one process, and so the same data sets."""
    models = {name: partial(random_effects, make_tau=make) for name, (make, _) in PRIORS.items()}
    design = {
        "grid": {"studies": STUDIES[:1] if study.quick else STUDIES},
        "theta": [{"mu": MU, "tau": tau} for tau in TAUS],
        "replications": REPLICATIONS // 5 if study.quick else REPLICATIONS,
        "prob": PROB,
        "seed": study.seed,
    }
    rivals = {"DL": dersimonian_laird, "HK": hartung_knapp}
    result = sweep(models, estimators=rivals, **design)
    study.sweep_failures(result)

    integrals = {
        name: partial(by_quadrature, taus=prior.ppf(LEVELS)) for name, (_, prior) in PRIORS.items()
    }
    any_model = next(iter(models.values()))
    return result, sweep(any_model, estimators=integrals, exact_only=True, **design)


def by_method(table, quantity, measure):
    """Rows of the summary or of the differences, with one for each method in each setting."""
    rows = table[(table["quantity"] == quantity) & (table["measure"] == measure)]
    rows = rows[(rows["estimator"] != "posterior_median") & rows["mcse"].notna()]
    names = rows["model"].where(rows["estimator"] == "posterior_mean", rows["estimator"])
    rows = rows.assign(name=names, tau=np.take(TAUS, rows["case"].astype(int)))
    return rows.drop_duplicates(["name", "studies", "tau"])


def show_intervals(study, result):
    study.section(
        "The intervals for μ",
        "DL takes no account of the doubt about τ. HK allows for it with Student's t, and a "
        "posterior by averaging over τ. An interval is only worth its narrowness if it covers.",
    )
    for measure, caption in {
        "coverage": f"How often each method's {100 * PROB:g}% interval holds μ, ± 2 MCSE.",
        "width": "The mean width of those intervals.",
    }.items():
        study.figure(plots.plot_trends(result, measure, quantities="mu"), caption)
    hardest = {"studies": STUDIES[0], "case": int(np.argmax(TAUS))}
    study.figure(
        plots.plot_zip(result, "mu", where=hardest),
        "The intervals themselves, from the best centred up to the worst miss, with the coverage.",
    )
    table = paper_table(result, ["coverage", "width"], quantities="mu").stack("measure")
    study.table(table.reset_index().drop(columns="quantity").rename(columns={"case": "truth"}))


def show_estimates(study, result):
    study.section(
        "The estimates",
        "DL and HK share their estimate of μ. A posterior mean of τ leans towards its prior, and "
        "DL's estimate is often exactly 0.",
    )
    study.figure(plots.plot_trends(result, "mse", quantities=["mu", "tau"]), "The risk (MSE).")
    study.figure(plots.plot_trends(result, "bias", quantities="tau"), "The bias for τ.")
    bias = by_method(summary_table(result), "mu", "bias")
    study.claim("DL's estimate of μ is unbiased, by symmetry.", 0, bias[bias["name"] == "DL"])


def gaps_in_sds(result, integrated, name):
    """MCMC's answer less quadrature's for each data set, as a share of the posterior sd."""
    keys = ["studies", "case", "quantity", "replication"]
    columns = ["estimate", "lower", "upper"]
    sampled = replication_table(result).query(
        f"model == '{name}' and estimator == 'posterior_mean'"
    )
    sampled = sampled.set_index(keys)
    exact = replication_table(integrated).query(f"estimator == '{name}'").set_index(keys)
    return (sampled[columns] - exact[columns]).div(sampled["se"], axis=0)


def check_mcmc(study, result, integrated):
    study.section(
        "MCMC against quadrature",
        "Given τ, the posterior of μ is Normal, so one sum over τ gives the whole posterior. These "
        "are the gaps between the two answers on the same data sets, in posterior sds. Finite "
        "chains leave a little noise in each fit, and may leave a slight bias too.",
    )
    keys = ["studies", "case", "quantity", "measure"]
    summary = summary_table(result).query("estimator == 'posterior_mean'").dropna(subset="value")
    exact = summary_table(integrated).query("measure in ['bias', 'mse', 'coverage', 'width']")
    rows = []
    for name in PRIORS:
        gaps = gaps_in_sds(result, integrated, name)
        typical = (gaps**2).mean() ** 0.5
        by_setting = gaps.groupby(["studies", "case", "quantity"]).mean()
        rows.append(
            {
                "prior": name,
                "rms gap in a mean": typical["estimate"],
                "rms gap in an interval's end": typical[["lower", "upper"]].max(),
                "largest average gap": by_setting.abs().max(axis=None),
            }
        )
        figures = exact[exact["estimator"] == name].set_index(keys)
        sampled = summary[summary["model"] == name].set_index(keys).reindex(figures.index)
        # A coverage that happens to be near 100% understates its own error.
        mcse = np.maximum(sampled["mcse"], figures["mcse"])
        statement = f"Under the {name} prior, MCMC has quadrature's bias, risk, coverage and width."
        # A fit that has converged has an ESS of 400 or more, and so a mean that is good to 0.05 sd.
        is_precise = typical["estimate"] < 0.05
        study.claim(
            statement, figures["value"], sampled["value"], mcse, by="MCMC", holds=is_precise
        )
    study.table(pd.DataFrame(rows), digits=2)


def give_answer(study, result):
    summary = summary_table(result)
    worst = by_method(summary, "mu", "coverage").sort_values("value").drop_duplicates("name")
    widths = by_method(summary, "mu", "width").groupby("name")["value"].mean()
    covering = worst.loc[worst["value"] >= LEAST_COVERAGE, "name"]
    rule = f"{100 * PROB:g}% intervals for μ cover at least {LEAST_COVERAGE:.1%} in every setting"
    if covering.empty:
        study.answer(f"None has {rule}.")
    else:
        study.answer(
            f"Of the methods whose {rule} ({', '.join(covering)}), {widths[covering].idxmin()} has "
            f"the narrowest on average. {worst['name'].iloc[0]} covers as little as "
            f"{worst['value'].iloc[0]:.1%}."
        )
    lowest = [
        f"{row.value:.1%} for {row.name} ({row.studies} studies, τ = {row.tau:g})"
        for row in worst.itertuples()
    ]
    study.answer(
        f"The lowest coverage is {', '.join(lowest)}. Each has an MCSE of at most "
        f"{100 * worst['mcse'].max():.1f} points, so a close call may change with the seed."
    )

    against_hk = by_method(comparison_table(result, baseline="HK"), "mu", "width")
    hardest = against_hk.query(f"studies == {STUDIES[0]} and tau == {max(TAUS)} and name != 'DL'")
    gaps = [
        f"{abs(row.difference):.2f} ± {row.mcse:.2f} "
        f"{'wider' if row.difference > 0 else 'narrower'} under the {row.name} prior"
        for row in hardest.itertuples()
    ]
    study.answer(
        f"With {STUDIES[0]} studies and τ = {max(TAUS):g}, a posterior interval is on average "
        f"{', '.join(gaps)} than HK's on the same data."
    )

    risks = by_method(summary, "mu", "mse")
    spread = risks.groupby(["studies", "tau"])["value"].agg(lambda own: own.max() / own.min() - 1)
    study.answer(
        "As estimates of μ, the methods' simulated risks in any one setting differ by at most "
        f"{spread.max():.0%}."
    )


def main():
    study = Study("Which method should pool a handful of studies?")
    study.setting("Model", f"y ~ N(μ, se² + τ²), with se known; μ ~ N(0, {MU_PRIOR_SD:g}²)")
    for name, (_, prior) in PRIORS.items():
        points = f"median {prior.median():.2g}, and 95% below {prior.ppf(0.95):.2g}"
        study.setting(f"The {name} prior for τ", points)
    study.setting("Studies in a meta-analysis", STUDIES)
    study.setting("Their standard errors se are evenly spaced between", list(STANDARD_ERRORS))
    study.setting("True μ", MU)
    study.setting("True τ", TAUS)
    study.setting("Simulated meta-analyses for each point", REPLICATIONS)
    study.symbols(
        "MCSE",
        MCMC="Markov chain Monte Carlo, which draws values of μ and τ from the posterior",
        μ="the mean effect over studies, written mu in the figures",
        τ="the heterogeneity, which is the sd of the studies' true effects, written tau",
        DL="DerSimonian and Laird's method",
        HK="Hartung and Knapp's method",
        risk="the mean squared error (MSE)",
    )

    result, integrated = simulate(study)
    show_intervals(study, result)
    show_estimates(study, result)
    check_mcmc(study, result, integrated)
    give_answer(study, result)
    study.write()


if __name__ == "__main__":
    main()
