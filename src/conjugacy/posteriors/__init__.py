"""`sample_posterior`: MCMC for data that a user has in hand."""
