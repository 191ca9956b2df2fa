"""Run a command, and turn what can go wrong into one message and an exit status."""

import errno
import gc
import os
import shlex
import sys
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from typing import NoReturn

from conjugacy.cli.parser import COMMANDS, flags_of, make_parser
from conjugacy.cli.spelling import as_flags
from conjugacy.pages.streams import spell_out_missing_symbols
from conjugacy_models.options import spelled_by

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def _keep_compiled_code() -> None:
    """JAX reads these when it loads, here and in workers. Its cache is keyed by the program."""
    import platformdirs

    folder = platformdirs.user_cache_path("conjugacy") / "jax"
    nearest_existing = next(path for path in folder.parents if path.exists())
    if os.access(nearest_existing, os.W_OK):
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")


def run(arguments: Sequence[str]) -> int:
    spell_out_missing_symbols()
    options = vars(make_parser().parse_args(arguments))
    name = options.pop("command")
    saves_work = name == "sweep" or (name == "calibrate" and "out" in options)
    saved = " Finished work is saved: run the same command to carry on." if saves_work else ""
    try:
        from conjugacy.pages.delivery import recording_command

        command_line = shlex.join(["conjugacy", *arguments])
        with recording_command(command_line), spelled_by(as_flags(flags_of(name))):
            return COMMANDS[name].run(options)
    except ValueError as error:
        return _stop(f"error: {error}", 2)
    except OSError as error:
        if error.errno in _NO_ROOM or isinstance(error, ConnectionAbortedError):
            return _stop(f"error: {error}.{saved}", 4)
        return _stop(f"error: {error}.", 2)
    except (BrokenExecutor, CancelledError):
        return _stop(f"error: a worker died.{saved}", 4)
    except KeyboardInterrupt:
        return _stop(f"Interrupted.{saved}", 130)


def _stop(message: str, status: int) -> int:
    print(message, file=sys.stderr)
    return status


def main() -> NoReturn:
    _keep_compiled_code()
    # The libraries' objects live until the end, and searching them for garbage slows a short run.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
