"""The scaffolding of a study script."""
