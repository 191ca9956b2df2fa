"""Where tasks run, with tasks that only sleep and say where they were."""

import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conjugacy import BetaBernoulli, sweep
from conjugacy.posteriors.gathering import gathered
from conjugacy.sampling import pace
from conjugacy.sampling.samplers import Sampler
from conjugacy.tasks import Job, Where, dispatch, forecast, machine, run_in_order, task_slices
from conjugacy.tasks.workers import Pool, scratch_folder

HERE = os.getpid()
GIB = 2**30


@dataclass(frozen=True)
class Toy:
    act: Callable[[], object]
    work = 1

    def __call__(self):
        return {"value": np.asarray(self.act() or 0), "pid": np.array(os.getpid())}


def run(act, count=4, workers=None, **job):
    results = run_in_order(Job(lambda: [Toy(act)] * count, **job), Where(workers))
    return [arrays for _, arrays in results]


def pids(*arguments, **options):
    return [int(arrays["pid"]) for arrays in run(*arguments, **options)]


def nap():
    time.sleep(0.02)


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(machine, "available_cores", lambda: 2)
    monkeypatch.setattr(dispatch, "_SECONDS_BETWEEN_REVIEWS", 0.02)
    monkeypatch.delenv("PYTEST_CURRENT_TEST")


@pytest.fixture
def soon_long(monkeypatch):
    monkeypatch.setattr(dispatch, "_LONG", 0.2)
    monkeypatch.setattr(dispatch, "_LONG_FOR_WARM_WORKERS", 0.2)


@pytest.fixture(scope="module", autouse=True)
def _no_workers_left():
    yield
    if pool := Pool._idle:
        pool._retire()


