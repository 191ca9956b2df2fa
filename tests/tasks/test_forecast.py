"""The time that a job has left, on a clock that the test moves."""

from types import SimpleNamespace

import pytest

from conjugacy.sampling import pace
from conjugacy.sampling.problem import Run
from conjugacy.tasks import forecast
from conjugacy.tasks.forecast import Forecast

TASK = SimpleNamespace(work=32)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    clock.time = clock.perf_counter = lambda: clock.now
    for module in (forecast, pace):
        monkeypatch.setattr(module, "time", clock)
    return clock


def test_compiling_is_not_taken_for_the_pace(clock):
    job = Forecast([TASK] * 16, compiles=True)
    for number, seconds in enumerate([12, 0.25, 6, 0.25]):
        assert job.estimate(lanes=1).seconds_left < 4
        clock.now += seconds
        job.finish(number, TASK, seconds)
    assert job.estimate(lanes=1).seconds_left == pytest.approx(12 * 0.25)


def test_one_gradient_gives_the_time_and_longer_runs_correct_it(clock, caplog):
    job = Forecast([TASK], compiles=True)
    job.begin(0, TASK, clock.now)

    def gradient():
        clock.now += 0.1

    def review():
        job.tell_if_slow(job.estimate(lanes=1), lanes=1)
        return caplog.messages

    with pace.metering(pace.Meter(32, lambda guess: job.hear(0, guess))):
        clock.now = 20
        pace.time_gradient(gradient, width=16, run=Run(chains=4, tune=500, draws=500))
        assert "about 10 minutes more on 1 core" in review()[0]  # 2 batches × 1,000 × 3 × 0.1 s
        assert len(review()) == 1
        list(pace.window([], gradients=36_000))
        assert "about 60 minutes" in review()[1]


def test_a_task_that_says_nothing_gives_a_lower_bound_within_a_minute(clock, caplog):
    job = Forecast([TASK] * 5, compiles=True)
    job.begin(0, TASK, clock.now)
    for clock.now in (30, 45):
        job.tell_if_slow(job.estimate(lanes=1), lanes=1)
    (message,) = caplog.messages
    assert "unfinished after 45 s" in message
    assert "at least 3 minutes" in message  # four more such tasks
