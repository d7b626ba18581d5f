"""Filtering and smoothing of whole data sets, by the scaled form wherever it is exact."""

import numpy as np

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.kernels import log_space, scaled
from pymc_hmm_overfit.kernels.jit import kernel, subroutine
from pymc_hmm_overfit.kernels.simd import Lanes


@subroutine
def swap_last_axes(matrices: Floats) -> Floats:
    """Return a contiguous copy of (time, state, next_state) with each matrix transposed."""
    swapped = np.empty(matrices.shape)
    for t in range(len(matrices)):
        for i in range(matrices.shape[1]):
            for j in range(matrices.shape[1]):
                swapped[t, j, i] = matrices[t, i, j]
    return swapped


@subroutine
def logarithm(matrices: Floats) -> Floats:
    """Return ``np.log(matrices)``, at a small part of its compile time."""
    result = np.empty(matrices.shape)
    for i in range(matrices.size):
        result.flat[i] = np.log(matrices.flat[i])
    return result


@subroutine
def _filter_in_logs(
    log_emission: Floats,
    transition: Floats,
    initial: Floats,
    bounds: Ints,
    work: Floats,
    lanes: Lanes,
) -> float:
    log_transition = logarithm(transition)
    total = 0.0
    for s in range(len(bounds) - 1):
        start, stop = bounds[s], bounds[s + 1]
        total += log_space.forward(
            log_emission, log_transition, initial, start, stop, work[0], work[1], lanes
        )
    return total


@kernel
def run_filter(
    log_emission: Floats,
    transition: Floats,
    initial: Floats,
    bounds: Ints,
    work: Floats,
    lanes: Lanes,
) -> tuple[float, bool]:
    """Return the log-likelihood, and whether ``work`` now holds logarithms.

    ``work`` (2, time, state) receives the predicted weights and the rescaled emissions. Their
    product is proportional to the filtered probabilities.
    """
    total = 0.0
    for s in range(len(bounds) - 1):
        start, stop = bounds[s], bounds[s + 1]
        total += scaled.forward(
            log_emission, transition, initial, start, stop, work[0], work[1], lanes
        )
        if np.isnan(total):
            return _filter_in_logs(log_emission, transition, initial, bounds, work, lanes), True
    return total, False


@subroutine
def smooth(
    transition: Floats, bounds: Ints, work: Floats, in_logs: bool, lanes: Lanes
) -> tuple[Floats, Floats]:
    """Follow ``run_filter``: leave the smoothed probabilities in ``work[0]``.

    Returns the log-likelihood's derivatives in the transitions and in the initial law.
    """
    d_transition, d_initial = np.zeros(transition.shape), np.zeros(transition.shape[1])
    reverse = swap_last_axes(logarithm(transition) if in_logs else transition)
    arrays = (work[0], work[1], d_transition, d_initial, lanes)
    for s in range(len(bounds) - 1):
        if in_logs:
            log_space.backward(reverse, bounds[s], bounds[s + 1], *arrays)
        else:
            scaled.backward(reverse, bounds[s], bounds[s + 1], *arrays)
    return d_transition, d_initial


@kernel
def forward_backward(
    log_emission: Floats,
    transition: Floats,
    initial: Floats,
    bounds: Ints,
    work: Floats,
    lanes: Lanes,
) -> tuple[float, Floats, Floats, Floats]:
    """Return the log-likelihood and its derivatives in the first three arguments.

    The derivative in ``log_emission`` is the smoothed state probabilities, and that in
    ``transition``, times ``transition``, is the expected number of each move. All derivatives are
    zero where the log-likelihood is not finite.
    """
    total, in_logs = run_filter(log_emission, transition, initial, bounds, work, lanes)
    if not np.isfinite(total):
        return (
            total,
            np.zeros(log_emission.shape),
            np.zeros(transition.shape),
            np.zeros(len(initial)),
        )
    d_transition, d_initial = smooth(transition, bounds, work, in_logs, lanes)
    return total, work[0], d_transition, d_initial
