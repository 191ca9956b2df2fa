"""A user's model is read without being changed, and keeps its identity in another process."""

import pickle
import subprocess
import sys

import bambi
import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import model_zoo as zoo
from conjugacy.pymc_models import LOG_LIKELIHOOD, Fitting, Layout, Simulator, UserModel, evaluate
from conjugacy.pymc_models.layout import Variable
from model_zoo import built


def test_labels_follow_the_order_written_and_the_coordinates():
    user = UserModel(built(zoo.schools))
    assert user.layout().labels == ("mu", "tau", "z[Oslo]", "z[Rome]", "z[Lima]")
    assert user.layout("effect").labels[0] == "effect[Oslo]"
    matrix = UserModel(built(zoo.covariance)).layout("L")
    assert matrix.labels == ("L[0, 0]", "L[0, 1]", "L[1, 0]", "L[1, 1]")


@pytest.mark.parametrize(
    ("name", "hint"),
    [("tua", "Did you mean 'tau'"), ("z[Oslo]", "whole variable"), ("y", "It has")],
)
def test_unknown_quantities_are_explained(name, hint):
    with pytest.raises(ValueError, match=hint):
        UserModel(built(zoo.schools)).layout([name])


@given(st.lists(st.lists(st.integers(1, 3), max_size=3), min_size=1, max_size=4))
def test_each_label_names_its_own_value(shapes):
    variables = [
        Variable(f"v{number}", tuple(shape), coords=tuple(map(range, shape)))
        for number, shape in enumerate(shapes)
    ]
    layout = Layout(tuple(variables))
    flat = np.arange(layout.size, dtype=float)
    arrays = layout.split(flat)
    assert [eval(label, {}, arrays) for label in layout.labels] == flat.tolist()
    assert np.array_equal(layout.flatten(arrays), flat)


def test_the_users_model_and_the_copy_leave_each_other_alone():
    model = built(zoo.regression)
    model.set_initval(model["sigma"], 3.0)
    before = [*model.named_vars], pytensor.dprint(model.basic_RVs, file="str")
    user = UserModel(model)
    fitted = Fitting(user, log_likelihood=True, with_real_data=True).problem().build()
    assert ([*model.named_vars], pytensor.dprint(model.basic_RVs, file="str")) == before
    assert model.rvs_to_initial_values[model["sigma"]] == 3
    assert fitted.rvs_to_initial_values[fitted["sigma"]] == 3

    pm.set_data({"design": np.zeros((6, 2))}, model=model)
    drawn = Simulator(user, "mu", {"beta": [0, 1]}).draw(1, np.random.default_rng(0))
    assert np.allclose(drawn.values["mu"], zoo.X)


def test_the_fingerprint_changes_with_any_constant():
    def line(scale=1.0, last=0.0, upper=3.0, label="a", factor=1.0):
        pm.modelcontext(None).add_coord("group", [label])
        x = np.zeros(2000)
        x[1000] = last  # NumPy would leave this one out in printing
        slope = pm.Truncated("slope", pm.Gamma.dist(2, scale), upper=upper, dims="group")
        pm.Deterministic("scaled", slope * pytensor.shared(factor))
        pm.Normal("y", slope[0] * x, observed=np.zeros(2000))

    changes = [{"scale": 1 + 1e-12}, {"last": 1}, {"upper": 4.0}, {"label": "b"}, {"factor": 2.0}]
    models = [built(line), *(built(line, **change) for change in changes)]
    models += [built(zoo.custom), built(zoo.custom, sd=3.0)]
    models += [built(zoo.black_box), built(zoo.black_box, factor=3.0)]
    users = [UserModel(model) for model in models]
    assert len({user.fingerprint for user in users}) == len(models)
    assert [user.holds_user_code for user in users] == [False] * 6 + [True] * 4
    assert UserModel(built(line)).fingerprint == users[0].fingerprint


_WORKER = """
import pickle, sys
import bambi
import numpy as np
sys.path.insert(0, sys.argv[1])
import model_zoo as zoo
from conjugacy.pymc_models import LOG_LIKELIHOOD, UserModel, evaluate
found = []
for name, simulator in pickle.load(sys.stdin.buffer).items():
    drawn = simulator.draw(3, np.random.default_rng(1))
    score = evaluate(simulator.user, [LOG_LIKELIHOOD], *drawn)[LOG_LIKELIHOOD]
    found.append((UserModel(zoo.built(getattr(zoo, name))).fingerprint, score.tolist()))
pickle.dump(found, sys.stdout.buffer)
"""


@pytest.mark.slow
def test_another_process_finds_the_same_fingerprint_draws_and_density():
    fills = [zoo.regression, zoo.series, zoo.limited, zoo.labelled, zoo.custom, zoo.black_box]
    simulators = {fill.__name__: Simulator(zoo.read(fill)) for fill in fills}
    expected = []
    for simulator in simulators.values():
        drawn = simulator.draw(3, np.random.default_rng(1))
        score = evaluate(simulator.user, [LOG_LIKELIHOOD], *drawn)[LOG_LIKELIHOOD]
        expected.append((simulator.user.fingerprint, score.tolist()))
    command = [sys.executable, "-c", _WORKER, zoo.__file__.removesuffix("model_zoo.py")]
    assert (
        pickle.loads(subprocess.check_output(command, input=cloudpickle.dumps(simulators)))
        == expected
    )


def test_deterministics_of_one_expression_keep_their_own_names():
    def aliases():
        level = pm.Normal("level")
        shifted = level + 1
        used = pm.Deterministic("used", shifted)
        pm.Deterministic("unused", shifted)
        pm.Deterministic("same", level)
        pm.Deterministic("echo", pm.Data("given", 5.0))
        pm.Normal("y", used, observed=0.0)

    user = UserModel(built(aliases))
    assert user.deterministics == ("used", "unused", "same", "echo")
    simulator = Simulator(user, user.deterministics, {"level": 2})
    assert simulator.fixed.tolist() == [3, 3, 2, 5]
    assert Fitting(user, "used").problem().build()["used"].name == "used"


@pytest.mark.filterwarnings("ignore:For backward compatibility")  # pandas, to Bambi
def test_bambis_intercept_is_the_one_that_bambi_reports():
    table = pd.DataFrame({"x": zoo.X + 10, "y": zoo.X**2, "g": list("abcabc")})
    model = bambi.Model("y ~ x + g", table)
    user = UserModel(model)
    assert not model.built
    values, _ = Simulator(user, "mu").draw(2000, np.random.default_rng(0))
    assert np.allclose(values["mu"][:, 0], values["Intercept"] + 9 * values["x"])
    # The prior is still Bambi's, which is for the mean response.
    prior = model.parameters["mu"].intercept_term.prior.args
    mean_response = stats.norm(prior["mu"], prior["sigma"])
    assert stats.kstest(values["mu"].mean(axis=1), mean_response.cdf).pvalue > 1e-4

    kinds = UserModel(bambi.Model("g ~ x", table, family="categorical"))
    values, _ = Simulator(kinds, "p", {"x": [0.1, 0.2], "Intercept": [1, 0]}).draw(
        1, np.random.default_rng(0)
    )
    first_row = values["p"][0, 0]
    assert np.log(first_row[1:] / first_row[0]) == pytest.approx([1.9, 1.8])
