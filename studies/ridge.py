"""What does a prior on a regression's coefficients cost, and what does it buy?

With a Normal prior centred on zero, the posterior mean is the ridge estimate. It is biased toward
zero, but varies less than least squares. We write the regression as a plain PyMC model, let `sweep`
fit it by MCMC to many simulated data sets, and set the results beside exact values from linear
algebra. The same call works for a model that has no exact values.
"""

from typing import NamedTuple

import numpy as np
import pymc as pm
from scipy import stats

from conjugacy import Study, plots, summary_table, sweep

# Settings. Change any of them, and the report follows.
COEFFICIENTS = [1.0, 0.5, 0.0]  # the true β
CORRELATION = 0.8  # between any two predictors
NOISE_SD = 2.0  # of one observation, and known to the model
SIZES = [10, 40, 160]
SCALES = [0.1, 0.3, 1, 3, 10]  # the prior sd of each coefficient
REPLICATIONS = 1000
PROB = 0.95

BETA = np.array(COEFFICIENTS)
QUANTITIES = [f"beta[{j}]" for j in range(BETA.size)]
FINE_SCALES = np.geomspace(min(SCALES), max(SCALES), 200)


def design(n):
    """Predictors whose sds are exactly 1, and whose correlations are exactly CORRELATION."""
    correlations = np.where(np.eye(BETA.size), 1, CORRELATION)
    orthonormal, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(n, BETA.size)))
    return np.sqrt(n) * orthonormal @ np.linalg.cholesky(correlations).T


def regression(n, scale):
    """The model as anyone would write it. A sweep replaces its observed data."""
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, scale, shape=BETA.size)
        pm.Normal("y", design(n) @ beta, NOISE_SD, observed=np.zeros(n))
    return model


def least_squares(y):
    """An estimator of our own, which sees the same data as the model."""
    return {"beta": np.linalg.lstsq(design(y.size), y)[0]}


class Exact(NamedTuple):
    """Each field has a value for each coefficient."""

    bias: np.ndarray
    mse: np.ndarray
    coverage: np.ndarray


def exact(n, scale):
    """The posterior mean is linear in y, so its error is Normal. Least squares has scale = ∞."""
    x = design(n)
    information = x.T @ x / NOISE_SD**2
    covariance = np.linalg.inv(information + np.eye(BETA.size) / scale**2)
    bias = -covariance @ BETA / scale**2
    variance = np.diag(covariance @ information @ covariance)
    half_width = stats.norm.ppf((1 + PROB) / 2) * np.sqrt(np.diag(covariance))
    error = stats.norm(bias, np.sqrt(variance))
    return Exact(bias, bias**2 + variance, error.cdf(half_width) - error.cdf(-half_width))


def exact_curves(measure, n):
    """A row for each of FINE_SCALES, and a column for each coefficient."""
    return np.array([getattr(exact(n, scale), measure) for scale in FINE_SCALES])


def risk_ratio(n, scale):
    """The posterior mean's risk over that of least squares, each summed over the coefficients."""
    return exact(n, scale).mse.sum() / exact(n, np.inf).mse.sum()


def simulate(study):
    """Each n and scale makes a model to compile, so a quick run takes few of them."""
    result = sweep(
        regression,
        n=SIZES[:1] if study.quick else SIZES,
        grid={"scale": [min(SCALES), max(SCALES)] if study.quick else SCALES},
        theta={"beta": BETA},
        estimators={"least squares": least_squares},
        replications=REPLICATIONS,
        prob=PROB,
        seed=study.seed,
    )
    study.sweep_failures(result)
    return summary_table(result)


def rows_of(summary, measure, estimator="posterior_mean"):
    """The sweep's figures for one measure, with the exact value of each in a new column."""
    method = "mcmc" if estimator == "posterior_mean" else "simulated"
    rows = summary[
        (summary["measure"] == measure)
        & (summary["estimator"] == estimator)
        & (summary["method"] == method)
    ]
    values = []
    for row in rows.itertuples():
        scale = row.scale if estimator == "posterior_mean" else np.inf
        values.append(getattr(exact(row.n, scale), measure)[QUANTITIES.index(row.quantity)])
    return rows.assign(exact=values)


def against_scale(rows, measure, ylabel, references, log="x"):
    """A panel for each coefficient, with a line for each n and its grey `references`."""
    curves = {n: exact_curves(measure, n) for n in SIZES}
    panels = []
    for j, quantity in enumerate(QUANTITIES):
        layers = [plots.Level(values[j]) for values in references]
        for n in SIZES:
            found = rows[(rows["quantity"] == quantity) & (rows["n"] == n)]
            label = f"n = {n}"
            layers.append(plots.Line(label, FINE_SCALES, curves[n][:, j]))
            layers.append(
                plots.Points(label, found["scale"], found["value"], found["mcse"], "mcmc")
            )
        title = f"{quantity}, truly {BETA[j]:g}"
        panels.append(plots.Panel(title, "prior scale s", ylabel, layers, log=log))
    return panels


