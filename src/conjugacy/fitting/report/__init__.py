"""A fit's report, which words and draws what the result holds and computes no posterior.

`page.py` lays it out, from the opening sentences of `findings.py` and from `figures.py`. All read
the result through `record.py`. Each other file words what its namesake in `fitting` found.
"""
