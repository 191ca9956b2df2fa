"""From a user's arguments to a checked plan: a cell for each grid point, model and scenario."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from conjugacy.arguments import wrong_kind
from conjugacy.pymc_models import sources
from conjugacy.pymc_models.builders import (
    MAX_POINTS,
    Axes,
    Label,
    ModelBuilder,
    Point,
    checked_axes,
    point_count,
    points_of,
)
from conjugacy.pymc_models.fitting import Fitting
from conjugacy.pymc_models.labels import in_model_order
from conjugacy.pymc_models.model import Names, UserModel
from conjugacy.pymc_models.recognising import is_pymc_model
from conjugacy.pymc_models.sampler_choice import (
    choose_sampler,
    fits_a_task,
    most_replications_a_task,
)
from conjugacy.pymc_models.support import require_limits_free_of_data
from conjugacy.sampling.fits import Mcmc
from conjugacy.sampling.problem import Problem
from conjugacy.storage.folder import digest
from conjugacy.sweeping.for_pymc.adapter import BAYESIAN, ModelInference, ModelProcess, NullTest
from conjugacy.sweeping.for_pymc.lineup import Lineup
from conjugacy.sweeping.for_pymc.result import RESERVED_NAMES
from conjugacy.sweeping.for_pymc.rivals import UserEstimator, checked_functions
from conjugacy.sweeping.plan import KEPT_FITS, MAX_CELLS, Cell, Plan, Settings, check_work
from conjugacy.sweeping.protocols import DataSets
from conjugacy_models import checks
from conjugacy_models.exact.power import DEFAULT_THRESHOLD
from conjugacy_models.options import listed, option
from conjugacy_models.user_code import UserFunction

_KEPT_VALUES_A_CELL = 2**22
_KEPT_VALUES = 2**24
_TRIALS = 16
_TRIAL_FITS = 2
_SCALE_TRIALS = 15
_MOST_NAMED = 6

PROTOCOLS = ("fixed", "prior", "posterior")


class Request(NamedTuple):
    """The arguments of `sweep` that describe a user's model, as they were given."""

    model: object
    n: object = None
    strength: object = None
    grid: object = None
    theta: object = None
    protocol: object = None
    truth: object = None
    simulate: object = None
    quantities: Names = None
    estimators: object = None
    null: object = None
    threshold: float = DEFAULT_THRESHOLD
    alternative: str = "greater"

    @property
    def compares(self) -> bool:
        """Whether the models come in a dict."""
        return isinstance(self.model, Mapping)


class Scenario(NamedTuple):
    """One way in which true values arise at each point of the grid."""

    protocol: str
    theta: Mapping[str, object] | None = None
    case: int | None = None
    """The position of `theta` among those given."""

    def source(self, user: UserModel, quantities: Names) -> sources.Source:
        if self.protocol == "posterior":
            return sources.FromPosterior(user, quantities)
        return sources.FromPrior(user, quantities, self.theta)


class _Planned(NamedTuple):
    cell: Cell
    trial: DataSets
    """A few data sets, which have shown that the cell's data can be made."""
    fitting: Fitting
    lineup: Lineup

    @property
    def model(self) -> Label:
        return self.cell.labels["model"]

    @property
    def unseen(self) -> list[str]:
        """The data that only other models take."""
        return [name for name in self.trial if name not in self.fitting.user.pymc.named_vars]


def make_plan(request: Request, settings: Settings) -> Plan:
    maker = CellMaker.checked(request, settings)
    if settings.mcmc is None and not maker.estimators:
        raise ValueError(
            f"a PyMC model has no exact posterior, so {option('exact_only', True)} can study only "
            f"your own {option('estimators')}"
        )
    _require_free_names(request.grid)
    axes = checked_axes(request.n, request.strength, request.grid, maker.functions)
    if (models := point_count(axes) * len(maker.models)) > MAX_POINTS:
        raise ValueError(f"the grid has {models:,} models, and the limit is {MAX_POINTS:,}")
    check_work(models * len(maker.scenarios), settings)

    planned = []
    rows = 0
    for point in points_of(axes):
        for each in maker.cells_at(point):
            planned.append(each)
            rows += len(each.cell.inference.quantities)
            if rows > MAX_CELLS:
                raise ValueError(
                    f"cells × quantities is past the limit of {MAX_CELLS:,}: split the grid, or "
                    f"name fewer {option('quantities')}"
                )
    arguments = maker.describe(axes, planned[0])
    arguments["unseen"] = {each.model: unseen for each in planned if (unseen := each.unseen)}
    cells = []
    samplers = {}
    for name in maker.models:  # nothing in one model's cells depends on the other models
        own = [each for each in planned if each.model == name]
        if settings.mcmc:
            problems = _trial_problems(own)
            mcmc = settings.mcmc
            for fitting, problem in problems.items():  # one sampler must fit all these cells
                mcmc = choose_sampler(fitting, problem, mcmc)
            samplers[name] = mcmc
            own_settings = replace(settings, mcmc=mcmc)
            fitted = [_to_be_fitted(each, problems[each.fitting], mcmc, settings) for each in own]
            bounded = _with_bounded_draws(fitted, mcmc)
            cells += [replace(cell, settings=own_settings) for cell in bounded]
        else:
            most = most_replications_a_task(settings.replications)
            cells += [replace(each.cell, batch=min(each.cell.batch, most)) for each in own]
    if len({mcmc.sampler.name for mcmc in samplers.values()}) > 1:
        arguments["samplers"] = {name: mcmc.sampler.name for name, mcmc in samplers.items()}
    else:
        settings = cells[0].settings or settings
    return Plan(cells, settings, arguments)


