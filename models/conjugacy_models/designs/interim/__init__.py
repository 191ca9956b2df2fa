"""Experiments that are looked at before they end, and may then stop.

Start with `sequential.py`, which has the public class, and `rules.py`.

The statistic is sufficient, so the chance that a trial has not yet stopped, given its statistic at
a look, is the same at every θ. That chance is called `reach` here, and `carrying.py` takes it from
one look to the next. Any figure at the stop is then an ordinary sum over the statistic, weighted by
`reach`. `one_arm.py` and `two_arms.py` make those sums, over the stopping sets of `regions.py`.
"""
