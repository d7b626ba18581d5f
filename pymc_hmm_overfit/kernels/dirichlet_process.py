"""Truncated Dirichlet-process mixtures of normals: one for each state, or one that is shifted.

The rows of ``theta`` are the weights, the means and the standard deviations of the components,
then the concentration, then the state's shift.
"""

from typing import NamedTuple

import numpy as np

from pymc_hmm_overfit.arrays import Floats, Streams
from pymc_hmm_overfit.kernels import simd
from pymc_hmm_overfit.kernels.calls import as_tables, as_update
from pymc_hmm_overfit.kernels.conjugate import draw_mu, draw_sigma
from pymc_hmm_overfit.kernels.jit import inline, kernel, subroutine
from pymc_hmm_overfit.kernels.laws import LOG_ROOT_TWO_PI
from pymc_hmm_overfit.kernels.random import log_gamma_variate, pick, uniform
from pymc_hmm_overfit.kernels.simd import lanes_for, load, store

CONCENTRATION, SHIFT = -2, -1
COUNT, SUM, SQUARES, MU, SIGMA = range(5)
"""The rows of a tally of components. Sums and squares are of distances from ``MU``."""

_BLOCK = 8
_LANES = lanes_for(_BLOCK)
_SLICE_STEPS = 20
"""Each step about halves the distance from a far start, and costs next to nothing."""


class Prior(NamedTuple):
    """The base measure, the concentration's gamma prior, and the scale of gaps between shifts."""

    mu_mean: float
    mu_sd: float
    variance_shape: float
    variance_scale: float
    sigma_floor: float
    concentration_shape: float
    concentration_rate: float
    n_components: float
    gap_sd: float = 0.0


