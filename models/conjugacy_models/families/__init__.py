"""The conjugate families. Each file opens with its PyMC model and its closed-form update."""
