"""What a fit saves as JSON beside its tables. The keys are part of the file format."""

from typing import NotRequired, TypedDict


class FitSettings(TypedDict):
    source: str
    family: str
    columns: dict[str, str]
    by: str | list[str] | None
    model: str | None
    likelihood: dict[str, float]
    noise_from_se: bool
    learn_prior: bool
    prob: float
    seed: int
    mcmc: dict[str, int | str] | None
    control: NotRequired[str | None]
    lower_is_better: NotRequired[bool]


class EmpiricalBayes(TypedDict):
    """The most probable prior. It has no name or strength where the groups show no spread."""

    mean: float
    name: str | None
    strength: float | None


class PriorNotes(TypedDict):
    reference: str
    centre: NotRequired[float]
    """An improper prior has none."""
    worth: float | None

    # Of a given prior.
    name: NotRequired[str]
    range: NotRequired[list[float]]
    worth_by: NotRequired[str | None]
    noise_range: NotRequired[list[float]]
    """The central 95% of an unknown sd."""
    noise_worth: NotRequired[float]

    # Of a learned prior.
    hyperprior: NotRequired[str]
    centre_range: NotRequired[list[float]]
    worth_range: NotRequired[list[float]]
    empirical_bayes: NotRequired[EmpiricalBayes]


class DifferenceNotes(TypedDict):
    """Of two groups: the other's θ minus the control's, or else the second's minus the first's."""

    prob_positive: float
    mean: float
    lower: float
    upper: float


class McmcDifferenceNotes(DifferenceNotes):
    mcse: float


class PosteriorNotes(TypedDict):
    """What the posteriors say beyond each group's own figures."""

    prior: PriorNotes
    """Where groups have their own priors, this is the first group's."""
    difference: NotRequired[DifferenceNotes]


class ScatterNotes(TypedDict):
    excess: bool
    widened_groups: int
    group: str | None
    """The group that `dispersion` and `p` describe, or None where they are pooled."""
    dispersion: float
    p: float


class NoiseNotes(TypedDict):
    degrees: int
    sample_sd: float
    stated_sd: float
    p: float


class GroupCheck(TypedDict):
    """Of the most surprising group."""

    group: str
    p: float
    vague: bool
    conflict: bool
    about: NotRequired[str]
    """What was surprising, where the data have more than one statistic."""


class AllGroupsCheck(TypedDict):
    p: float
    direction: str
    conflict: bool


class WeightCheck(TypedDict):
    """Of the group that moves a mixture's weights most."""

    group: str
    components: list[str]
    before: list[float]
    after: list[float]
    vague_component: int | None
    conflict: bool


class ConflictNotes(TypedDict):
    groups: int
    worst: GroupCheck
    together: NotRequired[AllGroupsCheck]
    weights: NotRequired[WeightCheck]


class OwnPriorNotes(TypedDict):
    """One of several priors."""

    groups: list[int]
    prior: PriorNotes
    conflict: ConflictNotes | None


class McmcGap(TypedDict):
    group: str
    quantity: str
    mcmc: float
    reference: float


class McmcNotes(TypedDict):
    unconverged: int
    disagreeing: int
    largest_gap_in_mcse: float
    worst: McmcGap
    heavy_tails: NotRequired[bool]
    """Whether some posterior was compared by its interval, in place of its moments."""


class FitNotes(PosteriorNotes):
    """Release 0.1.0 saved no `scatter`, `adjusted`, `conflict` or `mcmc`."""

    reading: list[str]
    noise: NotRequired[NoiseNotes]
    scatter: NotRequired[ScatterNotes | None]
    adjusted: NotRequired[PosteriorNotes]
    conflict: NotRequired[ConflictNotes | None]
    own_priors: NotRequired[list[OwnPriorNotes]]
    mcmc: NotRequired[McmcNotes]
    divergences: NotRequired[int]
    mcmc_difference: NotRequired[McmcDifferenceNotes]
