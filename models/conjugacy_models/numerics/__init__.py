"""Arithmetic, root finding and quadrature that keep their digits."""
