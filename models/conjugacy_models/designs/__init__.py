"""Experiments that compare a treatment with a control or stop early, and their sample sizes."""
