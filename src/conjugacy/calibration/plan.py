"""What to calibrate, checked before any work is done."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from conjugacy import pymc_models
from conjugacy.pymc_models.builders import ModelBuilder, only_point
from conjugacy.pymc_models.layout import LOG_LIKELIHOOD, Layout
from conjugacy.sampling.fits import Mcmc
from conjugacy.sampling.problem import Problem
from conjugacy.storage.folder import digest
from conjugacy_models import checks
from conjugacy_models.checks import Array
from conjugacy_models.options import option, option_list
from conjugacy_models.user_code import UserFunction

if TYPE_CHECKING:
    from conjugacy.pymc_models.model import Names
    from conjugacy.pymc_models.sources import Source

PROTOCOLS = ("prior", "posterior")
MAX_REPLICATIONS = 10**6
MAX_RANKS = 2 * 10**7

_DIMS = ("chain", "draw")  # of the ranks


@dataclass(frozen=True)
class Plan:
    fitting: "pymc_models.Fitting"
    source: "Source"
    protocol: str
    replications: int
    mcmc: Mcmc
    seed: int
    names: dict[str, str]
    """Of the model, and of anything else that the true values come from."""
    arguments: Mapping[str, object]
    """What their functions were given."""
    key: str
    """A digest of all that a replication's ranks depend on."""

    @classmethod
    def checked(
        cls,
        model: object,
        *,
        n: object,
        strength: object,
        grid: object,
        replications: int,
        protocol: str,
        truth: object,
        simulate: object,
        quantities: "Names",
        mcmc: Mcmc,
        seed: int,
    ) -> "Plan":
        replications = checks.count(option("replications"), replications, 1, MAX_REPLICATIONS)
        checks.choice(option("protocol"), protocol, PROTOCOLS)
        seed = checks.seed(seed)
        if truth is not None and simulate is not None:
            raise ValueError(f"{option_list(['truth', 'simulate'])} both make the data: give one")
        from conjugacy.pymc_models import sources

        builder = ModelBuilder.of("model", model)
        functions = [builder.function]
        if truth is not None:
            other_builder = ModelBuilder.of("truth", truth)
            functions.append(other_builder.function)
        if simulate is not None:
            functions.append(UserFunction.of(option("simulate"), simulate, by_position=1))
        point = only_point(n, strength, grid, functions, job="a calibration")
        user = builder.build(point.arguments)
        if not user.observed:
            raise ValueError("the model has no observed variable, so it has no data to simulate")
        layout = user.layout(quantities)
        if replications * layout.size > MAX_RANKS:
            raise ValueError(
                f"replications × quantities is {replications * layout.size:,}, and the limit is "
                f"{MAX_RANKS:,}: lower {option('replications')}, or name fewer in "
                f"{option('quantities')}"
            )

        layout.require_free(_DIMS)
        names = {"model": builder.name}
        code = [mcmc.sampler.fingerprint()]
        source: Source
        if simulate is not None:
            source = sources.FromFunction(user, layout.names, simulate, point.arguments)
            names["simulate"] = source.function.name
            code.append(source.function.fingerprint)
        elif truth is not None:
            other = other_builder.build(point.arguments)
            source_of = partial(_own, protocol=protocol)
            source = sources.FromAnotherModel(user, layout.names, other, source_of)
            names["truth"] = other_builder.name
        else:
            source = _own(user, layout.names, protocol)
        if point.labels:
            code.append(digest(point.labels))
        fitting = pymc_models.Fitting(
            user, layout.names, log_likelihood=True, with_real_data=protocol == "posterior"
        )
        key = digest(
            user.fingerprint,
            source.fingerprint,
            code,
            layout.names,
            protocol,
            mcmc.describe(),
            seed,
        )
        return cls(fitting, source, protocol, replications, mcmc, seed, names, point.labels, key)

    def problem(self, data: Mapping[str, Array]) -> Problem:
        return self.fitting.problem(data, self.source.is_models_own)

    @cached_property
    def ranked(self) -> Layout:
        """The quantities and then the log likelihood. A rank is a fraction, even of a count."""
        variables = {variable.name: variable for variable in self.fitting.layout.variables}
        names = [*self.fitting.quantities.names, LOG_LIKELIHOOD]
        return Layout(tuple(replace(variables[name], dtype="float64") for name in names))

    @property
    def identity(self) -> list[str]:
        return [digest(self.key, self.replications)]

    @property
    def user_code(self) -> tuple[str, ...]:
        from conjugacy.pymc_models import sources

        code = [*sources.code_in(self.fitting.user), *self.source.user_code]
        if self.mcmc.sampler.function:
            code.append(f"the sampler {self.mcmc.sampler.name}")
        return tuple(dict.fromkeys(code))


def _own(user: "pymc_models.UserModel", quantities: "Names", protocol: str) -> "Source":
    """True values from the model's prior, or from its posterior given its own data."""
    from conjugacy.pymc_models import sources

    if protocol == "prior":
        return sources.FromPrior(user, quantities)
    return sources.FromPosterior(user, quantities, with_real_data=True, require_convergence=False)