@given(st.integers(1, 3000), st.sampled_from([1, 4, 16, 32, 64]))
def test_tasks_cover_the_fits_and_none_is_narrow(count, size):
    pieces = [range(count)[some] for some in task_slices(count, size)]
    assert [fit for piece in pieces for fit in piece] == list(range(count))
    assert all(len(piece) == size for piece in pieces[:-1])
    assert min(count, size // 2 + 1) <= len(pieces[-1]) <= 1.5 * size


def test_a_long_job_moves_to_workers_who_take_its_like_at_once_but_no_short_job(soon_long):
    first = pids(nap, 40, code="naps")
    assert first[0] == HERE != first[-1]
    workers = {child.pid for child in psutil.Process().children()}
    assert set(pids(nap, 40, code="naps")) <= workers
    assert set(pids(nap, 3, code="naps")) == {HERE}


def test_one_worker_or_too_little_memory_means_this_process(soon_long, monkeypatch):
    assert set(pids(nap, 25, workers=1)) == {HERE}
    monkeypatch.setattr(Pool, "_idle", None)
    monkeypatch.setattr(machine, "free_memory", lambda: GIB * 3 // 4)
    assert set(pids(nap, 25)) == {HERE}


def test_a_worker_is_as_its_parent_would_want(tmp_path, monkeypatch):
    """It has the user's module as it stands, one thread, no card, and no workers of its own."""
    source = "import os\nSCALE = 1\nLOADED_BY = os.getpid()\ndef f():\n    return SCALE * LOADED_BY"
    (tmp_path / "own_module.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    module = import_module("own_module")
    for module.SCALE in (2, 3):
        assert {int(each["value"]) for each in run(module.f, workers=2)} == {module.SCALE * HERE}

    def settings():
        return [
            os.environ[name] for name in ("JAX_PLATFORMS", "CUDA_VISIBLE_DEVICES", "PJRT_NPROC")
        ]

    assert run(settings, workers=2)[0]["value"].tolist() == ["cpu", "", "1"]
    for each in run(lambda: pids(nap, workers=2), workers=2):
        assert set(each["value"]) == {int(each["pid"])} != {HERE}
    with pytest.warns(RuntimeWarning, match="mind"):
        run(lambda: warnings.warn("mind", RuntimeWarning, stacklevel=1), workers=2)


@dataclass(frozen=True)
class Counting:
    first: int
    work = 3

    def __call__(self):
        nap()
        draws = self.first + np.arange(6.0).reshape(self.work, 2)
        return {"draws": draws, "pid": np.full(self.work, os.getpid())}


def test_draws_from_here_and_from_workers_make_one_ordinary_array(soon_long):
    tasks = [Counting(6 * number) for number in range(40)]
    found = gathered(tasks, Sampler("pymc-nuts"), None, Where())
    assert found["pid"][0] == HERE != found["pid"][-1]
    found["draws"] += 1
    assert found["draws"].ravel().tolist() == list(range(1, 241))
    assert not list(scratch_folder().glob("*.draws"))


def test_what_cannot_travel_stays_and_says_so(caplog):
    lock = threading.Lock()
    assert set(pids(lambda: lock.locked(), workers=2)) == {HERE}
    assert caplog.text.count("cannot pickle") == 1


def test_an_error_in_a_worker_is_raised_as_it_would_be_here(caplog):
    class OddError(Exception):
        def __init__(self, first, second):
            super().__init__(first + second)

    def fail():
        raise OddError("no ", "good")

    with pytest.raises(OddError, match="no good"):
        run(fail, workers=2)
    assert not caplog.text


@pytest.mark.slow
def test_a_dead_worker_stops_its_job_and_not_the_next():
    with pytest.raises(BrokenExecutor):
        run(lambda: os._exit(1), workers=2)
    psutil.Process(pids(nap, workers=2)[0]).kill()
    time.sleep(0.2)
    assert HERE not in pids(nap, workers=2)


UNGUARDED = """
import os, signal, time
from conjugacy import BetaBernoulli, sweep
signal.signal(signal.SIGINT, signal.default_int_handler)
parent = os.getpid()
def stuck(n, successes):
    if os.getpid() != parent:
        print(os.getpid(), flush=True)
        time.sleep(600)
    return successes / n
try:
    model = BetaBernoulli(alpha=2, beta=5)
    sweep(model, n=[5, 9], exact_only=True, estimators={"stuck": stuck}, workers=2)
except KeyboardInterrupt:
    print("interrupted")
"""


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    "ending", ["kill", pytest.param("Ctrl-C", marks=pytest.mark.slow)], ids=str
)
def test_workers_of_an_unguarded_script_end_with_it(ending, tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED)
    with subprocess.Popen(
        [sys.executable, tmp_path / "script.py"],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
    ) as script:
        try:
            workers = [int(script.stdout.readline()) for _ in range(2)]
            if ending == "kill":
                script.kill()
            else:
                os.killpg(script.pid, signal.SIGINT)
            printed = script.communicate(timeout=30)  # the workers hold its pipes
        finally:
            script.kill()
    assert ending == "kill" or printed == ("interrupted\n", "")
    time.sleep(0.1)
    assert all(map(has_ended, workers))
    assert not list(tmp_path.glob("conjugacy-*"))


@pytest.mark.parametrize(
    ("membership", "folder", "names"),
    [
        ("0::/job/step", "job", ("memory.max", "memory.current", "inactive_file")),
        ("0::/", "", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:memory:/docker/hidden",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_memory_is_counted_within_a_cgroup(membership, folder, names, tmp_path, monkeypatch):
    limit, usage, cached = names
    group = Path("sys/fs/cgroup", folder)
    files = {
        "proc/self/cgroup": f"3:cpu:/\n{membership}\n",
        group / "step" / limit: "max",
        group / limit: "9000",
        group / usage: "5000",
        group / "memory.stat": f"anon 1\n{cached} 300\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "_ROOT", tmp_path)
    assert machine.free_memory() == 4300


@pytest.mark.parametrize("workers", [0, -1, 1.5, "two"])
def test_workers_must_be_a_count(workers):
    with pytest.raises(ValueError, match="workers must be"):
        sweep(BetaBernoulli(alpha=2, beta=5), workers=workers)


def test_workers_and_an_executor_are_not_both_taken():
    with ThreadPoolExecutor(1) as pool, pytest.raises(ValueError, match="give one"):
        sweep(BetaBernoulli(alpha=2, beta=5), workers=2, executor=pool)


def test_threads_stop_with_their_job():
    finished = []

    def long_unless_first():
        if not finished:
            finished.append("first")
            raise KeyboardInterrupt
        for _ in pace.window(range(1000), gradients=1):
            nap()
        finished.append("another")

    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        run(long_unless_first, samplers=[Sampler("batched")])
    time.sleep(0.2)
    assert threading.active_count() <= before
    assert finished == ["first"]


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_slow_job_says_so_before_its_first_task_ends(workers, monkeypatch, caplog):
    monkeypatch.setattr(forecast, "_SETTLING", 0)
    said_when_first_ended = []

    def first_steps_of_many():
        for _ in pace.counted(range(22 * workers), a_fit=1200):  # 60 s a fit, or a little more
            time.sleep(0.05)

    def note(done, total):
        said_when_first_ended.append(caplog.text)
        raise KeyboardInterrupt

    job = Job(lambda: [Toy(first_steps_of_many)] * 600 * workers, [Sampler("pymc-nuts")])
    with pytest.raises(KeyboardInterrupt):
        list(run_in_order(job, Where(workers), progress=note))
    hours = int(said_when_first_ended[0].partition("expect about ")[2].partition(" hours")[0])
    assert 10 <= hours < 40  # sleep is never early, and late on a busy machine


def test_a_pool_that_is_killed_as_work_arrives_ends_quietly(monkeypatch):
    crashes = []
    monkeypatch.setattr(threading, "excepthook", crashes.append)
    for _ in range(5):
        pool = Pool(1)
        futures = [pool.submit(SimpleNamespace(run=int)) for _ in range(2)]
        pool.kill()
        assert all(future.done() for future in futures)
    assert not crashes
