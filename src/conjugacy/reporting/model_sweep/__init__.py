"""The findings, tables and page for a sweep of any PyMC model."""