def _trial_problems(planned: Sequence[_Planned]) -> dict[Fitting, Problem]:
    problems = {}
    for each in {each.fitting: each for each in reversed(planned)}.values():
        few = {name: values[:_TRIAL_FITS] for name, values in each.trial.items()}
        problems[each.fitting] = each.cell.inference.problem(few)
    return problems


def _to_be_fitted(planned: _Planned, problem: Problem, mcmc: Mcmc, settings: Settings) -> Cell:
    """With tasks that suit the sampler."""
    batch = min(planned.cell.batch, fits_a_task(problem, mcmc, settings.replications))
    return replace(planned.cell, batch=batch, structure=problem.structure or "")


@dataclass(frozen=True)
class CellMaker:
    request: Request
    models: Mapping[str, ModelBuilder]
    truth: ModelBuilder | None
    simulate: UserFunction | None
    estimators: Mapping[str, UserFunction]
    null: Mapping[str, object]
    scenarios: Sequence[Scenario]
    uses_mcmc: bool

    @classmethod
    def checked(cls, request: Request, settings: Settings) -> "CellMaker":
        truth = simulate = None
        if request.truth is not None:
            truth = ModelBuilder.of("truth", request.truth)
        if request.simulate is not None:
            simulate = UserFunction.of(option("simulate"), request.simulate, by_position=1)
        if truth and simulate:
            raise ValueError(f"give {option('truth')} or {option('simulate')}, not both")
        models = _checked_models(request.model)
        estimators = checked_functions(request.estimators, models if request.compares else ())
        null = {} if request.null is None else request.null
        if not isinstance(null, Mapping):
            raise wrong_kind(option("null"), "a dict by quantity, such as {'slope': 0}", null)
        if not settings.replications:
            raise ValueError(
                f"a PyMC model has no exact values, so {option('replications')} must be at least 2"
            )
        scenarios = _checked_scenarios(request.theta, request.protocol, simulate is not None)
        uses_mcmc = settings.mcmc is not None
        return cls(request, models, truth, simulate, estimators, null, scenarios, uses_mcmc)

    @property
    def functions(self) -> list[UserFunction]:
        """Those that the grid's arguments are passed to."""
        builders = [*self.models.values(), self.truth]
        functions = [*(builder.function for builder in builders if builder), self.simulate]
        return [function for function in functions if function]

    def cells_at(self, point: Point) -> list[_Planned]:
        users = {}
        for name, builder in self.models.items():
            with self._blaming(name):
                users[name] = builder.build(point.arguments)
        truth = self.truth.build(point.arguments) if self.truth else None
        lineup = Lineup(users, truth, self.simulate, point)
        planned: list[_Planned] = []
        for name in users:
            with self._blaming(name):
                planned += self._cells_of(name, lineup)
        self._require_same_data(planned)
        for name, function in self.estimators.items():
            if not any(each.name == name for one in planned for each in one.cell.estimators):
                studied = dict.fromkeys(v for one in planned for v in one.fitting.quantities.names)
                raise ValueError(
                    f"{function.role} estimates none of the quantities ({', '.join(studied)})"
                )
        return planned

    @contextmanager
    def _blaming(self, name: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            if len(self.models) == 1:
                raise
            raise ValueError(f"for the model {name!r}, {error}") from error

    def _cells_of(self, name: str, lineup: Lineup) -> Iterator[_Planned]:
        request = self.request
        user = lineup.users[name]
        truth = lineup.truth
        point = lineup.point
        if request.quantities is None:
            set_in_theta = [name for each in self.scenarios for name in each.theta or ()]
            quantities = lineup.usual_quantities(user, set_in_theta, request.compares)
        else:
            quantities = lineup.own_quantities(user, request.quantities)
        fitting = Fitting(user, quantities)
        layout = fitting.quantities
        if not layout.size:
            raise ValueError(f"the quantities ({', '.join(layout.names)}) hold no values")
        null = lineup.own_part(user, self.null)
        test = NullTest.checked(null, request.threshold, request.alternative, layout)
        inference = ModelInference(fitting, test, draws_own_data=not (truth or self.simulate))
        details: list[object] = [layout.names, test, self.simulate and self.simulate.fingerprint]
        if user.holds_user_code or (truth and truth.holds_user_code):
            details.append(point.labels)  # their effect may be hidden from the fingerprints
        for each in filter(None, [user, truth]):
            require_limits_free_of_data(each, each.observed)
        offered = {**point.arguments, **lineup.constant_data(user)}
        not_studied = lineup.unknowns - set(layout.names)

        for scenario in self.scenarios:
            source = self._source(scenario, user, layout.names, lineup)
            trial = _trial_data(source, user)
            self._require_bambis_scale(scenario, source, user)
            rivals = [
                UserEstimator(*named, layout, offered=offered, not_studied=not_studied, trial=trial)
                for named in self.estimators.items()
            ]
            rivals = [each for each in rivals if each.quantities]
            from_own_prior = scenario.protocol == "prior" and not (truth or self.simulate)
            # A model's fingerprint holds its arguments' effect, but a function's does not.
            simulated_with = self.simulate.taken(point.labels) if self.simulate else None
            cell = Cell(
                key=digest(user.fingerprint, source.fingerprint, simulated_with),
                data_key=source.data_key(),
                process=ModelProcess(source, user if from_own_prior and self.uses_mcmc else None),
                inference=inference,
                estimators=[*BAYESIAN, *rivals] if self.uses_mcmc else rivals,
                labels=self._labels(name, point, scenario),
                details=digest(*details),
                batch=user.replications_at_once,
                joins_remainder=True,
            )
            yield _Planned(cell, trial, fitting, lineup)

    def _source(
        self, scenario: Scenario, user: UserModel, quantities: Names, lineup: Lineup
    ) -> sources.Source:
        if self.simulate:
            function, arguments = self.simulate.function, lineup.point.arguments
            return sources.FromFunction(user, quantities, function, arguments, lineup.data_names)
        if truth := lineup.truth:
            source_of = scenario.source
            return sources.FromAnotherModel(user, quantities, truth, source_of, lineup.data_names)
        theta = scenario.theta and lineup.own_part(user, scenario.theta)
        return scenario._replace(theta=theta).source(user, quantities)

    def _require_same_data(self, planned: Sequence[_Planned]) -> None:
        """They come model by model, and each model has a cell for each scenario."""
        count = len(self.scenarios)
        for position, other in enumerate(planned[count:]):
            first = planned[position % count]
            if other.cell.data_key == first.cell.data_key:
                continue
            if self.simulate or self.truth:
                maker = self.simulate.role if self.simulate else option("truth")
                raise ValueError(
                    f"{maker} gave other data from the same random numbers, so the models cannot "
                    "have the same data sets. Take all its randomness from the rng that it is given"
                )
            scenario = self.scenarios[position % count]
            raise ValueError(_other_data(first, other, scenario))

    def _require_bambis_scale(
        self, scenario: Scenario, source: sources.Source, user: UserModel
    ) -> None:
        """Whoever draws true values from a prior asks about these very priors, as they stand."""
        scaling = user.bambi and user.bambi.scaling
        is_only_a_label = self.simulate and self.request.protocol is None
        if not (scaling and self.uses_mcmc) or (
            scenario.protocol == "prior" and not is_only_a_label
        ):
            return
        rng = np.random.default_rng(0)
        if isinstance(source, sources.FromPrior):
            origin, data = "theta", source.typical_data(_SCALE_TRIALS, rng)
        else:
            origin = "simulate" if self.simulate else "truth"
            data = source.trial(_SCALE_TRIALS, rng).data
        scaling.require_near(data, option(origin), typically=True)

    def _labels(self, model: str, point: Point, scenario: Scenario) -> dict[str, Label]:
        return {
            "model": model,
            "prior": "",
            "prior_mean": np.nan,
            "n": np.nan,
            "strength": np.nan,
            "protocol": scenario.protocol,
            "case": np.nan if scenario.case is None else float(scenario.case),
            **point.labels,
        }

    def describe(self, axes: Axes, first: _Planned) -> dict[str, object]:
        request = self.request
        grid = {name: [level.label for level in levels] for name, levels in axes.items()}
        sizes = grid.pop("n", None)
        strengths = grid.pop("strength", None)
        users = list(first.lineup.users.values())
        makers = [first.lineup.truth] if first.lineup.truth else users
        quantities = request.quantities
        if quantities is not None:
            quantities = [quantities] if isinstance(quantities, str) else list(quantities)
        return {
            "general": True,
            "model": list(self.models) if request.compares else first.model,
            "n": sizes,
            "strength": strengths,
            "grid": grid,
            "theta": [_plain(each.theta, makers) for each in self.scenarios if each.theta],
            "protocol": list(dict.fromkeys(each.protocol for each in self.scenarios)),
            "truth": self.truth.name if self.truth else None,
            "simulate": self.simulate.name if self.simulate else None,
            "quantities": quantities,
            "estimators": list(self.estimators),
            "null": _plain(self.null, users) or None,
            "threshold": float(request.threshold),
            "alternative": request.alternative,
        }


def _require_free_names(grid: object) -> None:
    if isinstance(grid, Mapping) and (taken := RESERVED_NAMES.intersection(grid)):
        raise ValueError(
            f"{option('grid')} cannot have an axis named {min(taken)!r}, because the result uses "
            "that name: rename the function's argument"
        )


def _checked_models(given: object) -> dict[str, ModelBuilder]:
    if not isinstance(given, Mapping):
        builder = ModelBuilder.of("model", given)
        return {builder.name: builder}
    models: dict[str, ModelBuilder] = {}
    for name, model in given.items():
        if not (is_pymc_model(model) or callable(model)):
            wanted = "a pm.Model or a function that returns one, since another of the models is"
            raise wrong_kind(f"the model {name!r}", wanted, model)
        if not str(name) or str(name) in (*models, *(each.name for each in BAYESIAN)):
            raise ValueError(f"a model cannot be named {name!r}: choose another name")
        models[str(name)] = ModelBuilder.of("model", model)
    return models


def _other_data(first: _Planned, other: _Planned, scenario: Scenario) -> str:
    point = ", ".join(f"{name} = {label}" for name, label in first.lineup.point.labels.items())
    text = (
        f"the models {first.model!r} and {other.model!r} would simulate different data"
        f"{point and f' at {point}'}, and each would win on its own. Give the one process that "
        f"makes the data for them all, in {option('truth', ...)} or {option('simulate', ...)}"
    )
    free = dict.fromkeys([*first.fitting.user.free, *other.fitting.user.free])
    drawn = [name for name in free if name not in (scenario.theta or ())]
    if drawn and scenario.protocol != "posterior":
        text += (
            f". Or, if they differ only in priors, fix those variables in {option('theta')}: it "
            f"leaves {listed(drawn, _MOST_NAMED)} to be drawn"
        )
    return text


def _plain(values: Mapping[str, object], users: Sequence[UserModel]) -> dict[str, object]:
    plain = {}
    for name, value in values.items():
        if holder := next((user for user in users if name in user.pymc.named_vars), None):
            value = in_model_order(holder.variable(name), value)
        plain[name] = np.asarray(value, dtype=float).tolist()
    return plain


def _trial_data(source: sources.Source, user: UserModel) -> DataSets:
    """So that data which do not suit the model or an estimator are refused before any work."""
    if not user.observed:
        raise ValueError("the model has no observed variable, so there are no data to simulate")
    count = min(_TRIALS, max(user.replications_at_once, _TRIAL_FITS))
    return source.trial(count, np.random.default_rng(0)).data


def _with_bounded_draws(cells: Sequence[Cell], mcmc: Mcmc) -> list[Cell]:
    """A large model keeps the draws of one fit, and a large grid those of its first cells."""
    bounded = []
    most_fits = most_values = 0
    for count, cell in enumerate(cells, start=1):
        values = len(cell.inference.quantities) * mcmc.chains * mcmc.draws
        fits = KEPT_FITS if KEPT_FITS * values <= _KEPT_VALUES_A_CELL else 1
        # In the result, each cell's draws are padded to the size of the largest.
        most_fits = max(most_fits, fits)
        most_values = max(most_values, values)
        has_room = count == 1 or count * most_fits * most_values <= _KEPT_VALUES
        bounded.append(replace(cell, kept_fits=fits if has_room else 0))
    return bounded


def _checked_scenarios(theta: object, protocol: object, by_function: bool) -> list[Scenario]:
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
