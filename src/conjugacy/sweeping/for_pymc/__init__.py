"""Sweeps of a user's own PyMC model.

`grid.py` makes the plan, `adapter.py` has the parts of its cells, and `result.py` adds to the
result what only such a sweep has.
"""
