"""What a sweep is to do: its cells, its settings, and the limits on their size."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from conjugacy.pymc_models.builders import Label
from conjugacy.sampling.fits import Mcmc
from conjugacy.storage.folder import digest
from conjugacy.sweeping.protocols import BLOCK, Estimator, Inference, Part, Process
from conjugacy_models import checks
from conjugacy_models.options import option

KEPT_FITS = 3
MAX_CELLS = 100_000
MAX_REPLICATIONS = 10**7
MAX_FITS = 10**9
MAX_KEPT_DRAWS = 6 * 10**7


@dataclass(frozen=True)
class Cell:
    key: str
    """A `digest` of the process and the inference, which seeds the streams and names saved work.

    So a cell's figures depend neither on the rest of the grid nor on its estimators.
    """
    process: Process
    inference: Inference
    estimators: Sequence[Estimator]
    labels: Mapping[str, Label]
    """Its columns in the result, such as n. The cells of a plan all have the same columns."""
    details: str = ""
    """A `digest` of what else its figures depend on, such as which quantities are wanted."""
    batch: int = BLOCK
    """The replications in one task."""
    joins_remainder: bool = False
    """Whether a short last task joins the one before."""
    structure: str = ""
    """Cells with the same one share compiled code."""
    kept_fits: int = KEPT_FITS
    """How many of its fits keep their draws."""
    data_key: str = ""
    """If given, it seeds the data in place of `key`, so that cells can have the same data sets."""
    settings: "Settings | None" = None
    """If they are not the plan's, as for a model that needs another sampler."""

    @property
    def user_code(self) -> tuple[str, ...]:
        parts: list[Part] = [self.inference, self.process, *self.estimators]
        return tuple(dict.fromkeys(name for part in parts for name in part.user_code))


class Curve(NamedTuple):
    """True values along which a cell's exact risk is wanted, for the report's explorer."""

    cell: Cell
    thetas: tuple[float, ...]


@dataclass(frozen=True)
class Settings:
    replications: int
    seed: int
    prob: float
    mcmc: Mcmc | None

    @classmethod
    def checked(cls, replications: int, seed: int, prob: float, mcmc: Mcmc | None) -> "Settings":
        replications = checks.count("replications", replications, 0, MAX_REPLICATIONS)
        if replications == 1:
            raise ValueError(
                f"{option('replications')} must be at least 2, or 0 for exact values alone; got 1"
            )
        prob = checks.probability("prob", prob)
        return cls(replications, checks.seed(seed), prob, mcmc if replications else None)

    @cached_property
    def stream_key(self) -> str:
        """What a replication's numbers depend on, besides its cell."""
        sampling = None
        if self.mcmc:
            sampling = {**self.mcmc.describe(), "code": self.mcmc.sampler.fingerprint()}
        return digest(self.seed, self.prob, sampling)

    @property
    def kept_fits(self) -> int:
        """How many of a cell's fits keep their draws."""
        return min(KEPT_FITS, self.replications)

    def describe(self) -> dict[str, object]:
        return {
            "replications": self.replications,
            "seed": self.seed,
            "prob": self.prob,
            "mcmc": self.mcmc.describe() if self.mcmc else None,
        }


@dataclass(frozen=True)
class Plan:
    cells: Sequence[Cell]
    settings: Settings
    arguments: Mapping[str, object]
    """What was asked for besides the settings, to be recorded in the result as JSON."""
    curves: Sequence[Curve] = ()

    def settings_for(self, cell: Cell) -> Settings:
        return cell.settings or self.settings

    @property
    def identity(self) -> list[str]:
        """A part for each cell, and more for its details and for the user's own estimators."""
        parts = []
        for cell in self.cells:
            settings = self.settings_for(cell)
            parts.append(digest(cell.key, settings.stream_key, settings.replications))
            if cell.details:
                parts.append(digest(cell.key, cell.details))
            own = [estimator for estimator in cell.estimators if estimator.user_code]
            parts += [digest(cell.key, estimator.fingerprint) for estimator in own]
        return parts


def estimator_names(cells: Iterable[Cell]) -> list[str]:
    return list(dict.fromkeys(estimator.name for cell in cells for estimator in cell.estimators))


def check_work(cells: int, settings: Settings) -> None:
    """Call this before the cells are built, so that too large a grid is refused at once."""
    if cells > MAX_CELLS:
        raise ValueError(f"the grid has {cells:,} cells, and the limit is {MAX_CELLS:,}")
    fits = cells * settings.replications
    if fits > MAX_FITS:
        raise ValueError(f"cells × replications is {fits:,}, and the limit is {MAX_FITS:,}")


def check_size(cells: int, settings: Settings) -> None:
    """As `check_work`, for cells that all keep the draws of one quantity."""
    check_work(cells, settings)
    if settings.mcmc is None:
        return
    kept = cells * settings.kept_fits * settings.mcmc.chains * settings.mcmc.draws
    if kept > MAX_KEPT_DRAWS:
        raise ValueError(
            f"{cells:,} cells would keep {kept:,} draws, and the limit is {MAX_KEPT_DRAWS:,}: "
            f"split the grid, lower {option('draws')}, or use {option('exact_only', True)}"
        )
