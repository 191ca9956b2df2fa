"""Experiments that compare a treatment with a control, and their sample sizes."""
