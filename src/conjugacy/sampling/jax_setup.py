"""What the JAX samplers need of JAX: double precision, and a cache that mends itself."""

from pathlib import Path
from typing import Any

import jax
import pytensor.link.jax.dispatch  # noqa: F401  (loading it sets JAX's precision from floatX)
from jax._src import compilation_cache

_read_entry = compilation_cache.get_executable_and_time


def _read_or_remove_entry(cache_key: str, *args: Any, **kwargs: Any) -> Any:
    """JAX writes an entry in place and never over another, so one that was cut off would stay."""
    try:
        return _read_entry(cache_key, *args, **kwargs)
    except Exception:  # each decompressor has its own error, and so has XLA
        Path(jax.config.values["jax_compilation_cache_dir"], f"{cache_key}-cache").unlink()
        return None, None  # a miss, after which JAX compiles the code and saves it


def set_up_jax() -> None:
    """Called before each run, since other code may have lowered the precision in between."""
    jax.config.update("jax_enable_x64", True)
    compilation_cache.get_executable_and_time = _read_or_remove_entry
