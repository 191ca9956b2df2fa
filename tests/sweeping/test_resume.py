"""Sweeps as real processes, stopped by real signals."""

import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import psutil
import pymc as pm
import pytest
from distributed import Client, LocalCluster

from conjugacy import BetaBernoulli, CustomPrior, summary_table, sweep
from conjugacy.cli.main import run

# Enough tasks that there is time to interrupt them.
FLAGS = "sweep --model beta-bernoulli --n 5,20 --strength 8 --theta 0.4 --replications 3000"
CLUSTER = {
    "n_workers": 2,
    "threads_per_worker": 1,
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
}


@contextmanager
def running(out, *extra, setup="pass", flags=FLAGS):
    # A test runner may ignore Ctrl-C, and a child would inherit that.
    script = f"""import resource, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
{setup}
from conjugacy.cli.main import main
from conjugacy.pages.page import Page
from conjugacy.sweeping import sweep
from conjugacy.calibration import calibrate
sweep.sweep_page = calibrate.calibration_page = lambda result: Page("", [])
main()"""
    command = [sys.executable, "-c", script, *flags.split(), "--out", str(out), *extra]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=Path(__file__).parents[1], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(out, *extra, **options):
    with running(out, *extra, **options) as process:
        errors = process.communicate(timeout=200)[1]
    return process.returncode, errors


def saved(out):
    return {path: path.stat().st_mtime_ns for path in out.glob(".conjugacy/work/*.npz")}


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def workers_of(process):
    return [
        child
        for child in psutil.Process(process.pid).children()
        if "popen_loky_posix" in " ".join(child.cmdline())
    ]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    assert finish(out)[0] == 0
    return (out / "summary.csv").read_bytes()


def test_a_killed_sweep_carries_on_through_dask_to_the_same_bytes(tmp_path, blank_report):
    flags = FLAGS.replace("--n 5,20", "--n 5")
    whole = tmp_path / "whole"
    broken = tmp_path / "broken"
    assert run([*flags.split(), "--out", str(whole)]) == 0
    with running(broken, flags=flags):
        wait_for(lambda: len(saved(broken)) >= 3)
    before = saved(broken)
    assert not (broken / "summary.csv").exists()

    with LocalCluster(**CLUSTER | {"n_workers": 1}) as cluster:
        resumed = [*flags.split(), "--out", str(broken), "--scheduler", cluster.scheduler_address]
        assert run(resumed) == 0
    assert before.items() < saved(broken).items()
    assert (broken / "summary.csv").read_bytes() == (whole / "summary.csv").read_bytes()


@pytest.mark.slow
def test_interruptions_lose_nothing_and_change_nothing(unbroken, tmp_path):
    with running(tmp_path) as process:
        wait_for(lambda: len(saved(tmp_path)) >= 3)
        process.send_signal(signal.SIGSTOP)
        status, errors = finish(tmp_path)
        assert (status, "another run is using" in errors) == (2, True)
        process.send_signal(signal.SIGINT)
        process.send_signal(signal.SIGCONT)
        assert "run the same command" in process.communicate(timeout=60)[1]
        assert process.returncode == 130

    so_far = len(saved(tmp_path))
    with running(tmp_path, "--workers", "2") as process:
        wait_for(lambda: len(saved(tmp_path)) >= so_far + 5)
        workers = workers_of(process)
        process.kill()
    assert len(workers) == 2
    wait_for(
        lambda: not any(w.is_running() and w.status() != psutil.STATUS_ZOMBIE for w in workers)
    )

    so_far = len(saved(tmp_path))
    with running(tmp_path, "--workers", "2") as process:
        wait_for(lambda: len(saved(tmp_path)) >= so_far + 3)
        workers_of(process)[0].kill()
        assert "a worker died" in process.communicate(timeout=60)[1]

    before = saved(tmp_path)
    assert not (tmp_path / "summary.csv").exists()
    assert finish(tmp_path)[0] == 0
    assert (tmp_path / "summary.csv").read_bytes() == unbroken
    assert before.items() < saved(tmp_path).items()


def test_an_earlier_result_outlives_a_full_disk(tmp_path, blank_report):
    command = [*FLAGS.split(), "--out", str(tmp_path)]
    small_files_only = "resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))"
    assert run([*command, "--exact-only"]) == 0
    good = {path: path.read_bytes() for path in tmp_path.glob("*.*") if path.is_file()}
    wider = "--exact-only", "--n", "5,20,40"
    status, errors = finish(tmp_path, *wider, setup=small_files_only)
    assert (status, "Traceback" in errors) == (4, False)
    assert good == {path: path.read_bytes() for path in good}
    assert run([*command, *wider]) == 0
    assert set(pd.read_csv(tmp_path / "summary.csv")["n"]) == {5, 20, 40}


@pytest.mark.slow
def test_a_dask_cluster_survives_the_loss_of_a_worker(unbroken, tmp_path):
    with LocalCluster(**CLUSTER) as cluster, Client(cluster) as client:
        victim = next(iter(cluster.workers.values())).pid
        with running(tmp_path, "--scheduler", client.scheduler.address) as process:
            wait_for(lambda: len(saved(tmp_path)) >= 10)
            psutil.Process(victim).kill()
            assert not (tmp_path / "summary.csv").exists()
            errors = process.communicate(timeout=200)[1]
            assert process.returncode == 0, errors
    assert (tmp_path / "summary.csv").read_bytes() == unbroken


@pytest.mark.slow
@pytest.mark.parametrize("command", ["sweep --model", "calibrate"])
def test_a_killed_study_of_a_users_model_carries_on_with_workers_and_dask(command, tmp_path):
    flags = f"{command} sweeping.plain_models:groups --replications 4000"
    whole = tmp_path / "whole"
    broken = tmp_path / "broken"
    assert finish(whole, flags=flags)[0] == 0

    with running(broken, flags=flags) as process:
        wait_for(lambda: len(saved(broken)) >= 2)
    so_far = len(saved(broken))
    with running(broken, "--workers", "2", flags=flags) as process:
        wait_for(lambda: len(saved(broken)) > so_far)
        process.send_signal(signal.SIGINT)
        assert "run the same command" in process.communicate(timeout=60)[1]

    before = saved(broken)
    with LocalCluster(**CLUSTER) as cluster:
        status, errors = finish(broken, "--scheduler", cluster.scheduler_address, flags=flags)
    assert status == 0, errors
    assert before.items() < saved(broken).items()
    assert (broken / "summary.csv").read_bytes() == (whole / "summary.csv").read_bytes()


@pytest.mark.slow
def test_a_custom_prior_travels_to_workers():
    model = CustomPrior(
        build=lambda: pm.LogitNormal("theta", 0, 1), likelihood=BetaBernoulli(alpha=1, beta=1)
    )
    grid = {"n": 5, "theta": 0.3, "replications": 16}
    remote = sweep(model, **grid, workers=2)
    pd.testing.assert_frame_equal(
        summary_table(remote), summary_table(sweep(model, **grid)), check_exact=True
    )
