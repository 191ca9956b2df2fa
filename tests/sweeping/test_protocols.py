"""A model that is no `Model` goes through the same tasks, merging, saved work and table.

It is a straight line with unit noise and standard Normal priors. As x sums to 0, the intercept
and the slope have independent posteriors, whose risks are known in closed form.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

from conjugacy import NormalNormal, load, summary_table
from conjugacy.sampling.fits import Mcmc
from conjugacy.sampling.problem import Problem
from conjugacy.storage.folder import digest, open_folder
from conjugacy.storage.results import result_files
from conjugacy.storage.work import SavedWork
from conjugacy.sweeping.estimators import ExactPosterior, PosteriorMean
from conjugacy.sweeping.plan import Cell, Plan, Settings
from conjugacy.sweeping.protocols import (
    Estimates,
    Estimator,
    Inference,
    Process,
    Replications,
    TrueValues,
)
from conjugacy.sweeping.run import run_sweep
from conjugacy.tasks import Where

X = np.array([-2.0, -1.0, 0.0, 1.0, 2.0])
INFORMATION = {"intercept": len(X), "slope": X @ X}
REPLICATIONS = 600  # more than one block, so that tallies are merged
LIMIT = stats.norm.isf(1e-4 / 50)  # in MCSE, for fewer than 25 figures
WITHOUT_MCMC = Settings(REPLICATIONS, seed=1, prob=0.95, mcmc=None)


@dataclass(frozen=True)
class LineProcess(Process):
    """The slope is fixed, and the intercept is drawn from its prior."""

    slope: float

    @property
    def fixed_values(self):
        return {"slope": self.slope}

    def simulate(self, rng, size):
        intercept = rng.standard_normal(size)
        y = intercept[:, None] + self.slope * X + rng.standard_normal((size, len(X)))
        truth = {
            "intercept": TrueValues.of(intercept),
            "slope": TrueValues.of(np.full(size, self.slope)),
        }
        return Replications({"y": y}, truth)


def line_model():
    with pm.Model() as model:
        intercept = pm.Normal("intercept", 0, 1)
        slope = pm.Normal("slope", 0, 1)
        pm.Normal("seen", intercept + slope * X, 1, observed=pm.Data("y", np.zeros(len(X))))
    return model


class LineInference(Inference):
    """It states the intercept's exact posterior, and not the slope's."""

    quantities = ("intercept", "slope")

    def problem(self, data):
        return Problem(line_model, "a line", data, len(data["y"]), variables=self.quantities)

    def exact_posteriors(self, data, prob):
        model = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=1)
        posterior = model.posterior(n=len(X), mean=data["y"].mean(axis=1))
        return {"intercept": ExactPosterior(posterior, prob)}


class LeastSquares(Estimator):
    name = "least squares"

    def estimate(self, data, posteriors):
        slope, intercept = np.polyfit(X, data["y"].T, 1)
        return {"intercept": Estimates(intercept), "slope": Estimates(slope)}


def line_cell(slope):
    estimators = [LeastSquares(), PosteriorMean()]
    labels = {"case": f"slope {slope}"}
    return Cell(digest("line", slope), LineProcess(slope), LineInference(), estimators, labels)


@pytest.fixture(scope="module")
def result():
    settings = replace(WITHOUT_MCMC, mcmc=Mcmc.checked("batched", chains=2, tune=200, draws=1000))
    return run_sweep(Plan([line_cell(0.5), line_cell(3.0)], settings, {}), Where())


def expected_risk(row):
    information = INFORMATION[row.quantity]
    if row.estimator == "least squares":
        return 1 / information
    mean_square_truth = 1 if row.quantity == "intercept" else row.theta**2
    return (information + mean_square_truth) / (information + 1) ** 2


def test_each_quantity_has_its_own_risk_by_each_method_that_applies(result):
    risks = summary_table(result).query("measure == 'mse'")
    assert len(risks) == 2 * 5
    assert set(zip(risks["quantity"], risks["estimator"], risks["method"], strict=True)) == {
        ("intercept", "least squares", "simulated"),
        ("intercept", "posterior_mean", "simulated"),
        ("intercept", "posterior_mean", "mcmc"),
        ("slope", "least squares", "simulated"),
        ("slope", "posterior_mean", "mcmc"),
    }
    for row in risks.itertuples():
        assert abs(row.value - expected_risk(row)) < LIMIT * row.mcse


def test_each_quantity_is_covered_as_its_own_interval_says(result):
    for row in summary_table(result).query("measure == 'coverage'").itertuples():
        expected = 0.95
        if row.quantity == "slope":
            precision = INFORMATION["slope"] + 1
            error = stats.norm(-row.theta / precision, np.sqrt(INFORMATION["slope"]) / precision)
            reach = stats.norm.ppf(0.975) / np.sqrt(precision)
            expected = error.cdf(reach) - error.cdf(-reach)
        assert abs(row.value - expected) < LIMIT * np.sqrt(expected * (1 - expected) / REPLICATIONS)


def test_diagnostics_and_kept_draws_follow_their_quantities(result):
    diagnostics = result["diagnostics"].to_dataset()
    assert diagnostics["quantity"].values.tolist() == ["intercept", "slope"] * 2
    np.testing.assert_array_equal(diagnostics["theta"], [np.nan, 0.5, np.nan, 3.0])
    assert diagnostics["failed_fits"].sum() == 0
    gaps = diagnostics["rms_mean_gap_in_mcse"].values
    np.testing.assert_allclose(gaps, [1, np.nan, 1, np.nan], rtol=0.2)

    draws = result["posterior"]["theta"]
    posterior_sd = [(INFORMATION[name] + 1) ** -0.5 for name in diagnostics["quantity"].values]
    # A variance from 3 fits with an ESS of 400 or more gives the sd to 2%.
    np.testing.assert_allclose(
        draws.var(["chain", "draw"]).mean("fit") ** 0.5, posterior_sd, rtol=0.02 * LIMIT
    )
    errors = draws.mean(["chain", "draw"]) - result["kept_fits"]["true_theta"]
    assert (abs(errors) < LIMIT * draws.std(["chain", "draw"])).all()


def test_the_result_is_saved_and_loaded_whole(result, tmp_path):
    with open_folder(tmp_path) as folder:
        folder.write(["a line"], result_files(result))
    assert load(tmp_path).identical(result)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "summary.csv"), summary_table(result))
    assert list(pd.read_csv(tmp_path / "diagnostics.csv"))[-2:] == ["quantity", "case"]


def run_saving(cells, out):
    done = [0]
    with open_folder(out) as folder:
        plan = Plan(cells, WITHOUT_MCMC, {})
        result = run_sweep(plan, Where(), SavedWork(folder), lambda count, _: done.append(count))
    return result, done[-1]


def test_saved_work_is_reused_for_the_same_estimators_only(tmp_path):
    _, work = run_saving([line_cell(0.5)], tmp_path)
    cells = [line_cell(0.5), line_cell(3.0)]
    wider, more = run_saving(cells, tmp_path)
    assert more == work
    assert wider.identical(run_sweep(Plan(cells, WITHOUT_MCMC, {}), Where()))

    fewer, redone = run_saving([replace(cells[0], estimators=[PosteriorMean()])], tmp_path)
    assert redone == work
    same = summary_table(wider).query("case == 'slope 0.5' and estimator == 'posterior_mean'")
    assert summary_table(fewer)["value"].tolist() == same["value"].tolist()
