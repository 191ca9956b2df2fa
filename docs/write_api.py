"""Write the API page from the public names' signatures and docstrings: python docs/write_api.py"""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import TypeAliasType

import conjugacy
from conjugacy import plots, testing

PAGE = Path(__file__).parent / "reference" / "api.md"

INTRODUCTION = """\
# API reference

This page lists every public name with its signature. `help(name)` adds an example to each
function. The package is typed, so editors complete these names and type checkers check the calls.
An unknown keyword raises `TypeError`, and a bad value raises `ValueError`.

`python docs/write_api.py` writes the page from the docstrings, and a test keeps it current.

| In a signature | Means |
|---|---|
| `ArrayLike`, `Numbers` | a number, a list or an array |
| `Array`, `Floats` | a NumPy array; a float or an array |
| `FilePath` | a string or a `pathlib.Path` |
| `GivenAxes` | one Matplotlib `Axes`, or a list or array with one for each panel |
| `TargetChoice` | a suite's or a target's name, a `Target`, or a (model, data) pair |
| `PymcModel`, `PymcModels` | a PyMC or Bambi model, or a function that returns one; a dict |
| `StoppingRule` | an `Above`, a `Below`, a `Hopeless` or a function |
| `Levels` | a probability, or a list with one or `None` for each look |
| `NamedModel` | a (name, model) pair, which lets priors of different families share a name |
| `Seed`, `Size` | a seed or a NumPy `Generator`; the shape of an array of draws |
| `Tensor` | a number, an array or a PyTensor variable |
| `M` | the class of the model that was given |
| `ConjugateModel`, `ExactModel` | a `Conjugate`; any `Model` |
| `ModelToRobustify` | a model with a `robustify` method |
"""

# These classes also have methods that serve the rest of the package. Of their members, the page
# shows those that have an example, and those named here.
MEMBERS_FOR_USERS = {
    conjugacy.Model: "prior robustify strength pymc_model".split(),
    conjugacy.Distribution: "mean var std median mode logpdf pdf cdf sf ppf isf support".split(),
    conjugacy.Target: "dim model logp grad constrain unconstrain from_normal exact".split(),
    conjugacy.Page: ["html"],
}

_SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_MODULE_PATH = re.compile(
    r"\b(?:collections|concurrent|conjugacy\w*|matplotlib|numpy|os|pandas|pathlib|typing|xarray|xr)"
    r"(?:\.\w+)*\.(?=\w)"
)


class _Shown(str):
    """Text that a signature shows as it is, without quotation marks."""

    def __repr__(self) -> str:
        return str(self)


def _annotation(annotation: object) -> object:
    """Written alike by every version of Python."""
    if annotation is inspect.Parameter.empty:
        return annotation
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    text = re.sub(r"ForwardRef\('([^']*)'\)", r"\1", _MODULE_PATH.sub("", text))
    return _Shown(_without_unions(text).replace("NoneType", "None"))


def _without_unions(text: str) -> str:
    """`Optional[A]` and `Union[A, B]` become `A | None` and `A | B`."""
    if optional := re.fullmatch(r"Optional\[(.*)\]", text):
        return f"{optional[1]} | None"
    if not (union := re.fullmatch(r"Union\[(.*)\]", text)):
        return text
    members = []
    pending: list[str] = []
    for piece in union[1].split(", "):
        pending.append(piece)
        member = ", ".join(pending)
        if member.count("[") == member.count("]"):
            members.append(member)
            pending = []
    return " | ".join(members)


def _signature(name: str, function: Callable[..., object]) -> str:
    signature = inspect.signature(function)
    parameters = [
        parameter.replace(annotation=_annotation(parameter.annotation))
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    returned = signature.empty if inspect.isclass(function) else signature.return_annotation
    shown = signature.replace(parameters=parameters, return_annotation=_annotation(returned))
    # Lines break between parameters, and never within one.
    text = f"{name}{shown}"
    for parameter in parameters:
        text = text.replace(str(parameter), str(parameter).replace(" ", "\N{NO-BREAK SPACE}"))
    wrapped = textwrap.fill(
        text, 100, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
    )
    return "```text\n" + wrapped.replace("\N{NO-BREAK SPACE}", " ") + "\n```"


def _description(docstring: str | None) -> Iterator[str]:
    """A NumPy-style docstring as Markdown paragraphs, without its examples."""
    summary, *sections = _SECTION.split(inspect.cleandoc(docstring or ""))
    yield summary.partition(">>>")[0].strip()
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title in ("Parameters", "Attributes"):
            entries = _entries(body)
            yield "\n".join(f"- `{name}`: {text}" for name, text in entries.items())
        elif title in ("Returns", "Raises"):
            for name, text in _entries(body).items():
                if text:
                    yield f"**{title}** `{name}`. {text}"
        elif title != "Examples":
            yield body.strip()


def _entries(section: str) -> dict[str, str]:
    entries = re.findall(r"^(\S.*)\n?((?: +.*\n?)*)", section, re.MULTILINE)
    return {head.partition(" : ")[0]: " ".join(text.split()) for head, text in entries}


def _is_for_users(owner: type, name: str) -> bool:
    member = getattr(owner, name)
    is_property = isinstance(member, property | cached_property)
    if not is_property and not inspect.isroutine(member):
        return False
    if not member.__doc__ and hasattr(owner.__base__, name):
        return False  # the base class describes it
    for base, names in MEMBERS_FOR_USERS.items():
        if issubclass(owner, base):
            return name in names or ">>>" in (member.__doc__ or "")
    return True


def _class(name: str, owner: type) -> Iterator[str]:
    is_protocol = getattr(owner, "_is_protocol", False)
    is_made_by_users = not inspect.isabstract(owner) and not is_protocol
    if is_made_by_users and owner not in (conjugacy.Page, conjugacy.Predictive):
        yield _signature(name, owner)
    yield from _description(owner.__doc__)
    bases = [f"`{base.__name__}`" for base in owner.__mro__[1:] if base.__name__ in dir(conjugacy)]
    if bases:
        yield f"It also has the methods of {' and '.join(bases)}."
    for member_name in vars(owner):
        if not member_name.startswith("_") and _is_for_users(owner, member_name):
            member = getattr(owner, member_name)
            if isinstance(member, property | cached_property):
                yield f"```text\n{name}.{member_name}\n```"
            else:
                yield _signature(f"{name}.{member_name}", member)
            yield from _description(member.__doc__)


def _module(module: ModuleType) -> Iterator[str]:
    yield f"## `{module.__name__}`"
    for name in sorted(module.__all__, key=lambda name: (name[0].isupper(), name)):
        member = getattr(module, name)
        if isinstance(member, ModuleType):
            continue
        yield f"### {name}"
        if isinstance(member, TypeAliasType):
            yield f"```text\n{name} = {_annotation(member.__value__)}\n```"
        elif inspect.isclass(member):
            yield from _class(name, member)
        else:
            yield _signature(name, member)
            yield from _description(member.__doc__)


def reference() -> str:
    paragraphs = [INTRODUCTION.strip(), *_module(conjugacy), *_module(plots), *_module(testing)]
    text = "\n\n".join(filter(None, paragraphs)) + "\n"
    return text.replace("```\n\n```text\n", "")  # neighbouring signatures share a block


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
