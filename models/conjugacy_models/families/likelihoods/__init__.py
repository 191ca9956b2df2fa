"""Each family's likelihood in NumPy, for exact sums and for simulation."""
