"""The groups that `fit` reads from a file, without the cost of their analysis."""

from unittest.mock import patch

import xarray as xr

from conjugacy import fit


def groups_read(source, model, **options):
    with patch("conjugacy.fitting.fit.run_fit", return_value=xr.DataTree()) as run_fit:
        fit(source, model, **options)
    (request,) = run_fit.call_args.args
    return request.groups
