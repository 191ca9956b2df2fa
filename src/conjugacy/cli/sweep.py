"""`conjugacy sweep`, for the built-in families and for a user's PyMC model."""

import argparse
from collections.abc import Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from conjugacy import arguments, defaults, priors
from conjugacy.cli import flags, model_flags
from conjugacy.cli.model_flags import NOISE, PARAMETERS
from conjugacy.pages.numbers import digits_to_tell_apart
from conjugacy_models import FAMILIES
from conjugacy_models.families.conjugate import Conjugate
from conjugacy_models.model import Model
from conjugacy_models.options import option, option_list

if TYPE_CHECKING:
    import xarray as xr

    from conjugacy.sweeping.for_families.grid import NamedModel

SUMMARY = "compare the estimators over sample sizes, prior strengths and θ"

_DEFAULT_FAMILIES = ("normal-normal", "beta-bernoulli")
_DEFAULT_OUT = "conjugacy-report"
_MOST_ROWS_SHOWN = 10
_DEFAULT_STRENGTHS = [1.0, 4.0, 16.0, 64.0]
# A stated prior's default values of θ are its quantiles at this strength, whatever its own is.
_STRENGTH_FOR_THETAS = 4
_FOR_PYMC = (
    "grid",
    "protocol",
    "quantities",
    "truth",
    "simulate",
    "estimators",
    "null",
    "threshold",
    "alternative",
)
_FOR_FAMILIES = {*PARAMETERS, "robust_weight", "truth_mean", "truth_strength"} - {"strength"}
_MOST_CASES = 10_000


class _SweptPriors(NamedTuple):
    models: list["NamedModel"]
    strengths: list[float] | None
    """None if each model has its strength already."""
    default_thetas: dict[str, Sequence[float]]
    truth: Model | None
    noise_sd: float | None
    """The true one, for a family that does not know it."""


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        type=_model_names,
        action="extend",
        metavar="NAME",
        help=(
            f"{', '.join(FAMILIES)}, or module:name for a PyMC model, a function that returns one, "
            "or a dict of them. Several, each as [key=]module:name, are compared on the same data "
            f"(default: {' and '.join(_DEFAULT_FAMILIES)})"
        ),
    )
    flags.add_numbers(parser, "n", f"sample sizes (default {flags.as_typed(defaults.SWEEP_SIZES)})")
    parser.add_argument(
        "--theta",
        action="append",
        metavar="X,X",
        help="true values of θ (default: three for the family); for a PyMC model, NAME=X,X",
    )
    flags.add_count(
        parser,
        "replications",
        f"simulated data sets a cell (default {defaults.REPLICATIONS}); 0 for exact values alone",
    )
    flags.add_number(
        parser, "truth_mean", "draw θ from a prior with this mean, not from the assumed one"
    )
    flags.add_number(parser, "truth_strength", "and with this strength")
    flags.add_prob(parser)
    model_flags.add_prior(parser, listed=("strength", "robust_weight"))
    _add_pymc_flags(parser)
    flags.add_mcmc(parser)
    flags.add_workers(parser)
    flags.add_output(parser, f"default {_DEFAULT_OUT}. Run the same command again to carry on")


def _add_pymc_flags(parser: argparse.ArgumentParser) -> None:
    section = parser.add_argument_group("for a PyMC model")
    flags.add_repeated(section, "grid", "values for an argument of the function", "NAME=X,X")
    flags.add_names(
        section, "protocol", "fixed (the default with --theta), prior (without) or posterior"
    )
    flags.add_names(
        section, "quantities", "free variables or Deterministics (default: all free variables)"
    )
    flags.add_makers(section)
    flags.add_names(section, "estimators", "your own, each as [key=]module:function")
    flags.add_null_test(section)


def _model_names(text: str) -> list[str]:
    names = flags.names(text)
    for name in names:
        if name not in FAMILIES and ":" not in name:
            raise argparse.ArgumentTypeError(
                f"invalid choice: {name!r} (choose from {', '.join(FAMILIES)}, or give module:name)"
            )
    return names


