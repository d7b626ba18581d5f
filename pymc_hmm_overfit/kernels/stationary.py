"""The stationary law of a Markov chain, accurate however rarely the chain moves."""

import numpy as np

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.kernels.jit import kernel, overwrite


@kernel
def stationary_law(transition: Floats) -> Floats:
    """Return the stationary law (state,) of ``transition`` (state, next_state).

    States are censored one by one (Grassmann, Taksar and Heyman's algorithm). Nothing is
    subtracted, so tiny entries keep their precision, and taking the most mobile state first keeps
    every ratio below one. If there are several laws, one of them is returned.
    """
    n_states = len(transition)
    flow = transition.copy()
    removed_at = np.full(n_states, n_states)
    order = np.empty(n_states, np.int64)
    law = np.ones(n_states)
    n_removed = 0
    while n_removed < n_states:
        state, outflow = 0, 0.0
        for i in range(n_states):
            leaving = 0.0
            for j in range(n_states):
                if j != i and min(removed_at[i], removed_at[j]) == n_states:
                    leaving += flow[i, j]
            if leaving > outflow:
                state, outflow = i, leaving
        if outflow == 0:
            break
        removed_at[state], order[n_removed] = n_removed, state
        for i in range(n_states):
            if removed_at[i] == n_states:
                flow[i, state] /= outflow
                for j in range(n_states):
                    if removed_at[j] == n_states:
                        flow[i, j] += flow[i, state] * flow[state, j]
        n_removed += 1
    mass = float(n_states - n_removed)
    for position in range(n_removed - 1, -1, -1):
        state = order[position]
        law[state] = 0.0
        for i in range(n_states):
            if removed_at[i] > position:
                law[state] += law[i] * flow[i, state]
        mass += law[state]
    for i in range(n_states):
        law[i] /= mass
    return law


@kernel
def _stationary_laws(matrices: Floats) -> Floats:
    laws = np.empty(matrices.shape[:2])
    for i in range(len(laws)):
        overwrite(laws[i], stationary_law(matrices[i]))
    return laws


def stationary_laws(transitions: Floats) -> Floats:
    """Return the stationary laws (..., state) of ``transitions`` (..., state, next_state)."""
    matrices = np.array(transitions, dtype=float, order="C").reshape(-1, *transitions.shape[-2:])
    return _stationary_laws(matrices).reshape(transitions.shape[:-1])
