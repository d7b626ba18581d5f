"""The commonest scalar laws: their tables of log densities, and the gradients of those tables.

``theta`` is (parameter, state) and ``y`` is (time, 1), NaN where missing. A ``_table`` function
fills ``out`` (time, state). A ``_gradient`` function returns the derivative in ``theta`` of
``(weights * table).sum()``.
"""

import math

import numpy as np
from scipy.special import gammaln

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.kernels import simd
from pymc_hmm_overfit.kernels.jit import inline, kernel, subroutine
from pymc_hmm_overfit.kernels.simd import Lanes, Vector, load, store

LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2
_LOG_FACTORIALS = gammaln(np.arange(1, 1025))


@inline
def _rows(n_states: int, vectors: tuple[Vector, ...]) -> Floats:
    rows = np.empty((len(vectors), n_states))
    for i in range(len(vectors)):
        store(rows, i, vectors[i])
    return rows


@kernel
def weighted_totals(y: Floats, weights: Floats, lanes: Lanes) -> Floats:
    """Return each state's weighted count and sum of the observed values, as (2, state)."""
    zero = count = total = simd.full(lanes, 0.0)
    for t in range(len(y)):
        if not np.isnan(y[t, 0]):
            weight = load(weights, t, zero)
            count += weight
            total += weight * y[t, 0]
    return _rows(weights.shape[1], (count, total))


@kernel
def weighted_moments(y: Floats, weights: Floats, lanes: Lanes) -> Floats:
    """Return each state's count, mean and sum of squares; a second pass avoids cancellation."""
    totals = weighted_totals(y, weights, lanes)
    zero = squares = simd.full(lanes, 0.0)
    count = load(totals, 0, zero)
    mean = load(totals, 1, zero) / simd.maximum(count, 1e-300)
    for t in range(len(y)):
        if not np.isnan(y[t, 0]):
            squares += load(weights, t, zero) * (y[t, 0] - mean) * (y[t, 0] - mean)
    return _rows(weights.shape[1], (count, mean, squares))


@subroutine
def normal_table(theta: Floats, y: Floats, out: Floats, lanes: Lanes) -> None:
    """Take the rows ``mu`` and ``sigma``."""
    zero, one = simd.full(lanes, 0.0), simd.full(lanes, 1.0)
    mu, sigma = load(theta, 0, zero), load(theta, 1, one)
    peak, rate = zero - LOG_ROOT_TWO_PI - simd.log(sigma), np.sqrt(0.5) / sigma
    for t in range(len(y)):
        distance = (y[t, 0] - mu) * rate
        store(out, t, zero if np.isnan(y[t, 0]) else peak - distance * distance)


@subroutine
def normal_gradient(theta: Floats, y: Floats, weights: Floats, _: Floats, lanes: Lanes) -> Floats:
    """Go with ``normal_table``."""
    zero = d_mu = d_sigma = simd.full(lanes, 0.0)
    mu, rate = load(theta, 0, zero), 1.0 / load(theta, 1, simd.full(lanes, 1.0))
    for t in range(len(y)):
        if not np.isnan(y[t, 0]):
            weight, distance = load(weights, t, zero), (y[t, 0] - mu) * rate
            d_mu += weight * distance
            d_sigma += weight * distance * distance - weight
    return _rows(theta.shape[1], (d_mu * rate, d_sigma * rate))


@subroutine
def poisson_table(theta: Floats, y: Floats, out: Floats, lanes: Lanes) -> None:
    """Take the row ``mu``."""
    zero, mu = simd.full(lanes, 0.0), load(theta, 0, simd.full(lanes, 1.0))
    log_mu = simd.log(mu)
    for t in range(len(y)):
        count = y[t, 0]
        if count > 0:
            small = count < len(_LOG_FACTORIALS)
            log_factorial = _LOG_FACTORIALS[int(count)] if small else math.lgamma(count + 1)
            store(out, t, count * log_mu - mu - log_factorial)
        else:
            store(out, t, zero - mu if count == 0 else zero - (np.inf if count < 0 else 0.0))


@subroutine
def poisson_gradient(theta: Floats, y: Floats, weights: Floats, _: Floats, lanes: Lanes) -> Floats:
    """Go with ``poisson_table``."""
    zero, totals = simd.full(lanes, 0.0), weighted_totals(y, weights, lanes)
    mu = simd.maximum(load(theta, 0, zero), 1e-300)  # a rate of zero has a total of zero
    return _rows(theta.shape[1], (load(totals, 1, zero) / mu - load(totals, 0, zero),))


@subroutine
def student_table(theta: Floats, y: Floats, out: Floats, lanes: Lanes) -> None:
    """Take the rows of ``peak - power * log1p((rate * (y - mu)) ** 2)``, in that order."""
    zero = simd.full(lanes, 0.0)
    peak, power = load(theta, 0, zero), load(theta, 1, zero)
    rate, mu = load(theta, 2, zero), load(theta, 3, zero)
    for t in range(len(y)):
        distance = (y[t, 0] - mu) * rate
        square = distance * distance
        rounded = 1.0 + square
        logarithm = simd.log(rounded) + (square - (rounded - 1.0)) / rounded
        store(out, t, zero if np.isnan(y[t, 0]) else peak - power * logarithm)


@subroutine
def student_gradient(
    theta: Floats, y: Floats, weights: Floats, table: Floats, lanes: Lanes
) -> Floats:
    """Go with ``student_table``, whose logarithms are read back from ``table``."""
    zero = count = shortfall = pull = spread = simd.full(lanes, 0.0)
    peak, power = load(theta, 0, zero), load(theta, 1, zero)
    rate, mu = load(theta, 2, zero), load(theta, 3, zero)
    for t in range(len(y)):
        if not np.isnan(y[t, 0]):
            weight, distance = load(weights, t, zero), (y[t, 0] - mu) * rate
            influence = weight * distance / (1.0 + distance * distance)
            count += weight
            shortfall += weight * (load(table, t, zero) - peak)
            pull += influence
            spread += influence * distance
    slopes = (count, shortfall / power, -2.0 * power * spread / rate, 2.0 * power * rate * pull)
    return _rows(theta.shape[1], slopes)
