"""Where the true values and the data for a user's model come from."""

import hashlib
import reprlib
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from conjugacy import defaults
from conjugacy.pymc_models import probes
from conjugacy.pymc_models.evaluation import evaluate
from conjugacy.pymc_models.fitting import Fitting
from conjugacy.pymc_models.labels import in_model_order
from conjugacy.pymc_models.layout import Layout
from conjugacy.pymc_models.model import Names, UserModel, as_type_of
from conjugacy.pymc_models.refusals import holders
from conjugacy.pymc_models.sampler_choice import choose_sampler
from conjugacy.pymc_models.simulation import Simulator
from conjugacy.sampling.fits import Fits, Mcmc, fit_all
from conjugacy.storage.folder import digest
from conjugacy_models.checks import Array
from conjugacy_models.graphs import ancestry
from conjugacy_models.graphs.interpreter import repeated
from conjugacy_models.options import option
from conjugacy_models.user_code import UserFunction

_MOST_A_FIT = 256  # true values from one fit
_CALLS_FOR_A_KEY = 8


class Drawn(NamedTuple):
    """Replications first."""

    values: dict[str, Array]
    data: dict[str, Array]
    converged: bool = True
    """False if the true values come from a fit that did not converge."""


class Source(Protocol):
    layout: Layout
    """Of the quantities."""
    fingerprint: str
    """Says which source this is, down to the parts of its model that make no data."""
    fixed: Array
    """Each quantity's true value where it is known never to vary, and otherwise NaN."""
    block: int
    """How many replications are best drawn at a time. It is a power of two."""
    cut_off: tuple[str, ...] = ()
    """The variables among the quantities that do not reach the data."""
    is_models_own: bool = False
    """Whether the model that is fitted draws the data."""
    user_code: tuple[str, ...] = ()
    """Names for the user's own code that it runs."""

    def draw(self, count: int, rng: np.random.Generator) -> Drawn:
        """The values include every quantity. There is no source of randomness but `rng`."""

    def trial(self, count: int, rng: np.random.Generator) -> Drawn:
        """Something like a draw that needs no fit, for finding faults before any work."""
        return self.draw(count, rng)

    def data_key(self) -> str:
        """The same for sources that make the same data from the same random numbers.

        It hashes data that are drawn for the purpose, so it does not matter how a model is written.
        """


def _key_of(block: int, *drawn: Mapping[str, Array]) -> str:
    """In single precision, so that the last digits of a machine's arithmetic play no part."""
    described = []
    for name, rows in (item for each in drawn for item in sorted(each.items())):
        if rows.dtype.kind not in "biuf":
            continue  # it is refused by name if it is used
        with np.errstate(over="ignore"):
            rounded = rows.astype(np.float32) + 0.0  # adding 0 turns −0 into 0
        described.append([name, rows.shape, hashlib.sha256(rounded.tobytes()).hexdigest()])
    return digest(block, described)


def code_in(user: UserModel) -> tuple[str, ...]:
    return ("the model's own code",) if user.holds_user_code else ()


