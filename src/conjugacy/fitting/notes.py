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
    centre_range: NotRequired[list[float] | None]
    worth_range: NotRequired[list[float] | None]
    """The two ranges are None where they are not known."""
    empirical_bayes: NotRequired[EmpiricalBayes]


class DifferenceNotes(TypedDict):
    """Of two groups: the other's θ minus the control's, or else the second's minus the first's."""

    prob_positive: float
    mean: float
    lower: float
    upper: float


class McmcDifferenceNotes(DifferenceNotes):
    mcse: float


class FlatDifferenceNotes(DifferenceNotes):
    """The same difference under a flat prior."""

    sd: float
    move: float
    """The most by which the stated prior moves the mean or an end of the interval, in that sd."""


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
    inflation: float
    """The most by which the rows' scatter, if it is real, multiplies a plain MLE's variance."""


class NoiseNotes(TypedDict):
    degrees: int
    sample_sd: float
    stated_sd: float
    p: float


class FarthestNotes(TypedDict):
    """Of the value that is farthest from its group's mean."""

    group: int
    value: float
    row: int
    """The first that holds the value."""
    copies: int
    others_mean: float
    others_sd: float


class ShapeNotes(TypedDict):
    farthest: NotRequired[FarthestNotes]
    """It names the group. Without it, the figures are averages over the groups."""
    skewness: float
    kurtosis: float
    """In excess of what Normal samples of this size have on average."""
    skewed: bool
    """If not, it is the kurtosis that stands out."""


class NormalityNotes(TypedDict):
    normal: bool
    groups: list[int]
    """Those that fail by themselves."""
    outlier: NotRequired[FarthestNotes]
    shape: NotRequired[ShapeNotes]


class DecidedNotes(TypedDict):
    """Of a group whose counts say so little that a vague prior decides."""

    group: int
    groups: int
    """How many such groups there are."""
    rival: NotRequired[int]
    chance: NotRequired[float]
    """Of the group's data, if its θ were the rival's MLE."""


class FlatBestNotes(TypedDict):
    """Of the group that is likeliest to be the best under a flat prior."""

    group: int
    prob_best: float
    among: int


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


class Remark(TypedDict):
    """A sentence that stands in for a check whose own notes cannot be had."""

    sentence: str
    passed: bool | None


class FitNotes(PosteriorNotes):
    reading: list[str]
    noise: NotRequired[NoiseNotes]
    scatter: NotRequired[ScatterNotes | None]
    adjusted: NotRequired[PosteriorNotes]
    normality: NotRequired[NormalityNotes | None]
    decided_by_prior: NotRequired[DecidedNotes | None]
    flat_best: NotRequired[FlatBestNotes | None]
    flat_difference: NotRequired[FlatDifferenceNotes | None]
    conflict: NotRequired[ConflictNotes | None]
    own_priors: NotRequired[list[OwnPriorNotes]]
    mcmc: NotRequired[McmcNotes]
    divergences: NotRequired[int]
    mcmc_difference: NotRequired[McmcDifferenceNotes]
    remarks: NotRequired[list[Remark]]
