"""Priors on transition matrices."""
