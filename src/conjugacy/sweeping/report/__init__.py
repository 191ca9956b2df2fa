"""A sweep's page, findings and plots.

Every file reads the result through `reader.py`, takes its tests from `rules.py`, and draws through
`plotting.py` and `pages`. The findings differ, since a family has exact values to check and a PyMC
model has only simulated ones: start at `family_page.py` or at `model_page.py`. The
latter compares the methods of `methods.py` in `contests.py`, by the differences of `paired.py`.
"""
