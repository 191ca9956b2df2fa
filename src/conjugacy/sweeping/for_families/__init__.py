"""Sweeps of a `Model`, whose quantity is θ.

`grid.py` makes the plan, `adapter.py` gives each cell its three parts, and `own_rules.py` adds the
user's estimators and intervals.
"""
