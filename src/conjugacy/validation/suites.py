"""The named suites of targets, and targets from a user's own models."""

from collections.abc import Mapping, Sequence
from typing import Any

from conjugacy_models import FAMILIES, checks
from conjugacy_models.model import Model
from conjugacy_models.targets.base import ScalarTarget, Target

SUITES = ("default", "hard")

make_target = ScalarTarget.of


def suite(name: str = "default") -> list[Target]:
    """Every family's targets for the "default" or the "hard" suite."""
    checks.choice("suite", name, SUITES)
    return [target for family in FAMILIES.values() for target in family.targets(name)]


def resolve_targets(targets: Any) -> list[Target]:
    """From a suite's name, or a list of targets, targets' names and (model, data) pairs."""
    if isinstance(targets, str) and targets in SUITES:
        return suite(targets)
    single = isinstance(targets, str | Target) or _is_pair(targets)
    resolved = [_resolve(target) for target in ([targets] if single else targets)]
    names = [target.name for target in resolved]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"targets must be at least one, with distinct names; got {names}")
    return resolved


def _is_pair(target: Any) -> bool:
    return isinstance(target, Sequence) and len(target) == 2 and isinstance(target[0], Model)


def _resolve(target: Any) -> Target:
    if isinstance(target, Target):
        return target
    if _is_pair(target):
        model, data = target
        return make_target(model, **data) if isinstance(data, Mapping) else make_target(model, data)
    known = {member.name: member for name in SUITES for member in suite(name)}
    return known[checks.choice("target", target, known)]
