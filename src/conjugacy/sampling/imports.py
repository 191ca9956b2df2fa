"""Load JAX without touching the user's random numbers."""

import threading
from functools import cache
from importlib import import_module

import numpy as np

_LOCK = threading.Lock()  # or a second thread would save, and put back, a state already moved


def load_jax() -> None:
    """Importing JAX draws from NumPy's global generator, so the state is put back afterwards.

    Call this before using ArviZ too, or PyMC's samplers, which use ArviZ. It registers JAX as a
    lazy module, which then loads whenever some library looks at it.
    """
    with _LOCK:
        _load_once()


@cache
def _load_once() -> None:
    state = np.random.get_state(legacy=False)  # noqa: NPY002
    try:
        import_module("jax.numpy")
    finally:
        np.random.set_state(state)  # noqa: NPY002
