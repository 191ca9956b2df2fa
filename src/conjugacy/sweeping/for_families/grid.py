"""From a user's arguments to a checked plan: a cell for each prior, strength, n and θ."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from conjugacy.storage.folder import digest
from conjugacy.sweeping.for_families.adapter import FamilyInference, FamilyProcess, estimators_of
from conjugacy.sweeping.for_families.own_rules import ExtraRule, checked_rules, extra_rules
from conjugacy.sweeping.plan import Cell, Curve, Plan, Settings, check_size
from conjugacy_models import NormalInverseGamma, checks
from conjugacy_models.checks import Array, Numbers
from conjugacy_models.model import Model
from conjugacy_models.options import option

_MOST_CURVES = 1000
_CURVE_STEPS = 60  # at most


class NamedModel(NamedTuple):
    name: str
    model: Model


type Models = Model | Mapping[str, Model] | Sequence[NamedModel]
"""A list of `NamedModel` lets priors of different families share a name, which a dict cannot."""

type Thetas = Numbers | Mapping[str, Numbers]
"""The same values for every model, or values for each family by its name."""


class _Prior(NamedTuple):
    """A named model at one strength."""

    name: str
    model: Model
    mean: float
    strength: float
    """NaN for a prior whose shrinkage depends on the data."""


def make_plan(
    models: Models,
    settings: Settings,
    *,
    n: Numbers,
    strength: Numbers | None = None,
    theta: Thetas | None = None,
    truth: Model | None = None,
    noise_sd: float | None = None,
    estimators: object = None,
) -> Plan:
    named = _named(models)
    given_rules = checked_rules(estimators)
    noise_sd = _true_noise_sd(named, truth, noise_sd)
    sizes = _sizes(named, n)
    strengths = None
    if strength is not None:
        strengths = _distinct("strength", checks.finite("strength", strength))
    thetas = _thetas_by_family(named, theta)
    if settings.replications:
        for _, model in named:
            _check_can_be_simulated(model, max(sizes), thetas[model.family])
    processes = sum(len(thetas[model.family]) + 1 for _, model in named)
    check_size(processes * len(sizes) * (len(strengths) if strengths else 1), settings)

    priors = [prior for name, model in named for prior in _priors(name, model, strengths)]
    curve_thetas = _curve_thetas_by_family(priors, thetas)
    cells = []
    curves = []
    for prior in priors:
        family = prior.model.family
        source = prior.model.as_truth(truth)
        rules = extra_rules(given_rules, prior.model, max(sizes), thetas[family][0], settings.prob)
        for size in sizes:
            # As with the MLE, a rule that needs data has no rows where there are none.
            usable = tuple(rule for rule in rules if size or rule.works_without_data())
            for value in thetas[family]:
                cells.append(_cell(prior, FamilyProcess(source, size, value, noise_sd), usable))
            drawn = _cell(prior, FamilyProcess(source, size, None, noise_sd), usable)
            cells.append(drawn)
            curves.append(Curve(drawn, curve_thetas[family]))

    arguments = {
        "models": [_describe(name, model, priors) for name, model in named],
        "n": sizes,
        "strength": strengths,
        "theta": thetas,
        "truth": truth.prior_name if truth else None,
        "truth_likelihood": vars(truth.likelihood) if truth else None,
    }
    if noise_sd is not None:
        arguments["noise_sd"] = noise_sd
    if given_rules:
        arguments["estimators"] = list(given_rules)
    return Plan(cells, settings, arguments, curves if len(curves) <= _MOST_CURVES else ())


def default_thetas(model: Model) -> list[float]:
    """The prior's 5%, 50% and 95% points, rounded."""
    points = model.typical_prior.ppf([0.05, 0.5, 0.95])
    decimals = 2 - int(np.floor(np.log10(np.ptp(points) or 1)))
    return _distinct("theta", np.round(points, min(decimals, 15)))


def _true_noise_sd(
    named: list[NamedModel], truth: Model | None, noise_sd: float | None
) -> float | None:
    """For the cells that fix θ, under the models that do not know σ. They all share it."""
    guesses = [model.guessed_noise_sd for _, model in named]
    if noise_sd is None:
        of_truth = truth.guessed_noise_sd if isinstance(truth, Model) else None
        return next((guess for guess in [of_truth, *guesses] if guess is not None), None)
    if None in guesses:
        raise ValueError(
            f"{option('noise_sd')} is the true sd for {NormalInverseGamma.name} models alone. For "
            f"a NormalNormal, state the true sd in {option('truth')}"
        )
    return checks.positive("noise_sd", noise_sd)


def _cell(prior: _Prior, process: FamilyProcess, rules: tuple[ExtraRule, ...]) -> Cell:
    model = prior.model
    truth = process.truth
    return Cell(
        # It seeds the cell's streams, so a change to it changes every simulated figure.
        key=digest(model.fingerprint, process.n, *truth.key(model)),
        process=process,
        inference=FamilyInference(model, prior.strength, rules),
        estimators=estimators_of(model, rules, truth),
        details=digest(*(rule.fingerprint for rule in rules)) if rules else "",
        structure=model.pymc_structure,
        labels={
            "model": model.family,
            "prior": prior.name,
            "prior_mean": prior.mean,
            "n": process.n,
            "strength": prior.strength,
            "protocol": "prior" if process.theta is None else "fixed",
        },
    )


