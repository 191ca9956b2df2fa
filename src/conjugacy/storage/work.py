"""Finished tasks, one file each, named by a hash of everything that their numbers depend on."""

import logging
import zipfile

import numpy as np

from conjugacy.storage.folder import Folder
from conjugacy_models.checks import Array

type Arrays = dict[str, Array]


class SavedWork:
    def __init__(self, folder: Folder) -> None:
        self._staging, self._root = folder.staging, folder.private / "work"
        self._root.mkdir(exist_ok=True)

    def __contains__(self, key: str) -> bool:
        return (self._root / f"{key}.npz").exists()

    def get(self, key: str) -> Arrays | None:
        path = self._root / f"{key}.npz"
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                arrays = dict(archive)
            if arrays.pop("contents").tolist() != [key, *arrays]:
                raise ValueError("it is not this task's result")
        except FileNotFoundError:
            return None
        except (zipfile.BadZipFile, ValueError, EOFError, KeyError, OSError, RuntimeError) as error:
            logging.getLogger("conjugacy").warning(
                "%s is damaged (%s); computing it again", path, error
            )
            return None
        return arrays

    def put(self, key: str, arrays: Arrays) -> None:
        staged = self._staging / f"{key}.npz"
        np.savez(staged, allow_pickle=False, contents=[key, *arrays], **arrays)
        staged.replace(self._root / staged.name)
