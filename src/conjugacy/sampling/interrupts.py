"""Make Ctrl-C stop a sampler that would catch it.

PyMC and nutpie catch `KeyboardInterrupt`, and return what they have or go on to the next chain.
Such a fit would be saved, or judged, as though it were whole.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


class _Stop(BaseException):
    """Stands in for `KeyboardInterrupt` while a sampler runs."""


@contextmanager
def stopping_at_ctrl_c() -> Iterator[None]:
    """After Ctrl-C the block ends in `KeyboardInterrupt`, whatever it returns or raises."""
    usual_handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual_handler):
        yield  # Ctrl-C raises nothing here
        return
    interrupted = False

    def handler(number: int, frame: FrameType | None) -> None:
        nonlocal interrupted
        try:
            usual_handler(number, frame)
        except KeyboardInterrupt:
            interrupted = True
            raise _Stop from None

    try:
        signal.signal(signal.SIGINT, handler)
        yield
    finally:
        signal.signal(signal.SIGINT, usual_handler)
        if interrupted:
            raise KeyboardInterrupt from None
