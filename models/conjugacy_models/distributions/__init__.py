"""Priors and posteriors, used like frozen SciPy distributions.

`base` has `Distribution`, which rests on `support` for θ's range and on `shortest` for the HDI.
Each other file holds one kind of distribution.
"""
