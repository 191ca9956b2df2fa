"""The defaults of the public functions, which the command line's help quotes."""

from typing import Final

from conjugacy_models.distributions.base import DEFAULT_PROB

SEED: Final = 1
PROB: Final = DEFAULT_PROB

SAMPLER: Final = "batched"
CHAINS: Final = 4
TUNE: Final = 500
DRAWS: Final = 1000

SWEEP_SIZES: Final = (2, 5, 10, 20, 50, 200)
REPLICATIONS: Final = 500

FIRST_SIZE: Final = 20
SIZE_REPLICATIONS: Final = 1000

CALIBRATION_REPLICATIONS: Final = 1000

TARGETS: Final = "default"
VALIDATION_CHAINS: Final = 16
VALIDATION_DRAWS: Final = 2000
VALIDATION_TOLERANCE: Final = 0.1
VALIDATION_BUDGET: Final = 30_000_000

CHECK_VARIABLE: Final = "theta"
CHECK_TOLERANCE: Final = 0.15
