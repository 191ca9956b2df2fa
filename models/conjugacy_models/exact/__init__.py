"""Exact risk, coverage, power and comparisons, for any prior and likelihood."""
