"""Send tasks to another process, so that they run there as they would here."""

import json
import pickle
import sys
import sysconfig
import threading
import time
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import cloudpickle

from conjugacy.sampling.pace import Guess, Meter
from conjugacy.sampling.runtime import sharing_compiled_code
from conjugacy.tasks.job import Outcome, Task, timed

_PYTENSOR_FLAGS = ("mode", "linker", "cxx")
_SECONDS_BETWEEN_NOTES = 1.0
_REGISTRY_LOCK = threading.Lock()


class Note:
    """A file through which a task that runs long tells its parent how it is getting on."""

    def __init__(self, folder: Path, number: int) -> None:
        self._path = folder / f"{number}.note"

    def read(self) -> tuple[float, Guess | None] | None:
        """When the task started, and the latest guess."""
        try:
            started, guess = json.loads(self._path.read_text())
        except (OSError, ValueError):  # it is not written yet, or only in part
            return None
        return started, guess and Guess(*guess)

    def run(self, task: Task) -> Outcome:
        started = time.time()
        guesses: list[Guess | None] = [None]
        finished = threading.Event()

        def hear(guess: Guess) -> None:
            guesses[0] = guess

        def keep_writing() -> None:
            with suppress(OSError):  # as on another machine
                while not finished.wait(_SECONDS_BETWEEN_NOTES):
                    self._path.write_text(json.dumps([started, guesses[0]]))
                self._path.unlink(missing_ok=True)

        threading.Thread(target=keep_writing, daemon=True).start()
        try:
            return timed(task, Meter(task.work, hear))
        finally:
            finished.set()


class Caution(NamedTuple):
    """A warning that was given in a worker, for the parent's filters to judge."""

    text: str
    category: type[Warning]
    filename: str
    lineno: int


class Reply(NamedTuple):
    outcomes: list[Outcome]
    cautions: Sequence[Caution] = ()


def run_pickled(task: bytes, note: Note) -> Reply:
    """In the user's own executor, which may be on another machine."""
    return run_unpickled(pickle.loads(task), note)


def run_unpickled(task: Task, note: Note) -> Reply:
    return Reply([note.run(task)])


class Parcel(NamedTuple):
    """Some tasks for one of our own workers."""

    tasks: bytes
    numbers: Sequence[int]
    folder: Path
    """The job's own."""
    cache: str
    pytensor_flags: Mapping[str, object]

    def run(self) -> Reply:
        """An error goes back as text, since the user's own class might not survive the journey."""
        try:
            return self._run()
        except Exception as error:
            raise RuntimeError(f"{type(error).__name__}: {error}") from None

    def _run(self) -> Reply:
        with ExitStack() as stack:
            stack.callback(sys.stdout.flush)
            stack.enter_context(sharing_compiled_code(self.cache, locks=self.folder))
            if self.pytensor_flags:
                import pytensor

                stack.enter_context(pytensor.config.change_flags(**self.pytensor_flags))
            caught = stack.enter_context(warnings.catch_warnings(record=True))
            outcomes = [
                Note(self.folder, number).run(task)
                for number, task in zip(self.numbers, pickle.loads(self.tasks), strict=True)
            ]
        cautions = [Caution(str(w.message), w.category, w.filename, w.lineno) for w in caught]
        return Reply(outcomes, cautions)


def pytensor_flags() -> dict[str, object]:
    pytensor = sys.modules.get("pytensor")
    return {name: getattr(pytensor.config, name) for name in _PYTENSOR_FLAGS} if pytensor else {}


def pickled_by_value(tasks: Sequence[Task], modules: Sequence[ModuleType]) -> bytes:
    """What comes from these modules is sent as it stands, and not by its name.

    A worker that imported the user's module would run it again, would miss what has been set in it
    since, and would keep an old version after a reload.
    """
    with _REGISTRY_LOCK, ExitStack() as stack:
        by_value_already = cloudpickle.list_registry_pickle_by_value()
        for module in modules:
            if module.__name__ not in by_value_already:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return cloudpickle.dumps(tasks)


def users_modules() -> list[ModuleType]:
    """Those that are loaded from Python files, and belong to no installed package."""
    libraries = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    modules = []
    for name, module in sys.modules.copy().items():
        if type(module) is not ModuleType or module.__name__ != name:  # a lazy one would load
            continue
        file = vars(module).get("__file__") or ""
        is_in_library = file.startswith(libraries) or "site-packages" in file
        if file.endswith(".py") and not is_in_library and not _is_installed(name.partition(".")[0]):
            modules.append(module)
    return modules


@cache
def _is_installed(package: str) -> bool:
    """As an editable package is, though its files lie elsewhere."""
    return package.startswith("conjugacy") or any(metadata.distributions(name=package))
