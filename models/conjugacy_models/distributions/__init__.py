"""Priors and posteriors as distributions, with the care that their extremes need."""
