"""`sample_size`: exact for the built-in families, and by a few sweeps for a PyMC model."""

import logging
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, cast, overload

import numpy as np
from numpy.typing import ArrayLike

from conjugacy import arguments, defaults
from conjugacy.pymc_models.builders import ModelBuilder, only_point
from conjugacy.pymc_models.recognising import is_users_model
from conjugacy.sampling.samplers import SamplerFunction
from conjugacy.sweeping import size_search
from conjugacy.sweeping.size_search import Try
from conjugacy_models import checks
from conjugacy_models.designs.simulation import DEFAULT_REPLICATIONS
from conjugacy_models.designs.sizing import TwoArmSize, design_size
from conjugacy_models.designs.two_arm import TwoArm
from conjugacy_models.exact.power import DEFAULT_THRESHOLD, Alternative
from conjugacy_models.model import Model
from conjugacy_models.options import option, option_list
from conjugacy_models.user_code import UserFunction

if TYPE_CHECKING:
    import pymc as pm

type ModelFunction = Callable[..., pm.Model]
type Values = Mapping[str, ArrayLike]


class SimulatedSize(NamedTuple):
    """The size that a study with a PyMC model needs, as found by simulation.

    Attributes
    ----------
    n : int
        The smallest size that was tried and had the wanted power.
    power, power_mcse : float
        The simulated chance of a success at that size, and its Monte Carlo standard error.
    failed_fits : int
        How many of the fits at that size did not converge. They count as they were sampled.
    tried : list of (n, power, mcse)
        Every size that was simulated, in order.
    """

    n: int
    power: float
    power_mcse: float
    failed_fits: int
    tried: list[Try]


@overload
def sample_size(
    model: Model,
    *,
    theta: float,
    null: float,
    power: float = ...,
    threshold: float = ...,
    alternative: Alternative = ...,
    noise_sd: float | None = ...,
) -> int: ...


@overload
def sample_size(
    model: TwoArm,
    *,
    theta: float,
    effect: float,
    null: float = ...,
    ratio: float = ...,
    power: float = ...,
    threshold: float = ...,
    alternative: Alternative = ...,
    noise_sd: float | None = ...,
    replications: int = ...,
    seed: int = ...,
) -> TwoArmSize: ...


@overload
def sample_size(
    model: ModelFunction,
    *,
    theta: Values | None = ...,
    null: Values,
    power: float = ...,
    threshold: float = ...,
    alternative: Alternative | Literal["two-sided"] = ...,
    n: int | None = ...,
    grid: Mapping[str, object] | None = ...,
    truth: ModelFunction | None = ...,
    simulate: Callable[..., tuple[Values, Values]] | None = ...,
    sampler: str | SamplerFunction | None = ...,
    chains: int | None = ...,
    tune: int | None = ...,
    draws: int | None = ...,
    replications: int = ...,
    seed: int = ...,
) -> SimulatedSize: ...


def sample_size(
    model: Model | TwoArm | ModelFunction,
    *,
    theta: float | Values | None = None,
    null: float | Values | None = None,
    effect: float | None = None,
    ratio: float | None = None,
    power: float = 0.8,
    threshold: float = DEFAULT_THRESHOLD,
    alternative: Literal["greater", "less", "two-sided"] = "greater",
    noise_sd: float | None = None,
    n: int | None = None,
    grid: Mapping[str, object] | None = None,
    truth: ModelFunction | None = None,
    simulate: Callable[..., tuple[Values, Values]] | None = None,
    sampler: str | SamplerFunction | None = None,
    chains: int | None = None,
    tune: int | None = None,
    draws: int | None = None,
    replications: int | None = None,
    seed: int = 0,
) -> int | TwoArmSize | SimulatedSize:
    """Find the smallest size from which a study has, and keeps, a given chance of success.

    The study is a success if P(θ > null | data) exceeds the threshold. For a `TwoArm` design, the
    effect takes the place of θ.

    For a function that returns a PyMC model, the power is simulated at a few values of n, each of
    which compiles anew. The search ends at one whose power is at most two standard errors above
    the goal, so another seed may give a slightly different n.

    Parameters
    ----------
    model : Model, TwoArm or function
        What will analyse the data. A function takes `n`, and returns a PyMC or Bambi model.
    theta : float or dict
        The true θ to plan for. With two arms it is the control's. For a PyMC model it is a dict of
        true values, as in `sweep`.
    null : float or dict
        The value that θ, or the effect, is compared with. With two arms the default is 0. For a
        PyMC model it names one quantity, as in ``{"slope": 0}``.
    effect : float
        The true effect to plan for, with two arms.
    ratio : float, default 1
        With two arms, the treatment's observations for each of the control's. Its size rounds up.
    power : float, default 0.8
        The chance of a success that is wanted.
    threshold : float, default 0.975
        The posterior probability that counts as a success.
    alternative : {"greater", "less", "two-sided"}, default "greater"
        With "less", the probability is that of being below `null`. A PyMC model may have two
        sides, each with `threshold`.
    noise_sd : float, optional
        The true sd of one observation, for models that do not know it.
    n : int, default 20
        For a PyMC model, the first size to try. A good guess saves time.
    grid, truth, simulate, sampler, chains, tune, draws
        For a PyMC model, as in `sweep`, but with one value for each argument in `grid`.
    replications, seed : int
        For a PyMC model, the data sets at each n, which are 1,000 by default. For two arms, as in
        `TwoArm.power`, which simulates where the sd is unknown.

    Returns
    -------
    int, TwoArmSize or SimulatedSize
        For a model, the number of observations. For two arms, the size of each, with the power and
        the type I error at that size. For a PyMC model, n with its power and that power's error.

    Raises
    ------
    ValueError
        If too many observations are needed, or if the prior alone meets the rule and the data
        would not outweigh it.

    Examples
    --------
    >>> from conjugacy import NormalNormal, TwoArm, sample_size
    >>> vague = NormalNormal(prior_mean=0, prior_sd=100, noise_sd=1)
    >>> sample_size(vague, theta=0.5, null=0)
    32
    >>> size = sample_size(TwoArm(control=vague, treatment=vague), theta=0, effect=0.5, ratio=2)
    >>> size.n_control, size.n_treatment, round(size.type_i_error, 3)
    (48, 96, 0.025)
    """
    for_pymc: dict[str, object] = arguments.stated(
        n=n,
        grid=grid,
        truth=truth,
        simulate=simulate,
        sampler=sampler,
        chains=chains,
        tune=tune,
        draws=draws,
    )
    if is_users_model(model):
        if foreign := arguments.stated(effect=effect, ratio=ratio, noise_sd=noise_sd):
            raise ValueError(f"{option_list(foreign)} can be given only for the built-in families")
        for_pymc |= {
            "theta": theta,
            "null": null,
            "threshold": threshold,
            "alternative": alternative,
        }
        count = defaults.SIZE_REPLICATIONS if replications is None else replications
        return _simulated_size(model, power, {**for_pymc, "replications": count, "seed": seed})
    if for_pymc:
        raise ValueError(
            f"{option_list(for_pymc)} can be given only with a function that returns a PyMC model"
        )
    return design_size(
        cast("Model | TwoArm", model),
        theta=checks.number("theta", theta),
        null=cast("float | None", null),
        effect=effect,
        ratio=ratio,
        power=power,
        threshold=threshold,
        alternative=cast("Alternative", alternative),
        noise_sd=noise_sd,
        replications=DEFAULT_REPLICATIONS if replications is None else replications,
        seed=seed,
    )


