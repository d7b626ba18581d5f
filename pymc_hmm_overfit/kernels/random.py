"""Random draws for compiled code, exact also at extreme parameters.

A stream is the state of NumPy's SFC64 generator. A ``Generator`` would take longer to hand to a
kernel than a sweep of a short series does.
"""

import numpy as np
from numpy.random import Generator

from pymc_hmm_overfit.arrays import Floats, Streams
from pymc_hmm_overfit.kernels.jit import inline, kernel, subroutine

_WORDS = 16  # four are used; the rest keep threads off each other's cache lines


def new_streams(rng: Generator, count: int) -> Streams:
    """Return independent streams (count, word). Kernels give one to each draw of a batch."""
    streams = np.zeros((count, _WORDS), np.uint64)
    for stream, seed in zip(streams, rng.integers(2**63, size=count), strict=True):
        stream[:4] = np.random.SFC64(seed).state["state"]["state"]
    return streams


@inline
def uniform(rng: Streams) -> float:
    """Return a draw from [0, 1)."""
    a, b, c, bits = rng[0], rng[1], rng[2], np.uint64
    word = a + b + rng[3]
    rng[0], rng[1] = b ^ (b >> bits(11)), c + (c << bits(3))
    rng[2], rng[3] = ((c << bits(24)) | (c >> bits(40))) + word, rng[3] + bits(1)
    return np.int64(word >> bits(11)) * 2.0**-53


@subroutine
def normal(rng: Streams) -> float:
    """Return a standard normal draw, by Marsaglia's polar method."""
    while True:
        x, y = 2 * uniform(rng) - 1, 2 * uniform(rng) - 1
        square = x * x + y * y
        if 0 < square < 1:
            return x * np.sqrt(-2 * np.log(square) / square)


@subroutine
def log_gamma_variate(rng: Streams, shape: float) -> float:
    """Return the log of a Gamma(shape, 1) draw (Marsaglia and Tsang), which never underflows."""
    boost = 0.0 if shape >= 1 else np.log(1 - uniform(rng)) / shape
    centre = shape + (shape < 1) - 1 / 3
    while centre < np.inf:
        x = normal(rng)
        root = 1 + x / np.sqrt(9 * centre)
        if root > 0:
            log_cube, level = 3 * np.log(root), uniform(rng)
            if level < 1 - 0.0331 * x**4 or (
                np.log(level) < x * x / 2 + centre * (1 - root**3 + log_cube)
            ):
                return np.log(centre) + log_cube + boost
    return centre


@kernel
def variates(streams: Streams, shapes: Floats) -> Floats:
    """Return (draw, n) gamma variates of these shapes, and normal ones where a shape is NaN."""
    draws = np.empty(shapes.shape)
    for i in range(len(draws)):
        for j in range(draws.shape[1]):
            shape, rng = shapes[i, j], streams[i]
            draws[i, j] = normal(rng) if np.isnan(shape) else np.exp(log_gamma_variate(rng, shape))
    return draws


@kernel
def uniforms(streams: Streams, size: int) -> Floats:
    """Return (draw, size) uniform numbers."""
    draws = np.empty((len(streams), size))
    for i in range(len(draws)):
        rng = streams[i]
        for j in range(size):
            draws[i, j] = uniform(rng)
    return draws


def gammas(streams: Streams, shapes: Floats) -> Floats:
    """Return standard gamma variates for ``shapes`` (draw, ...)."""
    return variates(streams, shapes.reshape(len(streams), -1).copy()).reshape(shapes.shape)


def normals(streams: Streams, *shape: int) -> Floats:
    """Return standard normal variates (draw, *shape)."""
    return gammas(streams, np.full((len(streams), *shape), np.nan))


@inline
def pick(weights: Floats, level: float) -> int:
    """Return an index with probability proportional to its weight, never one of weight zero."""
    mass = 0.0
    for i in range(len(weights)):
        mass += weights[i]
    target = level * mass
    cumulative = 0.0
    choice = 0
    for i in range(len(weights) - 1):
        cumulative += weights[i]
        choice += cumulative <= target
    return choice


@subroutine
def dirichlet(rng: Streams, concentration: Floats) -> Floats:
    """Return a Dirichlet draw, which sums to one however small the concentration, even zero."""
    draw = np.empty(len(concentration))
    best, mass = -np.inf, 0.0
    for i in range(len(draw)):
        draw[i] = log_gamma_variate(rng, concentration[i]) if concentration[i] > 0 else -np.inf
        best = max(best, draw[i])
    for i in range(len(draw)):
        draw[i] = np.exp(draw[i] - best)
        mass += draw[i]
    for i in range(len(draw)):
        draw[i] /= mass
    return draw


@subroutine
def truncated_gamma(rng: Streams, shape: float, upper: float) -> float:
    """Return a Gamma(shape, 1) draw conditioned to lie below ``upper``."""
    while upper > max(shape - np.sqrt(shape), 0.5):
        draw = np.exp(log_gamma_variate(rng, shape))
        if draw <= upper:
            return draw
    # In the lower tail, the density of log(x) is concave, so its tangent at the bound covers it.
    slope = shape - upper if shape > 2 * upper or shape > 1 else shape
    while True:
        log_ratio = np.log(1 - uniform(rng)) / slope
        draw = upper * np.exp(log_ratio)
        log_accept = -draw if slope == shape else upper * (log_ratio + 1) - draw
        if np.log(1 - uniform(rng)) <= log_accept:
            return draw


@subroutine
def _log_pair_density(
    logit: float, mass: float, first: float, second: float, barrier: float
) -> float:
    log_share, log_rest = -np.log1p(np.exp(-logit)), -np.log1p(np.exp(logit))
    reciprocals = (2 + np.exp(logit) + np.exp(-logit)) / mass
    return first * log_share + second * log_rest - barrier * reciprocals


@kernel
def move_on_simplex(
    rng: Streams, point: Floats, concentration: Floats, barrier: float, lower: float, moves: int
) -> None:
    """Move ``point`` by slice steps that share out the mass of two random entries afresh.

    The steps are reversible for the density ``prod(u ** (concentration - 1))`` times
    ``exp(-barrier * sum(1 / u))`` on the part of the simplex where ``u >= lower``.
    """
    size = len(point)
    for _ in range(moves if size > 1 else 0):
        i = int(uniform(rng) * size)
        j = (i + 1 + int(uniform(rng) * (size - 1))) % size
        mass, current = point[i] + point[j], np.log(point[i] / point[j])
        terms = (mass, concentration[i], concentration[j], barrier)
        level = _log_pair_density(current, *terms) + np.log(1 - uniform(rng))
        right = np.log(mass / max(lower, 1e-200) - 1)
        left = -right
        while right - left > 1e-14 * (1 + abs(current)):
            logit = left + uniform(rng) * (right - left)
            if _log_pair_density(logit, *terms) >= level:
                point[i], point[j] = mass / (1 + np.exp(-logit)), mass / (1 + np.exp(logit))
                break
            if logit < current:
                left = logit
            else:
                right = logit
