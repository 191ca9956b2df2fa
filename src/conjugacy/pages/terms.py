"""How a study's page words its settings, and what the usual symbols mean on any page."""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np
from numpy.typing import ArrayLike

from conjugacy.pages.blocks import Block, Bullets, Heading
from conjugacy.pages.numbers import number
from conjugacy_models.families.conjugate import Conjugate
from conjugacy_models.model import Model

MEANINGS = {
    "θ": "the unknown quantity, such as a mean or a rate of success",
    "x": "the data",
    "x̄": "the mean of the observations",
    "n": "the sample size, which is the number of observations",
    "k": "the number of successes among the observations",
    "m": "the prior's strength, which is the number of observations that it is worth",
    "λ": "the shrinkage m/(m + n), which is the posterior mean's weight on the prior mean",
    "MLE": "the maximum likelihood estimate, which uses the data alone",
    "MAP": "the maximum a posteriori estimate, which is the posterior's mode",
    "bias": "the mean error of an estimator, where the error is the estimate minus θ",
    "MSE": "the mean squared error of an estimator, also called its risk",
    "Bayes risk": "the mean squared error when θ is drawn from the prior",
    "coverage": "how often the posterior's central interval holds the true θ",
    "sd": "standard deviation",
    "MCMC": "Markov chain Monte Carlo, which draws values of θ from the posterior",
    "ESS": "the effective sample size: how many independent draws an MCMC run is worth",
    "MCSE": "the Monte Carlo standard error of a figure found by simulation or MCMC",
}

_PARAMETER_NAMES = {
    "alpha": "α",
    "beta": "β",
    "prior_mean": "prior mean μ",
    "prior_sd": "prior sd τ",
    "noise_sd": "known sd of one observation σ",
    "strength": "strength m",
}
_DIGITS = 6


def glossary(meanings: Mapping[str, str]) -> list[Block]:
    entries = [f"{symbol}: {meaning}." for symbol, meaning in meanings.items()]
    return [Heading("Symbols and terms"), Bullets(entries)] if entries else []


def describe(value: Model | ArrayLike) -> str:
    """A setting as the page shows it.

    >>> describe([5, 0.25, 3000])
    '5; 0.25; 3,000'
    """
    if isinstance(value, Model):
        return _describe_model(value)
    items = np.ravel(value).tolist()
    return "; ".join(item if isinstance(item, str) else number(item, _DIGITS) for item in items)


def _describe_model(model: Model) -> str:
    parameters = dict(vars(model.likelihood))
    if isinstance(model, Conjugate):
        parameters = asdict(model)
        parameters["prior_mean"] = float(model.prior.mean())
        parameters["strength"] = model.strength
    parts = [f"θ ~ {model.prior_name}"]
    for name, value in parameters.items():
        parts.append(f"{_PARAMETER_NAMES.get(name, name)} = {number(value, _DIGITS)}")
    return "; ".join(parts)
