"""Arithmetic, root finding and quadrature that keep their digits.

`quadrature` has the one rule, its driver, and the integrals and sums. `resolving` uses it on log
densities. `roots`, `arithmetic` and `arrays` stand alone.
"""
