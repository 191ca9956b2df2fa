"""Decide where each task runs: in this process while a job seems short, and then in workers.

A thread of its own watches the job, because the caller may be inside a task for minutes.
"""

import contextvars
import logging
import queue
import shutil
import tempfile
import threading
import time
import warnings
from collections import deque
from concurrent import futures
from contextlib import nullcontext, suppress
from functools import cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import cloudpickle

from conjugacy.sampling.pace import Meter, is_in_a_task
from conjugacy.sampling.runtime import sharing_compiled_code, users_cache
from conjugacy.tasks import machine, parcels
from conjugacy.tasks.forecast import Forecast
from conjugacy.tasks.job import Job, Outcome, Task, Where, timed
from conjugacy.tasks.parcels import Note, Parcel, Reply
from conjugacy.tasks.workers import Pool, scratch_folder, shield_new_workers

_LONG = 8.0  # seconds left, which repay starting workers
_LONG_FOR_WARM_WORKERS = 1.0  # seconds on one core
_MOST_THREADS = 3  # the Python between compiled calls holds the GIL
_BARE_WORKER = 500 * 2**20  # bytes, with the libraries and a small model
_SHORTEST_PARCEL = 0.1  # seconds, so that sending it costs little
_MOST_TASKS_A_PARCEL = 16
_SECONDS_BETWEEN_REVIEWS = 0.2
_SECONDS_TO_STOP = 2.0


class _Numbered(NamedTuple):
    number: int
    task: Task


class _Finished(NamedTuple):
    tasks: list[_Numbered]
    reply: Reply


type _Future = futures.Future[Reply]


