"""Whole state paths: drawn from their posterior, or the most probable one."""

import numpy as np

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.kernels import simd
from pymc_hmm_overfit.kernels.inference import logarithm, run_filter
from pymc_hmm_overfit.kernels.jit import inline, kernel
from pymc_hmm_overfit.kernels.random import pick
from pymc_hmm_overfit.kernels.simd import Lanes, load, store


@kernel
def sample_path(
    log_emission: Floats,
    transition: Floats,
    initial: Floats,
    bounds: Ints,
    uniforms: Floats,
    work: Floats,
    states: Ints,
    lanes: Lanes,
) -> float:
    """Fill ``states`` (time,) by forward filtering and backward sampling.

    ``uniforms`` (time,) in [0, 1) are the randomness and ``work`` (2, time, state) is scratch.
    Returns the log-likelihood.
    """
    total, in_logs = run_filter(log_emission, transition, initial, bounds, work, lanes)
    if not np.isfinite(total):
        raise ValueError("No state path is possible under these parameters.")
    varying = len(transition) > 1
    weights = np.empty(len(initial))
    choices = np.empty((len(lanes),))
    for s in range(len(bounds) - 1):
        last = bounds[s + 1] - 1
        state = 0
        for t in range(last, bounds[s] - 1, -1):
            step = (t + 1) * varying
            if t < last and not in_logs:
                store(choices, (), _predecessors(work, t, transition, step, uniforms[t], lanes))
                state = int(choices[state])
            else:
                for i in range(len(weights)):
                    a, b = work[0, t, i], work[1, t, i]
                    weights[i] = a + b if in_logs else np.log(a * b)
                    if t < last:
                        weights[i] += np.log(transition[step, i, state])
                store(weights, (), relative(load(weights, (), simd.full(lanes, -np.inf))))
                state = pick(weights, uniforms[t])
            states[t] = state
    return total


@inline
def relative(log_weights: simd.Vector) -> simd.Vector:
    """Return the weights over the largest of them."""
    return simd.exp(log_weights - simd.largest(log_weights))


@inline
def _predecessors(
    work: Floats, t: int, transition: Floats, step: int, uniform: float, lanes: Lanes
) -> simd.Vector:
    """Draw state ``t`` for every possible next state at once, so that steps need not wait."""
    zero = simd.full(lanes, 0.0)
    # Rounding must not carry the target past the last state of positive weight.
    target = load(work, (0, t + 1), zero) * (uniform * (1 - 1e-13))
    cumulative = choice = zero
    for i in range(transition.shape[1] - 1):
        cumulative += work[0, t, i] * work[1, t, i] * load(transition, (step, i), zero)
        choice += simd.is_at_most(cumulative, target)
    return choice


@kernel
def viterbi_path(
    log_emission: Floats, transition: Floats, initial: Floats, bounds: Ints, lanes: Lanes
) -> Ints:
    """Return the most probable path, (time,). Ties go to the lower state."""
    n_steps, n_states = log_emission.shape
    zero, nowhere = simd.full(lanes, 0.0), simd.full(lanes, -np.inf)
    varying = len(transition) > 1
    log_transition = logarithm(transition)
    sources = np.empty((n_steps, n_states))
    scores = np.empty(len(lanes))
    states = np.empty(n_steps, np.int64)
    for s in range(len(bounds) - 1):
        start, stop = bounds[s], bounds[s + 1]
        store(scores, (), simd.log(load(initial, (), zero)) + load(log_emission, start, nowhere))
        for t in range(start + 1, stop):
            best, source = nowhere, zero
            for i in range(n_states):
                score = scores[i] + load(log_transition, (t * varying, i), nowhere)
                source = simd.maximum(source, i * (1.0 - simd.is_at_most(score, best)))
                best = simd.maximum(score, best)
            store(scores, (), best + load(log_emission, t, nowhere))
            store(sources, t, source)
        state = np.argmax(scores)
        if not np.isfinite(scores[state]):
            raise ValueError("No state path is possible under these parameters.")
        states[stop - 1] = state
        for t in range(stop - 1, start, -1):
            states[t - 1] = int(sources[t, states[t]])
    return states
