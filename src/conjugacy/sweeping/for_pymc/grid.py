"""From a user's arguments to a checked plan: a cell for each grid point and scenario."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from conjugacy.arguments import wrong_kind
from conjugacy.pymc_models import sources
from conjugacy.pymc_models.builders import (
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
from conjugacy.pymc_models.sampler_choice import choose_sampler
from conjugacy.pymc_models.support import require_limits_free_of_data
from conjugacy.sampling.fits import Mcmc
from conjugacy.storage.folder import digest
from conjugacy.sweeping.for_pymc.adapter import (
    BAYESIAN,
    ModelInference,
    ModelProcess,
    NullTest,
    UserEstimator,
    checked_functions,
)
from conjugacy.sweeping.for_pymc.result import RESERVED_NAMES
from conjugacy.sweeping.plan import KEPT_FITS, MAX_CELLS, Cell, Plan, Settings, check_work
from conjugacy.sweeping.protocols import DataSets
from conjugacy.tasks import MOST_THREADS
from conjugacy_models import checks
from conjugacy_models.options import option
from conjugacy_models.user_code import UserFunction

_LARGE_MODEL = 256  # unknowns
_THREADS_FOR_LARGE_MODEL = 3  # each holds about 400 MB of draws and their diagnostics
_UNKNOWNS_A_TASK = 2**15
_FEWEST_FITS_A_TASK = 4
_KEPT_VALUES_A_CELL = 2**22
_KEPT_VALUES = 2**24
_TRIALS = 2
_SCALE_TRIALS = 15
_MOST_LISTED = 200
_LISTED_VALUES = 2 * 10**6

PROTOCOLS = ("fixed", "prior", "posterior")


class Request(NamedTuple):
    """The arguments of `sweep` that describe a user's model, as they were given."""

    model: object
    n: object
    strength: object
    grid: object
    theta: object
    protocol: object
    truth: object
    simulate: object
    quantities: Names
    estimators: object
    null: object
    threshold: float
    alternative: str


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
    generator: UserModel
    """The model to which theta applies."""


