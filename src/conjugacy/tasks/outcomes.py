"""Run one task, in any process, and bring its arrays back cheaply."""

import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from conjugacy.sampling.pace import Meter, metering
from conjugacy.storage.work import Arrays
from conjugacy.tasks.job import Task

_MOST_BYTES_BY_PIPE = 2**20


@dataclass
class Outcome:
    held: Arrays | Path
    seconds: float = 0.0

    @property
    def arrays(self) -> Arrays:
        """A file is mapped only when it is wanted, since each map holds it open."""
        if isinstance(self.held, Path):
            import joblib

            path = self.held
            mapped = joblib.load(path, mmap_mode="c")
            self.held = {name: np.asarray(array) for name, array in mapped.items()}
            with suppress(PermissionError):  # Windows keeps a mapped file until its folder goes
                path.unlink()
        return self.held

    def by_file_if_large(self, folder: Path) -> "Outcome":
        """A pipe would copy the arrays four times in the parent, which maps a file instead."""
        if sum(array.nbytes for array in self.arrays.values()) <= _MOST_BYTES_BY_PIPE:
            return self
        import joblib

        path = folder / f"{uuid.uuid4().hex}.arrays"
        try:
            joblib.dump(self.arrays, path)
        except OSError:  # a full disk
            path.unlink(missing_ok=True)
            return self
        return Outcome(path, self.seconds)


def timed(task: Task, meter: Meter) -> Outcome:
    start = time.perf_counter()
    with metering(meter):
        arrays = task()
    return Outcome(arrays, time.perf_counter() - start)
