"""The flags of `conjugacy sweep` for a user's PyMC model."""

import argparse
import json
from collections.abc import Iterable
from contextlib import suppress
from itertools import product

from conjugacy.cli import flags
from conjugacy.cli.model_flags import PARAMETERS
from conjugacy.cli.spelling import flag
from conjugacy.user_code import import_named
from conjugacy_models.exact.power import DEFAULT_THRESHOLD
from conjugacy_models.options import option, option_list

FLAGS = (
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
_WORDS = {"true": True, "false": False, "none": None}
_MOST_CASES = 10_000


def add_flags(parser: argparse.ArgumentParser) -> None:
    section = parser.add_argument_group("for a PyMC model")

    def add_repeated(name: str, metavar: str, help: str) -> None:
        section.add_argument(flag(name), action="append", metavar=metavar, help=help)

    def add_names(name: str, help: str) -> None:
        section.add_argument(
            flag(name), type=flags.names, action="extend", metavar="NAME,NAME", help=help
        )

    add_repeated("grid", "NAME=X,X", "values for an argument of the model's function")
    add_names("protocol", "fixed (the default with --theta), prior (without) or posterior")
    add_names("quantities", "free variables or Deterministics (default: all free variables)")
    flags.add_text(section, "truth", "another model, which generates the data", "MODULE:NAME")
    flags.add_text(section, "simulate", "a function that generates them", "MODULE:NAME")
    add_names("estimators", "your own, each as module:function")
    add_repeated("null", "NAME=X", "find the power against this value")
    flags.add_number(
        section, "threshold", f"the probability that rejects it (default {DEFAULT_THRESHOLD})", "P"
    )
    flags.add_text(section, "alternative", "greater (the default) or less", "SIDE")


def make_arguments(options: flags.Options) -> None:
    """Turn the flags into the keywords of `sweep`, in place."""
    if foreign := flags.take(options, _FOR_FAMILIES):
        raise ValueError(
            f"{option_list(foreign)} can be given only for a built-in family. Pass values to "
            f"your model's function with {option('grid', 'NAME=X,X')}"
        )
    for name in ("model", "truth", "simulate"):
        if name in options:
            options[name] = import_named(option(name), options[name])
    if "estimators" in options:
        options["estimators"] = _estimators(options["estimators"])
    if "grid" in options:
        options["grid"] = assignments("grid", options["grid"])
    if "null" in options:
        options["null"] = _nulls(options["null"])
    if "theta" in options:
        options["theta"] = _cases(assignments("theta", options["theta"]), options)


def assignments(flag_name: str, texts: Iterable[str]) -> dict[str, list[object]]:
    """From texts such as "scale=0.5,5". A repeat of a name adds to its values."""
    assigned: dict[str, list[object]] = {}
    for text in texts:
        name, _, values = (part.strip() for part in text.partition("="))
        if not name or not values or "=" in values:
            raise ValueError(
                f"{option(flag_name)} takes one NAME=VALUE, such as slope=0.8, and is repeated "
                f"for each name; got {text!r}"
            )
        assigned.setdefault(name, []).extend(_values(flag_name, values))
    return assigned


def _values(flag_name: str, text: str) -> list[object]:
    if "[" not in text and all(parts := flags.names(text)):
        return [_value(part) for part in parts]
    try:
        return json.loads(f"[{text}]")
    except ValueError:
        raise ValueError(
            f"{option(flag_name)} takes values between commas, and a vector as [0.5,1]; "
            f"got {text!r}"
        ) from None


def _value(text: str) -> object:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return _WORDS.get(text.lower(), text)


def _nulls(texts: Iterable[str]) -> dict[str, object]:
    nulls = assignments("null", texts)
    for name, values in nulls.items():
        if len(values) > 1:
            raise ValueError(
                f"{option('null')} takes one value for {name!r}. Write a vector as [0,0.5]"
            )
    return {name: values[0] for name, values in nulls.items()}


def _estimators(paths: Iterable[str]) -> dict[str, object]:
    estimators = {}
    for path in dict.fromkeys(paths):
        name = path.rpartition(":")[2]
        estimators[path if name in estimators else name] = import_named("the estimator", path)
    return estimators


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
    from conjugacy.pymc_models.axes import checked_axes, points_of
    from conjugacy.pymc_models.builders import ModelBuilder

    builder = ModelBuilder.of("model", options.get("truth", options["model"]))
    given = {"n": options.get("n"), "strength": options.get("strength"), **options.get("grid", {})}
    own = {axis: each for axis, each in builder.function.taken(given).items() if each is not None}
    first = next(points_of(checked_axes(None, None, own, [builder.function])))
    user = builder.build(first.arguments)
    user.require_unknown(name, option("theta"))
    if user.variable(name).size == len(values):
        typed = ",".join(map(str, values))
        raise ValueError(
            f"{name!r} holds {len(values)} values, so {name}={typed} could be one case or "
            f"{len(values)}. Put each case in brackets, as in {name}=[{typed}]"
        )
