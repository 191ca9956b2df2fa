"""True values and data, drawn forward from a user's model."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from pytensor.graph.traversal import toposort

from conjugacy.pymc_models import gaps, probes, refusals, support
from conjugacy.pymc_models.covariances import with_packed_factors
from conjugacy.pymc_models.data_check import out_of_range
from conjugacy.pymc_models.draw_check import require_draws_follow_densities
from conjugacy.pymc_models.labels import in_model_order
from conjugacy.pymc_models.model import Names, UserModel, as_type_of
from conjugacy.pymc_models.ordering import FIRST_DRAWS, Ordering
from conjugacy_models.checks import Array
from conjugacy_models.graphs import ancestry
from conjugacy_models.graphs.interpreter import VariableError, repeated, run
from conjugacy_models.options import listed

_EXAMPLES = 2  # of the first draws, the ones at which draws are held against densities


class Simulated(NamedTuple):
    """Replications first."""

    values: dict[str, Array]
    """Of all the free variables, and of the Deterministics among the quantities."""
    data: dict[str, Array]


class Simulator:
    """Draws from the prior, with `theta` set as by `pm.do`, or given all the free variables.

    Missing values belong to a data set, so they are drawn afresh with it, in the same gaps. Only
    a refit `with_real_data` shares them with the real data, and there they are given too.

    A model that cannot be simulated as it is scored is refused here, before any work.
    """

    def __init__(
        self,
        user: UserModel,
        quantities: Names = None,
        theta: Mapping[str, object] | None = None,
        *,
        given_free: bool = False,
        with_real_data: bool = False,
    ) -> None:
        self.user = user
        self.layout = user.layout(quantities)
        self.theta = _checked_theta(user, {} if theta is None else theta)
        model = user.pymc
        drawn = [name for name in user.free if name not in self.theta]
        if given_free:
            drawn = [] if with_real_data else list(gaps.imputed(model))
        self._given = [name for name in user.free if not (given_free and name in drawn)]
        self._uses_prior = bool(drawn) and not given_free
        random = [name for name in _parents_first(user) if name in (*drawn, *user.observed)]
        refusals.require_simulable(model, drawn, given_free, given_free and with_real_data)
        refusals.require_data_unshared(
            model,
            user.observed,
            [*model.basic_RVs, *model.potentials, *(model[name] for name in self.layout.names)],
            "Use the variable {name!r} itself there (for its own past, pm.AR), or give a "
            "predictor that should stay fixed a pm.Data of its own",
        )
        self.fixed = np.full(self.layout.size, np.nan)
        """Each quantity's true value where `theta` determines it."""
        self.cut_off: tuple[str, ...] = ()
        """The quantities that reach the data only through a variable that `theta` sets."""
        self._ordering = Ordering(user, [] if given_free else random, self.theta)
        if given_free:
            refusals.require_priors_free_of_data(model, drawn)
            rng = np.random.default_rng(0)
            require_draws_follow_densities(user, [*drawn, *user.observed], [], rng)
        else:
            self._probe(drawn)

    def draw(self, count: int, rng: np.random.Generator) -> Simulated:
        with self._explaining():
            ordered = self._ordering.draw(count, rng)
        return self._checked(self._forward(repeated(self.theta, count) | ordered, count, rng))

    def draw_given(self, free: Mapping[str, Array], rng: np.random.Generator) -> Simulated:
        checked = self.user.checked_batch({name: free[name] for name in self.user.free})
        given = {name: checked[name] for name in self._given}
        return self._checked(self._forward(given, len(checked[self.user.free[0]]), rng))

    def _forward(
        self, given: Mapping[str, Array], count: int, rng: np.random.Generator
    ) -> dict[str, Array]:
        """The data come first, so they do not depend on whatever else the model holds."""
        user = self.user
        model = user.pymc
        known = {model[name]: rows for name, rows in given.items()}
        wanted = {*user.free, *self.layout.names}
        with self._explaining():
            first = {name: model[name] for name in _leading_to_data(user, tuple(given))}
            drawn = run(first, known, count, rng)
            known |= {model[name]: rows for name, rows in drawn.items()}
            rest = {name: model[name] for name in _parents_first(user) if name in wanted - {*drawn}}
            return drawn | (run(rest, known, count, rng) if rest else {})

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except VariableError as error:
            raise ValueError(self._explain(error)) from error.cause

    def _explain(self, error: VariableError) -> str:
        name = error.name
        if isinstance(error.cause, IndexError):
            return out_of_range(self.user, error)
        if not isinstance(error.cause, NotImplementedError):
            return f"{name!r} cannot be simulated ({error.cause}). {self._about_range()}"
        ways = f"or {refusals.FROM_ELSEWHERE}"
        if name in self.user.free:
            ways = f"set its true value in theta, {ways}"
        if "CustomDist" in str(error.cause):
            return f"{name!r} is a CustomDist with no random method. Give it one, {ways}"
        return (
            f"{name!r} cannot be drawn, because its distribution is improper, as pm.Flat is, or "
            f"starts from one that is ({error.cause}). Give it a proper distribution (for a "
            f"random walk, an init_dist), {ways}"
        )

    def _about_range(self) -> str:
        advice = (
            "Check that the priors, and theta if you gave it, keep its parameters within their "
            "range"
        )
        if self._uses_prior:
            advice += (
                ". A vague prior can draw values too extreme to compute with: narrow it, or "
                f"{refusals.from_posterior()}"
            )
        return advice

    def _checked(self, drawn: dict[str, Array]) -> Simulated:
        for name, rows in drawn.items():
            shape = self.user.variable(name).shape
            if rows.shape[1:] != shape:
                raise ValueError(
                    f"{name!r} is drawn with shape {rows.shape[1:]} but scored with shape "
                    f"{shape}. Give the variable the shape of its values"
                )
            if not np.isfinite(rows).all():
                value = rows[~np.isfinite(rows)][0]
                raise ValueError(f"{name!r} was simulated as {value}. {self._about_range()}")
        data = {name: drawn.pop(name) for name in self.user.observed}
        return Simulated(drawn, data)

    def _probe(self, drawn: list[str]) -> None:
        """Draw a little, with a stream of its own, to check `theta`, transforms and densities."""
        user = self.user
        rng = np.random.default_rng(0)
        support.require_supported(user, self.theta, rng)
        with self._explaining():
            ordered = self._ordering.draw(FIRST_DRAWS, rng, is_first=True)
        given = repeated(self.theta, FIRST_DRAWS) | ordered
        simulated = self._checked(self._forward(given, FIRST_DRAWS, rng))
        _require_consistent(user, self.theta)
        support.require_transforms_cover(user, drawn, given, rng)
        both = simulated.values | simulated.data
        examples = [{name: rows[row] for name, rows in both.items()} for row in range(_EXAMPLES)]
        require_draws_follow_densities(user, [*drawn, *user.observed], examples, rng)

        model = user.pymc
        set_variables = [model[name] for name in self.theta]
        random = set(model.basic_RVs).difference(set_variables)
        informed = ancestry.sources(model.observed_RVs, set_variables)
        informed_unset = ancestry.sources(model.observed_RVs)
        for name in self.layout.names:
            parents = ancestry.sources([model[name]], set_variables)
            if not parents & random:
                self.fixed[self.layout.columns([name])] = simulated.values[name][0].ravel()
            if (parents & {*random, *set_variables} & informed_unset) - informed:
                self.cut_off += (name,)

    def typical_data(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        """Those of `theta` alone: the other free variables stay near PyMC's initial point."""
        near = probes.free_values(self.user, probes.nearby(self.user))
        values = {name: rows[0] for name, rows in near.items()} | self.theta
        return self._checked(self._forward(repeated(values, count), count, rng)).data


def _require_consistent(user: UserModel, theta: Mapping[str, Array]) -> None:
    """A Deterministic that the rest of `theta` determines must be set to that value."""
    model = user.pymc
    for name in theta.keys() & set(user.deterministics):
        others = {model[each]: values[None] for each, values in theta.items() if each != name}
        parents = ancestry.sources([model[name]], others)
        if parents.intersection(model.basic_RVs).difference(others) or parents.isdisjoint(others):
            continue
        implied = run({name: model[name]}, others, 1)[name][0]
        if not np.allclose(implied, theta[name], rtol=1e-3):
            causes = [each for each in theta if each != name and model[each] in parents]
            raise ValueError(
                f"theta sets {name!r} to {np.array2string(theta[name], threshold=8)}, but its "
                f"values for {listed(map(repr, causes))} make that "
                f"{np.array2string(implied, threshold=8)}. Set only one of them"
            )


def _checked_theta(user: UserModel, theta: Mapping[str, object]) -> dict[str, Array]:
    if not isinstance(theta, Mapping):
        raise ValueError(
            f"theta must be a dict of true values by name, such as {{{user.free[0]!r}: ...}}, "
            f"got {theta!r}"
        )
    checked = {}
    for name, value in with_packed_factors(user, theta).items():
        user.require_unknown(name, "theta")
        refusals.require_apart_from_data(user.pymc, name)
        if name in user.deterministics:
            refusals.require_cause_of_data(user.pymc, name)
        variable = user.variable(name)
        array = as_type_of(variable, in_model_order(variable, value))
        if array.ndim and array.shape != variable.shape:
            raise ValueError(
                f"theta gives {name!r} shape {array.shape}, but its shape is {variable.shape}"
            )
        checked[name] = np.broadcast_to(array, variable.shape).copy()
    return checked


@lru_cache(maxsize=64)
def _leading_to_data(user: UserModel, given: tuple[str, ...]) -> list[str]:
    """The observed variables and those drawn on the way, in an order that only their graph sets."""
    model = user.pymc
    observed = [model[name] for name in sorted(user.observed)]
    nodes = toposort(observed, blockers=[model[name] for name in given])
    return [each.name for node in nodes for each in node.outputs if each in model.basic_RVs]


@lru_cache(maxsize=64)
def _parents_first(user: UserModel) -> list[str]:
    """So that an error is laid at the variable that caused it."""
    model = user.pymc
    names = {variable: name for name, variable in model.named_vars.items()}
    nodes = toposort(list(names))
    ordered = [names[output] for node in nodes for output in node.outputs if output in names]
    return [*(name for name in model.named_vars if name not in ordered), *ordered]
