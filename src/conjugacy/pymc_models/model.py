"""A user's PyMC model, read once: its variables, its data and its identity."""

import difflib
import uuid
from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np
import pymc as pm
from pymc.pytensorf import constant_fold
from pytensor.graph.basic import Variable as GraphVariable
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.xtensor.type import XTensorType

from conjugacy.pymc_models import bambi_models, copies, refusals
from conjugacy.pymc_models.fingerprint import fingerprint
from conjugacy.pymc_models.layout import Layout, Variable, savable_name
from conjugacy.pymc_models.original import Original
from conjugacy.pymc_models.recognising import is_bambi_model, is_pymc_model
from conjugacy_models import checks
from conjugacy_models.checks import Array
from conjugacy_models.graphs.interpreter import Evaluation
from conjugacy_models.graphs.lock import using_pytensor

type Names = str | Iterable[str] | None
"""Free variables or Deterministics. None stands for all the free variables, or those that Bambi
reports."""

_MOST_KEPT = 64
_MOST_AT_ONCE = 256
_VALUES_AT_ONCE = 2**21
_PLAIN = (
    *("bambi", "initial_values", "fingerprint", "holds_user_code", "token"),
    *("free", "deterministics", "data_names", "drawn_rightly"),
)
"""The attributes that go to another process as they are."""
_RECEIVED: dict[object, "UserModel"] = {}
"""Models that came from another process, so that each is unpickled and prepared once."""


