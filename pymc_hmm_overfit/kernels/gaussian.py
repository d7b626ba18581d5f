"""The compiled linear algebra of multivariate normal emissions, with channels missing at will.

The rows of ``theta`` are the mean, then the covariance flattened.
"""

from typing import NamedTuple

import numpy as np

from pymc_hmm_overfit.arrays import Bools, Floats, Streams
from pymc_hmm_overfit.kernels import simd
from pymc_hmm_overfit.kernels.calls import as_tables, as_update
from pymc_hmm_overfit.kernels.jit import inline, kernel, subroutine
from pymc_hmm_overfit.kernels.laws import LOG_ROOT_TWO_PI
from pymc_hmm_overfit.kernels.random import normal, truncated_gamma
from pymc_hmm_overfit.kernels.simd import Lanes, lanes_for, load, store

type Moments = tuple[Floats, Floats, Floats]

_JITTER = 1e-10
"""Of each variance, added so that one wild row leaves a covariance that can be factored."""


class Prior(NamedTuple):
    """``mu ~ Normal(mu_mean, mu_sd)`` and ``cov ~ InverseWishart(cov_df, diag(cov_scale))``.

    The standard deviation of each channel given the earlier ones is kept above ``sigma_floor``.
    """

    mu_mean: Floats
    mu_sd: Floats
    cov_df: float
    cov_scale: Floats
    sigma_floor: Floats


def steadied(matrices: Floats) -> Floats:
    """Return covariance matrices with their jitter added."""
    return matrices * (1 + _JITTER * np.eye(matrices.shape[-1]))


@subroutine
def _whitener(cov: Floats, seen: Bools) -> Floats:
    """Return the inverse Cholesky factor of the seen channels' block, and zeros elsewhere."""
    size = len(cov)
    result, row = np.zeros((size, size)), np.zeros(size)
    for a in range(size):
        if seen[a]:
            variance = cov[a, a]
            for b in range(a):
                row[b] = 0.0
                for c in range(b + 1):
                    row[b] += result[b, c] * cov[a, c]
                variance -= row[b] ** 2
            result[a, a] = 1 / np.sqrt(max(variance, 1e-15 * cov[a, a]))
            for b in range(a):
                for c in range(b + 1):
                    result[a, c] -= result[a, a] * row[b] * result[b, c]
    return result


@subroutine
def _product(left: Floats, right: Floats, transpose_left: bool) -> Floats:
    """Return ``left @ right`` or ``left.T @ right`` for a square ``left``; BLAS would cost more."""
    result = np.zeros(right.shape)
    for a in range(len(right)):
        for b in range(len(right)):
            for c in range(right.shape[1]):
                result[a, c] += (left[b, a] if transpose_left else left[a, b]) * right[b, c]
    return result


@subroutine
def _inverse(matrix: Floats, seen: Bools) -> Floats:
    whitener = _whitener(matrix, seen)
    return _product(whitener, whitener, True)


@subroutine
def _cov_of(theta: Floats, state: int, size: int) -> Floats:
    cov = np.empty((size, size))
    for i in range(size * size):
        cov.flat[i] = theta[size + i, state]
    return cov


@inline
def _count_seen(y: Floats, t: int) -> int:
    count = 0
    for a in range(y.shape[1]):
        count += not np.isnan(y[t, a])
    return count


@subroutine
def _whiteners(theta: Floats, seen: Bools) -> tuple[Floats, Floats]:
    """Return the whiteners (channel, channel, state), and the log densities at the mean."""
    size, n_states = len(seen), theta.shape[1]
    whiteners, peaks = np.empty((size, size, n_states)), np.zeros(n_states)
    for j in range(n_states):
        whitener = _whitener(_cov_of(theta, j, size), seen)
        for a in range(size):
            peaks[j] += np.log(whitener[a, a]) - LOG_ROOT_TWO_PI if seen[a] else 0.0
            for b in range(size):
                whiteners[a, b, j] = whitener[a, b]
    return whiteners, peaks


@inline
def _log_density(
    theta: Floats, y: Floats, t: int, whiteners: Floats, peaks: Floats, lanes: Lanes
) -> simd.Vector:
    zero = simd.full(lanes, 0.0)
    result = load(peaks, (), zero)
    for a in range(y.shape[1]):
        score = zero
        for b in range(a + 1):
            if not np.isnan(y[t, b]):
                score += load(whiteners, (a, b), zero) * (y[t, b] - load(theta, b, zero))
        result -= 0.5 * score * score
    return result


@subroutine
def _seen_at(y: Floats, t: int) -> Bools:
    seen = np.empty(y.shape[1], np.bool_)
    for a in range(len(seen)):
        seen[a] = not np.isnan(y[t, a])
    return seen


@kernel
def _fill_tables(thetas: Floats, y: Floats, tables: Floats, lanes: Lanes) -> None:
    for i in range(len(thetas)):
        theta, out = thetas[i], tables[i]
        whiteners, peaks = _whiteners(theta, np.ones(y.shape[1], np.bool_))
        for t in range(len(y)):
            n_seen = _count_seen(y, t)
            if n_seen == y.shape[1]:
                store(out, t, _log_density(theta, y, t, whiteners, peaks, lanes))
            elif n_seen == 0:
                store(out, t, simd.full(lanes, 0.0))
            else:
                store(out, t, _log_density(theta, y, t, *_whiteners(theta, _seen_at(y, t)), lanes))


