"""`sample_posterior`: MCMC for data that a user has in hand.

`sample_posterior.py` has the function. It makes a `Case` of its arguments, from `families` or
`user_models`, and `tree` fits that and lays out the result for ArviZ.
"""
