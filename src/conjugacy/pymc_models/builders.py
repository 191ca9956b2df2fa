"""A user's model as it is handed over: ready, or as a function that builds it."""

from collections.abc import Mapping
from dataclasses import dataclass

from conjugacy import pymc_models
from conjugacy.arguments import wrong_kind
from conjugacy.pymc_models.recognising import is_pymc_model
from conjugacy.user_code import UserFunction
from conjugacy_models.options import option


@dataclass(frozen=True)
class ModelBuilder:
    name: str
    function: UserFunction
    """For a ready model, a function of no arguments that returns it."""

    @classmethod
    def of(cls, role: str, given: object) -> "ModelBuilder":
        """`role` is the name of the argument that gave it."""
        if is_pymc_model(given):
            name = getattr(given, "name", "") or role
            return cls(name, UserFunction(option(role), lambda: given))
        if not callable(given):
            raise wrong_kind(option(role), "a pm.Model, or a function that returns one", given)
        function = UserFunction(option(role), given)
        return cls(function.name, function)

    def build(self, arguments: Mapping[str, object]) -> "pymc_models.UserModel":
        """The function gets those of the arguments that it takes."""
        function = self.function
        model = function(**function.taken(arguments))
        if not is_pymc_model(model):
            raise ValueError(
                f"{function.role}: {self.name}() must return a pm.Model, "
                f"but returned {type(model).__name__}"
            )
        return pymc_models.UserModel(model)
