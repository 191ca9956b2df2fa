"""`conjugacy size`: the sample size that a PyMC model needs."""

import argparse

from conjugacy import defaults
from conjugacy.cli import flags

SUMMARY = "find by simulation the sample size at which a PyMC model has enough power"


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", nargs=1, metavar="MODULE:NAME", help="a function of n that returns the model"
    )
    flags.add_repeated(parser, "theta", "a true value to plan for", "NAME=X")
    flags.add_null_test(parser)
    flags.add_number(parser, "power", "the chance of a success that is wanted (default 0.8)", "P")
    flags.add_count(parser, "n", f"the first size to try (default {defaults.FIRST_SIZE})")
    flags.add_count(parser, "replications", f"at each size (default {defaults.SIZE_REPLICATIONS})")
    flags.add_repeated(parser, "grid", "another argument of the function", "NAME=X")
    flags.add_makers(parser)
    mcmc = parser.add_argument_group("MCMC")
    flags.add_text(mcmc, "sampler", f"{flags.SAMPLER_HELP} (default {defaults.SAMPLER})", "NAME")
    flags.add_run(mcmc, chains=defaults.CHAINS, draws=defaults.DRAWS)


def saves_work(options: flags.Options) -> bool:
    return False


def run(options: flags.Options) -> int:
    import pandas as pd

    from conjugacy import sample_size
    from conjugacy.cli import terminal

    flags.import_models(options)
    for name in options.keys() & {"theta", "null", "grid"}:
        options[name] = flags.single_values(name, options[name])
    size = sample_size(**{"seed": defaults.SEED, **options})
    terminal.show(pd.DataFrame(size.tried).sort_values("n"), "The sizes that were tried")
    terminal.say([f"n = {size.n:,} gives a power of {size.power:.1%} ± {size.power_mcse:.1%}."])
    return 0
