"""What each release saved still opens whole, and what it computed is still computed."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from conjugacy import (
    comparison_table,
    load,
    paper_table,
    replication_table,
    report,
    summary_table,
    write_report,
)
from released.record import sweep_figures

HERE = Path(__file__).parent
TABLED = ["fit", "fit-learned", "fit-robust", "validate", "check"]
TABLED += [f"format2/{file.stem}" for file in sorted(HERE.glob("format2/*.nc"))]


@cache
def opened(name):
    return load(HERE / f"{name}.nc")


@pytest.mark.parametrize("name", [*TABLED, "sweep"])
def test_a_saved_result_opens_whole_and_is_reported_again(name, tmp_path):
    result = opened(name)
    with xr.open_datatree(HERE / f"{name}.nc", engine="h5netcdf") as saved:
        for group in saved.subtree:
            for variable, values in group.to_dataset().variables.items():
                assert result[group.path].to_dataset().variables[variable].equals(values)
    write_report(result, tmp_path)
    assert load(tmp_path).identical(result)


@pytest.mark.parametrize("name", TABLED)
def test_a_saved_result_has_the_table_that_it_had(name):
    saved = pd.read_csv(HERE / f"{name}.csv")
    table = summary_table(opened(name))
    for column in saved.select_dtypes("number").dropna(axis=1, how="all"):
        np.testing.assert_allclose(table[column], saved[column], rtol=1e-14)


def test_saved_results_say_what_they_said():
    assert "probability that new exceeds old" in repr(report(opened("fit")))
    assert opened("validate").verdict == "fail"
    assert opened("check").verdict == "pass"
    rows = summary_table(opened("sweep"))
    bias = rows.query("estimator == 'posterior_mean' and measure == 'bias' and protocol == 'fixed'")
    assert bias["method"].tolist() == ["exact", "simulated", "mcmc"]
    assert bias["value"].iloc[0] == pytest.approx(7 / 12 * (2 / 7 - 0.5))


def test_a_seeded_sweep_gives_the_figures_that_it_gave():
    recorded = pd.read_csv(HERE / "sweep-figures.csv")
    computed = sweep_figures()[recorded.columns]
    pd.testing.assert_frame_equal(computed, recorded, check_dtype=False, rtol=1e-8, atol=1e-12)


def test_results_of_format_2_say_what_they_said():
    assert opened("format2/calibration").verdict == "pass"
    assert opened("format2/validate").verdict == "fail"
    assert "level[Rome]" in repr(report(opened("format2/model-sweep")))


def test_a_model_sweep_of_format_2_gives_the_tables_that_it_can(caplog):
    result = load(HERE / "format2/model-sweep.nc")
    assert "Lowest risk (MSE) for the elements of level" in repr(report(result))
    assert paper_table(result, "mse").shape == (4, 2)
    listed = replication_table(result)
    assert "only the posterior mean" in caplog.text
    np.testing.assert_array_equal(
        listed["estimate"], result["estimates"]["estimate"].values.ravel()
    )
    with pytest.raises(ValueError, match="run the sweep again"):
        comparison_table(result, "average")