def make_plan(request: Request, settings: Settings) -> Plan:
    maker = _CellMaker.checked(request, settings)
    _require_free_names(request.grid)
    axes = checked_axes(request.n, request.strength, request.grid, maker.functions)
    check_work(point_count(axes) * len(maker.scenarios), settings)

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
    listed = min(_MOST_LISTED, _LISTED_VALUES // rows)
    cells = [replace(each.cell, listed=listed) for each in planned]
    if mcmc := settings.mcmc:
        cells = _with_bounded_draws(cells, mcmc)
        fits = len(cells) * settings.replications
        for each in planned[:: len(maker.scenarios)]:  # one cell of each model
            problem = each.cell.inference.problem(each.trial)
            mcmc = choose_sampler(each.fitting, problem, mcmc, fits)
        settings = replace(settings, mcmc=mcmc)
    is_large = max(each.fitting.layout.size for each in planned) > _LARGE_MODEL
    most_threads = _THREADS_FOR_LARGE_MODEL if is_large else MOST_THREADS
    return Plan(cells, settings, maker.describe(axes, planned[0]), most_threads=most_threads)


@dataclass(frozen=True)
class _CellMaker:
    request: Request
    model: ModelBuilder
    truth: ModelBuilder | None
    simulate: UserFunction | None
    estimators: Mapping[str, UserFunction]
    scenarios: Sequence[Scenario]
    uses_mcmc: bool

    @classmethod
    def checked(cls, request: Request, settings: Settings) -> "_CellMaker":
        truth = simulate = None
        if request.truth is not None:
            truth = ModelBuilder.of("truth", request.truth)
        if request.simulate is not None:
            simulate = UserFunction.of(option("simulate"), request.simulate, by_position=1)
        if truth and simulate:
            raise ValueError(f"give {option('truth')} or {option('simulate')}, not both")
        estimators = checked_functions(request.estimators)
        if not settings.replications:
            raise ValueError(
                f"a PyMC model has no exact values, so {option('replications')} must be at least 2"
            )
        if settings.mcmc is None and (not estimators or request.null is not None):
            raise ValueError(
                f"a PyMC model has no exact posterior, so {option('exact_only', True)} can study "
                f"only your own {option('estimators')}, with no {option('null')}"
            )
        scenarios = _checked_scenarios(request.theta, request.protocol, simulate is not None)
        model = ModelBuilder.of("model", request.model)
        return cls(request, model, truth, simulate, estimators, scenarios, bool(settings.mcmc))

    @property
    def functions(self) -> list[UserFunction]:
        """Those that the grid's arguments are passed to."""
        functions = [self.model.function, self.truth and self.truth.function, self.simulate]
        return [function for function in functions if function]

    def cells_at(self, point: Point) -> Iterator[_Planned]:
        request = self.request
        user = self.model.build(point.arguments)
        truth = self.truth.build(point.arguments) if self.truth else None
        fitting = Fitting(user, request.quantities)
        layout = fitting.quantities
        if not layout.size:
            raise ValueError(f"the quantities ({', '.join(layout.names)}) hold no values")
        test = NullTest.checked(request.null, request.threshold, request.alternative, layout)
        inference = ModelInference(fitting, test, draws_own_data=not (truth or self.simulate))
        details: list[object] = [layout.names, test, self.simulate and self.simulate.fingerprint]
        if user.holds_user_code or (truth and truth.holds_user_code):
            details.append(point.labels)  # their effect may be hidden from the fingerprints
        for each in filter(None, [user, truth]):
            require_limits_free_of_data(each, each.observed)

        for scenario in self.scenarios:
            source = self._source(scenario, user, truth, point)
            trial = _trial_data(source, user)
            self._require_bambis_scale(scenario, source, user)
            own = [
                UserEstimator(name, function, user, layout, point.arguments, trial)
                for name, function in self.estimators.items()
            ]
            from_own_prior = scenario.protocol == "prior" and not (truth or self.simulate)
            # A model's fingerprint holds its arguments' effect, but a function's does not.
            simulated_with = self.simulate.taken(point.labels) if self.simulate else None
            cell = Cell(
                key=digest(user.fingerprint, source.fingerprint, simulated_with),
                process=ModelProcess(source, user if from_own_prior and self.uses_mcmc else None),
                inference=inference,
                estimators=[*BAYESIAN, *own] if self.uses_mcmc else own,
                labels=self._labels(point, scenario),
                details=digest(*details),
                batch=_batch(fitting),
            )
            yield _Planned(cell, trial, fitting, truth or user)

    def _source(
        self, scenario: Scenario, user: UserModel, truth: UserModel | None, point: Point
    ) -> sources.Source:
        quantities = self.request.quantities
        if self.simulate:
            return sources.FromFunction(user, quantities, self.simulate.function, point.arguments)
        if truth:
            return sources.FromAnotherModel(user, quantities, truth, scenario.source)
        return scenario.source(user, quantities)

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

    def _labels(self, point: Point, scenario: Scenario) -> dict[str, Label]:
        return {
            "model": self.model.name,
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
        null = request.null
        quantities = request.quantities
        if quantities is not None:
            quantities = [quantities] if isinstance(quantities, str) else list(quantities)
        return {
            "general": True,
            "model": self.model.name,
            "n": sizes,
            "strength": strengths,
            "grid": grid,
            "theta": [_plain(each.theta, first.generator) for each in self.scenarios if each.theta],
            "protocol": list(dict.fromkeys(each.protocol for each in self.scenarios)),
            "truth": self.truth.name if self.truth else None,
            "simulate": self.simulate.name if self.simulate else None,
            "quantities": quantities,
            "estimators": list(self.estimators),
            "null": _plain(null, first.fitting.user) if isinstance(null, Mapping) else None,
            "threshold": float(request.threshold),
            "alternative": request.alternative,
        }


def _require_free_names(grid: object) -> None:
    if isinstance(grid, Mapping) and (taken := RESERVED_NAMES.intersection(grid)):
        raise ValueError(
            f"{option('grid')} cannot have an axis named {min(taken)!r}, because the result uses "
            "that name: rename the function's argument"
        )


def _plain(values: Mapping[str, object], user: UserModel) -> dict[str, object]:
    plain = {}
    for name, value in values.items():
        if name in user.pymc.named_vars:
            value = in_model_order(user.variable(name), value)
        plain[name] = np.asarray(value, dtype=float).tolist()
    return plain


def _trial_data(source: sources.Source, user: UserModel) -> DataSets:
    """So that data which do not suit the model or an estimator are refused before any work."""
    if not user.observed:
        raise ValueError("the model has no observed variable, so there are no data to simulate")
    return source.trial(_TRIALS, np.random.default_rng(0)).data


def _batch(fitting: Fitting) -> int:
    """Reruns are pooled within a task, so small models get as many fits as can be drawn at once."""
    by_unknowns = max(_UNKNOWNS_A_TASK // fitting.layout.size, _FEWEST_FITS_A_TASK)
    return min(2 ** int(np.log2(by_unknowns)), fitting.user.replications_at_once)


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
