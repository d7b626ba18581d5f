"""The fast form of the recursions: plain probabilities, rescaled when they grow small.

An emission below 1e-170 of its step's best counts as zero. That is exact to rounding as long as
every state stays reachable with weight above ``SMALLEST_WEIGHT``, for the paths that were dropped
are then outweighed by at least 1e30. ``forward`` checks this, and gives up where it fails.
"""

import numpy as np

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.kernels import simd
from pymc_hmm_overfit.kernels.jit import inline, subroutine
from pymc_hmm_overfit.kernels.simd import Lanes, load, store

_RESCALE_BELOW = 1e-20
SMALLEST_WEIGHT = 1e-70
_BLOCK = 64


@subroutine
def forward(
    log_emission: Floats,
    transition: Floats,
    initial: Floats,
    start: int,
    stop: int,
    predicted: Floats,
    emission: Floats,
    lanes: Lanes,
) -> float:
    """Filter one sequence and return its log-likelihood, or NaN if scaling would lose paths.

    Fills ``predicted`` (time, state), proportional to P(state t | earlier data), and ``emission``
    (time, state), scaled so that their product carries the recursion's running weight.
    """
    zero, nowhere = simd.full(lanes, 0.0), simd.full(lanes, -np.inf)
    spare_lanes = 1.0 - simd.is_at_most(0.0, load(initial, (), nowhere))
    varying = len(transition) > 1
    log_scale = 0.0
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
        store(predicted, t, ahead)
        store(emission, t, density)
    return log_scale + np.log(simd.total(weight))


@subroutine
def backward(
    reverse: Floats,
    start: int,
    stop: int,
    predicted: Floats,
    emission: Floats,
    d_transition: Floats,
    d_initial: Floats,
    lanes: Lanes,
) -> None:
    """Smooth one filtered sequence, and add its log-likelihood's derivatives to the ``d_`` arrays.

    ``reverse`` is ``transition`` with its last two axes swapped. The smoothed probabilities take
    the place of ``predicted``.
    """
    zero = simd.full(lanes, 0.0)
    varying = len(reverse) > 1
    block = 1 if varying else min(_BLOCK, stop - start)
    before, after = np.empty((block, len(lanes))), np.empty((block, len(lanes)))
    pending = 0
    ahead, density = load(predicted, stop - 1, zero), load(emission, stop - 1, zero)
    onward = density * (1 / simd.total(ahead * density))
    for t in range(stop - 1, start, -1):
        probability = ahead * onward
        ahead, density = load(predicted, t - 1, zero), load(emission, t - 1, zero)
        store(predicted, t, probability)
        store(before, pending, ahead * density)
        store(after, pending, onward)
        onward = density * simd.vecmat(onward, reverse, t * varying)
        pending += 1
        if pending == block or t == start + 1:
            _add_outer_products(d_transition, t * varying, before, after, pending, lanes)
            pending = 0
    store(predicted, start, ahead * onward)
    store(d_initial, (), load(d_initial, (), zero) + onward)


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
