"""The fast form of the recursions: plain probabilities, rescaled when they grow small.

An emission below 1e-170 of its step's best counts as zero. That is exact to rounding as long as
every state stays reachable with weight above ``SMALLEST_WEIGHT``, for the paths that were dropped
are then outweighed by at least 1e30. ``forward`` checks this, and gives up where it fails.
"""

import numpy as np

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.kernels import simd
from pymc_hmm_overfit.kernels.jit import inline, subroutine
from pymc_hmm_overfit.kernels.simd import Lanes, load, store

_RESCALE_BELOW = 1e-20
SMALLEST_WEIGHT = 1e-70
_BLOCK = 64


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
def forward(
    log_emission: Floats,
    transition: Floats,
    initial: Floats,
    bounds: Ints,
    work: Floats,
    lanes: Lanes,
) -> float:
    """Filter the sequences and return their log-likelihood, or NaN if scaling would lose paths.

    ``work`` (2, time, state) receives weights in proportion to P(state t | earlier data), and the
    emissions, scaled so that the product of the two carries the recursion's running weight.
    """
    zero, nowhere = simd.full(lanes, 0.0), simd.full(lanes, -np.inf)
    spare_lanes = 1.0 - simd.is_at_most(0.0, load(initial, (), nowhere))
    varying = len(transition) > 1
    log_scale = 0.0
    for s in range(len(bounds) - 1):
        start, stop = bounds[s], bounds[s + 1]
        weight = ahead = load(initial, (), zero)
        for t in range(start, stop):
            if t > start:
                ahead = simd.vecmat(weight, transition, t * varying)
                if simd.any_above(SMALLEST_WEIGHT - (ahead + spare_lanes), 0.0):
                    return np.nan
            log_density = load(log_emission, t, nowhere)
            best = simd.largest(log_density)
            log_scale += best
            density = simd.exp(log_density - best)
            weight = ahead * density
            if not simd.any_above(weight, _RESCALE_BELOW):
                mass = simd.total(weight)
                if not mass > SMALLEST_WEIGHT:
                    return np.nan
                log_scale += np.log(mass)
                density *= 1 / mass
                weight = ahead * density
            store(work, (0, t), ahead)
            store(work, (1, t), density)
        log_scale += np.log(simd.total(weight))
    return log_scale


@subroutine
def backward(
    transition: Floats,
    bounds: Ints,
    work: Floats,
    smoothed: Floats,
    d_transition: Floats,
    d_initial: Floats,
    lanes: Lanes,
) -> None:
    """Follow ``forward``: fill ``smoothed``, and add the derivatives to the ``d_`` arrays.

    ``smoothed`` (time, state) may be ``work[0]``.
    """
    zero, reverse = simd.full(lanes, 0.0), swap_last_axes(transition)
    varying = len(reverse) > 1
    before, after = np.empty((_BLOCK, len(lanes))), np.empty((_BLOCK, len(lanes)))
    pending = np.int64(0)
    for s in range(len(bounds) - 1):
        start, stop = bounds[s], bounds[s + 1]
        ahead, density = load(work, (0, stop - 1), zero), load(work, (1, stop - 1), zero)
        onward = density * (1 / simd.total(ahead * density))
        for t in range(stop - 1, start, -1):
            probability = ahead * onward
            ahead, density = load(work, (0, t - 1), zero), load(work, (1, t - 1), zero)
            store(smoothed, t, probability)
            store(before, pending, ahead * density)
            store(after, pending, onward)
            onward = density * simd.vecmat(onward, reverse, t * varying)
            pending += 1
            if varying or pending == _BLOCK:
                _add_outer_products(d_transition, t * varying, before, after, pending, lanes)
                pending = np.int64(0)
        store(smoothed, start, ahead * onward)
        store(d_initial, (), load(d_initial, (), zero) + onward)
    _add_outer_products(d_transition, np.int64(0), before, after, pending, lanes)


@inline
def _add_outer_products(
    matrices: Floats, which: int, left: Floats, right: Floats, n_rows: int, lanes: Lanes
) -> None:
    """Add ``left[:n_rows].T @ right[:n_rows]`` to a matrix, four rows at a time in registers."""
    zero = simd.full(lanes, 0.0)
    n_states = matrices.shape[1]
    for i in range(0, n_states, 4):
        a = b = c = d = zero
        for t in range(n_rows):
            row = load(right, t, zero)
            a += left[t, i] * row
            b += left[t, i + 1] * row
            c += left[t, i + 2] * row
            d += left[t, i + 3] * row
        sums = (a, b, c, d)
        for j in range(i, min(i + 4, n_states)):
            store(matrices, (which, j), load(matrices, (which, j), zero) + sums[j - i])
