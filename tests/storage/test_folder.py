import json
import subprocess
import sys
from pathlib import Path

import pymc as pm
import pytest
import xarray as xr

from conjugacy import BetaBernoulli, CustomPrior, load, sweep, write_report
from conjugacy.sampling.fits import Mcmc
from conjugacy.storage.results import identity_of, settings_of
from conjugacy.sweeping.for_families.grid import make_plan
from conjugacy.sweeping.plan import Settings

MODEL = BetaBernoulli(alpha=2, beta=5)
GRID = {"n": [5], "theta": [0.3], "replications": 50, "exact_only": True}


pytestmark = pytest.mark.usefixtures("blank_report")


def work_done(out, model=MODEL, **changes):
    done = [0]
    result = sweep(model, **GRID | changes, out=out, progress=lambda count, _: done.append(count))
    return result, done[-1]


def test_widening_computes_only_the_new_cells(tmp_path):
    first, work = work_done(tmp_path)
    assert load(tmp_path).identical(first)
    assert work_done(tmp_path)[1] == 0
    wider, more = work_done(tmp_path, n=[5, 9, 12])
    assert more == 2 * work
    assert wider.identical(sweep(MODEL, **GRID | {"n": [5, 9, 12]}))


@pytest.mark.parametrize(
    "changes",
    [
        {"seed": 2},
        {"prob": 0.9},
        {"replications": 60},
        {"n": [6]},
        {"truth": MODEL.with_strength(2)},
        {"model": MODEL.with_strength(2)},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_another_sweep_is_neither_overwritten_nor_mixed_in(changes, tmp_path):
    first, _ = work_done(tmp_path)
    with pytest.raises(ValueError, match="different run"):
        work_done(tmp_path, **changes)
    assert load(tmp_path).identical(first)
    assert work_done(tmp_path, **changes, overwrite=True)[0].identical(
        work_done(None, **changes)[0]
    )


def test_a_released_sweep_has_the_identity_that_it_had(tmp_path):
    """So that the same command still carries on in a folder that an earlier release wrote."""
    released = load(Path(__file__).parents[1] / "released" / "sweep.nc")
    asked = settings_of(released)
    settings = Settings(
        asked["replications"], asked["seed"], asked["prob"], Mcmc.checked(**asked["mcmc"])
    )
    plan = make_plan(
        MODEL, settings, n=asked["n"], strength=asked["strength"], theta=asked["theta"]
    )
    assert plan.identity == identity_of(released)
    write_report(released, tmp_path)
    record = json.loads((tmp_path / ".conjugacy" / "written.json").read_text())
    assert record["study"] == plan.identity


def test_an_edited_prior_is_another_sweep(tmp_path):
    def prior(sd):
        return {"mine": CustomPrior(build=lambda: pm.LogitNormal("theta", 0, sd), likelihood=MODEL)}

    _, work = work_done(tmp_path, prior(1.0))
    assert work_done(tmp_path, prior(1.0))[1] == 0
    with pytest.raises(ValueError, match="different run"):
        work_done(tmp_path, prior(1.000001))
    assert work_done(tmp_path, prior(1.000001), overwrite=True)[1] == work


@pytest.mark.slow
def test_a_custom_prior_is_recognised_by_another_process():
    build = "lambda: pm.Truncated('theta', pm.StudentT.dist(3), 0, 1)"
    model = f"c.CustomPrior(build={build}, likelihood=c.BetaBernoulli(alpha=1, beta=1))"
    command = [
        sys.executable,
        "-c",
        f"import conjugacy as c, pymc as pm; print({model}.fingerprint)",
    ]
    here = CustomPrior(
        build=lambda: pm.Truncated("theta", pm.StudentT.dist(3), 0, 1), likelihood=MODEL
    )
    assert subprocess.check_output(command, text=True).strip() == here.fingerprint


@pytest.mark.parametrize("name", ["summary.csv", "report.html", "results.nc"])
@pytest.mark.parametrize("ours_at_first", [False, True])
def test_files_that_we_did_not_write_are_kept(name, ours_at_first, tmp_path):
    result, _ = work_done(tmp_path if ours_at_first else None)
    (tmp_path / name).write_text("mine")
    with pytest.raises(ValueError, match="pass overwrite=True"):
        write_report(result, tmp_path)
    assert (tmp_path / name).read_text() == "mine"
    write_report(result, tmp_path, overwrite=True)
    assert load(tmp_path).identical(result)


def test_damaged_work_is_named_and_redone(tmp_path, caplog):
    first, work = work_done(tmp_path)
    for path in tmp_path.glob(".conjugacy/work/*"):
        path.write_bytes(path.read_bytes()[:-40])
    again, redone = work_done(tmp_path)
    assert (redone, again.identical(first)) == (work, True)
    assert "is damaged" in caplog.text


def test_damaged_newer_and_foreign_results(tmp_path):
    result, _ = work_done(tmp_path)
    file = tmp_path / "results.nc"
    content = file.read_bytes()
    figure = result["summary"]["simulated"].values[0, 0, 1].tobytes()
    for broken in (content[: len(content) // 2], b"", content.replace(figure, bytes(8))):
        file.write_bytes(broken)
        with pytest.raises(ValueError, match="damaged"):
            load(tmp_path)
    result.attrs["format_version"] = 4
    result.to_netcdf(file)
    with pytest.raises(ValueError, match=r"format version 4.*upgrade"):
        load(tmp_path)
    xr.DataTree().to_netcdf(file)
    with pytest.raises(ValueError, match="not a conjugacy result"):
        load(tmp_path)
