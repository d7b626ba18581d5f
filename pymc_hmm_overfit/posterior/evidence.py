"""What the hidden chain's own parameters cost a model in marginal likelihood."""

import numpy as np

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.families.categorical import dirichlet_log_evidence


def chain_log_occam(moves: Floats, firsts: Floats, transition: Floats, initial: Floats) -> float:
    n_states = len(firsts)
    evidence = dirichlet_log_evidence(moves, 1.0 + 3 * np.eye(n_states))
    evidence += dirichlet_log_evidence(firsts[None], np.ones(n_states))
    return evidence - (moves * np.log(transition)).sum() - firsts @ np.log(initial)
