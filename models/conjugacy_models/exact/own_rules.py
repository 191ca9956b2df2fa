"""A user's own estimator, interval or rule: a function of the data's summary, called with care."""

import reprlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from conjugacy_models.checks import Array, Numbers
from conjugacy_models.distributions.shortest import Bounds
from conjugacy_models.user_code import UserFunction, name_of

type EstimatorFunction = Callable[..., Numbers]
"""From the summary's keywords, as arrays, to an estimate for each data set."""

type IntervalFunction = Callable[..., tuple[Numbers, Numbers]]
"""From the summary's keywords, as arrays, to the lower and the upper ends."""

type Summary = Mapping[str, Array]
"""Data sets by the keywords of `posterior`, such as n and successes."""


_ADVICE = ". It gets arrays of floats; wrap a function of single numbers in numpy.vectorize"


@dataclass(frozen=True)
class Estimate:
    """What your own estimator returns for a quantity, if it has more than a number to give.

    In a sweep of a PyMC model, an interval adds the measures `coverage`, `width` and `power`, and a
    standard error adds `model_se`. A NaN in any part counts as a failure on that data set.

    Attributes
    ----------
    value : float or array_like
        The estimate, in the shape of the variable.
    se : float or array_like, optional
        Its standard error.
    lower, upper : float or array_like, optional
        The ends of its interval. Leave one out for a one-sided interval.

    Examples
    --------
    >>> def sample_mean(y):
    ...     mean = y.mean()
    ...     se = y.std(ddof=1) / len(y) ** 0.5
    ...     return {"mu": Estimate(mean, se=se, lower=mean - 1.96 * se, upper=mean + 1.96 * se)}
    >>> float(sample_mean(np.array([1.0, 3.0]))["mu"].upper)
    3.96
    """

    value: Numbers
    se: Numbers | None = None
    lower: Numbers | None = None
    upper: Numbers | None = None

    def ends(self) -> tuple[Numbers, Numbers] | None:
        """The interval, with an infinite end for one that was left out, or None if both were."""
        if self.lower is None and self.upper is None:
            return None
        lower = -np.inf if self.lower is None else self.lower
        upper = np.inf if self.upper is None else self.upper
        return lower, upper


