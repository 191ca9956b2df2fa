"""The conjugate families, each whole in one file.

A family's file opens with its PyMC model and its closed-form update. Then come its likelihood, the
model that users call, and the population from which its prior can be learned. `conjugate.py` has
what they share, and `flat.py` their flat priors.
"""
