"""Sweeps: the estimators compared over a grid of sample sizes, priors and θ."""
