"""Different priors have different names and fingerprints, and one prior always has the same."""

import cloudpickle
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

from conjugacy import CustomPrior, NormalNormal

NORMAL = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=1)


def custom(build):
    return CustomPrior(build=build, likelihood=NORMAL)


def wrapped_normal(centre):
    @pytensor.wrap_py(itypes=[pt.dscalar], otypes=[pt.dscalar])
    def log_density(value):
        return np.asarray(-((value - centre) ** 2 + np.log(2 * np.pi)) / 2)

    return custom(lambda: pm.CustomDist("theta", logp=lambda value: log_density(value)))


def table(*heights):
    return custom(lambda: pm.Interpolated("theta", np.arange(4.0), np.array(heights)))


def test_priors_in_python_code_are_told_apart():
    first, second = wrapped_normal(0), wrapped_normal(2)
    assert [first.prior.mean(), second.prior.mean()] == pytest.approx([0, 2], abs=1e-9)
    assert first.fingerprint != second.fingerprint
    assert first.pymc_structure != second.pymc_structure
    assert first.prior_name != second.prior_name
    assert first.fingerprint == wrapped_normal(0).fingerprint


def test_a_table_is_known_by_its_values_and_not_by_where_it_is_in_memory():
    model = table(1, 2, 3, 1)
    assert model == table(1, 2, 3, 1) == cloudpickle.loads(cloudpickle.dumps(model))
    other = table(1, 2, 3.0001, 1)
    assert model != other
    assert model.prior_name != other.prior_name


def test_a_shared_variable_is_read_once():
    centre = pytensor.shared(0.0)
    first = custom(lambda: pm.Laplace("theta", centre, 1))
    centre.set_value(2.0)
    second = custom(lambda: pm.Laplace("theta", centre, 1))
    assert first != second
    density = first.pymc_prior().compile_logp(mode="FAST_COMPILE")({"theta": 0.0})
    assert density == pytest.approx(stats.laplace.logpdf(0))


def test_a_prior_is_the_same_when_pytensor_is_set_to_single_precision():
    def make():
        return custom(lambda: pm.Laplace("theta", 0.1, 0.3)).robustify(0.1)

    with pytensor.config.change_flags(floatX="float32"):
        fingerprint = make().fingerprint
    assert fingerprint == make().fingerprint


@pytest.mark.parametrize(
    ("build", "name"),
    [
        (lambda: pm.Gamma("theta", 2, 4), "Gamma(2, 4)"),
        (lambda: pm.Gamma("theta", 2, 49), "Gamma(2, 49)"),
        (lambda: pm.Exponential("theta", 3), "Exponential(3)"),
        (lambda: pm.HalfNormal("theta", 2), "HalfNormal(2)"),
        (lambda: pm.StudentT("theta", nu=3, sigma=0.5), "StudentT(3, 0, 0.5)"),
        (lambda: pm.Normal("theta", 250.0002, tau=9), "Normal(250.0002, 0.333333)"),
        (
            lambda: pm.NormalMixture("theta", [0.9, 0.1], [0, 6], 0.05),
            "0.9 Normal(0, 0.05) + 0.1 Normal(6, 0.05)",
        ),
        (
            lambda: pm.Truncated("theta", pm.Gamma.dist(2, 4), upper=50),
            "Truncated(Gamma(2, 4), upper=50)",
        ),
    ],
)
def test_a_name_gives_the_parameters_as_pymc_takes_them(build, name):
    assert custom(build).prior_name == name
