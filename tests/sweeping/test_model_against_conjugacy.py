"""Conjugate models, written as plain PyMC, give their exact figures by the general path."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

from conjugacy import BetaBernoulli, GammaPoisson, NormalNormal, summary_table, sweep

pytestmark = pytest.mark.slow

N = 12
REPLICATIONS = 400
FALSE_ALARMS = 1e-4  # of each assertion
DESIGN = np.column_stack([np.ones(N), np.linspace(0, 2, N)])  # so the two are correlated
PRIOR_SD = 0.7


def normal_normal():
    with pm.Model() as model:
        theta = pm.Normal("theta", 1, 0.5)
        pm.Normal("x", theta, 2, observed=np.zeros(N))
    return model


def beta_bernoulli():
    with pm.Model() as model:
        theta = pm.Beta("theta", 3, 5)
        pm.Bernoulli("x", theta, observed=np.zeros(N))
    return model


def gamma_poisson():
    with pm.Model() as model:
        theta = pm.Gamma("theta", 6, 3)
        pm.Poisson("x", theta, observed=np.zeros(N))
    return model


def regression():
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, PRIOR_SD, shape=2)
        pm.Normal("y", DESIGN @ beta, 1, observed=np.zeros(N))
    return model


def family_figures(plain, exact):
    """Rows of the sweep, each with its exact value."""
    thetas = exact.prior.ppf(np.linspace(0.05, 0.95, 6))
    rows = figures(plain, [{"theta": theta} for theta in thetas])
    values = []
    for row in rows.itertuples():
        theta = {} if row.protocol == "prior" else {"theta": row.theta}
        if row.measure == "shrinkage":
            values.append(exact.strength / (exact.strength + N))
        elif row.measure == "coverage":
            values.append(float(exact.coverage(n=N, **theta)))
        else:
            values.append(float(exact.risk("posterior_mean", n=N, **theta)[row.measure]))
    rows = rows.assign(exact=values)
    if isinstance(exact, NormalNormal):
        return rows
    # With counts, coverage jumps where θ meets an interval's end, and draws blur that end.
    wide, narrow = (exact.coverage(n=N, theta=thetas, prob=prob).values for prob in (0.96, 0.94))
    at_a_jump = rows["theta"].isin(thetas[wide - narrow > 0.02])
    return rows[~(at_a_jump & (rows["measure"] == "coverage"))]


def regression_figures():
    cases = [[0, 0], [1, -1], [0.5, 0.5], [-1.2, 0.3], [0.2, 1.1], [-0.6, -0.9]]
    rows = figures(regression, [{"beta": case} for case in cases])
    covariance = np.linalg.inv(DESIGN.T @ DESIGN + np.eye(2) / PRIOR_SD**2)
    posterior_variance = np.diag(covariance)
    half_width = stats.norm.ppf(0.975) * np.sqrt(posterior_variance)
    values = []
    for row in rows.itertuples():
        bias, variance = np.zeros(2), posterior_variance
        if row.protocol == "fixed":
            bias = -covariance @ cases[int(row.case)] / PRIOR_SD**2
            variance = np.diag(covariance @ DESIGN.T @ DESIGN @ covariance)
        error = stats.norm(bias, np.sqrt(variance))
        exact = {
            "bias": bias,
            "variance": variance,
            "mse": bias**2 + variance,
            "coverage": error.cdf(half_width) - error.cdf(-half_width),
            "shrinkage": posterior_variance / PRIOR_SD**2,
        }
        values.append(exact[row.measure][["beta[0]", "beta[1]"].index(row.quantity)])
    return rows.assign(exact=values)


def figures(plain, cases):
    result = sweep(plain, theta=cases, protocol=["fixed", "prior"], replications=REPLICATIONS)
    rows = summary_table(result).query("estimator == 'posterior_mean'")
    return rows[rows["measure"].isin(["bias", "variance", "mse", "coverage", "shrinkage"])]


@pytest.fixture(scope="module")
def gaps():
    rows = pd.concat(
        [
            family_figures(normal_normal, NormalNormal(prior_mean=1, prior_sd=0.5, noise_sd=2)),
            family_figures(beta_bernoulli, BetaBernoulli(alpha=3, beta=5)),
            family_figures(gamma_poisson, GammaPoisson(shape=6, rate=3)),
            regression_figures(),
        ],
        ignore_index=True,
    )
    return rows.assign(gap=(rows["value"] - rows["exact"]) / rows["mcse"])


def test_every_figure_is_within_monte_carlo_error(gaps):
    assert set(gaps["method"]) == {"mcmc"}
    assert not gaps["dominated"].any()
    assert (gaps["measure"] == "shrinkage").sum() == 5
    assert (gaps["gap"].abs() < stats.norm.isf(FALSE_ALARMS / 2 / len(gaps))).all()


@pytest.mark.parametrize("measure", ["bias", "variance", "mse", "coverage"])
def test_the_gaps_are_standard_normal(gaps, measure):
    # Cells are independent, but the two coefficients of one cell are not.
    z = gaps.query("measure == @measure and quantity != 'beta[0]'")["gap"]
    assert len(z) >= 18
    assert abs(z.mean()) * np.sqrt(len(z)) < stats.norm.isf(FALSE_ALARMS / 2)
    low, high = stats.chi2(len(z)).interval(1 - FALSE_ALARMS)
    assert low < np.sum(z**2) < high
