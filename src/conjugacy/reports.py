"""From any result to its page and its files."""

from pathlib import Path

import xarray as xr

from conjugacy.arguments import FilePath, require_path, switch
from conjugacy.calibration.report import calibration_page
from conjugacy.fitting.fit import fit_page
from conjugacy.pages.delivery import save
from conjugacy.pages.page import HTML_FILE, Page
from conjugacy.storage.folder import open_folder
from conjugacy.storage.results import kind_of
from conjugacy.sweeping.sweep import sweep_page
from conjugacy.validation.report import validation_page

_PAGES = {
    "sweep": sweep_page,
    "fit": fit_page,
    "calibration": calibration_page,
    "validation": validation_page,
}


def report(result: xr.DataTree) -> Page:
    """Make the page for a result.

    Parameters
    ----------
    result : DataTree
        What `sweep`, `fit`, `validate`, `check_draws` or `load` returned.

    Returns
    -------
    Page
        It displays in a notebook, and printing it gives the findings.

    Examples
    --------
    >>> import numpy as np
    >>> from conjugacy import BetaBernoulli, check_draws, report
    >>> posterior = BetaBernoulli(alpha=2, beta=5).posterior(n=20, successes=6)
    >>> result = check_draws(np.random.default_rng(1).beta(8, 19, size=(4, 500)), posterior)
    >>> "<h1>" in report(result).html()
    True
    """
    return _PAGES[kind_of(result)](result)


def write_report(result: xr.DataTree, out: FilePath, *, overwrite: bool = False) -> Path:
    """Write a result's `report.html`, `results.nc` and `summary.csv`.

    Parameters
    ----------
    result : DataTree
        What `sweep`, `fit`, `validate`, `check_draws` or `load` returned.
    out : path
        The folder to write in. It is made if it does not exist.
    overwrite : bool
        Replace another result in `out`, or files there that conjugacy did not write.

    Returns
    -------
    Path
        Where the report is.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> from conjugacy import BetaBernoulli, check_draws, write_report
    >>> posterior = BetaBernoulli(alpha=2, beta=5).posterior(n=20, successes=6)
    >>> result = check_draws(np.random.default_rng(1).beta(8, 19, size=(4, 500)), posterior)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_report(result, folder).name
    'report.html'
    """
    kind_of(result)  # refuses anything else before a folder is made
    require_path("out", out)
    with open_folder(out, switch("overwrite", overwrite)) as folder:
        save(result, report, folder)
    return folder.path / HTML_FILE
