"""An older result opens with all that today's code saves."""

import json
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import xarray as xr

from conjugacy import BetaBernoulli, load, report, summary_table, sweep

SAVED = Path(__file__).parent / "sweep.nc"
COLUMNS_OF_FORMAT_1 = [
    *("model", "prior", "prior_mean", "n", "strength", "protocol", "theta"),
    *("estimator", "method", "measure", "value", "mcse"),
]


def test_the_table_keeps_its_columns_in_their_places():
    old = summary_table(load(SAVED))
    new = summary_table(sweep(BetaBernoulli(alpha=2, beta=5), n=5, replications=0))
    assert list(old) == list(new) == [*COLUMNS_OF_FORMAT_1, "quantity", "case"]
    pd.testing.assert_series_equal(old.dtypes, new.dtypes)
    assert set(old["quantity"]) == set(new["quantity"]) == {"theta"}


def test_a_migrated_sweep_is_laid_out_as_a_new_one():
    old = load(SAVED)
    new = sweep(BetaBernoulli(alpha=2, beta=5), n=5, replications=2, exact_only=True)
    with xr.open_datatree(SAVED, engine="h5netcdf") as saved:
        assert (saved.format_version, old.format_version, new.format_version) == (1, 3, 3)
    for name, group in new.children.items():
        assert {key: each.dims for key, each in old[name].variables.items()} == {
            key: each.dims for key, each in group.variables.items()
        }
    assert len(az.summary(old, coords={"cell": 0})) == old["posterior"].sizes["fit"]


def test_a_migrated_sweep_names_its_prior():
    (prior,) = json.loads(load(SAVED).settings)["models"]
    assert prior["names"] == ["mean 0.286, worth 7"]  # it is Beta(2, 5)


def test_standard_errors_from_intervals_are_upper_bounds_and_say_so(tmp_path):
    whole = load(SAVED.parent / "format2/validate.nc")
    summary = whole["summary"].to_dataset()
    errors = [name for name in summary if name.endswith("_se")]
    stripped = whole.copy()
    stripped["summary"] = summary.drop_vars(errors)
    stripped.to_netcdf(tmp_path / "results.nc", engine="h5netcdf")

    migrated = load(tmp_path)
    ratios = (summary_table(migrated)[errors] / summary_table(whole)[errors]).stack().dropna()
    assert len(ratios) == 7  # one target has no correlation
    assert np.all((ratios >= 1) & (ratios <= 2.132 / 1.959))  # Student's t for its 16 chains
    assert "remark" not in whole.attrs
    page = report(migrated).html()
    assert "standard errors are upper bounds" in page
    assert "<figure>" in page
