"""The default sampler: Hamiltonian Monte Carlo for a batch of fits in lock step.

It knows only the PyMC model. Start at `sampler`, which runs `warm_up` and then draws. Both move
`chains` by the compiled `kernel`, which sees each posterior `whitened` by its own `metric`.

Hierarchies: `effects` finds them, and `centring` and `links` change their variables.
Modes: `modes` looks for them by `climbing` from `prior_points`, and `folding` joins them.
Speed: `jax_transforms` and `small_matrices` suit the density to a CPU.
"""
