"""The named suites of targets, and targets from a user's own models."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, TypeGuard, get_args

from conjugacy.arguments import require_model, wrong_kind
from conjugacy_models import FAMILIES, checks
from conjugacy_models.checks import Numbers
from conjugacy_models.model import Model
from conjugacy_models.options import option
from conjugacy_models.targets.base import ScalarTarget, Target
from conjugacy_models.targets.eight_schools import EightSchoolsTarget
from conjugacy_models.targets.gaussian import regression_target
from conjugacy_models.targets.unknown_sd import unknown_sd_target

SuiteName = Literal["default", "hard"]
SUITES: tuple[SuiteName, ...] = get_args(SuiteName)

type ModelAndData = tuple[Model, Numbers | Mapping[str, float]]
type GivenTarget = str | Target | ModelAndData
"""A target, its name, a suite's name, or a model with its observations or their summary."""
type GivenTargets = GivenTarget | Iterable[GivenTarget]


def suite(name: SuiteName = "default") -> list[Target]:
    """List the targets of a suite.

    Parameters
    ----------
    name : {"default", "hard"}
        The default suite has ordinary posteriors, and the hard one has extreme ones.

    Returns
    -------
    list of Target

    Examples
    --------
    >>> suite()[0]
    Target('normal-small-n', dim=1)
    """
    checks.choice("name", name, SUITES)
    of_families = [target for family in FAMILIES.values() for target in family.targets(name)]
    return [*of_families, *_joint_shapes(name)]


def suite_of(targets: Sequence[Target]) -> SuiteName | None:
    """The suite that consists of exactly these targets."""
    described = {(target.name, target.description) for target in targets}
    for name in SUITES:
        if described == {(target.name, target.description) for target in suite(name)}:
            return name
    return None


def _joint_shapes(name: SuiteName) -> list[Target]:
    """Models with several unknowns, on which real samplers go wrong."""
    if name == "hard":
        return [
            regression_target("regression-50d", n=100, dim=50, correlation=0.5),
            EightSchoolsTarget("eight-schools-centred"),
        ]
    return [
        unknown_sd_target("normal-unknown-sd"),
        regression_target("regression-correlated", n=20, dim=3, correlation=0.8),
    ]


def make_target(
    model: Model,
    x: Numbers | None = None,
    *,
    name: str | None = None,
    n: float | None = None,
    successes: float | None = None,
    mean: float | None = None,
    events: float | None = None,
) -> Target:
    """Make a target for `validate` from a model and its data.

    Parameters
    ----------
    model : Model
        Any model: a conjugate one, a mixture or a custom prior.
    x : array_like, optional
        The observations. Without them, give `n` and the model's summary of the data.
    name : str, optional
        The target's name in reports. By default it describes the prior and the data.
    n : float, optional
        The number of observations.
    successes, mean, events : float, optional
        The summary for a Bernoulli, a Normal or a Poisson likelihood.

    Returns
    -------
    Target

    Examples
    --------
    >>> from conjugacy import BetaBernoulli
    >>> make_target(BetaBernoulli(alpha=2, beta=5), n=20, successes=6)
    Target('Beta(2, 5), n = 20, successes = 6', dim=1)
    """
    require_model("model", model)
    keywords = {"n": n, "successes": successes, "mean": mean, "events": events}
    summary = {keyword: value for keyword, value in keywords.items() if value is not None}
    return ScalarTarget.of(model, x, name=name, **summary)


def resolve_targets(given: GivenTargets) -> list[Target]:
    if isinstance(given, str | Target) or _is_model_and_data(given):
        targets = _resolve(given)
    elif isinstance(given, Iterable):
        targets = [target for item in given for target in _resolve(item)]
    else:
        wanted = '"default", "hard", or a list of targets and (model, data) pairs'
        raise wrong_kind("targets", wanted, given)
    names = [target.name for target in targets]
    if not names or len(set(names)) < len(names):
        raise ValueError(
            f"{option('targets')} must be at least one, with distinct names; got {names}"
        )
    return targets


def _is_model_and_data(given: object) -> TypeGuard[ModelAndData]:
    return isinstance(given, Sequence) and len(given) == 2 and isinstance(given[0], Model)


def _resolve(given: object) -> list[Target]:
    if isinstance(given, Target):
        return [given]
    if _is_model_and_data(given):
        model, data = given
        if isinstance(data, Mapping):
            return [ScalarTarget.of(model, None, name=None, **data)]
        return [ScalarTarget.of(model, data)]
    known: dict[str, list[Target]] = {name: suite(name) for name in SUITES}
    known |= {target.name: [target] for name in SUITES for target in known[name]}
    return known[checks.choice("target", given, known)]
