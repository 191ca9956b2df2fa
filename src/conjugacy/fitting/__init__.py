"""`fit`: the analysis of a user's own data.

`fit.py` has the public function. `request.py` checks its arguments and `groups.py` reads the data.
`run.py` computes and saves all that a report states, and `report/` only words and draws it.

The run takes the posteriors from `analysis.py`, and the rest from one file for each question:
`comparisons`, `conflict`, `influence`, `sensitivity`, `scatter`, `normality` and `mcmc`.
`notes.py` declares what they save, and `migration.py` supplies what an older result lacks.
"""
