"""Simulation-based calibration of a user's model.

- The function is `calibrate`, whose arguments are checked into a `plan`.
- `run` simulates and fits, and keeps only the true values' `ranks`. Tests of their `uniformity`
  give the `verdict` and its message.
- `report` and `figures` present the result.
"""
