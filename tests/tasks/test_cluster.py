"""A Dask cluster on this machine, short of workers or of its scheduler."""

import threading
import time

import pytest
from distributed import LocalCluster

from conjugacy import tasks
from conjugacy.cli.main import run


@pytest.fixture
def cluster():
    """With no workers yet."""
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, threads_per_worker=1, processes=False, **loopback) as cluster:
        yield cluster


def sweep_on(cluster, out):
    flags = "sweep --model beta-bernoulli --n 5 --strength 2 --theta 0.4 --replications 0"
    return run([*flags.split(), "--scheduler", cluster.scheduler_address, "--out", str(out)])


def test_a_cluster_without_workers_says_so_and_is_waited_for(cluster):
    news = []

    def start_a_worker(line):
        news.append(line)
        cluster.scale(1)

    with tasks.dask_cluster(cluster.scheduler_address, start_a_worker) as executor:
        assert executor.submit(abs, -2).result(timeout=60) == 2
    (line,) = news
    assert f"scheduler at {cluster.scheduler_address} has no workers" in line


def test_a_lost_scheduler_is_not_called_a_dead_worker(cluster, monkeypatch, tmp_path, capsys):
    def close_once_tasks_wait():
        while not cluster.scheduler.tasks:
            time.sleep(0.01)
        cluster.close()

    monkeypatch.setattr("conjugacy.tasks.cluster._CONNECT_SECONDS", 2)
    closer = threading.Thread(target=close_once_tasks_wait, daemon=True)
    closer.start()
    assert sweep_on(cluster, tmp_path) == 4
    closer.join()
    errors = capsys.readouterr().err
    assert "error: lost the Dask scheduler at tcp://127.0.0.1" in errors
    assert "run the same command" in errors