@subroutine
def _terms(theta: Floats) -> Floats:
    """Return the components' log peak, mean and rate as (state, block, 3, lane)."""
    size = len(theta) // 3
    terms = np.zeros((theta.shape[1], (size + _BLOCK - 1) // _BLOCK, 3, _BLOCK))
    for j in range(len(terms)):
        for m in range(terms.shape[1] * _BLOCK):
            block, lane = divmod(m, _BLOCK)
            terms[j, block, 0, lane] = -np.inf
            if m < size:
                sigma = theta[2 * size + m, j]
                terms[j, block, 0, lane] = np.log(theta[m, j] / sigma) - LOG_ROOT_TWO_PI
                terms[j, block, 1, lane] = theta[size + m, j]
                terms[j, block, 2, lane] = np.sqrt(0.5) / sigma
    return terms


@inline
def _log_term(terms: Floats, j: int, block: int, value: float) -> simd.Vector:
    zero = simd.full(_LANES, 0.0)
    distance = (value - load(terms, (j, block, 1), zero)) * load(terms, (j, block, 2), zero)
    return load(terms, (j, block, 0), zero) - distance * distance


@inline
def _largest_log_term(terms: Floats, j: int, value: float) -> float:
    best = simd.full(_LANES, -1e308)
    for block in range(terms.shape[1]):
        best = simd.maximum(_log_term(terms, j, block, value), best)
    return simd.largest(best)


@kernel
def _fill_tables(thetas: Floats, y: Floats, tables: Floats) -> None:
    for i in range(len(thetas)):
        terms, out = _terms(thetas[i]), tables[i]
        for t in range(len(y)):
            for j in range(len(terms)):
                best, mass = _largest_log_term(terms, j, y[t, 0]), simd.full(_LANES, 0.0)
                for block in range(terms.shape[1]):
                    mass += simd.exp(_log_term(terms, j, block, y[t, 0]) - best)
                out[t, j] = 0.0 if np.isnan(y[t, 0]) else best + np.log(simd.total(mass))


@subroutine
def _allocate(rng: Streams, theta: Floats, y: Floats, weights: Floats) -> Floats:
    """Draw each observation's component, and return the tallies (state, 5, component)."""
    terms, size = _terms(theta), len(theta) // 3
    tallies = np.zeros((len(terms), 5, size))
    for j in range(len(terms)):
        for m in range(size):
            tallies[j, MU, m], tallies[j, SIGMA, m] = theta[size + m, j], theta[2 * size + m, j]
    blocks = np.empty((terms.shape[1], _BLOCK))
    chances = blocks.reshape(-1)
    for t in range(len(y)):
        if np.isnan(y[t, 0]):
            continue
        j = 0
        for state in range(len(terms)):
            j += state * (weights[t, state] > 0)
        best = _largest_log_term(terms, j, y[t, 0])
        for block in range(len(blocks)):
            store(blocks, block, simd.exp(_log_term(terms, j, block, y[t, 0]) - best))
        m = pick(chances, uniform(rng))
        distance = y[t, 0] - tallies[j, MU, m]
        tallies[j, COUNT, m] += 1
        tallies[j, SUM, m] += distance
        tallies[j, SQUARES, m] += distance**2
    return tallies


@subroutine
def _move_centre(tally: Floats, m: int, step: float) -> None:
    """Move the mean of one component, and with it the point that its sums refer to."""
    tally[SQUARES, m] += step * (tally[COUNT, m] * step - 2 * tally[SUM, m])
    tally[SUM, m] -= tally[COUNT, m] * step
    tally[MU, m] += step


@subroutine
def _reorder(rng: Streams, tally: Floats, concentration: float) -> None:
    """Swap neighbours with the sticks summed out, so that empty components drift to the end."""
    size = tally.shape[1]
    beyond = concentration + tally[COUNT, size - 1]
    for m in range(size - 3, -1, -1):
        if uniform(rng) * (beyond + tally[COUNT, m]) < beyond + tally[COUNT, m + 1]:
            for row in range(len(tally)):
                tally[row, m], tally[row, m + 1] = tally[row, m + 1], tally[row, m]
        beyond += tally[COUNT, m + 1]


@subroutine
def _draw_mixture(rng: Streams, prior: Prior, tally: Floats, theta: Floats, j: int) -> None:
    """Draw the mixture in column ``j`` of ``theta``, given its tally (5, component)."""
    size, concentration = tally.shape[1], theta[CONCENTRATION, j]
    _reorder(rng, tally, concentration)
    beyond, log_stick = 0.0, 0.0
    for m in range(size):
        beyond += tally[COUNT, m]
    for m in range(size):
        count = tally[COUNT, m]
        average = tally[MU, m] + tally[SUM, m] / max(count, 1.0)
        _move_centre(tally, m, draw_mu(rng, prior, count, average, tally[SIGMA, m]) - tally[MU, m])
        theta[size + m, j] = tally[MU, m]
        theta[2 * size + m, j] = draw_sigma(rng, prior, count, max(tally[SQUARES, m], 0.0))
        beyond -= count
        theta[m, j] = np.exp(log_stick)
        if m < size - 1:
            taken = log_gamma_variate(rng, 1 + count)
            left = log_gamma_variate(rng, concentration + beyond)
            theta[m, j] *= np.exp(taken - np.logaddexp(taken, left))
            log_stick += left - np.logaddexp(taken, left)
    variate = np.exp(log_gamma_variate(rng, prior.concentration_shape + size - 1))
    theta[CONCENTRATION, j] = variate / (prior.concentration_rate - log_stick)


@subroutine
def _draw_step(rng: Streams, prior: Prior, shift: Floats, j: int, tally: Floats) -> float:
    """Draw how far state ``j`` moves while the others stay: normal, cut off at its neighbours."""
    precision = pull = 0.0
    for m in range(tally.shape[1]):
        precision += tally[COUNT, m] / tally[SIGMA, m] ** 2
        pull += tally[SUM, m] / tally[SIGMA, m] ** 2
        if j == 0:  # the lowest state has no shift: it moves by taking the means along
            precision += 1 / prior.mu_sd**2
            pull += (prior.mu_mean - tally[MU, m]) / prior.mu_sd**2
    lower = shift[j - 1] - shift[j] if j > 0 else -np.inf
    upper = shift[j + 1] - shift[j] if j + 1 < len(shift) else np.inf
    for gap in (lower, upper):
        if np.isfinite(gap):
            precision += 1 / prior.gap_sd**2
            pull += gap / prior.gap_sd**2
    centre, step = pull / precision, 0.0
    for _ in range(_SLICE_STEPS):
        reach = np.sqrt((step - centre) ** 2 - 2 * np.log(1 - uniform(rng)) / precision)
        left, right = max(lower, centre - reach), min(upper, centre + reach)
        step = left + uniform(rng) * (right - left)
    return step


@kernel
def _update_separate(
    streams: Streams, prior: Prior, thetas: Floats, y: Floats, weights: Floats
) -> None:
    for i in range(len(thetas)):
        for j, tally in enumerate(_allocate(streams[i], thetas[i], y, weights[i])):
            _draw_mixture(streams[i], prior, tally, thetas[i], j)


@kernel
def _update_shifted(
    streams: Streams, prior: Prior, thetas: Floats, y: Floats, weights: Floats
) -> None:
    for i in range(len(thetas)):
        rng, theta = streams[i], thetas[i]
        tallies = _allocate(rng, theta, y, weights[i])
        n_states, size = len(tallies), tallies.shape[2]
        for j in range(n_states - 1, -1, -1):
            step = _draw_step(rng, prior, theta[SHIFT], j, tallies[j])
            theta[SHIFT, j] += step
            for m in range(size):
                _move_centre(tallies[j], m, step)
        for j in range(n_states - 1, -1, -1):
            theta[SHIFT, j] -= theta[SHIFT, 0]
            for row in range(MU if j else 0):
                for m in range(size):
                    tallies[0, row, m] += tallies[j, row, m]
        _draw_mixture(rng, prior, tallies[0], theta, 0)
        for j in range(1, n_states):
            for row in range(len(theta) - 1):
                theta[row, j] = theta[row, 0] + theta[SHIFT, j] * (size <= row < 2 * size)


tables = as_tables(_fill_tables, by_lanes=False)
update_separate = as_update(_update_separate, by_lanes=False)
update_shifted = as_update(_update_shifted, by_lanes=False)
