"""From any result to its page and its files."""

from pathlib import Path

import xarray as xr

from conjugacy.arguments import FilePath, explains_wrong_calls, require_path, switch
from conjugacy.reporting.page import HTML_FILE, Page
from conjugacy.storage.folder import Folder, open_folder
from conjugacy.storage.results import FILE_NAMES, identity_of, is_model_sweep, kind_of, result_files


@explains_wrong_calls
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
    # Each kind loads its own plotting libraries, so only the one that is needed is imported.
    kind = kind_of(result)
    if is_model_sweep(result):
        from conjugacy.reporting.model_sweep.report import model_sweep_page

        return model_sweep_page(result)
    if kind == "sweep":
        from conjugacy.reporting.sweep_report import sweep_page

        return sweep_page(result)
    if kind == "fit":
        from conjugacy.reporting.fit.report import fit_page

        return fit_page(result)
    if kind == "calibration":
        from conjugacy.reporting.calibration_report import calibration_page

        return calibration_page(result)
    from conjugacy.reporting.validation_report import validation_page

    return validation_page(result)


@explains_wrong_calls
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
        save(result, folder)
    return folder.path / HTML_FILE


def file_names(kind: str) -> list[str]:
    return [HTML_FILE, *FILE_NAMES[kind]]


def save(result: xr.DataTree, folder: Folder) -> None:
    identity = identity_of(result)
    inputs = result.encoding.get("inputs", [])
    folder.claim(identity, file_names(kind_of(result)), inputs)
    folder.write(identity, result_files(result) | report(result).files(), inputs)
