"""MCMC on the PyMC models, and the diagnostics that say whether it converged."""
