"""For a sampler's own test suite."""

from typing import Any

import xarray as xr

from conjugacy.api import validate


def assert_correct(sampler: Any, **options: Any) -> xr.DataTree:
    """Raise `AssertionError` unless `validate(sampler, **options)` gives "pass"."""
    __tracebackhide__ = True
    result = validate(sampler, **options)
    if result.attrs["verdict"] != "pass":
        raise AssertionError(result.attrs["message"])
    return result
