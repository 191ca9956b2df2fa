import gc
import os
import tempfile

import matplotlib
import pytest
from hypothesis import settings

matplotlib.use("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """The workers and the commands that they start compile each sampler once between them."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        config.add_cleanup(folder.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = folder.name
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
    # Two workers already fill two cores, and a thread that spins while it waits slows both.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if config.getoption("markexpr") == "not slow":  # the slow tests keep PyTensor's defaults
        # Else it compiles C to fold constants, and records a traceback for each variable.
        os.environ.setdefault("PYTENSOR_FLAGS", "cxx=,traceback__limit=0")
        # Else a busy machine could make a job seem long, and send it away from a test's patches.
        os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")


def pytest_collection_finish():
    """Searching the libraries' objects and compiled models for garbage took a tenth of the time."""
    gc.freeze()
    gc.set_threshold(100_000)


@pytest.fixture
def blank_report(monkeypatch):
    """Drawing the report takes longer than a small sweep, and has tests of its own."""
    from conjugacy import Page  # only now, as NumPy must load after `pytest_configure`

    for module in ("family_page", "model_page"):
        maker = f"conjugacy.sweeping.report.{module}.make_page"
        monkeypatch.setattr(maker, lambda result: Page("", []))


@pytest.fixture
def unpainted(monkeypatch):
    """A page's figures are built but not painted, for tests of its words."""
    from conjugacy.pages import pictures
    from conjugacy.pages.blocks import Picture

    monkeypatch.setattr(pictures, "picture", lambda figure, alt: Picture(alt, [], 1, [], bytes))
