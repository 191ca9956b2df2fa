"""Sweeps of a `Model`, whose one unknown is θ."""
