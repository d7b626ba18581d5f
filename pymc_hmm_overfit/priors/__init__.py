"""Priors on transition matrices, and on emissions of unknown shape."""
