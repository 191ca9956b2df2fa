"""`conjugacy check`."""

import argparse

from conjugacy import defaults, priors
from conjugacy.cli import flags, model_flags
from conjugacy_models import FAMILIES
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.model import Model
from conjugacy_models.options import option_list

SUMMARY = "test draws that were made elsewhere"


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        metavar="DRAWS_FILE",
        help="ArviZ NetCDF, CmdStan CSV (a file a chain) or plain CSV",
    )
    parser.add_argument("--model", choices=FAMILIES, required=True)
    flags.add_text(
        parser, "var", f"the variable or column (default {defaults.CHECK_VARIABLE})", "NAME"
    )
    parser.add_argument(
        "--quantity",
        choices=("theta", "sigma"),
        help="with an unknown sd, which unknown the draws are of (default: theta, or sigma if "
        "that is the variable's name)",
    )
    flags.add_number(parser, "n", "the number of observations, or the exposure")
    for name, text in model_flags.STATISTICS.items():
        flags.add_number(parser, name, text)
    flags.add_tolerance(parser, defaults.CHECK_TOLERANCE)
    flags.add_text(
        parser,
        "dependence",
        "chains (default), ensemble (the chains are walkers) or particles (each is an SMC run)",
        "KIND",
    )
    model_flags.add_prior(parser)
    flags.add_reading(parser)
    flags.add_output(parser, "write the report and validation.json here")


def saves_work(options: flags.Options) -> bool:
    return False


def run(options: flags.Options) -> int:
    from conjugacy.cli import terminal
    from conjugacy.validation.check_draws import check_draws

    files = options.pop("files")
    posterior = _take_posterior(options)
    result = check_draws(files, posterior, **options)
    return terminal.give_verdict(result, options.get("out"))


def _take_posterior(options: flags.Options) -> Distribution:
    """Remove the flags for the model and the data, and return the posterior that they state."""
    family = priors.family_named(options.pop("model"))
    model: Model = priors.build_model(family, flags.take(options, model_flags.PARAMETERS))
    if "robust_weight" in options:
        model = model.robustify(options.pop("robust_weight"))
    data = flags.take(options, ["n", *model_flags.STATISTICS])
    needed = {"n", *model.likelihood.statistic_names()}
    if set(data) != needed:
        raise ValueError(
            f"give the data as {option_list(sorted(needed))}; got {option_list(data) or 'neither'}"
        )
    posteriors = model.margins(model.likelihood.read(None, data))
    is_named_sigma = options.get("var") == "sigma" and "sigma" in posteriors
    quantity = options.pop("quantity", "sigma" if is_named_sigma else "theta")
    if quantity not in posteriors:
        raise ValueError(f"{family.name} has no unknown sigma: its only quantity is theta")
    if quantity == "sigma":
        options.setdefault("var", "sigma")
    return posteriors[quantity]