def _simulated_size(model: object, power: float, keywords: dict[str, Any]) -> SimulatedSize:
    """`keywords` are those of `sweep`, which checks their types."""
    from conjugacy.sweeping.report.reader import POSTERIOR_MEAN, SweepReader
    from conjugacy.sweeping.sweep import sweep

    goal = checks.probability(option("power"), power)
    first = checks.count(option("n"), keywords.pop("n", defaults.FIRST_SIZE), 1, size_search.MAX_N)
    threshold = checks.probability(option("threshold"), keywords["threshold"])
    replications = checks.count(option("replications"), keywords["replications"], least=20)
    name = _checked_design(model, first, keywords)
    failed_fits = {}

    def power_at(n: int) -> Try:
        result = sweep(
            cast("ModelFunction", model), n=n, quantities=name.partition("[")[0], **keywords
        )
        found = SweepReader(result)
        powers = found.estimated("power", POSTERIOR_MEAN)[found.nulls.notna()]
        if len(powers) > 1:
            example = found.rows["quantity"].iloc[0]
            raise ValueError(f"{option('null')} must name a single value, such as {example!r}")
        failed_fits[n] = int(found.failed_fits.sum())
        if failed_fits[n]:
            logging.getLogger("conjugacy").warning(
                f"At n = {n:,}, {failed_fits[n]:,} of {replications:,} fits did not converge, so "
                "its power may be wrong."
            )
        return Try(n, float(powers["value"].item()), float(powers["mcse"].item()))

    best, tries = size_search.search(power_at, first, goal, replications, no_data=1 - threshold)
    if best.n == 1:
        raise ValueError(
            f"the power is {best.power:.0%} with n = 1, so the prior alone may meet the rule. Use "
            f"a weaker or more sceptical prior, or a higher {option('threshold')}"
        )
    return SimulatedSize(best.n, best.power, best.mcse, failed_fits[best.n], tries)


def _checked_design(model: object, n: int, keywords: Mapping[str, Any]) -> str:
    """Refuse what no size could answer, before any fit. Returns the name that is tested."""
    theta, null = keywords["theta"], keywords["null"]
    if not isinstance(null, Mapping) or len(null) != 1:
        raise arguments.wrong_kind(
            option("null"), "a dict of one quantity, such as {'slope': 0}", null
        )
    is_drawn_elsewhere = theta is None and ("truth" in keywords or "simulate" in keywords)
    if not (isinstance(theta, Mapping) or is_drawn_elsewhere):
        wanted = "one dict of the true values to plan for, such as {'slope': 0.8}"
        raise arguments.wrong_kind(option("theta"), wanted, theta)
    functions = [ModelBuilder.of("model", model).function]
    if not functions[0].takes("n"):
        raise ValueError(f"{option('model')} must be a function that takes n and returns the model")
    if "truth" in keywords:
        functions.append(ModelBuilder.of("truth", keywords["truth"]).function)
    if "simulate" in keywords:
        functions.append(UserFunction.of(option("simulate"), keywords["simulate"], by_position=1))
    only_point(n, None, keywords.get("grid"), functions, job="a sample size")

    ((name, value),) = null.items()
    if theta and name in theta and not np.ndim(theta[name]):
        gap = checks.number(option("theta"), theta[name]) - checks.number(option("null"), value)
        margins = {"greater": gap, "less": -gap}
        alternative = keywords["alternative"]
        if margins.get(alternative, abs(gap)) <= 0:
            raise ValueError(
                f"the true {name} must lie on the alternative's side of the null for power to "
                f"grow, got {theta[name]} and {value} with {option('alternative', alternative)}"
            )
    return str(name)
