"""`sweep`: estimators compared over a grid of cells.

Start at `sweep.py`, the public function. `for_families/` or `for_pymc/` turns its arguments into a
`Plan` (`plan.py`) of cells, whose parts follow `protocols.py`. `run.py` carries the plan out, each
task leaves a `Tally` (`tally.py`), `result.py` lays the figures out, and `report/` makes the page.
`tables/` has the other tables of a result, and `sample_size.py` sweeps n until it has enough power.
"""