def show_bias(study, summary):
    study.section(
        "The cost: bias",
        "The prior pulls the estimates toward zero, and the pull fades as n or s grows. Where "
        "predictors are correlated, what one coefficient loses can pass to the others, so even a "
        "coefficient that is truly zero can be biased.",
        r"V = \left(X^{T}X/\sigma^2 + I/s^2\right)^{-1}, \qquad \mathrm{bias} = -V\beta/s^2",
    )
    rows = rows_of(summary, "bias")
    panels = against_scale(rows, "bias", "bias", references=[np.zeros(BETA.size)])
    study.figure(panels, "The posterior mean's bias. Lines are exact, and points are MCMC.", 3)
    study.claim("The posterior mean has the bias −Vβ/s².", rows["exact"], rows)
    study.claim("Least squares is unbiased.", 0, rows_of(summary, "bias", "least squares"))


def show_risk(study, summary):
    safe_scale = np.sqrt(BETA @ BETA / 2)
    study.section(
        "The gain: a lower risk",
        "A narrower prior takes on bias to lower the variance. Once s² is over half the sum of the "
        f"squared coefficients, which here means s > {safe_scale:.2f}, the posterior mean has a "
        "lower risk than least squares for every coefficient and at every n.",
        r"\mathrm{MSE} = \mathrm{bias}^2 + \mathrm{diag}\left(V X^{T}X V\right)/\sigma^2",
    )
    rows = rows_of(summary, "mse")
    unshrunk = [exact(n, np.inf).mse for n in SIZES]
    study.figure(
        against_scale(rows, "mse", "risk (MSE)", references=unshrunk, log="xy"),
        "The posterior mean's risk. As s grows, each curve nears the grey line of least squares.",
        columns=3,
    )
    wins = [
        np.all(exact_curves("mse", n)[safe_scale < FINE_SCALES] < risk)
        for n, risk in zip(SIZES, unshrunk, strict=True)
    ]
    statement = "The posterior mean has this risk, below least squares' wherever s² > βᵀβ/2."
    study.claim(statement, rows["exact"], rows, holds=wins)
    rows = rows_of(summary, "mse", "least squares")
    study.claim("Least squares has the risk σ² diag((XᵀX)⁻¹).", rows["exact"], rows)


def show_coverage(study, summary):
    study.section(
        "The intervals",
        f"A {100 * PROB:g}% interval holds a coefficient that is drawn from the prior exactly that "
        "often. At a fixed β there is no such promise: it can cover more often, or hardly ever.",
    )
    rows = rows_of(summary, "coverage")
    panels = against_scale(rows, "coverage", "coverage", references=[np.full(BETA.size, PROB)])
    study.figure(panels, "How often the interval holds the true coefficient.", columns=3)
    # A run that happens to see few misses understates its own error, so the exact rate's counts.
    binomial_error = np.sqrt(rows["exact"] * (1 - rows["exact"]) / REPLICATIONS)
    mcse = np.maximum(rows["mcse"], binomial_error)
    statement = "The intervals cover as often as a Normal error with that bias and variance would."
    study.claim(statement, rows["exact"], rows["value"], mcse, by="MCMC")


def give_answer(study):
    small = min(SIZES)
    large = max(SIZES)
    narrow = min(SCALES)
    best = min(FINE_SCALES, key=lambda scale: risk_ratio(small, scale))
    bias = exact(small, best).bias
    worst = np.abs(bias).argmax()
    study.answer(
        f"It costs bias, and buys a lower variance. With n = {small}, the best prior scale is "
        f"s = {best:.2g}. The risk is then {risk_ratio(small, best):.2f} times that of least "
        f"squares, and the worst bias has size {abs(bias[worst]):.2f}, where β is {BETA[worst]:g}."
    )
    study.answer(
        f"With n = {large}, the same prior has {risk_ratio(large, best):.2f} times the risk of "
        f"least squares. The narrowest prior, s = {narrow:g}, has {risk_ratio(large, narrow):.2f} "
        f"times that risk, and its worst {100 * PROB:g}% interval covers in "
        f"{exact(large, narrow).coverage.min():.1%} of data sets."
    )


def main():
    study = Study("What does a prior on a regression's coefficients cost, and what does it buy?")
    study.setting("Model", f"y = Xβ + Normal noise with known sd σ = {NOISE_SD:g}; β ~ N(0, s²I)")
    study.setting("True coefficients β", COEFFICIENTS)
    study.setting("Correlation between the predictors, whose sds are 1", CORRELATION)
    study.setting("Sample sizes n", SIZES)
    study.setting("Prior scales s", SCALES)
    study.setting("Simulated data sets for each point", REPLICATIONS)
    study.symbols(
        "n",
        "MCSE",
        MCMC="Markov chain Monte Carlo, which draws values of β from the posterior",
        X="the predictors, with a row for each observation",
        V="the posterior covariance of β",
        bias="the mean of estimate − true coefficient",
        risk="the mean squared error (MSE), which is bias² + variance",
    )

    summary = simulate(study)
    show_bias(study, summary)
    show_risk(study, summary)
    show_coverage(study, summary)
    give_answer(study)
    study.write()


if __name__ == "__main__":
    main()
