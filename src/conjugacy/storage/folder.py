"""An output folder: locked while in use, written atomically, and never overwritten by surprise."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import filelock

from conjugacy_models.options import option

type Writer = Callable[[Path], object]

PRIVATE = ".conjugacy"
"""Holds the lock, the record of what we wrote, and a sweep's finished work."""

_IDENTITY_KEY = "study"  # its name in written.json


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=repr).encode()).hexdigest()[:24]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_among(path: Path, files: Collection[str]) -> bool:
    return path.exists() and any(os.path.exists(file) and path.samefile(file) for file in files)


def _another_folder() -> str:
    return f"choose another folder for {option('out')}"


def _way_out() -> str:
    return f"{_another_folder()}, or pass {option('overwrite', True)}"


class _Written(NamedTuple):
    """The record of what conjugacy last wrote to a folder."""

    identity: Collection[str] = ()
    names: Collection[str] = ()
    digests: Collection[str] = ()

    def includes(self, path: Path) -> bool:
        """Whether this is one of those files, unchanged."""
        return path.is_file() and file_digest(path) in self.digests


class Folder:
    """A result's identity is a set of parts, such as cells.

    A result may replace an earlier one only if it has all of that one's parts.
    """

    def __init__(self, path: Path, overwrite: bool) -> None:
        self.path = path
        self.overwrite = overwrite
        self.private = path / PRIVATE
        self.staging = self.private / "staging"
        self._record = self.private / "written.json"

    def claim(
        self, identity: Collection[str], names: Collection[str], inputs: Collection[str] = ()
    ) -> None:
        """Raise unless these files can be written without losing anything."""
        written = self._read_record()
        present = [self.path / name for name in names if os.path.lexists(self.path / name)]
        for path in present:
            if _is_among(path, inputs):
                raise ValueError(
                    f"{path} is the input, and is never overwritten: {_another_folder()}"
                )
            if not self.overwrite and not written.includes(path):
                raise ValueError(
                    f"{path} was not written by conjugacy, or has been changed or damaged since: "
                    f"{_way_out()}"
                )
        if present and not self.overwrite and not set(written.identity) <= set(identity):
            raise ValueError(f"{self.path} holds a different run's results: {_way_out()}")

    def write(
        self, identity: Collection[str], files: Mapping[str, Writer], inputs: Collection[str] = ()
    ) -> None:
        """Write everything aside first, so that a failure leaves the earlier result whole."""
        self.claim(identity, files, inputs)
        staged = {name: self._stage(name, writer) for name, writer in files.items()}
        old = self._read_record()
        new = _Written(identity, list(files), [file_digest(path) for path in staged.values()])
        # Until every file is in place, both versions of each count as ours.
        both = _Written(identity, [*old.names, *new.names], [*old.digests, *new.digests])
        self._save_record(both)
        for name, path in staged.items():
            path.replace(self.path / name)
        for name in set(old.names) - set(new.names):
            stale = self.path / Path(name).name
            if old.includes(stale) and not _is_among(stale, inputs):
                stale.unlink()
        self._save_record(new)

    def _stage(self, name: str, writer: Writer) -> Path:
        path = self.staging / name
        writer(path)
        with path.open("rb+") as file:
            os.fsync(file.fileno())
        return path

    def _read_record(self) -> _Written:
        try:
            saved = dict(json.loads(self._record.read_bytes()))
        except FileNotFoundError:
            return _Written()
        except (ValueError, TypeError):
            if self.overwrite:
                return _Written()
            raise ValueError(f"{self._record} is damaged: {_way_out()}") from None
        return _Written(
            identity=saved.get(_IDENTITY_KEY, []),
            names=saved.get("names", []),
            digests=saved.get("digests", []),
        )

    def _save_record(self, written: _Written) -> None:
        record = {
            _IDENTITY_KEY: list(written.identity),
            "digests": list(written.digests),
            "names": list(written.names),
        }
        staged = self._stage(self._record.name, lambda path: path.write_text(json.dumps(record)))
        staged.replace(self._record)


@contextmanager
def open_folder(path: str | os.PathLike[str], overwrite: bool = False) -> Iterator[Folder]:
    folder = Folder(Path(path).expanduser(), overwrite)
    if folder.path.exists() and not folder.path.is_dir():
        raise ValueError(f"{option('out')} must be a folder, but {folder.path} is a file")
    folder.private.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder.private / "lock")
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise ValueError(
            f"another run is using {folder.path}: wait for it, or {_another_folder()}"
        ) from None
    try:
        folder.staging.mkdir(exist_ok=True)
        yield folder
    finally:
        shutil.rmtree(folder.staging, ignore_errors=True)
        lock.release()
