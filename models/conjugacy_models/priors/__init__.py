"""Priors beyond the conjugate one: mixtures, any PyMC prior, and priors learned from groups."""
