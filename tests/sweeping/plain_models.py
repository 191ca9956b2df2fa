"""Models and functions as a user would write them, in a module so that a command can name them."""

import numpy as np
import pymc as pm

from conjugacy import Estimate

NOISE_SD = 2.0


def means(n=8, scale=1.0):
    """Two Normal means, each with n observations."""
    with pm.Model(coords={"city": ["Oslo", "Lima"]}) as model:
        effect = pm.Normal("effect", 0, scale, dims="city")
        pm.Deterministic("gap", effect[0] - effect[1])
        pm.Normal("y", effect, NOISE_SD, observed=np.ones((n, 2)))
    return model


def groups():
    """Non-centred effects, which the data pin down."""
    with pm.Model() as model:
        effects = pm.LogNormal("tau", 0, 0.5) * pm.Normal("z", shape=4)
        pm.Normal("y", effects, 0.1, observed=np.zeros(4))
    return model


def average(y):
    return {"effect": y.mean(axis=0)}


def noisier(rng, n=8, extra=1.0):
    effect = np.array([1.0, rng.normal()])
    return {"effect": effect}, {"y": rng.normal(effect, extra * NOISE_SD, size=(n, 2))}


def wide_means(n=8):
    return means(n, scale=3.0)


def z_interval(y, reach=1.96, rows=slice(None)):
    """The average of these rows, with so many of its known standard errors on each side."""
    mean = y[rows].mean(axis=0)
    se = NOISE_SD / len(y[rows]) ** 0.5
    return {"effect": Estimate(mean, se=se, lower=mean - reach * se, upper=mean + reach * se)}
