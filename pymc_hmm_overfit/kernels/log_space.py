"""The safe form of the recursions: those of ``scaled``, with every array holding logarithms."""

import numpy as np

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.kernels import simd
from pymc_hmm_overfit.kernels.jit import inline, subroutine
from pymc_hmm_overfit.kernels.simd import Lanes, Vector, load, store

# The derivative at a forbidden transition can exceed any double. Capped, it still multiplies to
# zero in the chain rule, where infinity would give NaN.
LARGEST_LOG_DERIVATIVE = 690.0


@inline
def _log_vecmat(weight: Floats, matrices: Floats, which: int, lanes: Lanes) -> Vector:
    """Return ``log(exp(weight) @ exp(matrices[which]))``."""
    nowhere = simd.full(lanes, -np.inf)
    best = simd.full(lanes, -1e308)
    for i in range(len(weight)):
        best = simd.maximum(weight[i] + load(matrices, (which, i), nowhere), best)
    mass = simd.full(lanes, 0.0)
    for i in range(len(weight)):
        mass += simd.exp(weight[i] + load(matrices, (which, i), nowhere) - best)
    return best + simd.log(mass)


@subroutine
def forward(
    log_emission: Floats,
    log_transition: Floats,
    initial: Floats,
    start: int,
    stop: int,
    predicted: Floats,
    emission: Floats,
    lanes: Lanes,
) -> float:
    """Filter one sequence and return its log-likelihood, stopping early if that is not finite."""
    nowhere = simd.full(lanes, -np.inf)
    varying = len(log_transition) > 1
    previous = np.empty(len(initial))
    log_scale = 0.0
    weight = ahead = simd.log(load(initial, (), simd.full(lanes, 0.0)))
    for t in range(start, stop):
        if t > start:
            ahead = _log_vecmat(previous, log_transition, t * varying, lanes)
        log_density = load(log_emission, t, nowhere)
        best = simd.largest(ahead + log_density)
        if not np.isfinite(best):
            return best
        log_scale += best
        weight = ahead + (log_density - best)
        store(predicted, t, ahead)
        store(emission, t, log_density - best)
        store(previous, (), weight)
    return log_scale + np.log(simd.total(simd.exp(weight)))


@subroutine
def backward(
    log_reverse: Floats,
    start: int,
    stop: int,
    predicted: Floats,
    emission: Floats,
    d_transition: Floats,
    d_initial: Floats,
    lanes: Lanes,
) -> None:
    """Smooth one filtered sequence, and add its log-likelihood's derivatives to the ``d_`` arrays.

    The smoothed probabilities take the place of ``predicted``.
    """
    zero, nowhere = simd.full(lanes, 0.0), simd.full(lanes, -np.inf)
    varying = len(log_reverse) > 1
    following = np.empty(len(d_initial))
    last = load(predicted, stop - 1, nowhere) + load(emission, stop - 1, nowhere)
    future = simd.full(lanes, -np.log(simd.total(simd.exp(last))))
    for t in range(stop - 1, start - 1, -1):
        onward = load(emission, t, nowhere) + future
        ahead = load(predicted, t, nowhere)
        store(predicted, t, simd.exp(ahead + onward))
        if t == start:
            store(d_initial, (), load(d_initial, (), zero) + _derivative(onward))
            return
        step = t * varying
        for i in range(len(d_initial)):
            change = _derivative(predicted[t - 1, i] + emission[t - 1, i] + onward)
            store(d_transition, (step, i), load(d_transition, (step, i), zero) + change)
        store(following, (), onward)
        future = _log_vecmat(following, log_reverse, step, lanes)


@inline
def _derivative(logarithm: Vector) -> Vector:
    return simd.exp(simd.minimum(LARGEST_LOG_DERIVATIVE, logarithm))
