"""Random draws that NumPy's generator lacks, or gets wrong at extreme parameters."""

import numpy as np
from numpy.random import Generator

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.kernels.jit import inline, kernel, subroutine


@inline
def pick(weights: Floats, uniform: float) -> int:
    """Return an index with probability proportional to its weight, never one of weight zero."""
    mass = 0.0
    for i in range(len(weights)):
        mass += weights[i]
    target = uniform * mass
    cumulative = 0.0
    choice = 0
    for i in range(len(weights) - 1):
        cumulative += weights[i]
        choice += cumulative <= target
    return choice


@subroutine
def log_gamma_variate(rng: Generator, shape: float) -> float:
    """Return the logarithm of a Gamma(shape, 1) draw, finite even where the draw underflows."""
    if shape >= 1:
        return np.log(rng.standard_gamma(shape))
    return np.log(rng.standard_gamma(shape + 1)) + np.log(1 - rng.random()) / shape


@subroutine
def dirichlet(rng: Generator, concentration: Floats) -> Floats:
    """Return a Dirichlet draw, which sums to one however small the concentration."""
    draw = np.empty(len(concentration))
    best, mass = -np.inf, 0.0
    for i in range(len(draw)):
        draw[i] = log_gamma_variate(rng, concentration[i])
        best = max(best, draw[i])
    for i in range(len(draw)):
        draw[i] = np.exp(draw[i] - best)
        mass += draw[i]
    for i in range(len(draw)):
        draw[i] /= mass
    return draw


@subroutine
def truncated_gamma(rng: Generator, shape: float, upper: float) -> float:
    """Return a Gamma(shape, 1) draw conditioned to lie below ``upper``."""
    while upper > max(shape - np.sqrt(shape), 0.5):
        draw = rng.standard_gamma(shape)
        if draw <= upper:
            return draw
    # In the lower tail, the density of log(x) is concave, so its tangent at the bound covers it.
    slope = shape - upper if shape > 2 * upper or shape > 1 else shape
    while True:
        log_ratio = np.log(1 - rng.random()) / slope
        draw = upper * np.exp(log_ratio)
        log_accept = -draw if slope == shape else upper * (log_ratio + 1) - draw
        if np.log(1 - rng.random()) <= log_accept:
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
    rng: Generator, point: Floats, concentration: Floats, barrier: float, lower: float, moves: int
) -> None:
    """Move ``point`` by slice steps that share out the mass of two random entries afresh.

    The steps are reversible for the density ``prod(u ** (concentration - 1))`` times
    ``exp(-barrier * sum(1 / u))`` on the part of the simplex where ``u >= lower``.
    """
    size = len(point)
    for _ in range(moves if size > 1 else 0):
        i = int(rng.random() * size)
        j = (i + 1 + int(rng.random() * (size - 1))) % size
        mass, current = point[i] + point[j], np.log(point[i] / point[j])
        terms = (mass, concentration[i], concentration[j], barrier)
        level = _log_pair_density(current, *terms) + np.log(1 - rng.random())
        right = np.log(mass / max(lower, 1e-200) - 1)
        left = -right
        while right - left > 1e-14 * (1 + abs(current)):
            logit = left + rng.random() * (right - left)
            if _log_pair_density(logit, *terms) >= level:
                point[i], point[j] = mass / (1 + np.exp(-logit)), mass / (1 + np.exp(logit))
                break
            if logit < current:
                left = logit
            else:
                right = logit
