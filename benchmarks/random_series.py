"""Random series with a known number of states, for the accuracy studies. Needs only NumPy."""

import itertools
from typing import NamedTuple

import numpy as np

FAMILIES = ("normal", "poisson", "categorical", "mvnormal")


class Case(NamedTuple):
    seed: int
    emission: str
    kind: str
    order: int
    y: np.ndarray
    states: np.ndarray


def follow(rng, transition, n_steps):
    cumulative = transition.cumsum(axis=1)
    state = rng.choice(len(transition), p=np.linalg.matrix_power(transition, 4096)[0])
    states = []
    for uniform in rng.random(n_steps):
        states.append(state)
        state = np.searchsorted(cumulative[state], uniform * cumulative[state, -1])
    return np.array(states)


def persistent_matrix(rng, order, low=0.8, high=0.98):
    if order == 1:
        return np.ones((1, 1))
    moves = rng.dirichlet(np.full(order, 2.0), size=order) * (1 - np.eye(order))
    stay = rng.uniform(low, high, size=order)
    return np.diag(stay) + (1 - stay)[:, None] * moves / moves.sum(axis=1, keepdims=True)


def _transition(rng, order, kind):
    if kind == "fleeting":
        return rng.dirichlet(np.full(order, 1.5), size=order)
    matrix = persistent_matrix(rng, order, *((0.93, 0.99) if kind == "spread" else (0.8, 0.98)))
    if kind == "rare":  # one state takes a few per cent of the time, in short visits
        rare = rng.integers(order)
        others = np.arange(order) != rare
        matrix[others, rare] = rng.uniform(0.008, 0.02)
        matrix[rare] = np.where(others, rng.uniform(0.25, 0.5) / (order - 1), 0)
        np.fill_diagonal(matrix, matrix.diagonal() + 1 - matrix.sum(axis=1))
    return matrix


def _observations(rng, emission, kind, order, states):
    # Gaps between neighbours, in noise sds. Without persistence, close states cannot be seen.
    low, high = (1.5, 4) if kind == "persistent" else (2.5, 5)
    levels = np.cumsum(rng.uniform(low, high, size=order)) * (kind != "spread")
    sds = rng.uniform(0.7, 1.3, size=order)
    if kind == "spread":
        sds = np.cumprod(rng.uniform(2, 3.5, size=order))
    if emission == "normal":
        return rng.normal(levels[states], sds[states])
    if emission == "poisson":
        return rng.poisson((rng.uniform(0.5, 4) + (levels - levels[0]) / 2)[states] ** 2)
    if emission == "categorical":
        size = rng.integers(max(3, order), 11)
        favourite, share = rng.permutation(size)[:order], rng.uniform(0.35, 0.75, size=(order, 1))
        p = share * np.eye(size)[favourite] + (1 - share) * rng.dirichlet(np.ones(size), size=order)
        return (p.cumsum(axis=1)[states] < rng.random((len(states), 1))).sum(axis=1)
    size = rng.integers(2, 5)
    means = rng.normal(size=(order, size))
    gaps = np.linalg.norm(means[:, None] - means, axis=-1)[np.triu_indices(order, 1)]
    means *= (kind != "spread") * rng.uniform(low, high) / min(gaps, default=1)
    mixing = rng.normal(size=(order, size, 3 * size)) / np.sqrt(3 * size) * sds[:, None, None]
    noise = rng.normal(size=(len(states), 3 * size))
    return means[states] + np.einsum("tab,tb->ta", mixing[states], noise)


def parametric_case(seed):
    """One to five states, 200 to 5,000 steps, from a family that is fitted as it is."""
    rng = np.random.default_rng(seed)
    emission, order = FAMILIES[seed % 4], int(rng.integers(1, 6))
    kinds = ["persistent", "persistent", "fleeting", "rare"]
    if emission in {"normal", "mvnormal"} and order <= 3:
        kinds += ["spread", "spread"]
    kind = "single" if order == 1 else str(rng.choice(kinds))
    n_steps = round(np.exp(rng.uniform(np.log(200), np.log(5000))))
    transition = _transition(rng, order, kind)
    # A state that never occurs is not in the data, so such paths are drawn again.
    while len(np.unique(states := follow(rng, transition, n_steps))) < order:
        pass
    return Case(
        seed, emission, kind, order, _observations(rng, emission, kind, order, states), states
    )


def _standardised(draw):
    def noise(rng, size):
        reference = draw(np.random.default_rng(0), 100_000)
        return (draw(rng, size) - reference.mean()) / reference.std()

    return noise


NOISES = {
    "student": _standardised(lambda rng, n: rng.standard_t(3, n)),
    "laplace": _standardised(lambda rng, n: rng.laplace(size=n)),
    "gamma": _standardised(lambda rng, n: rng.gamma(1.5, size=n)),
    "lognormal": _standardised(lambda rng, n: rng.lognormal(0, 0.7, n)),
    "uniform": _standardised(lambda rng, n: rng.random(n)),
    "bimodal": _standardised(lambda rng, n: rng.normal(4.0 * (rng.random(n) < 0.4))),
    "outliers": _standardised(lambda rng, n: rng.normal(0, np.where(rng.random(n) < 0.05, 6, 1))),
}
COUNTS = ("overdispersed", "zero-inflated")


def shaped_case(seed):
    """One to four persistent regimes, 500 to 5,000 steps, with noise that is not normal."""
    rng = np.random.default_rng(seed)
    kinds = (*NOISES, *COUNTS)
    kind, order = kinds[seed % len(kinds)], int(rng.integers(1, 5))
    n_steps = round(np.exp(rng.uniform(np.log(500), np.log(5000))))
    transition = persistent_matrix(rng, order, 0.88, 0.98)
    while len(np.unique(states := follow(rng, transition, n_steps))) < order:
        pass
    if kind in NOISES:
        levels = np.cumsum(rng.uniform(1.5, 3.5, size=order))
        return Case(
            seed, "mixture", kind, order, levels[states] + NOISES[kind](rng, n_steps), states
        )
    means = np.cumprod(rng.uniform(2.5, 4, size=order))[states] / 1.5
    if kind == "overdispersed":
        shape = rng.uniform(3, 10)
        y = rng.poisson(means * rng.gamma(shape, 1 / shape, n_steps))
    else:
        y = rng.poisson(means) * (rng.random(n_steps) > rng.uniform(0.1, 0.35))
    return Case(seed, "discrete", kind, order, y, states)


def known_order_case(seed):
    """Two or three regimes, 2.5 apart, with skewed or bimodal noise."""
    rng = np.random.default_rng(seed)
    kind, order = ("gamma", "lognormal", "bimodal")[seed % 3], 2 + seed % 2
    n_steps = int(rng.integers(1000, 3000))
    states = follow(rng, persistent_matrix(rng, order, 0.88, 0.98), n_steps)
    return Case(seed, "mixture", kind, order, 2.5 * states + NOISES[kind](rng, n_steps), states)


def state_error(found, states):
    """The share of wrong states under the best renaming, and that renaming."""
    renamings = np.array(list(itertools.permutations(range(states.max() + 1))))
    errors = (renamings[:, states] != found).mean(axis=1)
    return float(errors.min()), renamings[errors.argmin()]
