"""Draws in, labelled data out: states, forecasts, scores, checks and effects."""
