"""A user's own PyMC model, read as one more set of parts."""
