"""From fits of each order to probabilities of the orders. docs/order.md derives this."""

import numpy as np
from scipy.special import softmax

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.families.categorical import dirichlet_log_evidence

# The two constants that are calibrated and not derived, on benchmark seeds 0 to 399.
OCCAM_WEIGHT = 2 / 3
"""Occam factors are found as if the path were known, which overstates what a parameter costs."""
_TEMPERATURE = 1.75

_STICKINESS = np.array([0.0, 10.0, 50.0])
"""The reference prior on transitions is an even mixture of flat rows with these extra stays."""


def chain_log_occam(moves: Floats, firsts: Floats, transition: Floats, initial: Floats) -> float:
    """Return the log Occam factor of a fitted chain, from its expected moves and first states."""
    n_states = len(firsts)
    by_prior = dirichlet_log_evidence(moves, 1 + _STICKINESS[:, None, None] * np.eye(n_states))
    evidence = np.logaddexp.reduce(by_prior) - np.log(len(by_prior))
    evidence += dirichlet_log_evidence(firsts[None], np.ones(n_states))
    return evidence - (moves * np.log(transition)).sum() - firsts @ np.log(initial)


def generic_log_occam(counts: Floats, n_parameters: float) -> float:
    """Return the log Occam factor of emissions of any family, from each state's count.

    The data pin a parameter to one part in the root of the count, from a prior that is taken to be
    twice as wide as a single observation allows.
    """
    return -n_parameters / 2 * np.log1p(4 * counts).sum()


def order_probabilities(scores: Floats) -> Floats:
    """Turn scores (..., order) into probabilities, under a uniform prior on the order."""
    return softmax(scores / _TEMPERATURE, axis=-1)
