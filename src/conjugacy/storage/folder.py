"""An output folder: locked while in use, written atomically, and never overwritten by surprise."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

type Writer = Callable[[Path], object]

PRIVATE = ".conjugacy"
"""Holds the lock, the record of what we wrote, and a sweep's finished work."""

_WAY_OUT = "choose another --out, or pass --overwrite (overwrite=True in Python)"


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, default=repr).encode()).hexdigest()[:24]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_among(path: Path, files: Collection[str]) -> bool:
    return path.exists() and any(os.path.exists(file) and path.samefile(file) for file in files)


class Folder:
    """A result's identity is a set of parts, such as cells.

    A result may replace an earlier one only if it has all of that one's parts.
    """

    def __init__(self, path: Path, overwrite: bool) -> None:
        self.path, self.overwrite = path, overwrite
        self.private = path / PRIVATE
        self.staging = self.private / "staging"
        self._record = self.private / "written.json"

    def _read_record(self) -> dict[str, list[str]]:
        try:
            return dict(json.loads(self._record.read_bytes()))
        except FileNotFoundError:
            return {}
        except (ValueError, TypeError):
            if self.overwrite:
                return {}
            raise ValueError(f"{self._record} is damaged: {_WAY_OUT}") from None

    def claim(
        self, identity: Collection[str], names: Collection[str], inputs: Collection[str] = ()
    ) -> None:
        """Raise unless these files can be written without losing anything."""
        record = self._read_record()
        ours = record.get("digests", [])
        present = [self.path / name for name in names if os.path.lexists(self.path / name)]
        for path in present:
            if _is_among(path, inputs):
                raise ValueError(
                    f"{path} is the input, and is never overwritten: choose another --out"
                )
            if not self.overwrite and not (path.is_file() and file_digest(path) in ours):
                raise ValueError(
                    f"{path} was not written by conjugacy, or has been changed or damaged since: "
                    f"{_WAY_OUT}"
                )
        if present and not self.overwrite and not set(record.get("study", [])) <= set(identity):
            raise ValueError(f"{self.path} holds a different run's results: {_WAY_OUT}")

    def write(
        self, identity: Collection[str], files: Mapping[str, Writer], inputs: Collection[str] = ()
    ) -> None:
        """Write everything aside first, so that a failure leaves the earlier result whole."""
        self.claim(identity, files, inputs)
        staged = {name: self._stage(name, writer) for name, writer in files.items()}
        digests = [file_digest(path) for path in staged.values()]
        old = self._read_record()
        # Until every file is in place, both versions of each count as ours.
        self._save_record(
            {
                "study": list(identity),
                "digests": [*old.get("digests", []), *digests],
                "names": [*old.get("names", []), *files],
            }
        )
        for name, path in staged.items():
            path.replace(self.path / name)
        for name in set(old.get("names", [])) - set(files):
            stale = self.path / Path(name).name
            ours = stale.is_file() and file_digest(stale) in old.get("digests", [])
            if ours and not _is_among(stale, inputs):
                stale.unlink()
        self._save_record({"study": list(identity), "digests": digests, "names": list(files)})

    def _stage(self, name: str, writer: Writer) -> Path:
        path = self.staging / name
        writer(path)
        with path.open("rb+") as file:
            os.fsync(file.fileno())
        return path

    def _save_record(self, record: Mapping[str, Any]) -> None:
        self._stage("written.json", lambda path: path.write_text(json.dumps(record))).replace(
            self._record
        )


@contextmanager
def open_folder(path: str | os.PathLike[str], overwrite: bool = False) -> Iterator[Folder]:
    folder = Folder(Path(path).expanduser(), overwrite)
    if folder.path.exists() and not folder.path.is_dir():
        raise ValueError(f"out must be a folder, but {folder.path} is a file")
    folder.private.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder.private / "lock")
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise ValueError(
            f"another run is using {folder.path}: wait for it, or choose another --out"
        ) from None
    try:
        folder.staging.mkdir(exist_ok=True)
        yield folder
    finally:
        shutil.rmtree(folder.staging, ignore_errors=True)
        lock.release()
