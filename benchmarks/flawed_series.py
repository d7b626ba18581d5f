"""Series with a known number of states and something else going on. Needs NumPy and pandas.

The first seven scenarios follow Pohle et al. (2017): three gamma states with means 5.5, 3 and 1 and
shapes 12, 4 and 1.5, and a chance of 0.8 to stay. The sizes of the faults are ours.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import softmax

from benchmarks.random_series import follow, persistent_matrix

MEANS, SHAPES = np.array([5.5, 3, 1]), np.array([12, 4, 1.5])
MATRIX = np.where(np.eye(3), 0.8, 0.1)


class Case(NamedTuple):
    table: pd.DataFrame
    emission: str | dict
    order: int


def size(rng, low, high):
    return round(np.exp(rng.uniform(np.log(low), np.log(high))))


def table(y, n_individuals=1):
    columns = y if isinstance(y, dict) else {"y": y}
    n_steps = len(next(iter(columns.values()))) // n_individuals
    layout = {
        "id": np.arange(n_individuals).repeat(n_steps),
        "t": np.tile(range(n_steps), n_individuals),
    }
    return pd.DataFrame(layout | columns)


def follow_varying(rng, matrices):
    states, cumulative = [rng.integers(matrices.shape[1])], matrices.cumsum(axis=2)
    for rows, level in zip(cumulative[1:], rng.random(len(matrices)), strict=False):
        states.append(np.searchsorted(rows[states[-1], :-1], level))
    return np.array(states)


def persistent_states(rng, order, n_steps, low=0.9, high=0.98):
    matrix = persistent_matrix(rng, order, low, high)
    while np.bincount(states := follow(rng, matrix, n_steps), minlength=order).min() < 10:
        pass
    return states


def autoregressive(rng, phi, n_steps):
    """Stationary, with a variance of one."""
    return lfilter([np.sqrt(1 - phi**2)], [1, -phi], rng.normal(size=n_steps + 200))[200:]


def _gamma(rng, states, factor=1.0):
    return rng.gamma(SHAPES[states], factor * MEANS[states] / SHAPES[states])


def _pohle_size(rng):
    return 10 * size(rng, 200, 500)


def nothing(rng):
    return Case(table(_gamma(rng, follow(rng, MATRIX, _pohle_size(rng)))), "gamma", 3)


def outliers(rng):
    y = _gamma(rng, follow(rng, MATRIX, _pohle_size(rng)))
    return Case(table(y + (rng.random(len(y)) < 0.005) * rng.uniform(10, 20, len(y))), "gamma", 3)


def individual_transitions(rng):
    other, n_steps = MATRIX.copy(), _pohle_size(rng) // 10
    other[0] = 0.2, 0.4, 0.4
    states = np.concatenate([follow(rng, matrix, n_steps) for matrix in [MATRIX, other] * 5])
    return Case(table(_gamma(rng, states), 10), "gamma", 3)


def individual_means(rng):
    n_steps = _pohle_size(rng) // 10
    states = np.concatenate([follow(rng, MATRIX, n_steps) for _ in range(10)])
    factor = np.exp(0.15 * rng.normal(size=10).repeat(n_steps) * (states == 0))
    return Case(table(_gamma(rng, states, factor), 10), "gamma", 3)


def drifting_mean(rng):
    states = follow(rng, MATRIX, _pohle_size(rng))
    drift = rng.uniform(0.1, 0.2) * autoregressive(rng, 0.85, len(states)) * (states == 0)
    return Case(table(_gamma(rng, states, np.exp(drift))), "gamma", 3)


def cyclic_transitions(rng):
    wave = np.sin(2 * np.pi * (np.arange(_pohle_size(rng)) / 96 + rng.random()))
    pull = rng.uniform(0.7, 1.5) * np.array([1, 0, -1]) * (1 - np.eye(3))
    states = follow_varying(rng, softmax(np.log(MATRIX) + wave[:, None, None] * pull, axis=2))
    return Case(table(_gamma(rng, states)), "gamma", 3)


def poisson_stays(rng):
    n_steps = _pohle_size(rng)
    visited = follow(rng, (1 - np.eye(3)) / 2, n_steps)
    states = visited.repeat(1 + rng.poisson(rng.uniform(3, 8), n_steps))[:n_steps]
    return Case(table(_gamma(rng, states)), "gamma", 3)


def _levels(rng, low=500, high=3000):
    """One to three persistent normal states, 2.5 to 4 standard deviations apart."""
    order = int(rng.integers(1, 4))
    states = persistent_states(rng, order, size(rng, low, high))
    return order, np.cumsum(rng.uniform(2.5, 4, order))[states]


def _noise(rng, n_steps, correlated=False):
    return autoregressive(rng, rng.uniform(0.4, 0.8) * correlated, n_steps)


def _season(rng, n_steps, period=12):
    return rng.uniform(1, 2) * np.sin(2 * np.pi * (np.arange(n_steps) / period + rng.random()))


def _trend(rng, n_steps):
    return rng.uniform(2, 4) * rng.choice([-1, 1]) * np.linspace(0, 1, n_steps)


def autocorrelation(rng):
    order, levels = _levels(rng)
    return Case(table(levels + _noise(rng, len(levels), True)), "normal", order)


def season(rng):
    order, levels = _levels(rng)
    return Case(
        table(levels + _season(rng, len(levels)) + _noise(rng, len(levels))), "normal", order
    )


def trend(rng):
    order, levels = _levels(rng)
    return Case(
        table(levels + _trend(rng, len(levels)) + _noise(rng, len(levels))), "normal", order
    )


def counts(rng):
    order, n_steps = int(rng.integers(1, 4)), size(rng, 300, 2000)
    means = (rng.uniform(1, 4) * np.cumprod(rng.uniform(3, 4.5, order)) / 3)[
        persistent_states(rng, order, n_steps)
    ]
    shape = rng.uniform(4, 10)
    factor = [
        rng.gamma(shape, 1 / shape, n_steps),
        rng.random(n_steps) > rng.uniform(0.1, 0.3),
        np.exp(_season(rng, n_steps, rng.choice([7, 24, 52])) / 4),
        np.exp(_trend(rng, n_steps) / 4),
    ][rng.integers(4)]
    return Case(table(rng.poisson(means * factor)), "poisson", order)


def angles(rng):
    order, n_steps = int(rng.integers(1, 4)), size(rng, 400, 2000)
    means = (rng.uniform(0, 7) + 2 * np.pi * np.arange(order) / order)[
        persistent_states(rng, order, n_steps)
    ]
    noise = [
        rng.uniform(0.15, 0.35) * rng.standard_cauchy(n_steps),
        0.5 * _noise(rng, n_steps, True),
        0.35 * _season(rng, n_steps, 24) + rng.vonmises(0, 6, n_steps),
    ][rng.integers(3)]
    return Case(table((means + noise + np.pi) % (2 * np.pi) - np.pi), "vonmises", order)


def channels(rng):
    order, levels = _levels(rng, 400, 1500)
    n_steps, fault = len(levels), rng.integers(3)
    extra = [0, _season(rng, n_steps, 20), _trend(rng, n_steps)][fault]
    columns = {
        "size": levels + extra + _noise(rng, n_steps, fault == 0),
        "count": rng.poisson(np.exp(0.5 + 0.2 * (levels + extra))),
    }
    return Case(table(columns), {"size": "normal", "count": "poisson"}, order)


def short_panels(rng):
    order, n_people, n_visits = int(rng.integers(1, 3)), size(rng, 60, 300), int(rng.integers(4, 9))
    matrix = persistent_matrix(rng, order, 0.7, 0.85)
    states = np.concatenate([follow(rng, matrix, n_visits) for _ in range(n_people)])
    own = rng.uniform(0.7, 1.5) * rng.normal(size=n_people).repeat(n_visits)
    y = rng.uniform(3.5, 5) * states + own + rng.normal(size=len(states))
    return Case(table(y, n_people), "normal", order)


def two_faults(rng):
    order, levels = _levels(rng)
    n_steps, faults = len(levels), rng.permutation(4)[:2]
    wild = (rng.random(n_steps) < 0.01) * rng.normal(0, 12, n_steps)
    extras = [0, _season(rng, n_steps, rng.integers(7, 50)), _trend(rng, n_steps), wild]
    y = levels + _noise(rng, n_steps, 0 in faults) + extras[faults[0]] + extras[faults[1]]
    return Case(table(y), "normal", order)


def garch(rng):
    (order, levels), variance, noise = _levels(rng), 1.0, []
    for shock in rng.normal(size=len(levels)):
        noise.append(np.sqrt(variance) * shock)
        variance = 0.05 + 0.1 * noise[-1] ** 2 + 0.85 * variance
    return Case(table(levels + noise), "normal", order)


def random_walk(rng):
    order, levels = _levels(rng)
    walk = rng.normal(size=len(levels)).cumsum()
    y = levels + rng.uniform(0.5, 1.2) * walk / walk.std() + rng.normal(size=len(levels))
    return Case(table(y), "normal", order)


def second_order(rng):
    order, n_steps = int(rng.integers(2, 4)), size(rng, 500, 3000)
    stay, states = rng.uniform([0.5, 0.9], [0.7, 0.97]), [0, 0]
    for level in rng.random(n_steps - 2):
        moved = (states[-1] + rng.integers(1, order)) % order
        states.append(states[-1] if level < stay[int(states[-1] == states[-2])] else moved)
    return Case(table(rng.normal(np.cumsum(rng.uniform(2.5, 4, order))[states])), "normal", order)


MATCHED = [
    *(nothing, outliers, individual_transitions, individual_means, drifting_mean),
    *(cyclic_transitions, poisson_stays, autocorrelation, season, trend),
    *(counts, angles, channels, short_panels, two_faults),
]
UNMATCHED = [garch, random_walk, second_order]
"""Faults that none of the explanations is."""


def flawed_case(seed):
    """Return the name of the seed's scenario, and its case."""
    scenario = (MATCHED + UNMATCHED)[seed % len(MATCHED + UNMATCHED)]
    return scenario.__name__, scenario(np.random.default_rng(seed))
