"""Posterior draws in one form, whether they come from ``fit`` or from a PyMC model."""
