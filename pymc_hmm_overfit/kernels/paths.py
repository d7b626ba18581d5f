"""Whole state paths: drawn from their posterior, or the most probable one."""

import numpy as np

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.kernels import simd
from pymc_hmm_overfit.kernels.inference import logarithm, run_filter
from pymc_hmm_overfit.kernels.jit import inline, kernel, subroutine
from pymc_hmm_overfit.kernels.random import pick
from pymc_hmm_overfit.kernels.scaled import swap_last_axes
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
    if not in_logs:
        trace_back(transition, bounds, uniforms, work, states, lanes)
        return total
    weights = np.empty(len(initial))
    for s in range(len(bounds) - 1):
        for t in range(bounds[s + 1] - 1, bounds[s] - 1, -1):
            for i in range(len(weights)):
                weights[i] = work[0, t, i] + work[1, t, i]
                if t < bounds[s + 1] - 1:
                    weights[i] += np.log(transition[(t + 1) % len(transition), i, states[t + 1]])
            store(weights, (), relative(load(weights, (), simd.full(lanes, -np.inf))))
            states[t] = pick(weights, uniforms[t])
    return total


@subroutine
def trace_back(
    transition: Floats, bounds: Ints, uniforms: Floats, work: Floats, states: Ints, lanes: Lanes
) -> None:
    """Follow ``scaled.forward``: fill ``states`` with a random path."""
    zero, varying = simd.full(lanes, 0.0), len(transition) > 1
    weights, choices = np.empty(work.shape[2]), np.empty(len(lanes))
    for s in range(len(bounds) - 1):
        last = bounds[s + 1] - 1
        store(weights, (), load(work, (0, last), zero) * load(work, (1, last), zero))
        states[last] = state = pick(weights, uniforms[last])
        for t in range(last - 1, bounds[s] - 1, -1):
            step = (t + 1) * varying
            store(choices, (), _predecessors(work, t, transition, step, uniforms[t], lanes))
            states[t] = state = int(choices[np.uint64(state)])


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


@subroutine
def viterbi_path(
    scores: Floats, transition: Floats, initial: Floats, bounds: Ints, states: Ints, lanes: Lanes
) -> None:
    """Fill ``states`` (time,) with the most probable path. In a tie, the path keeps its state.

    ``scores`` (time, state) hold the log emissions, and are overwritten.
    """
    nowhere, varying = simd.full(lanes, -np.inf), len(transition) > 1
    log_transition = logarithm(transition)
    log_reverse = swap_last_axes(log_transition)
    for s in range(len(bounds) - 1):
        start, stop = bounds[s], bounds[s + 1]
        best = simd.log(load(initial, (), simd.full(lanes, 0.0)))
        for t in range(start, stop):
            if t > start:
                best = simd.max_plus(best, log_transition, t * varying)
            best += load(scores, t, nowhere)
            store(scores, t, best)
        state = np.argmax(scores[stop - 1])
        if not np.isfinite(scores[stop - 1, state]):
            raise ValueError("No state path is possible under these parameters.")
        for t in range(stop - 1, start, -1):
            states[t], step = state, t * varying
            arrivals = load(scores, t - 1, nowhere) + load(log_reverse, (step, state), nowhere)
            # Most steps stay, and a branch that says so lets the processor run ahead.
            if simd.any_above(arrivals, scores[t - 1, state] + log_reverse[step, state, state]):
                store(scores, t, arrivals)
                state = np.argmax(scores[t])
        states[start] = state