class Dispatcher:
    """Only the watching thread starts tasks and changes plans, but for those of the caller."""

    def __init__[T: Task](self, job: Job[T], where: Where, forecast: Forecast) -> None:
        self._code = job.code
        self._forecast = forecast
        self._executor = where.executor
        self._asked = where.workers
        is_alone = forecast.tasks_left < 2 or where.executor is not None or is_in_a_task()
        self._cores = 1 if is_alone else where.workers or machine.available_cores()
        self._may_have_workers = self._cores > 1 and not machine.is_a_worker()
        self._memory_at_start = machine.own_memory() if self._may_have_workers else 0
        self._pool: Pool | None = None
        self._has_left = False
        """Whether new tasks go to the pool."""

        gains_by_threads = bool(job.samplers) and all(s.entry.threads for s in job.samplers)
        self._lanes_here = min(self._cores, _MOST_THREADS) if gains_by_threads else 1
        self._threads = futures.ThreadPoolExecutor(self._lanes_here)
        self._context = contextvars.copy_context()
        self._pytensor_flags = parcels.pytensor_flags()
        self._cache = ""
        if self._may_have_workers:
            self._cache = users_cache() or str(scratch_folder() / "jax")
        self._folder = Path(tempfile.mkdtemp(dir=scratch_folder() if self._cache else None))

        self._waiting: deque[_Numbered] = deque()
        self._here: dict[_Future, list[_Numbered]] = {}
        self._away: dict[_Future, list[_Numbered]] = {}
        self._finished: queue.SimpleQueue[_Finished | BaseException] = queue.SimpleQueue()
        self._arrived: deque[tuple[int, Outcome]] = deque()
        self._is_caller_busy = False
        self._failed_away: dict[int, BaseException] = {}
        self._warned: dict[str | tuple[str, type[Warning], int], int] = {}

        self._stop = threading.Event()
        self._changed = threading.Event()
        if self._may_have_workers and (where.workers or self._suits_warm_workers()):
            self._leave()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    @property
    def lanes(self) -> int:
        """How many tasks run at a time. Of the user's executor, that can only be observed."""
        forecast = self._forecast
        if self._executor:
            return max(1, forecast.running, round(forecast.busy_seconds / (1 + forecast.elapsed)))
        if self._pool and self._has_left:
            return min(self._cores, self._pool.size + self._running_here)
        return self._lanes_here

    @property
    def _running_here(self) -> int:
        return len(self._here) + self._is_caller_busy

    @property
    def _is_callers_turn(self) -> bool:
        """A single lane is the caller's own thread, where Ctrl-C and a debugger reach it."""
        return self._lanes_here == 1 and not self._has_left and self._executor is None

    @cached_property
    def _users_modules(self) -> list[ModuleType]:
        return parcels.users_modules()

    # In the caller's thread

    def submit(self, number: int, task: Task) -> None:
        self._waiting.append(_Numbered(number, task))
        if not self._is_callers_turn:
            self._changed.set()

    def next_finished(self) -> tuple[int, Outcome]:
        """A failure is raised in its turn, so that the work that finished before it is saved."""
        while not self._arrived:
            if self._is_callers_turn and self._finished.empty() and (own := self._take()):
                self._is_caller_busy = True
                self._finish([own], self._run_here(own))
                self._is_caller_busy = False
            with suppress(queue.Empty):
                self._receive(self._finished.get(timeout=_SECONDS_BETWEEN_REVIEWS))
        return self._arrived.popleft()

    def _receive(self, finished: _Finished | BaseException) -> None:
        if isinstance(finished, BaseException):
            raise finished
        for caution in finished.reply.cautions:
            warnings.warn_explicit(*caution, registry=self._warned)
        numbers = [each.number for each in finished.tasks]
        if error := self._failed_away.get(numbers[0]):
            _tell_of_staying(error)
        self._arrived.extend(zip(numbers, finished.reply.outcomes, strict=True))

    def close(self) -> None:
        """Finished work is saved, so nothing is gained by waiting for the rest."""
        self._stop.set()
        self._changed.set()
        self._watcher.join()
        if self._pool and self._has_left and not self._away:
            self._pool.rates[self._code] = self._forecast.quickest_rates()
            self._pool.rest()
        elif self._pool:
            self._pool.kill()
        else:
            for future in self._away:
                future.cancel()
        self._threads.shutdown(wait=False)
        futures.wait(self._here, _SECONDS_TO_STOP)
        shutil.rmtree(self._folder, ignore_errors=True)

    # In any thread

    def _take(self) -> _Numbered | None:
        try:
            return self._waiting.popleft()
        except IndexError:
            return None

    def _run_here(self, own: _Numbered) -> Reply:
        self._forecast.begin(own.number, own.task, time.time())
        meter = Meter(own.task.work, partial(self._forecast.hear, own.number), self._stop)
        with sharing_compiled_code(self._cache, self._folder) if self._cache else nullcontext():
            return Reply([timed(own.task, meter)])

    def _finish(self, tasks: list[_Numbered], reply: Reply) -> None:
        for each, outcome in zip(tasks, reply.outcomes, strict=True):
            self._forecast.finish(each.number, each.task, outcome.seconds)
        self._finished.put(_Finished(tasks, reply))

    # In the watching thread

    def _watch(self) -> None:
        if self._may_have_workers:
            shield_new_workers()
        reviewed = time.monotonic()
        try:
            while True:
                self._changed.wait(_SECONDS_BETWEEN_REVIEWS)
                self._changed.clear()
                if self._stop.is_set():
                    return
                self._collect()
                if time.monotonic() - reviewed >= _SECONDS_BETWEEN_REVIEWS:
                    self._review()
                    reviewed = time.monotonic()
                self._feed()
        except BaseException as error:
            self._finished.put(error)

    def _collect(self) -> None:
        failure = None
        for running in (self._here, self._away):
            for future in [future for future in running if future.done()]:
                error = future.exception()
                if error is None:
                    self._finish(running.pop(future), future.result())
                elif running is self._away and self._pool and not _is_death(error):
                    self._come_back(running.pop(future), error)
                else:
                    failure = error
        if failure:
            raise failure
        if self._pool and not self._has_left and self._away:
            self._pool.kill()
            while self._away:
                self._come_back(self._away.popitem()[1], None)

    def _review(self) -> None:
        forecast = self._forecast
        for tasks in self._away.values():
            for each in tasks:
                if found := Note(self._folder, each.number).read():
                    started, guess = found
                    forecast.begin(each.number, each.task, started)
                    if guess:
                        forecast.hear(each.number, guess)
        estimate = forecast.estimate(self.lanes)
        if self._may_have_workers and not self._has_left and estimate.seconds_left > _LONG:
            self._leave()
            estimate = forecast.estimate(self.lanes)
        forecast.tell_if_slow(estimate, self.lanes)

    def _suits_warm_workers(self) -> bool:
        pool = Pool.idle()
        if pool is None or pool.size < min(self._cores, self._forecast.tasks_left):
            return False
        rates = pool.rates.get(self._code, {}) if self._code else {}
        return self._forecast.seconds_at(rates) > _LONG_FOR_WARM_WORKERS

    def _leave(self) -> None:
        unstarted = self._forecast.tasks_left - self._forecast.running
        most = self._asked or min(self._cores, self._room_for_workers())
        if most < max(2, self._lanes_here) or not unstarted:
            return
        try:
            self._pool = Pool.take(min(most, unstarted), most)
        except (OSError, NotImplementedError) as error:  # as on a system without semaphores
            self._may_have_workers = False
            _tell_of_staying(error)
        else:
            self._has_left = True

    def _room_for_workers(self) -> int:
        """Each will need what a lane has needed here so far."""
        growth = max(0, machine.own_memory() - self._memory_at_start)
        each = _BARE_WORKER + growth // self._lanes_here
        idle = Pool.idle()
        return machine.free_memory() // each + (idle.size if idle else 0)

    def _come_back(self, tasks: list[_Numbered], error: BaseException | None) -> None:
        """What fails for a worker is tried here, where a real fault is raised as it would be."""
        if error and self._has_left:
            self._failed_away[tasks[-1].number] = error
        self._may_have_workers = self._has_left = False
        for each in reversed(tasks):
            self._forecast.abandon(each.number)
            self._waiting.appendleft(each)

    def _feed(self) -> None:
        if executor := self._executor:
            while own := self._take():
                self._follow(self._send_to(executor, own), [own], self._away)
        while self._pool and self._has_left and len(self._away) < self._room_away(self._pool):
            if not (tasks := self._parcelful()):
                break
            try:
                self._follow(self._pool.submit(self._parcel(tasks)), tasks, self._away)
            except Exception as error:  # pickling may raise anything
                if _is_death(error):
                    raise
                self._come_back(tasks, error)
        has_threads = self._lanes_here > 1 and not self._has_left
        while has_threads and len(self._here) < self._lanes_here and (own := self._take()):
            future = self._threads.submit(self._context.copy().run, self._run_here, own)
            self._follow(future, [own], self._here)

    def _follow(
        self, future: _Future, tasks: list[_Numbered], running: dict[_Future, list[_Numbered]]
    ) -> None:
        running[future] = tasks
        future.add_done_callback(lambda _: self._changed.set())

    def _room_away(self, pool: Pool) -> int:
        """Parcels queue for the workers, but not while tasks still hold cores here."""
        here = self._running_here
        return min(pool.size, self._cores - here) if here else 2 * pool.size

    def _parcelful(self) -> list[_Numbered]:
        tasks: list[_Numbered] = []
        seconds = 0.0
        while seconds < _SHORTEST_PARCEL and len(tasks) < _MOST_TASKS_A_PARCEL:
            if not (own := self._take()):
                break
            tasks.append(own)
            seconds += self._forecast.seconds_for(own.task)
        return tasks

    def _parcel(self, tasks: list[_Numbered]) -> Parcel:
        pickled = parcels.pickled_by_value([each.task for each in tasks], self._users_modules)
        numbers = [each.number for each in tasks]
        return Parcel(pickled, numbers, self._folder, self._cache, self._pytensor_flags)

    def _send_to(self, executor: futures.Executor, own: _Numbered) -> _Future:
        """A custom prior holds objects that only cloudpickle can send to another process."""
        note = Note(self._folder, own.number)
        if isinstance(executor, futures.ThreadPoolExecutor):
            return executor.submit(parcels.run_unpickled, own.task, note)
        return executor.submit(parcels.run_pickled, cloudpickle.dumps(own.task), note)


def _tell_of_staying(error: BaseException) -> None:
    logging.getLogger("conjugacy").warning(
        "Worker processes cannot take this job (%s), so it stays in this process.",
        error,
    )


def _is_death(error: BaseException) -> bool:
    return isinstance(error, futures.BrokenExecutor)
