"""The estimator study over a grid of sample sizes, priors and θ."""
