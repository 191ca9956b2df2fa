"""Posteriors that are known exactly, on which samplers are validated.

`base` has `Target`, and the target that one of our models makes with its data. `margins` has the
exact distribution of one coordinate. Each other file holds targets with several unknowns.
"""
