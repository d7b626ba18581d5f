"""Random series from the models that `fit` takes, each with the arguments that state it."""

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit, softmax

from benchmarks.flawed_series import follow_varying, size, table
from benchmarks.random_series import follow, persistent_matrix


def _states(rng, order, n_steps, n_individuals=1):
    matrix = persistent_matrix(rng, order, 0.8, 0.97)
    while True:
        states = np.concatenate(
            [follow(rng, matrix, n_steps // n_individuals) for _ in range(n_individuals)]
        )
        if len(np.unique(states)) == order:
            return states


def _levels(rng, order):
    """In standard deviations of the noise."""
    return np.cumsum(rng.uniform(1.5, 3.5, order))


def student_t(rng, order, n):
    return {"y": _levels(rng, order)[_states(rng, order, n)] + rng.standard_t(4, n)}, {
        "emission": "student_t"
    }


def lognormal(rng, order, n):
    return {"y": rng.lognormal(0.4 * _levels(rng, order)[_states(rng, order, n)], 0.4)}, {
        "emission": "lognormal"
    }


def beta(rng, order, n):
    levels = _levels(rng, order)
    mu = expit(0.4 * (levels - levels.mean()))[_states(rng, order, n)]
    return {"y": rng.beta(35 * mu, 35 * (1 - mu))}, {"emission": "beta"}


def negative_binomial(rng, order, n):
    mu = np.exp(0.5 + 0.5 * _levels(rng, order))[_states(rng, order, n)]
    return {"y": rng.poisson(rng.gamma(8, mu / 8))}, {"emission": "negative_binomial"}


def zero_inflated(rng, order, n):
    mu = (0.5 + _levels(rng, order) / 2)[_states(rng, order, n)] ** 2
    return {"y": rng.poisson(mu) * (rng.random(n) < 0.8)}, {"emission": "zero_inflated_poisson"}


def binomial(rng, order, n):
    levels, trials = _levels(rng, order), rng.integers(20, 60, n)
    p = expit(0.35 * (levels - levels.mean()))[_states(rng, order, n)]
    return {"y": rng.binomial(trials, p), "n": trials}, {"emission": "binomial", "trials": "n"}


def binary_channels(rng, order, n):
    p = rng.uniform(0.1, 0.9, (order, 8))[_states(rng, order, n)]
    return {f"item {i}": rng.random(n) < p[:, i] for i in range(8)}, {"emission": "bernoulli"}


def tracks(rng, order, n):
    states = _states(rng, order, n)
    step = rng.gamma(3, np.exp(0.5 * _levels(rng, order))[states]) * (rng.random(n) > 0.02)
    angle = rng.vonmises(np.pi * (states == 0), rng.uniform(0.3, 3, order)[states])
    return {"step": step, "angle": angle}, {"emission": {"step": "gamma", "angle": "vonmises"}}


def regression(rng, order, n):
    states, x = _states(rng, order, n), rng.normal(size=n)
    y = rng.normal(0.8 * _levels(rng, order)[states] + rng.normal(size=order)[states] * x)
    return {"y": y, "x": x}, {"emission": "normal", "formula": "y ~ x", "shared": "sigma"}


def driven_transitions(rng, order, n):
    x, pull = rng.normal(size=n), rng.normal(size=(order, order)) * (1 - np.eye(order))
    matrices = softmax(
        np.log(persistent_matrix(rng, order, 0.8, 0.95)) + x[:, None, None] * pull, axis=2
    )
    while len(np.unique(states := follow_varying(rng, matrices))) < order:
        pass
    columns = {"y": rng.normal(_levels(rng, order)[states]), "x": x}
    return columns, {"emission": "normal", "formula": ["y ~ 1", "transition ~ x"]}


def autoregression(rng, order, n):
    noise = lfilter([0.8], [1, -rng.uniform(0.3, 0.7)], rng.normal(size=n))
    options = {"emission": "normal", "autoregression": 1, "shared": ["phi"]}
    return {"y": _levels(rng, order)[_states(rng, order, n)] + noise}, options


def individuals(rng, order, n):
    own = rng.uniform(0.3, 1) * rng.normal(size=10).repeat(n // 10)
    y = rng.normal(_levels(rng, order)[_states(rng, order, n, 10)] + own)
    return {"y": y}, {"emission": "normal", "formula": "y ~ (1 | id)", "shared": "1 | id"}


KINDS = [
    *(student_t, lognormal, beta, negative_binomial, zero_inflated, binomial),
    *(binary_channels, tracks, regression, driven_transitions, autoregression, individuals),
]


def structured_case(seed):
    """Return the kind, the order (one to four), the table of 200 to 2,000 rows, and the options."""
    rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    order = int(rng.integers(1, 5))
    columns, options = kind(rng, order, 10 * size(rng, 20, 200))
    return kind.__name__, order, table(columns, 10 if kind is individuals else 1), options
