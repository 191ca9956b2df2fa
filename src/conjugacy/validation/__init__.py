"""Testing samplers, and draws made elsewhere, against exact posteriors.

- The functions are `validate`, on the targets of `suites`, and `check_draws`, on `given_draws`.
- `run` draws from a sampler in rounds. A run's draws are searched for `defects`, and turned into
  `features`, of which a `measurement` is made. Those add up to `evidence`, which gives `verdicts`.
- `result` makes the tree, with its `findings` in words. `report` and `figures` present it.
- `migration` supplies what an older result lacks.
"""
