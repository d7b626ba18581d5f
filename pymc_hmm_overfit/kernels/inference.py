"""Filtering and smoothing for PyTensor's nodes, by the scaled form wherever it is exact."""

import numpy as np

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.kernels import log_space, scaled
from pymc_hmm_overfit.kernels.jit import kernel, subroutine
from pymc_hmm_overfit.kernels.simd import Lanes


@subroutine
def logarithm(matrices: Floats) -> Floats:
    """Return ``np.log(matrices)``, at a small part of its compile time."""
    result = np.empty(matrices.shape)
    for i in range(matrices.size):
        result.flat[i] = np.log(matrices.flat[i])
    return result


@subroutine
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
    total = scaled.forward(log_emission, transition, initial, bounds, work, lanes)
    if not np.isnan(total):
        return total, False
    total, log_transition = 0.0, logarithm(transition)
    for s in range(len(bounds) - 1):
        start, stop = bounds[s], bounds[s + 1]
        total += log_space.forward(
            log_emission, log_transition, initial, start, stop, work[0], work[1], lanes
        )
    return total, True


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
    smoothed, d_transition, d_initial = work[0], np.zeros(transition.shape), np.zeros(len(initial))
    if not np.isfinite(total):
        smoothed.fill(0.0)
    elif in_logs:
        reverse = scaled.swap_last_axes(logarithm(transition))
        for s in range(len(bounds) - 1):
            start, stop = bounds[s], bounds[s + 1]
            log_space.backward(
                reverse, start, stop, smoothed, work[1], d_transition, d_initial, lanes
            )
    else:
        scaled.backward(transition, bounds, work, smoothed, d_transition, d_initial, lanes)
    return total, smoothed, d_transition, d_initial