def saves_work(options: flags.Options) -> bool:
    return True


def run(options: flags.Options) -> int:
    from conjugacy.cli import terminal
    from conjugacy.sweeping.sweep import sweep

    options.setdefault("out", _DEFAULT_OUT)
    models = options.get("model", [])
    if len(models) > 1 and FAMILIES.keys() & models:
        raise ValueError(f"{option('model')} takes only one family, or else several PyMC models")
    if models and models[0] not in FAMILIES:
        _make_pymc_arguments(options)
    else:
        _make_family_arguments(options)
    with flags.take_executor(options) as executor:
        result = sweep(executor=executor, **options)
    _show(result)
    terminal.point_to_report(options["out"])
    return 0


def _show(result: "xr.DataTree") -> None:
    from conjugacy.cli import terminal
    from conjugacy.storage.results import is_model_sweep

    if is_model_sweep(result):
        from conjugacy.sweeping.report.model_findings import findings
        from conjugacy.sweeping.report.model_tables import short_table, short_table_title

        terminal.show(short_table(result, _MOST_ROWS_SHOWN))
        terminal.say([short_table_title(result, _MOST_ROWS_SHOWN)])
        terminal.say(findings(result), bullet="- ")
    else:
        from conjugacy.sweeping.report import family_findings

        title = "Risk (MSE) of the posterior mean, beside the MLE's"
        terminal.say(family_findings.findings(result), bullet="- ")
        terminal.show(family_findings.risk_table(result, _MOST_ROWS_SHOWN), title)


def _make_family_arguments(options: flags.Options) -> None:
    """Turn the flags into the keywords of `sweep`, in place."""
    if foreign := flags.take(options, _FOR_PYMC):
        raise ValueError(
            f"{option_list(foreign)} can be given only with {option('model', 'module:name')}"
        )
    family_names = options.pop("model", _DEFAULT_FAMILIES)
    swept = _take_priors(options, family_names)
    theta = _family_thetas(options["theta"]) if "theta" in options else swept.default_thetas
    options.update(
        model=swept.models,
        strength=swept.strengths,
        theta=theta,
        truth=swept.truth,
        noise_sd=swept.noise_sd,
    )


def _family_thetas(texts: list[str]) -> list[float]:
    joined = ",".join(texts)
    try:
        return flags.numbers(joined)
    except ValueError:
        raise ValueError(
            f"{option('theta')} takes numbers for a family, such as 0.1,0.5; got {joined!r}"
        ) from None


def _take_priors(options: flags.Options, family_names: Sequence[str]) -> _SweptPriors:
    """Remove the flags for the priors and the truth, and return what they state."""
    from conjugacy.sweeping.for_families.grid import NamedModel, default_thetas

    strengths = options.pop("strength", None)
    weights = options.pop("robust_weight", None)
    families = [priors.family_named(name) for name in family_names]
    noise_sd = None
    if all(family.likelihood_type.has_unknown_noise for family in families):
        noise_sd = options.pop("noise_sd", None)
    given = flags.take(options, PARAMETERS)
    truth = flags.take(options, ("truth_mean", "truth_strength"))
    several_families = len(family_names) > 1
    if several_families and (truth or _states_strength(given)):
        raise ValueError(f"choose a --model to go with {option_list([*given, *truth])}")
    if strengths is None and not _states_strength(given):
        strengths = _DEFAULT_STRENGTHS

    models = []
    thetas: dict[str, Sequence[float]] = {}
    for family in families:
        own = _without_others_noise(family, given) if several_families else given
        model = _with_defaults(family, own)
        if weights:
            models.extend(_robust_priors(model, strengths, weights))
        else:
            models.append(NamedModel(model.label, model))
        if given:
            thetas[family.name] = default_thetas(model.with_strength(_STRENGTH_FOR_THETAS))
        else:
            thetas[family.name] = family.sweep_defaults.theta
    swept_strengths = None if weights else strengths
    return _SweptPriors(models, swept_strengths, thetas, _true_model(model, truth), noise_sd)


