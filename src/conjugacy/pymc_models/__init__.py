"""Any PyMC model, as its user wrote it: read it, simulate from it, and fit it to many data sets."""

import lazy_loader

# The stub beside this file lists the names. Each loads its module, and PyMC, on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
