"""A sweep saved in format 1 opens as the same sweep does in format 2."""

from pathlib import Path

import arviz as az
import pandas as pd
import xarray as xr

from conjugacy import BetaBernoulli, load, summary_table, sweep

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
