"""Exact risk, coverage, power and comparisons, for any prior and likelihood.

Start with `truth.py`, through which a model reaches its measures. Where θ is the only unknown they
are in `risk.py`, `intervals.py` and `power.py`, and where the sd is unknown too in `unknown_sd.py`.
"""
