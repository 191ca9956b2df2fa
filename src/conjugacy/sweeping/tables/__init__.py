"""The public tables of a sweep, beyond its summary: a file for each."""