class UserModel:
    """Later changes to the user's model do not reach this, and nothing here reaches it."""

    def __init__(self, model: object) -> None:
        if not is_pymc_model(model):
            raise ValueError(f"model must be a pm.Model, got {type(model).__name__}")
        with using_pytensor():
            bambi = bambi_models.built(model) if is_bambi_model(model) else None
            given = model if bambi is None else bambi.backend.model
            self.bambi = None if bambi is None else bambi_models.described(bambi)
            self.initial_values = copies.initial_values(given)
            self.pymc: pm.Model = copies.frozen_copy(given)
            if bambi is not None:
                given = self.pymc = bambi_models.uncentred(bambi, self.pymc)
            self.original = Original(given)
            """It stays in this process."""
            log_density = refusals.fittable_density(self.pymc)
            named = self.pymc.named_vars
            outputs = [*named.values(), *self.pymc.rvs_to_values.values(), log_density]
            coords = {dim: repr(labels) for dim, labels in self.pymc.coords.items()}
            dims = self.pymc.named_vars_to_dims
            names = [*map(str, self.pymc.basic_RVs), *named]
            found = fingerprint(outputs, names, dims, coords, self.initial_values)
        self.fingerprint = found.digest
        self.holds_user_code = not found.is_complete
        """Whether it holds anything that no hash can see. If so, it shares nothing."""
        self.token = uuid.uuid4().hex
        """Tells this reading of a model from every other."""
        self.free = tuple(variable.name for variable in self.pymc.free_RVs)
        self.deterministics = tuple(variable.name for variable in self.pymc.deterministics)
        self.data_names = tuple(variable.name for variable in self.pymc.data_vars)
        self.drawn_rightly: set[str] = set()
        """The variables whose draws have been shown to follow their density."""
        self._described: dict[str, Variable] = {}

    def __repr__(self) -> str:
        return f"UserModel({', '.join(self.free)}; observed {', '.join(self.observed)})"

    def __reduce__(self) -> tuple[object, ...]:
        return UserModel._receive, (self._pickled, {name: getattr(self, name) for name in _PLAIN})

    @cached_property
    def _pickled(self) -> bytes:
        with using_pytensor():
            return copies.pickled(self.pymc)

    @staticmethod  # cloudpickle would send a class method by value, with a `_RECEIVED` of its own
    def _receive(pickled: bytes, plain: dict[str, object]) -> "UserModel":
        token = plain["token"]
        with using_pytensor():
            if token not in _RECEIVED:
                if len(_RECEIVED) >= _MOST_KEPT:
                    del _RECEIVED[next(iter(_RECEIVED))]
                user = object.__new__(UserModel)
                vars(user).update(plain, _pickled=pickled, _described={})
                user.pymc = copies.unpickled(pickled)
                _RECEIVED[token] = user
            return _RECEIVED[token]

    @cached_property
    def replications_at_once(self) -> int:
        """How many replications' values and data to hold at a time. It is a power of two."""
        size = self.layout(self.free).size + sum(data.size for data in self.observed.values())
        return 2 ** int(np.log2(np.clip(_VALUES_AT_ONCE // size, 1, _MOST_AT_ONCE)))

    @cached_property
    def observed(self) -> dict[str, Array]:
        """The model's own data, by observed variable."""
        return self.observed_given({})

    def observed_given(self, held: Mapping[GraphVariable, Array]) -> dict[str, Array]:
        """As `observed`, with other values in some of its pm.Data."""
        constants = Evaluation(1, None, held)
        return {
            variable.name: constants.rows(self.pymc.rvs_to_values[variable])[0, ...]
            for variable in self.pymc.observed_RVs
        }

    def held(self, name: str) -> Array:
        """The values of one of its pm.Data."""
        return Evaluation(1, None, {}).rows(self.pymc[name])[0, ...]

    def layout(self, quantities: Names = None) -> Layout:
        if quantities is None:
            quantities = self.bambi.reported if self.bambi else self.free
        elif isinstance(quantities, str):
            quantities = [quantities]
        names = list(dict.fromkeys(quantities))
        if not names:
            raise ValueError("quantities must name at least one variable")
        for name in names:
            self.require_unknown(name, "quantities")
            if name in self.deterministics:
                refusals.require_function_of_model(self.pymc, name)
        return Layout(tuple(self.variable(name) for name in names))

    def require_unknown(self, name: object, argument: str) -> None:
        choices = [*self.free, *self.deterministics]
        if name in choices:
            return
        whole = str(name).partition("[")[0]
        close = difflib.get_close_matches(whole, choices, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        if whole in choices:
            hint = f" Name the whole variable, {whole!r}."
        raise ValueError(
            f"{argument} names {name!r}, which is not a free variable or a Deterministic of the "
            f"model.{hint} It has {', '.join(choices)}"
        )

    def variable(self, name: str) -> Variable:
        """The shape and labels of any named variable."""
        if name not in self._described:
            self._described[name] = self._describe(name)
        return self._described[name]

    def _describe(self, name: str) -> Variable:
        variable = self.pymc[name]
        shape = self.observed[name].shape if name in self.observed else _shape_of(variable)
        stated = self.pymc.named_vars_to_dims.get(name) or [None] * len(shape)
        dims, coords = [], []
        for axis, (dim, length) in enumerate(zip(stated, shape, strict=True)):
            labels = self.pymc.coords.get(dim)
            if labels is not None and len(labels) != length:
                raise ValueError(
                    f"{name!r} has {length} values along {dim!r}, which has {len(labels)} labels"
                )
            is_new = dim is not None and savable_name(dim) not in dims
            dims.append(savable_name(dim) if is_new else f"{name}_dim_{axis}")
            coords.append(range(length) if labels is None or dim == bambi_models.ROWS else labels)
        return Variable(name, shape, tuple(dims), tuple(coords), variable.type.dtype)

    def checked_batch(self, arrays: Mapping[str, object]) -> dict[str, Array]:
        """Values of named variables for the same number of fits, each in its variable's type."""
        checked = {}
        for name, values in arrays.items():
            variable = self.variable(name)
            checked[name] = as_type_of(variable, values)
            shape = checked[name].shape
            if not shape or shape[1:] != variable.shape:
                wanted = ", ".join(["data sets", *map(str, variable.shape)])
                raise ValueError(f"the data for {name!r} must have shape ({wanted}), got {shape}")
        counts = {name: len(values) for name, values in checked.items()}
        if len(set(counts.values())) > 1:
            raise ValueError(f"each variable needs the same number of data sets, got {counts}")
        return checked


def _shape_of(variable: GraphVariable) -> tuple[int, ...]:
    if None not in variable.type.shape:
        return tuple(variable.type.shape)
    with using_pytensor():
        if isinstance(variable.type, XTensorType):
            variable = rewrite_graph(variable.values, include=("lower_xtensor",), clone=True)
        (shape,) = constant_fold([variable.shape], raise_not_constant=False)
    if isinstance(shape, GraphVariable):
        raise ValueError(f"the shape of {variable.name!r} depends on random values")
    return tuple(shape.tolist())


def as_type_of(variable: Variable, values: object) -> Array:
    """Finite numbers, and whole ones for a discrete variable, which PyMC would truncate."""
    label = f"the values of {variable.name!r}"
    if type(values) is np.ndarray and values.dtype == variable.dtype == "int64":
        return values  # a float could not hold the largest
    numbers = checks.finite(label, values)
    with np.errstate(invalid="ignore"):
        typed = numbers.astype(variable.dtype, copy=False)
    if not variable.dtype.startswith("float"):
        checks.require(typed == numbers, label, f"whole numbers that fit {variable.dtype}", numbers)
    return typed
