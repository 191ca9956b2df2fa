"""Analyse a user's own data."""