@subroutine
def _impute(rng: Streams, theta: Floats, y: Floats, weights: Floats) -> Floats:
    """Return ``y`` with each partly seen step completed by a draw given its state."""
    size, filled = y.shape[1], y.copy()
    for t in range(len(y)):
        if 0 < _count_seen(y, t) < size:
            state, seen = np.argmax(weights[t]), _seen_at(y, t)
            cov = _cov_of(theta, state, size)
            for a in range(size):
                if not seen[a]:
                    seen[a] = True
                    precision = _inverse(cov, seen)
                    pull = np.sqrt(precision[a, a]) * normal(rng)
                    for b in range(size):
                        if seen[b] and b != a:
                            pull -= precision[a, b] * (filled[t, b] - theta[b, state])
                    filled[t, a] = theta[a, state] + pull / precision[a, a]
    return filled


@kernel
def _moments(y: Floats, weights: Floats, lanes: Lanes) -> Moments:
    """Return the count, mean and scatter of the steps not wholly missing, with the state last."""
    size, n_states = y.shape[1], weights.shape[1]
    counts, means = np.empty(n_states), np.empty((size, n_states))
    scatter = np.empty((size, size, n_states))
    zero = simd.full(lanes, 0.0)
    for a in range(size):
        count = total = zero
        for t in range(len(y)):
            if not np.isnan(y[t, a]):
                count += load(weights, t, zero)
                total += load(weights, t, zero) * y[t, a]
        mean = total / simd.maximum(count, 1e-300)
        store(counts, (), count)
        store(means, a, mean)
        for b in range(a + 1):
            other, total = load(means, b, zero), zero
            for t in range(len(y)):
                if not np.isnan(y[t, a]):
                    total += load(weights, t, zero) * (y[t, a] - mean) * (y[t, b] - other)
            store(scatter, (a, b), total)
            store(scatter, (b, a), total)
    return counts, means, scatter


@kernel
def _conditional_means(
    theta: Floats, state: int, y: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """Complete partly seen steps by their means, and sum their weighted conditional covariances."""
    size, filled = y.shape[1], y.copy()
    cov, unexplained = _cov_of(theta, state, size), np.zeros((size, size))
    for t in range(len(y)):
        if 0 < _count_seen(y, t) < size:
            seen = _seen_at(y, t)
            slopes = _product(cov, _inverse(cov, seen), False)
            explained = _product(slopes, cov, False)
            for a in range(size):
                filled[t, a] = theta[a, state]
                for b in range(size):
                    filled[t, a] += slopes[a, b] * (y[t, b] - theta[b, state]) if seen[b] else 0.0
                    unexplained[a, b] += weights[t, state] * (cov[a, b] - explained[a, b])
    return filled, unexplained


def expected_moments(theta: Floats, y: Floats, weights: Floats) -> Moments:
    """Return each state's count, mean and scatter, averaged over the channels that are missing."""
    missing = np.isnan(y)
    if not missing.any() or (missing.any(axis=1) == missing.all(axis=1)).all():
        count, mean, scatter = _moments(y, weights, lanes_for(weights.shape[1]))
        return count, mean.T, np.moveaxis(scatter, -1, 0)
    parts = []
    for j in range(theta.shape[1]):
        filled, unexplained = _conditional_means(np.ascontiguousarray(theta), j, y, weights)
        count, mean, scatter = _moments(filled, weights[:, j : j + 1].copy(), lanes_for(1))
        parts.append((count[0], mean[:, 0], scatter[..., 0] + unexplained))
    count, mean, scatter = map(np.array, zip(*parts, strict=True))
    return count, mean, scatter


@subroutine
def _draw_state(
    rng: Streams, prior: Prior, theta: Floats, j: int, count: float, mean: Floats, scatter: Floats
) -> None:
    """Draw the mean and then the covariance of state ``j``, given the output of ``_moments``."""
    size = len(mean)
    everything = np.ones(size, np.bool_)
    precision, pull = _inverse(_cov_of(theta, j, size), everything), np.zeros((size, 1))
    for a in range(size):
        for b in range(size):
            precision[a, b] *= count
        precision[a, a] += 1 / prior.mu_sd[a] ** 2
        pull[a, 0] = (prior.mu_mean[a] - mean[a, j]) / prior.mu_sd[a] ** 2
    root = _whitener(precision, everything)
    scores = _product(root, pull, False)
    for a in range(size):
        scores[a, 0] += normal(rng)
    offset = _product(root, scores, True)

    scale, bartlett = np.empty((size, size)), np.zeros((size, size))
    for a in range(size):
        theta[a, j] = mean[a, j] + offset[a, 0]
        for b in range(a + 1):
            drift = count * (mean[a, j] - theta[a, j]) * (mean[b, j] - theta[b, j])
            scale[a, b] = scale[b, a] = scatter[a, b, j] + drift
        scale[a, a] += prior.cov_scale[a] + _JITTER * scale[a, a]
    root = _whitener(scale, everything)
    for a in range(size):
        shape = (prior.cov_df + count - size + 1 + a) / 2
        upper = 0.5 / (root[a, a] * prior.sigma_floor[a]) ** 2
        bartlett[a, a] = np.sqrt(2 * truncated_gamma(rng, shape, upper))
        for b in range(a):
            bartlett[a, b] = normal(rng)
    factor = _product(bartlett, root, False)
    cov = _inverse(_product(factor, factor, True), everything)
    for i in range(size * size):
        theta[size + i, j] = cov.flat[i] * (1 + _JITTER * (i % (size + 1) == 0))


@kernel
def _update(
    streams: Streams, prior: Prior, thetas: Floats, y: Floats, weights: Floats, lanes: Lanes
) -> None:
    for i in range(len(thetas)):
        filled = _impute(streams[i], thetas[i], y, weights[i])
        count, mean, scatter = _moments(filled, weights[i], lanes)
        for j in range(len(count)):
            _draw_state(streams[i], prior, thetas[i], j, count[j], mean, scatter)


tables, update = as_tables(_fill_tables), as_update(_update)
