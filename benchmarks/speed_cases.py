"""The problems that every tool is timed on. Needs only NumPy."""

import itertools

import numpy as np

from benchmarks.random_series import NOISES, follow

GRADIENT_GRID = list(itertools.product((2, 4, 8, 16), (1_000, 10_000, 100_000)))
SAMPLING_CASES = [(3, 2_000), (4, 10_000)]
DECODING_CASES = [(3, 1_000), (6, 100_000)]
DRAWS = 1_000
MIXTURE_CASE = (3, 10_000)


def chain(k):
    """Means 3 apart, and a probability of 0.9 of staying."""
    return 3.0 * np.arange(k), np.where(np.eye(k), 0.9, 0.1 / (k - 1))


def series(k, n, noise=None):
    rng = np.random.default_rng(k + n)
    means, transition = chain(k)
    return means[follow(rng, transition, n)] + (
        NOISES[noise](rng, n) if noise else rng.normal(size=n)
    )
