"""The default sampler: Hamiltonian Monte Carlo for a batch of fits in lock step.

It knows only the PyMC log density. Start at `sampler`, which runs `warm_up` and then draws. Both
move `chains` by the compiled `kernel`, which sees each posterior in `whitened` coordinates.
`centring` straightens the ridges of hierarchical models, and `jax_transforms` suits the density
to a CPU.
"""
