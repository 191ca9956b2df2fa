"""The public names, their keywords, and the errors for a wrong call."""

import ast
import inspect
import pydoc
import re
import runpy
import sys
import tomllib
from importlib.metadata import packages_distributions, version
from pathlib import Path

import pandas as pd
import pytest

import conjugacy
from conjugacy import BetaBernoulli, fit, load, plots, sample_posterior, sweep, testing, validate
from conjugacy.cli import model_flags
from conjugacy.cli.main import run

ROOT = Path(__file__).parents[1]
MODEL = BetaBernoulli(alpha=2, beta=5)
DATA = pd.DataFrame({"y": [0, 1, 1]})
PUBLIC = {
    name: getattr(module, name) for module in (conjugacy, plots, testing) for name in module.__all__
}
FUNCTIONS = {name: member for name, member in PUBLIC.items() if inspect.isfunction(member)}


def keywords(function):
    return inspect.signature(function).parameters


def test_the_reference_is_current():
    written = (ROOT / "docs/reference/api.md").read_text(encoding="utf-8")
    reference = runpy.run_path(str(ROOT / "docs/write_api.py"))["reference"]()
    assert written == reference, "run: python docs/write_api.py"
    headings = set(re.findall(r"^### (\w+)", written, re.MULTILINE))
    assert headings == set(PUBLIC) - {"plots", "testing"}


def test_help_and_completion_see_the_names():
    assert {"sweep", "BetaBernoulli", "Model", "plots"} <= set(dir(conjugacy))
    assert "replications: int = 500" in pydoc.plain(pydoc.render_doc(conjugacy))
    assert conjugacy.__version__ == version("conjugacy")
    with pytest.raises(ImportError):
        from conjugacy import nonsense  # noqa: F401


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_types_and_documents_each_keyword(name):
    docstring = inspect.getdoc(FUNCTIONS[name])
    section = docstring.partition("Parameters\n----------\n")[2].partition("\nReturns\n")[0]
    heads = re.findall(r"^\w[\w, ]*", section, re.MULTILINE)
    documented = {word for head in heads for word in re.findall(r"\w+", head)}
    assert documented == set(keywords(FUNCTIONS[name]))
    assert ">>>" in docstring
    for parameter in keywords(FUNCTIONS[name]).values():
        assert parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        assert parameter.annotation is not parameter.empty


def test_keywords_follow_what_the_families_declare():
    assert {*model_flags.PARAMETERS, *model_flags.COLUMNS} <= set(keywords(fit))
    assert set(model_flags.STATISTICS) <= set(keywords(sample_posterior))


def test_assert_correct_takes_what_validate_takes():
    assert keywords(testing.assert_correct) == keywords(validate)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sweep(BetaBernoulli), "the class BetaBernoulli: call it"),
        (lambda: sweep("beta-bernoulli"), "model must be a model, such as"),
        (lambda: sweep([MODEL]), "model must be a model"),
        (lambda: sweep(MODEL, truth=0.3), "truth must be a model"),
        (lambda: sweep(MODEL, executor=4), "executor must be an Executor"),
        (lambda: sweep(MODEL, progress=True), "progress must be a function"),
        (lambda: sweep(MODEL, exact_only="no"), "exact_only must be True or False"),
        (lambda: sweep(MODEL, out=True), "out must be a path"),
        (lambda: fit(DATA, MODEL, overwrite="no"), "overwrite must be True or False"),
        (lambda: fit(MODEL, DATA), "data must be a file's path or a DataFrame"),
        (lambda: fit(DATA, MODEL, noise_sd=1), "beta-bernoulli takes no noise_sd$"),
        (lambda: fit(DATA, MODEL, alpha=1), "leave out alpha$"),
        (lambda: sample_posterior([0, 1], MODEL), "model must be a model"),
        (lambda: validate("batched", targets=MODEL), "targets must be"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_command_names_flags_and_python_names_keywords(tmp_path, capsys):
    file = tmp_path / "data.csv"
    DATA.to_csv(file, index=False)
    command = ["fit", str(file), "--model", "beta-bernoulli", "--prior-mean", "0.3"]
    assert run(command) == 2
    assert "--alpha and --beta; or --prior-mean and --strength" in capsys.readouterr().err
    with pytest.raises(ValueError, match="alpha and beta; or prior_mean and strength"):
        fit(file, "beta-bernoulli", prior_mean=0.3)

    assert run([*command, "--strength", "2", "--column", "y", "--by", "prior_mean"]) == 2
    assert "'prior_mean'" in capsys.readouterr().err  # the user's own word is left alone


def test_only_the_command_records_a_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("conjugacy.sweeping.sweep.sweep_page", lambda _: conjugacy.Page("", []))
    command = "sweep --model beta-bernoulli --n 2 --strength 1 --replications 0 --out here"
    assert run(command.split()) == 0
    assert load("here").attrs["command"] == f"conjugacy {command}"
    assert "command" not in sweep(MODEL, n=2, replications=0).attrs


def imported_packages(folders):
    packages = set()
    for file in (file for folder in folders for file in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                packages.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                packages.add(node.module.partition(".")[0])
    return packages - {"conjugacy", "conjugacy_models"}


def test_each_imported_library_is_declared():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    extras = settings["project"]["optional-dependencies"].values()
    for_users = settings["project"]["dependencies"] + [each for extra in extras for each in extra]
    for_developers = for_users + settings["dependency-groups"]["dev"]
    providers = packages_distributions()
    for folders, requirements in [
        (["src", "models", "studies"], for_users),
        (["tests", "benchmarks", "docs"], for_developers),
    ]:
        declared = {re.match(r"[\w-]+", requirement)[0] for requirement in requirements}
        for package in imported_packages(folders) & set(providers) - sys.stdlib_module_names:
            names = {name.lower().replace("_", "-") for name in providers[package]}
            assert names & declared, package
