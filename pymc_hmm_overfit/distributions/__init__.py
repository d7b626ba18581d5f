"""The PyMC distributions: a hidden Markov model, and an emission made of several channels."""
