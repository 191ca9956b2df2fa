"""The default sampler: Hamiltonian Monte Carlo for a batch of fits in lock step.

It knows only the PyMC log density. Chains start at random near zero on the unconstrained scale.
"""
