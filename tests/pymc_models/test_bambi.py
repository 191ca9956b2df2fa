"""A Bambi model is studied as Bambi would fit it, or it is refused."""

import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytest

from conjugacy import calibrate, sample_posterior, sweep
from conjugacy.pymc_models import Simulator, UserModel
from conjugacy.sweeping.for_pymc import grid

pytestmark = pytest.mark.filterwarnings("ignore:For backward compatibility")  # pandas, to Bambi

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(2, 30))
FRAME = pd.DataFrame({"x": X, "y": NOISE, "g": list("abc") * 10, "w": 4.0})
FAR = 100 + 20 * X + NOISE
SCALED = "Bambi scaled its priors to the 'y'.*another scale"


class AcceptedError(Exception):
    pass


@pytest.fixture
def no_fits(monkeypatch):
    """Stops a job once its model and data are accepted."""

    def stop(*_):
        raise AcceptedError

    monkeypatch.setattr(grid, "choose_sampler", stop)
    monkeypatch.setattr("conjugacy.posteriors.user_models.choose_sampler", stop)


def test_data_on_another_scale_are_refused(no_fits):
    model = bambi.Model("y ~ x", FRAME)
    for values in (FAR, [NOISE, FAR], NOISE / 1000):
        with pytest.raises(ValueError, match=SCALED):
            sample_posterior(model, data={"y": values})
    with pytest.raises(ValueError, match=SCALED):
        sweep(model, theta={"Intercept": 100, "x": 20, "sigma": 1})
    with pytest.raises(ValueError, match=SCALED):
        sweep(model, simulate=lambda rng: ({"x": 20}, {"y": FAR}), quantities="x")


def test_data_on_the_models_scale_and_fixed_priors_are_accepted(no_fits):
    model = bambi.Model("y ~ x", FRAME)
    with pytest.raises(AcceptedError):
        sample_posterior(model, data={"y": 0.5 + X + NOISE})
    with pytest.raises(AcceptedError):
        sweep(model, theta=[{"x": 2}], protocol=["fixed", "prior"])
    wide = bambi.Prior("Normal", mu=0, sigma=500)
    priors = {"Intercept": wide, "x": wide, "sigma": bambi.Prior("HalfNormal", sigma=5)}
    with pytest.raises(AcceptedError):
        sample_posterior(bambi.Model("y ~ x", FRAME, priors=priors), data={"y": FAR})


def test_a_constant_response_is_blamed_on_the_scaling():
    with pytest.raises(ValueError, match=r"Bambi scales its priors.*'y' is 0 in every row"):
        sweep(bambi.Model("y ~ x", FRAME.assign(y=0.0)), theta={"x": 1, "sigma": 1})


def test_a_truth_with_other_predictors_is_refused():
    with pytest.raises(ValueError, match="another column 'x'"):
        sweep(bambi.Model("y ~ x", FRAME), truth=bambi.Model("y ~ x", FRAME.assign(x=-X)))


@pytest.mark.parametrize("job", [sweep, calibrate])
def test_weights_cannot_be_simulated(job):
    with pytest.raises(ValueError, match=r"'weighted\(y, w\)' cannot be simulated as it is scored"):
        job(bambi.Model("weighted(y, w) ~ x", FRAME))


def test_censoring_that_records_the_data_gets_no_new_data(no_fits):
    status = np.where(NOISE > 1, "right", "none")
    model = bambi.Model("censored(y, s) ~ x", FRAME.assign(y=NOISE.clip(max=1), s=status))
    with pytest.raises(ValueError, match=r"pm\.Censored"):
        sweep(model, theta={"Intercept": 0, "x": 0, "sigma": 1})
    with pytest.raises(ValueError, match=r"pm\.Censored"):
        sample_posterior(model, data={"censored(y, s)": X.clip(max=1)})
    with pytest.raises(AcceptedError):
        sample_posterior(model)

    with pm.Model() as with_a_limit:
        pm.Censored("y", pm.Normal.dist(pm.Normal("mu")), None, 1, observed=NOISE.clip(max=1))
    with pytest.raises(AcceptedError):
        sweep(with_a_limit)


def test_the_quantities_are_those_that_bambi_reports_and_predicts_from():
    model = bambi.Model("y ~ x + (1|g)", FRAME)
    user = UserModel(model)
    assert set(user.layout().names) == {"sigma", "Intercept", "x", "1|g_sigma", "1|g"}

    def from_prior(target, *, chains, draws, seed):
        values, _ = Simulator(user).draw(chains * draws, np.random.default_rng(seed))
        return {name: each.reshape(chains, draws, *each.shape[1:]) for name, each in values.items()}

    tree = sample_posterior(model, sampler=from_prior, draws=500)
    assert "1|g_offset" not in tree["posterior"]
    assert "log_likelihood" in tree
    draws = tree["posterior"].to_dataset().isel(chain=0, draw=0)
    expected = draws["Intercept"].item() + draws["x"].item() * X + np.tile(draws["1|g"], 10)
    model.predict(tree)
    assert np.allclose(tree["posterior"]["mu"][0, 0], expected)