def _states_strength(given: flags.Options) -> bool:
    """Whether the flags say more of the prior than its mean."""
    return bool(set(given) - NOISE - {"prior_mean"})


def _without_others_noise(family: type[Conjugate], given: flags.Options) -> flags.Options:
    foreign = NOISE - set(priors.likelihood_parameters(family))
    return {name: value for name, value in given.items() if name not in foreign}


def _with_defaults(family: type[Conjugate], given: flags.Options) -> Conjugate:
    parameters = dict(family.sweep_defaults.likelihood)
    if not _states_strength(given):
        parameters["prior_mean"] = family.sweep_defaults.prior_mean
        parameters["strength"] = 1.0  # the sweep then sets each strength in turn
    return priors.build_model(family, parameters | given)


def _robust_priors(
    model: Conjugate, strengths: list[float] | None, weights: list[float]
) -> list["NamedModel"]:
    from conjugacy.sweeping.for_families.grid import NamedModel

    bases = [model]
    if strengths:
        bases = [model.with_strength(strength) for strength in dict.fromkeys(strengths)]
    digits = max(
        digits_to_tell_apart([base.strength for base in bases], 6), digits_to_tell_apart(weights, 6)
    )
    named = []
    for base in bases:
        for weight in dict.fromkeys(weights):
            name = f"strength {base.strength:.{digits}g}, robust weight {weight:.{digits}g}"
            prior: Model = base.robustify(weight) if weight else base
            named.append(NamedModel(name, prior))
    return named


def _true_model(model: Conjugate, truth: flags.Options) -> Model | None:
    if not truth:
        return None
    if len(truth) < 2:
        raise ValueError("give both --truth-mean and --truth-strength")
    noise = vars(model.likelihood)
    return model.from_strength(truth["truth_mean"], truth["truth_strength"], **noise)


def _make_pymc_arguments(options: flags.Options) -> None:
    """Turn the flags into the keywords of `sweep`, in place."""
    if foreign := flags.take(options, _FOR_FAMILIES):
        raise ValueError(
            f"{option_list(foreign)} can be given only for a built-in family. Pass values to "
            f"your model's function with {option('grid', 'NAME=X,X')}"
        )
    flags.import_models(options)
    if "estimators" in options:
        options["estimators"] = flags.imported_by_name("the estimator", options["estimators"])
    if "grid" in options:
        options["grid"] = flags.assignments("grid", options["grid"])
    if "null" in options:
        options["null"] = flags.single_values("null", options["null"])
    if "theta" in options:
        options["theta"] = _cases(flags.assignments("theta", options["theta"]), options)


def _cases(theta: dict[str, list[object]], options: flags.Options) -> list[dict[str, object]]:
    """Every combination of the values."""
    count = 1
    for name, values in theta.items():
        count *= len(values)
        if len(values) > 1 and not isinstance(values[0], list):
            _refuse_unbracketed_vector(name, values, options)
    if count > _MOST_CASES:
        raise ValueError(f"{option('theta')} makes {count:,} cases; the limit is {_MOST_CASES:,}")
    return [dict(zip(theta, values, strict=True)) for values in product(*theta.values())]


def _refuse_unbracketed_vector(name: str, values: list[object], options: flags.Options) -> None:
    """Three numbers for a variable of three values could be one case, or three."""
    from conjugacy.pymc_models.builders import ModelBuilder, checked_axes, points_of

    makers = options.get("truth", options["model"])
    given = {"n": options.get("n"), "strength": options.get("strength"), **options.get("grid", {})}
    for maker in makers.values() if isinstance(makers, Mapping) else [makers]:
        builder = ModelBuilder.of("model", maker)
        taken = arguments.stated(**builder.function.taken(given))
        first = next(points_of(checked_axes(None, None, taken, [builder.function])))
        user = builder.build(first.arguments)
        if name in user.pymc.named_vars and user.variable(name).size == len(values):
            typed = ",".join(map(str, values))
            raise ValueError(
                f"{name!r} holds {len(values)} values, so {name}={typed} could be one case or "
                f"{len(values)}. Put each case in brackets, as in {name}=[{typed}]"
            )
