"""The problems that every tool is timed on. Needs only NumPy."""

import itertools

import numpy as np

from benchmarks.random_series import FAMILIES, NOISES, follow

EMISSIONS = ("normal", "poisson", "student")
GRADIENT_GRID = list(itertools.product(EMISSIONS, (2, 4, 8, 16), (1_000, 10_000, 100_000)))
SAMPLING_CASES = [(3, 2_000), (4, 10_000)]
DECODING_CASES = [(3, 1_000), (6, 100_000)]
ORDER_GRID = list(itertools.product(FAMILIES, (200, 2_000, 50_000)))
DRAWS = 1_000
MIXTURE_CASE = (3, 10_000)
NU = 4


def chain(k):
    """Means 3 apart, and a probability of 0.9 of staying."""
    return 3.0 * np.arange(1, k + 1), np.where(np.eye(k), 0.9, 0.1 / (k - 1))


def series(k, n, emission="normal"):
    rng = np.random.default_rng(k + n)
    means, transition = chain(k)
    levels = means[states := follow(rng, transition, n)]
    if emission == "categorical":
        return np.where(rng.random(n) < 0.6, states, rng.integers(2 * k, size=n))
    if emission == "mvnormal":
        return levels[:, None] / 2 + rng.normal(size=(n, 3)) + rng.normal(0, 0.5, (n, 1))
    if emission == "poisson":
        return rng.poisson(levels)
    return levels + (rng.normal(size=n) if emission == "normal" else NOISES[emission](rng, n))