class FromPrior(Source):
    """The variables in `theta` are set, and the others are drawn forward."""

    is_models_own = True

    def __init__(
        self, user: UserModel, quantities: Names = None, theta: Mapping[str, object] | None = None
    ) -> None:
        self._simulator = Simulator(user, quantities, theta)
        self.theta = self._simulator.theta
        self.layout = self._simulator.layout
        self.fixed = self._simulator.fixed
        self.cut_off = self._simulator.cut_off
        self.block = user.replications_at_once
        self.user_code = code_in(user)
        values = {name: self.theta[name].tolist() for name in sorted(self.theta)}
        self.fingerprint = digest("prior", user.fingerprint, values)

    def draw(self, count: int, rng: np.random.Generator) -> Drawn:
        drawn = self._simulator.draw(count, rng)
        return Drawn(drawn.values, drawn.data)

    def data_key(self) -> str:
        return _key_of(self.block, self.draw(self.block, np.random.default_rng(0)).data)

    def typical_data(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        return self._simulator.typical_data(count, rng)


class FromPosterior(Source):
    """True values from a fit to the model's own data.

    Each block has a fit of its own, thinned to draws at least two autocorrelation times apart, so
    that the true values are close to independent however many there are. The fit is the same
    whichever sampler is being studied.
    """

    is_models_own = True

    def __init__(
        self,
        user: UserModel,
        quantities: Names = None,
        with_real_data: bool = False,
        require_convergence: bool = True,
    ) -> None:
        self._require_convergence = require_convergence
        self._simulator = Simulator(
            user, quantities, given_free=True, with_real_data=with_real_data
        )
        self._fitting = Fitting(user, user.free)
        longer = Mcmc.checked(tune=2 * defaults.TUNE, draws=2 * defaults.DRAWS)
        self._mcmc = choose_sampler(self._fitting, self._fitting.problem(), longer, quietly=True)
        self.layout = self._simulator.layout
        self.fixed = np.full(self.layout.size, np.nan)
        self.block = user.replications_at_once
        self.user_code = code_in(user)
        self.fingerprint = digest("posterior", user.fingerprint)

    def draw(self, count: int, rng: np.random.Generator) -> Drawn:
        thinned: list[Array] = []
        converged = True
        while len(thinned) < count:
            fit = self._fit(rng)
            converged &= bool(fit.converged[0])
            thinned.extend(_thinned(fit, rng))
        free = self._fitting.layout.split(np.array(thinned[:count]))
        drawn = self._simulator.draw_given(free, rng)
        return Drawn(drawn.values, drawn.data, converged)

    def trial(self, count: int, rng: np.random.Generator) -> Drawn:
        user = self._fitting.user
        near = probes.free_values(user, probes.nearby(user))
        free = repeated({name: rows[0] for name, rows in near.items()}, count)
        data = repeated(user.observed, count)
        return Drawn(evaluate(user, [*user.free, *self.layout.names], free, data), data)

    def data_key(self) -> str:
        """Drawing would take a fit. Every part of the model bears on that, so nothing is lost."""
        return self.fingerprint

    def _fit(self, rng: np.random.Generator) -> Fits:
        fits = fit_all(self._fitting.problem(), self._mcmc, rng, keep=1)
        if self._require_convergence and not fits.converged[0]:
            raise ValueError(
                f"{option('protocol', 'posterior')} takes true values from a fit to the model's "
                f"own data, and that fit did not converge (R-hat {fits.verdict.max_rhat[0]:.3f}, "
                f"ESS {fits.verdict.min_ess[0]:.0f}, {fits.divergences[0]} divergences). Check "
                "that the model holds your real data, or reparametrise it, or draw from a fit "
                f"of your own in {option('simulate', ...)}"
            )
        return fits


def _thinned(fit: Fits, rng: np.random.Generator) -> Array:
    """Evenly spaced draws of one fit, in a random order."""
    draws = np.concatenate(fit.kept[0])
    count = _MOST_A_FIT
    if fit.converged[0]:
        count = int(min(count, fit.verdict.min_ess[0] / 2))
    evenly = np.linspace(0, len(draws), count, endpoint=False).astype(int)
    return draws[rng.permutation(evenly)]


class FromAnotherModel(Source):
    """The other model's true values and data, with the covariates that made them.

    `for_others` names the data of the models that this one is compared with. It need not have them,
    and those that `truth` has are passed on.
    """

    def __init__(
        self,
        user: UserModel,
        quantities: Names,
        truth: UserModel,
        source_of: Callable[[UserModel, Names], Source],
        for_others: Collection[str] = (),
    ) -> None:
        self._user = user
        self.layout = user.layout(quantities)
        covariates = shared_covariates(user, truth)
        self._extra = [name for name in _not_in(user, for_others) if name in truth.pymc.named_vars]
        held = {name: truth.held(name) for name in self._extra if name in truth.data_names}
        self._constants = covariates.constant | held
        self._drawn = [*covariates.drawn, *(name for name in self._extra if name not in held)]
        wanted = [*user.free, *self.layout.names, *self._drawn]
        shared = [*truth.free, *(name for name in wanted if name in truth.deterministics)]
        source = self._source = source_of(truth, shared)

        self.block = source.block
        self.user_code = source.user_code
        self.fingerprint = source.fingerprint
        self.cut_off = tuple(name for name in source.cut_off if name in self.layout.names)
        self.fixed = np.full(self.layout.size, np.nan)
        for name in (*self.layout.names, *user.observed, *covariates.constant, *covariates.drawn):
            _require_same_order(user, truth, name)
        for own in self.layout.variables:
            # Any other is computed, or refused, when it is drawn.
            if own.name in shared and truth.variable(own.name).shape == own.shape:
                fixed = source.fixed[source.layout.columns([own.name])]
                self.fixed[self.layout.columns([own.name])] = fixed

    def draw(self, count: int, rng: np.random.Generator) -> Drawn:
        return self._taken(self._source.draw(count, rng), count)

    def trial(self, count: int, rng: np.random.Generator) -> Drawn:
        return self._taken(self._source.trial(count, rng), count)

    def data_key(self) -> str:
        return self._source.data_key()

    def _taken(self, drawn: Drawn, count: int) -> Drawn:
        both = drawn.values | drawn.data
        covariates = {name: both[name] for name in self._drawn} | repeated(self._constants, count)
        drawn = drawn._replace(data=drawn.data | covariates)
        return _for_model(self._user, self.layout, drawn, option("truth"), self._extra)


def _not_in(user: UserModel, names: Iterable[str]) -> list[str]:
    return [name for name in names if name not in user.pymc.named_vars]


def _require_same_order(user: UserModel, truth: UserModel, name: str) -> None:
    if name not in truth.pymc.named_vars:
        return
    own, other = user.variable(name), truth.variable(name)
    is_transposed = own.dims != other.dims and set(own.dims) == set(other.dims)
    is_shuffled = any(
        list(ours) != list(theirs) and set(ours) == set(theirs)
        for ours, theirs in zip(own.coords, other.coords, strict=False)
    )
    if is_transposed or is_shuffled:
        raise ValueError(
            f"{option('truth')} has the values of {name!r} in another order than the model: give "
            "both the same dims and coords"
        )


class FromFunction(Source):
    """`simulate(rng, **arguments)` returns one replication: its true values and its data.

    The data may hold those that are `for_others`, as in `FromAnotherModel`.
    """

    block = 4

    def __init__(
        self,
        user: UserModel,
        quantities: Names,
        simulate: object,
        arguments: Mapping[str, object] | None = None,
        for_others: Collection[str] = (),
    ) -> None:
        self._user = user
        self._extra = _not_in(user, for_others)
        self.function = UserFunction.of(option("simulate"), simulate, by_position=1)
        self._arguments = self.function.taken(arguments or {})
        self.layout = user.layout(quantities)
        self.fixed = np.full(self.layout.size, np.nan)
        self.user_code = (f"the simulator {self.function.name}",)
        self.fingerprint = digest("function", self.function.name)

    def draw(self, count: int, rng: np.random.Generator) -> Drawn:
        drawn = self.as_returned(count, rng)
        return _for_model(self._user, self.layout, drawn, self.function.role, self._extra)

    def data_key(self) -> str:
        drawn = self.as_returned(_CALLS_FOR_A_KEY, np.random.default_rng(0))
        return _key_of(self.block, drawn.values, drawn.data)

    def as_returned(self, count: int, rng: np.random.Generator) -> Drawn:
        """All that the function gives, before it is checked against the model."""
        replications = [self._draw_one(rng) for _ in range(count)]
        values = self._stacked([each.values for each in replications])
        return Drawn(values, self._stacked([each.data for each in replications]))

    def _draw_one(self, rng: np.random.Generator) -> Drawn:
        match self.function(rng, **self._arguments):
            case [Mapping() as values, Mapping() as data]:
                return Drawn(self._copied(values, is_data=False), self._copied(data, is_data=True))
            case other:
                raise ValueError(
                    f"{self.function.role} must return two dicts, the true values and then the "
                    f"data by observed variable; got {reprlib.repr(other)}"
                )

    def _copied(self, arrays: Mapping[str, object], is_data: bool) -> dict[str, Array]:
        """A function may fill the same array at every call."""
        user = self._user
        copies = {}
        for name, values in arrays.items():
            if name in user.pymc.named_vars:
                values = in_model_order(user.variable(name), values, is_data)
            copies[name] = np.array(values)
        return copies

    def _stacked(self, rows: list[dict[str, Array]]) -> dict[str, Array]:
        shapes = [{name: value.shape for name, value in row.items()} for row in rows]
        for other in shapes:
            if other != shapes[0]:
                raise ValueError(
                    f"{self.function.role} must return the same names and shapes every time, "
                    f"but gave {shapes[0]} and then {other}"
                )
        return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def _for_model(
    user: UserModel, quantities: Layout, drawn: Drawn, origin: str, extra: Collection[str]
) -> Drawn:
    """Check what was drawn elsewhere against the model, and compute its Deterministics."""
    if user.bambi and (
        built_in := user.bambi.predictors.keys() & drawn.data.keys() - {*user.observed}
    ):
        raise ValueError(
            f"{origin} gives values for {min(built_in)!r}, but Bambi builds its predictors into "
            "the model. To change them with each data set, write the model in PyMC, with a pm.Data"
        )
    if set(drawn.data).difference(user.data_names, extra) != set(user.observed):
        raise ValueError(
            f"{origin} gives data for {[*drawn.data]}, but the model observes {[*user.observed]}. "
            "Any other data must have the name of one of its pm.Data"
        )
    names = [name for name in (*user.free, *quantities.names) if name in drawn.values]
    values = {}
    for name in names:
        # A variable that is not studied may have another shape, as in a smaller model.
        if name in quantities.names or drawn.values[name].shape[1:] == user.variable(name).shape:
            values[name] = _checked(user, name, drawn.values[name], origin)
    data = {
        name: _checked(user, name, drawn.data[name], origin)
        for name in (*user.observed, *user.data_names)
        if name in drawn.data
    }

    missing = [name for name in quantities.names if name not in values]
    if missing and not values.keys() >= set(user.free):
        raise ValueError(
            f"{origin} gives no true value for {missing[0]!r}, only for {[*drawn.values]}. Add "
            f"it there, or leave it out by naming the others in {option('quantities')}"
        )
    if missing:
        values |= evaluate(user, missing, values, data)
    return drawn._replace(values=values, data=drawn.data | data)


def _checked(user: UserModel, name: str, rows: Array, origin: str) -> Array:
    variable = user.variable(name)
    if rows.shape[1:] != variable.shape:
        raise ValueError(
            f"{origin} gives {name!r} the shape {rows.shape[1:]}, "
            f"but its shape in the model is {variable.shape}"
        )
    try:
        return as_type_of(variable, rows)
    except ValueError as error:
        raise ValueError(f"from {origin}, {error}") from None


class Covariates(NamedTuple):
    constant: dict[str, Array]
    """Of the model's pm.Data, those that the other model holds, with other values."""
    drawn: list[str]
    """Those that it draws or computes."""


def shared_covariates(user: UserModel, truth: UserModel) -> Covariates:
    """They have the same name in both. One that sets only a top-level prior stays the model's."""
    _require_same_frame(user, truth)
    model = user.pymc
    settings = _prior_settings(user)
    responses = {holder.name for name in user.observed for holder in holders(model, name)}
    covariates = Covariates({}, [])
    for name in user.data_names:
        if name not in truth.pymc.named_vars or name in settings or name in responses:
            continue
        if name not in truth.data_names:
            covariates.drawn.append(name)
        elif not np.array_equal(truth.held(name), user.held(name)):
            covariates.constant[name] = truth.held(name)
        else:
            continue
        if not user.variable(name).shape:
            raise ValueError(
                f"{option('truth')} has another {name!r} than the model's pm.Data, and a single "
                "number may be a covariate that the fit should see, or an assumption to be tested. "
                "Give both the same value, or rename one to keep them apart"
            )
    return covariates


def _prior_settings(user: UserModel) -> set[str]:
    """The pm.Data that no observed variable uses, nor any variable with a random parent."""
    model = user.pymc
    settings = set(user.data_names)
    for variable in model.basic_RVs:
        used = ancestry.sources(variable.owner.inputs, model.basic_RVs)
        if variable in model.observed_RVs or used.intersection(model.basic_RVs):
            settings -= {name for name in user.data_names if model[name] in used}
    used = ancestry.sources(model.potentials, model.basic_RVs)
    return {name for name in settings if model[name] not in used}


def _require_same_frame(user: UserModel, truth: UserModel) -> None:
    """Bambi builds its predictors into the model, so the fit cannot be given the other's."""
    if not (user.bambi and truth.bambi):
        return
    for name, column in user.bambi.predictors.items():
        if not np.array_equal(column, truth.bambi.predictors.get(name, column)):
            raise ValueError(
                f"{option('truth')} was built with another column {name!r} than the model, so data "
                "made with one would be fitted with the other. Build both on the same data frame"
            )
