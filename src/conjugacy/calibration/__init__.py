"""Simulation-based calibration of a user's model and a sampler."""
