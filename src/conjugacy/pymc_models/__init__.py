"""Any PyMC model, as its user wrote it: read it, simulate from it, and fit it to many data sets.

Reading: `model.py` makes a `UserModel`, from `copies.py`, `fingerprint.py` and `bambi_models.py`.
Checking: `refusals.py` and `support.py` rule out known kinds, and the three `*_check.py` files any.
Simulating: `simulation.py` draws from the model, with `ordering.py` and `gaps.py`, and `sources.py`
from anywhere.
Fitting: `fitting.py` poses the model as a `Problem`, and `sampler_choice.py` settles who solves it.
"""

import lazy_loader

# The stub beside this file lists the names. Each loads its module, and PyMC, on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
