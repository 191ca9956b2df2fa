"""MCMC for many fits of one PyMC model, and the verdict on each.

A `problem` holds the model, each fit's data, and one of the `policies`. `fits.fit_all` hands it to
one of the `samplers`, ours in `hmc` or another library's in `backends`, and runs again what
`diagnostics` finds unconverged. `agreement` compares the result with an exact posterior.

Samplers in JAX get the model from `jax_density`, after its `rewrites`.
"""