def _named(models: Models) -> list[NamedModel]:
    if isinstance(models, Model):
        return [NamedModel(models.label, models)]
    named = []
    if isinstance(models, Mapping):
        named = [NamedModel(str(name), model) for name, model in models.items()]
    elif isinstance(models, Sequence) and all(isinstance(one, NamedModel) for one in models):
        named = list(models)
    if not named or not all(isinstance(model, Model) for _, model in named):
        raise ValueError(f"model must be a model, or a dict of named models; got {models!r}")
    return named


def _distinct(name: str, values: Array) -> list[float]:
    if values.ndim > 1 or not values.size:
        raise ValueError(f"{option(name)} must be a number or a flat list with at least one value")
    return np.unique(values + 0.0).tolist()  # adding 0 turns −0 into 0


def _sizes(named: list[NamedModel], n: Numbers) -> list[float]:
    """Sizes that suit every model. A whole one is an int, as which it enters its cells' keys."""
    for _, model in named:
        sizes = _distinct("n", model.likelihood.check_sizes("n", n))
    return [int(size) if size.is_integer() else size for size in sizes]


def _thetas_by_family(named: list[NamedModel], theta: Thetas | None) -> dict[str, list[float]]:
    """Priors of one family share their θ values, so that they can be compared."""
    thetas = {}
    for _, model in named:
        if model.family not in thetas:
            thetas[model.family] = _thetas(model, theta)
    return thetas


def _thetas(model: Model, theta: Thetas | None) -> list[float]:
    if theta is None:
        return default_thetas(model)
    if isinstance(theta, Mapping):
        if model.family not in theta:
            raise ValueError(f"{option('theta')} has no values for the family {model.family!r}")
        theta = theta[model.family]
    return _distinct("theta", model.likelihood.domain.check("theta", theta))


def _check_can_be_simulated(model: Model, n: float, thetas: list[float]) -> None:
    """One trial draw, which refuses counts that are too large before any work is done."""
    model.truth_at(np.array([max(thetas)])).simulate(np.random.default_rng(0), n, size=1)


def _priors(name: str, model: Model, strengths: list[float] | None) -> list[_Prior]:
    mean = _tidy(float(model.typical_prior.mean()))
    if not model.has_closed_form and abs(mean) < 1e-10 * model.prior.width():
        mean = 0.0  # rounding noise
    own_strength = model.fixed_strength
    if strengths is None:
        return [_Prior(name, model, mean, np.nan if own_strength is None else _tidy(own_strength))]
    if own_strength is None:
        raise ValueError(
            f"{option('strength')} cannot be set for {name!r}: the shrinkage of a mixture or a "
            "custom prior depends on the data. Pass a dict of the priors to compare instead"
        )
    return [_Prior(name, model.with_strength(strength), mean, strength) for strength in strengths]


def _tidy(value: float) -> float:
    """For labels, so that a prior mean of 0.3 does not come back as 0.30000000000000004."""
    return float(f"{value:.14g}")


def _curve_thetas_by_family(
    priors: list[_Prior], thetas: Mapping[str, list[float]]
) -> dict[str, tuple[float, ...]]:
    points = {}
    for prior in priors:
        family = prior.model.family
        if family not in points:
            points[family] = _curve_thetas(prior.model, thetas[family])
    # The curves are saved as one array, so the shorter ones repeat their last point.
    longest = max(map(len, points.values()))
    return {family: own + own[-1:] * (longest - len(own)) for family, own in points.items()}


def _curve_thetas(model: Model, thetas: list[float]) -> tuple[float, ...]:
    """The grid's own θ, among round steps that reach beyond them and the prior's median."""
    landmarks = [*thetas, float(model.prior.median())]
    low, high = min(landmarks), max(landmarks)
    margin = (high - low) / 2 or float(model.typical_prior.width())
    domain = model.likelihood.domain
    first = max(low - margin, domain.lower)
    last = min(high + margin, domain.upper)
    steps = np.clip(_round_points(first, last), domain.lower, domain.upper)
    if np.isfinite(domain.upper - domain.lower):  # a rate also takes all of 0 to 1
        steps = np.r_[steps, _round_points(domain.lower, domain.upper)]
    is_apart = np.abs(steps[:, None] - thetas).min(axis=1) > 1e-6 * (last - first) / _CURVE_STEPS
    return tuple(np.unique(np.r_[steps[is_apart] + 0.0, thetas]).tolist())


def _round_points(first: float, last: float) -> Array:
    step = _round_step((last - first) / _CURVE_STEPS)
    multiples = np.arange(np.ceil(first / step - 1e-9), np.floor(last / step + 1e-9) + 1)
    decimals = 1 - int(np.floor(np.log10(step)))
    return np.round(multiples * step, decimals)


def _round_step(at_least: float) -> float:
    """1, 2 or 5 times a power of ten."""
    power = 10.0 ** np.floor(np.log10(at_least))
    return float(next(k * power for k in (1, 2, 5, 10) if k * power >= at_least * (1 - 1e-9)))


def _describe(name: str, model: Model, priors: list[_Prior]) -> dict[str, object]:
    return {
        "prior": name,
        "family": model.family,
        "model": repr(model),
        "names": [
            prior.model.prior_name
            for prior in priors
            if (prior.name, prior.model.family) == (name, model.family)
        ],
        "reference": model.reference,
        "likelihood": vars(model.likelihood),
    }
