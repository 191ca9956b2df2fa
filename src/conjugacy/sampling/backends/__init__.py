"""The samplers of other libraries, each behind the same call as our own.

There is a file for each library, except that BlackJAX and NumPyro share `jax_nuts`.
"""
