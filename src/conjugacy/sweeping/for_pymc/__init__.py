"""Sweeps of a user's own PyMC model.

`grid.py` makes the plan, with `lineup.py` for the models that are fitted at one point of the grid.
`adapter.py` and `rivals.py` have the parts of its cells. `result.py` and `replications.py` add to
the result what only such a sweep has.
"""
