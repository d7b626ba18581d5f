"""From fits to scores, and from scores to probabilities. docs/order.md derives this."""

import numpy as np
from scipy.special import softmax

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.parts.emission import Refit

# The constants that are calibrated and not derived, on benchmark seeds below 1,000.
OCCAM_WEIGHT = 2 / 3
"""Occam factors are found as if the path were known, which overstates what a parameter costs."""
TEMPERATURE = 1.75
_DISCOUNTED_PARAMETERS = 9
"""A state gets that discount on this many parameters at most. With more, the path overfits."""
MORE_THAN_ONE = 1.0
"""What any second state must gain, so that a short run of luck does not make one."""
_LONG_SERIES, _COST_OF_LENGTH = 500, 2.0
"""In a longer series ever smaller flaws would buy a state, so each pays by the log of the ratio."""


def log_occam(emission: Refit, n_parameters: float, n_steps: int, *chain: Refit) -> Floats:
    """Return what a fit's score lacks of its log-likelihood."""
    weight = 1 - (1 - OCCAM_WEIGHT) * min(1.0, _DISCOUNTED_PARAMETERS / max(n_parameters, 1))
    further = emission.theta.shape[2] - 1
    log_prior = -MORE_THAN_ONE * (further > 0)
    log_prior -= further * _COST_OF_LENGTH * np.log(max(1, n_steps / _LONG_SERIES))
    total = weight * emission.by_state + emission.common + log_prior
    return total + sum(OCCAM_WEIGHT * part.by_state + part.common for part in chain)


def probabilities(scores: Floats, axis: int | None = -1) -> Floats:
    """Turn scores into probabilities, in which the prior is already counted."""
    return softmax(scores / TEMPERATURE, axis=axis)