@dataclass(frozen=True)
class OwnRule:
    function: UserFunction
    part: int | slice | None = None
    """Which of the things that the function returns is this rule's, if not all."""

    @classmethod
    def of(cls, kind: str, function: Callable[..., object]) -> Self:
        """Messages call it by its kind and its name, as in "the estimator 'add_two'"."""
        return cls(UserFunction(f"the {kind} {name_of(function)!r}", function))

    @property
    def label(self) -> str:
        return self.function.role

    def call(self, summary: Summary) -> object:
        """What the function returns for these data sets, which it gets as flat arrays."""
        # These are copies, so the function is free to change them.
        arrays = [
            np.array(values, float).ravel() for values in np.broadcast_arrays(*summary.values())
        ]
        keywords = dict(zip(summary, arrays, strict=True))
        function = replace(self.function, advice=_ADVICE)
        with np.errstate(all="ignore"):  # a NaN is reported with the data that gave it
            returned = function(**keywords)
        if isinstance(returned, Estimate):
            ends = returned.ends()
            returned = (returned.value, *ends) if ends else returned.value
        if self.part is not None and isinstance(returned, tuple | list):
            return returned[self.part]
        return returned

    def _parts(self, returned: object) -> list[object]:
        """The numbers that the function gives for each data set."""
        return [returned]

    def _values(self, summary: Summary) -> Array:
        """Each part for each data set, with the parts along the first axis."""
        columns = np.broadcast_arrays(*summary.values())
        shape = columns[0].shape
        size = columns[0].size
        parts = self._numbers(summary, size)
        for index, part in enumerate(parts):
            if part.ndim == 0 and size > 1:
                self._check_is_constant(summary, index, part)
        values = np.array([np.broadcast_to(part, size).reshape(shape) for part in parts])
        self._refuse(np.isnan(values).any(axis=0), "returned NaN", summary)
        return values

    def _numbers(self, summary: Summary, size: int) -> list[Array]:
        parts = []
        for returned in self._parts(self.call(summary)):
            try:
                part = np.asarray(returned)
                is_numeric = part.dtype.kind in "biuf"
            except ValueError:
                is_numeric = False
            if not is_numeric:
                raise ValueError(f"{self.label} must return numbers, got {reprlib.repr(returned)}")
            if part.shape not in ((), (size,)):
                raise ValueError(
                    f"{self.label} must return one value for each data set: it was given {size}, "
                    f"and returned the shape {part.shape}"
                )
            if isinstance(returned, np.ma.MaskedArray):
                part = np.where(returned.mask, np.nan, part)
            parts.append(part.astype(float))
        return parts

    def _check_is_constant(self, summary: Summary, index: int, value: Array) -> None:
        """A single number may be a constant, or may come from a sum over all the data sets."""
        columns = np.broadcast_arrays(*summary.values())
        for place in (0, columns[0].size // 2, -1):
            one = {name: column.flat[place] for name, column in zip(summary, columns, strict=True)}
            if not np.array_equal(self._numbers(one, 1)[index], value, equal_nan=True):
                raise ValueError(
                    f"{self.label} must return one value for each data set: it was given "
                    f"{columns[0].size}, and returned a single number"
                )

    def _refuse(self, is_wrong: Array, what: str, summary: Summary) -> None:
        if np.any(is_wrong):
            first = [
                f"{name}={np.broadcast_to(values, np.shape(is_wrong))[is_wrong][0]:.15g}"
                for name, values in summary.items()
            ]
            raise ValueError(f"{self.label} {what} for {', '.join(first)}")


class OwnEstimator(OwnRule):
    def __call__(self, summary: Summary) -> Array:
        [estimates] = self._values(summary)
        self._refuse(np.isinf(estimates), "returned an infinite estimate", summary)
        return estimates


class OwnInterval(OwnRule):
    """It includes its ends, which may be infinite."""

    def __call__(self, summary: Summary) -> Bounds:
        lower, upper = self._values(summary)
        self._refuse(lower > upper, "returned a lower end above its upper end", summary)
        return Bounds(lower, upper)

    def _parts(self, returned: object) -> list[object]:
        if isinstance(returned, np.ndarray) and returned.ndim == 2:
            returned = list(returned)
        if not isinstance(returned, tuple | list) or len(returned) != 2:
            raise ValueError(
                f"{self.label} must return a pair (lower, upper), got {reprlib.repr(returned)}"
            )
        return list(returned)


class OwnCondition(OwnRule):
    """Rules are often written with `and`, `if` or a lookup, so it may take single numbers only."""

    def __call__(self, summary: Summary) -> Array:
        [holds] = self._values(summary)
        self._refuse((holds != 0) & (holds != 1), "returned neither True nor False", summary)
        return holds == 1

    def call(self, summary: Summary) -> object:
        columns = [np.ravel(values) for values in np.broadcast_arrays(*summary.values())]
        offered = dict(zip(summary, columns, strict=True))
        # A function that lacks a keyword is given them all, so that its error lists them.
        taken = offered if self.function.lacking(offered) else self.function.taken(offered)
        if not taken:
            return self.function()
        with suppress(ValueError):
            returned = super().call(taken)
            # A single answer may have mixed the data sets, as np.all does.
            if not np.isscalar(returned):
                return returned
        rows = zip(*map(_plain_numbers, taken.values()), strict=True)
        return [self.function(**dict(zip(taken, row, strict=True))) for row in rows]


def _plain_numbers(values: Array) -> list[float]:
    """Whole numbers become integers, which can index a list."""
    return [int(value) if value.is_integer() else value for value in values.astype(float).tolist()]
