"""Finished tasks, one file each, named by a hash of everything that their numbers depend on."""

import logging
import uuid
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from conjugacy.storage.folder import Folder
from conjugacy_models.checks import Array

type Arrays = dict[str, Array]


class Entry(NamedTuple):
    arrays: Arrays
    run: str
    """Tells apart the runs that have written to the folder."""


class SavedWork:
    def __init__(self, folder: Folder) -> None:
        self._staging = folder.staging
        self._root = folder.private / "work"
        self._root.mkdir(exist_ok=True)
        self._run = uuid.uuid4().hex

    def __contains__(self, key: str) -> bool:
        return self._path(key).exists()

    def get(self, key: str) -> Arrays | None:
        entry = self.entry(key)
        return entry.arrays if entry else None

    def discard(self, key: str) -> None:
        self._path(key).unlink(missing_ok=True)

    def entry(self, key: str) -> Entry | None:
        path = self._path(key)
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                arrays = dict(archive)
            run = str(arrays.pop("run"))
            if arrays.pop("contents").tolist() != [key, *arrays]:
                raise ValueError("it is not this task's result")
        except FileNotFoundError:
            return None
        except (zipfile.BadZipFile, ValueError, EOFError, KeyError, OSError, RuntimeError) as error:
            logging.getLogger("conjugacy").warning(
                "%s is damaged (%s); computing it again", path, error
            )
            self.discard(key)
            return None
        return Entry(arrays, run)

    def put(self, key: str, arrays: Arrays) -> None:
        staged = self._staging / self._path(key).name
        np.savez(staged, allow_pickle=False, contents=[key, *arrays], run=self._run, **arrays)
        staged.replace(self._path(key))

    def _path(self, key: str) -> Path:
        return self._root / f"{key}.npz"
