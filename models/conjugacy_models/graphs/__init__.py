"""PyTensor graphs, evaluated in NumPy for priors and for users' models.

`interpreter.py` walks a graph, `array_ops.py` has the rules for single operations, and
`internals.py` has every private name of PyMC, PyTensor and Bambi that the project uses.
"""
