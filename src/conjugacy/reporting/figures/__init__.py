"""Matplotlib figures. `conjugacy.plots` is their public face."""
