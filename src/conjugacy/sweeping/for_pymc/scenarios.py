"""The ways in which true values arise at each point of the grid: protocols, and cases of theta."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from conjugacy.arguments import wrong_kind
from conjugacy.pymc_models import sources
from conjugacy.pymc_models.model import Names, UserModel
from conjugacy_models import checks
from conjugacy_models.options import option

PROTOCOLS = ("fixed", "prior", "posterior")


class Scenario(NamedTuple):
    protocol: str
    theta: Mapping[str, object] | None = None
    case: int | None = None
    """The position of `theta` among those given."""

    def source(self, user: UserModel, quantities: Names) -> sources.Source:
        if self.protocol == "posterior":
            return sources.FromPosterior(user, quantities)
        return sources.FromPrior(user, quantities, self.theta)


def checked_scenarios(theta: object, protocol: object, by_function: bool) -> list[Scenario]:
    """`by_function` says that the user's own function draws the true values."""
    cases = _cases(theta)
    protocols = _protocols(protocol, default="fixed" if cases else "prior")
    if by_function:
        if cases or len(protocols) > 1:
            raise ValueError(
                f"{option('simulate')} gives the true values itself, so it takes no "
                f"{option('theta')} and only one {option('protocol')}. To vary them, give it an "
                f"argument in {option('grid')}"
            )
        return [Scenario(protocols[0])]
    if "fixed" in protocols and not cases:
        raise ValueError(f"{option('protocol', 'fixed')} needs true values in {option('theta')}")
    if cases and "fixed" not in protocols:
        raise ValueError(
            f"{option('theta')} is used only by the protocol 'fixed': add that to "
            f"{option('protocol')}, or leave {option('theta')} out"
        )
    scenarios = []
    for name in protocols:
        if name == "fixed":
            scenarios += [Scenario(name, values, case) for case, values in enumerate(cases)]
        else:
            scenarios.append(Scenario(name))
    return scenarios


def _cases(theta: object) -> list[Mapping[str, object]]:
    if theta is None:
        return []
    given = theta if isinstance(theta, Sequence) else [theta]
    cases = [case for case in given if isinstance(case, Mapping) and case]
    if not cases or len(cases) < len(given):
        wanted = "a dict of true values by name, such as {'slope': 0.8}, or a list of such dicts"
        raise wrong_kind(option("theta"), wanted, theta)
    return cases


def _protocols(protocol: object, default: str) -> list[str]:
    if protocol is None:
        return [default]
    names = protocol if isinstance(protocol, list | tuple) and protocol else [protocol]
    return list(dict.fromkeys(checks.choice(option("protocol"), name, PROTOCOLS) for name in names))
