"""Posteriors that are known exactly, for testing samplers."""
