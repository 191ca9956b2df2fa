"""The scaffolding of a study script: its flags, its claims and its page."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from conjugacy import defaults
from conjugacy.pages import pictures, terms
from conjugacy.pages.blocks import (
    Block,
    Bullets,
    Code,
    Folded,
    Formula,
    Heading,
    Links,
    Table,
    Text,
)
from conjugacy.pages.checks import Check, failed_checks
from conjugacy.pages.numbers import plural
from conjugacy.pages.page import HTML_FILE, MARKDOWN_FILE, Page
from conjugacy.pages.panels import Panel, panels
from conjugacy.pages.streams import spell_out_missing_symbols
from conjugacy.storage.folder import Folder, open_folder
from conjugacy.storage.results import is_model_sweep, library_versions, require_sweep
from conjugacy.studying import claims
from conjugacy.sweeping.report.family_agreement import about_mcmc
from conjugacy.sweeping.report.model_failures import about_failures
from conjugacy.sweeping.report.reader import SweepReader
from conjugacy.validation import report
from conjugacy_models.model import Model


class Study:
    """A page that answers one question, and checks its own claims.

    The page opens with the answer, the settings and the symbols. Sections, figures and tables
    follow in the order in which they were added, and the claims come last.

    Parameters
    ----------
    question : str
        The title of the page.
    args : sequence of str, optional
        The flags `--out`, `--quick`, `--seed`, `--overwrite` and `--index`. By default they are
        read from the command line.

    Attributes
    ----------
    out : pathlib.Path
        The folder to write.
    quick : bool
        Whether the script is asked for a fast, rough run.
    seed : int
        The seed for all that the script draws at random.
    overwrite : bool
        Whether files that this study did not write may be replaced.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     study = Study("Is the coin fair?", args=["--out", folder])
    ...     tosses = np.random.default_rng(study.seed).integers(2, size=1000)
    ...     study.setting("Tosses", tosses.size)
    ...     study.claim("Half of the tosses are heads.", 0.5, tosses)
    ...     study.agrees
    True
    """

    def __init__(self, question: str, args: Sequence[str] | None = None) -> None:
        spell_out_missing_symbols()
        self.question = question
        self._script = Path(sys.argv[0])
        self._parser = _make_parser(question, Path("conjugacy-studies", self._script.stem))
        options = self._parser.parse_args(args)
        self.out: Path = options.out
        self.quick: bool = options.quick
        self.seed: int = options.seed
        self.overwrite: bool = options.overwrite
        self._index: str | None = options.index
        self._validations: Counter[str] = Counter()
        self._answers: list[str] = []
        self._failures: list[Check] = []
        self._settings: dict[str, str] = {}
        self._symbols: dict[str, str] = {}
        self._blocks: list[Block] = []
        self._claims: list[claims.Claim] = []
        # A folder that cannot be written is refused now, before the work is done.
        with self._folder() as folder:
            folder.claim([question], [HTML_FILE, MARKDOWN_FILE])

    def answer(self, sentence: str, *, failed: bool = False) -> None:
        """Add a sentence to the answer at the top of the page.

        Parameters
        ----------
        sentence : str
            Plain text.
        failed : bool, default False
            Mark it as a failure, such as that of a calibration, and put it before the others.
        """
        if failed:
            self._failures.append(Check(sentence, passed=False))
        else:
            self._answers.append(sentence)

    def sweep_failures(self, result: xr.DataTree) -> None:
        """Open the page with any failure of MCMC in this sweep, as the sweep's own page does."""
        require_sweep(result, "sweep_failures")
        if is_model_sweep(result):
            sentences = about_failures(SweepReader(result))
        else:
            checks = about_mcmc(SweepReader(result))
            sentences = [check.sentence for check in checks if check.passed is False]
        for sentence in sentences:
            self.answer(sentence, failed=True)

    def setting(self, name: str, value: Model | ArrayLike) -> None:
        """State a setting that a reader needs in order to check the page's numbers.

        Parameters
        ----------
        name : str
            What the setting is, such as "Sample size n".
        value : model, number, str or list
            A model is shown as its prior and its parameters, each with its symbol.
        """
        self._settings[name] = terms.describe(value)

    def symbols(self, *usual: str, **own: str) -> None:
        """Define the symbols and terms that the page uses.

        Parameters
        ----------
        *usual : str
            Those that have their usual meaning: "θ", "x", "x̄", "n", "k", "m", "λ", "MLE", "MAP",
            "bias", "MSE", "Bayes risk", "coverage", "sd", "MCMC", "ESS" and "MCSE".
        **own : str
            Others, each with its meaning, as in ``w="the weight on the prior mean"``.
        """
        for symbol in usual:
            if symbol not in terms.MEANINGS:
                raise ValueError(
                    f"{symbol!r} has no usual meaning: give its meaning as a keyword, or choose "
                    f"from {', '.join(terms.MEANINGS)}"
                )
            self._symbols[symbol] = terms.MEANINGS[symbol]
        self._symbols.update(own)

    def section(self, heading: str, text: str = "", formula: str = "") -> None:
        """Start a section.

        Parameters
        ----------
        heading : str
            The section's title.
        text : str, optional
            A paragraph of plain text.
        formula : str, optional
            A formula in TeX, without dollar signs.
        """
        self._blocks.append(Heading(heading))
        if text:
            self._blocks.append(Text(text))
        if formula:
            self._blocks.append(Formula(formula))

    def figure(self, figure: Figure | Sequence[Panel], alt: str, columns: int = 2) -> None:
        """Add a figure.

        Parameters
        ----------
        figure : matplotlib.figure.Figure or list of plots.Panel
            A finished figure, or the panels to draw.
        alt : str
            The caption, which is also the text for a reader who cannot see the figure.
        columns : int, default 2
            How many panels stand in a row.
        """
        if not isinstance(figure, Figure):
            figure = panels(figure, columns)
        drawn = pictures.picture(figure, alt)
        png = drawn.draw_png()  # now, since the script may go on to change its figure
        self._blocks.append(drawn._replace(draw_png=lambda: png))

    def table(self, table: pd.DataFrame, digits: int = 4) -> None:
        """Add a table's columns, with numbers rounded to `digits` significant digits."""
        self._blocks.append(Table.of(table, digits))

    def links(self, pages: Sequence[tuple[str, str, str]]) -> None:
        """Link to other studies, given each one's folder, its name and a line about it."""
        self._blocks.append(Links(pages))

    def validation(self, result: xr.DataTree) -> None:
        """Add the verdicts and tables of `validate`, with figures for what did not pass."""
        targets = report.tested_on(result)
        self._validations[targets] += 1
        count = self._validations[targets]
        suffix = f", test {count}" if count > 1 else ""
        self._blocks.extend(report.findings(result, suffix))
        self._blocks.extend(report.validation_blocks(result, False, suffix))

    def claim(
        self,
        statement: str,
        exact: ArrayLike,
        estimate: ArrayLike | pd.DataFrame,
        mcse: ArrayLike | None = None,
        *,
        by: str = "simulation",
        holds: ArrayLike = True,
    ) -> None:
        """Check a statement, by setting exact values against estimates of them.

        Parameters
        ----------
        statement : str
            What is claimed.
        exact : array_like
            The values that theory gives.
        estimate : array_like or pandas.DataFrame
            With `mcse`, an estimate of each exact value. Without it, replications along the last
            axis, which are averaged; or rows of a sweep's summary, which carry their own MCSE.
        mcse : array_like, optional
            The Monte Carlo standard error of each estimate.
        by : str, default "simulation"
            The method behind the estimates. Rows of a summary name their own.
        holds : bool or array_like of bool, default True
            Any further conditions on the exact values. The claim needs all of them.
        """
        if isinstance(estimate, pd.DataFrame):
            found = claims.Estimates.of_rows(estimate)
        elif mcse is None:
            found = claims.Estimates.of_replications(estimate, by)
        else:
            found = claims.Estimates(estimate, mcse, by)
        self._claims.append(claims.Claim.of(statement, exact, found, bool(np.all(holds))))

    @property
    def agrees(self) -> bool:
        """Whether every claim so far agrees."""
        return all(claims.verdicts(self._claims))

    def page(self) -> Page:
        """The page as it stands, which shows in a notebook."""
        answers = list(self._answers)
        verdicts = claims.verdicts(self._claims)
        if self._claims:
            checked = plural(len(self._claims), "claim")
            answers.append(
                f"{sum(verdicts)} of {checked} checked below agree with simulation or MCMC."
            )
        checks = [
            Check(f"This claim DISAGREES: {claim.statement}", passed=agrees)
            for claim, agrees in zip(self._claims, verdicts, strict=True)
        ]
        blocks: list[Block] = [
            *failed_checks([*self._failures, *checks]),
            Bullets(answers, answer=True),
            *self._stated_settings(),
            *terms.glossary(self._symbols),
            *self._blocks,
            *self._checked_claims(),
            *self._how_to_reproduce(),
        ]
        return Page(self.question, blocks, self._index)

    def write(self) -> None:
        """Write the page as HTML and as Markdown, and print its answer.

        Raises
        ------
        SystemExit
            With status 1 if a claim disagrees, or 2 if the folder cannot be written.
        """
        page = self.page()
        with self._folder() as folder:
            folder.write([self.question], page.files(markdown=True))
        print(f"{page!r}\nReport: {self.out / HTML_FILE}")
        if not self.agrees:
            raise SystemExit(1)

    @contextmanager
    def _folder(self) -> Iterator[Folder]:
        """The output folder. Trouble with it ends the script with a message."""
        try:
            with open_folder(self.out, self.overwrite) as folder:
                yield folder
        except (ValueError, OSError) as error:
            self._parser.exit(2, f"error: {error}\n")

    def _stated_settings(self) -> list[Block]:
        entries = [f"{name}: {value}" for name, value in self._settings.items()]
        return [Heading("Settings"), Bullets(entries)] if entries else []

    def _checked_claims(self) -> list[Block]:
        if not self._claims:
            return []
        detail: list[Block] = [
            Text(claims.rule(self._claims)),
            Table.of(claims.claims_table(self._claims)),
        ]
        if self.agrees:
            detail = [Folded("Every claim agrees with simulation or MCMC.", detail)]
        return [Heading("The claims, checked"), *detail]

    def _how_to_reproduce(self) -> list[Block]:
        script = Path(self._script.resolve().parent.name, self._script.name).as_posix()
        command = f"python {script} --seed {self.seed}"
        if self.quick:
            command += " --quick"
        versions = library_versions()
        libraries = [f"{name} {versions[name]}" for name in ("conjugacy", "pymc", "arviz", "numpy")]
        return [
            Heading("To reproduce this"),
            Code(command),
            Text(f"Made with {', '.join(libraries)}."),
        ]


def _make_parser(question: str, default_out: Path) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=question)
    parser.add_argument("--out", type=Path, default=default_out, help="the folder to write")
    parser.add_argument("--quick", action="store_true", help="a fast, rough run")
    parser.add_argument(
        "--seed", type=int, default=defaults.SEED, help="the seed of the random numbers"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace files that this study did not write"
    )
    parser.add_argument(
        "--index", metavar="TITLE", help="link back to the page in the folder above"
    )
    return parser
