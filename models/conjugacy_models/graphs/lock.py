"""The one way to build or rewrite a PyTensor graph. Importing this does not load PyTensor."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_LOCK = threading.RLock()  # PyTensor's graph rewrites are not safe across threads


@contextmanager
def using_pytensor() -> Iterator[None]:
    """One thread at a time, and in double precision whatever the user's `floatX`."""
    import pytensor

    with _LOCK, pytensor.config.change_flags(floatX="float64"):
        yield
