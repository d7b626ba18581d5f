"""Slow, plain answers that share no code with the package."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

DATA = Path(__file__).parents[2] / "shared" / "data"


def reference_data(name):
    __tracebackhide__ = True  # so that a skip is reported at its test
    if not DATA.exists():
        pytest.skip(f"No dependency ships {name}.csv, and ../shared/data is absent.")
    return pd.read_csv(DATA / f"{name}.csv")


def log(values):
    with np.errstate(divide="ignore"):
        return np.log(values)


def enumerate_paths(log_emission, transition, initial, lengths=None):
    """Return every path, and the log joint density of each with the data."""
    n_steps, n_states = log_emission.shape
    transition = np.broadcast_to(transition, (n_steps, n_states, n_states))
    starts = set(np.cumsum([0, *([n_steps] if lengths is None else lengths)]))
    paths = np.array(list(itertools.product(range(n_states), repeat=n_steps)))
    joint = np.zeros(len(paths))
    for t, now in enumerate(paths.T):
        move = np.asarray(initial)[now] if t in starts else transition[t, paths[:, t - 1], now]
        joint += log(move) + log_emission[t, now]
    return paths, joint


def enumerated_log_likelihood(*model):
    return logsumexp(enumerate_paths(*model)[1])


def enumerated_marginals(*model):
    paths, joint = enumerate_paths(*model)
    weights = np.exp(joint - logsumexp(joint))
    return np.einsum("p,ptk->tk", weights, np.eye(model[0].shape[1])[paths])


def log_space_forward(log_emission, transition, initial):
    weight = log(initial) + log_emission[0]
    for row in log_emission[1:]:
        weight = np.logaddexp.reduce(weight[:, None] + log(transition), axis=0) + row
    return logsumexp(weight)


def finite_differences(function, point, step=1e-6):
    point = np.asarray(point, dtype=float)
    nudges = step * np.eye(point.size).reshape(-1, *point.shape)
    slopes = [(function(point + h) - function(point - h)) / (2 * step) for h in nudges]
    return np.reshape(slopes, point.shape + np.shape(slopes[0]))


def sticky(n_states, stay):
    return np.where(np.eye(n_states), stay, (1 - stay) / (n_states - 1))


def simulate_states(rng, transition, n_steps):
    cumulative = np.cumsum(transition, axis=1)
    states = [rng.integers(len(cumulative))]
    for uniform in rng.random(n_steps - 1):
        states.append(np.searchsorted(cumulative[states[-1]], uniform))
    return np.array(states)


def normal_series(seed, means, n_steps, stay=0.9, sds=1.0):
    rng = np.random.default_rng(seed)
    states = simulate_states(rng, sticky(len(means), stay), n_steps)
    return rng.normal(np.take(means, states), np.broadcast_to(sds, len(means))[states]), states


def random_model(seed, harsh=False):
    """A tiny model; a harsh one has forbidden moves and emissions thousands of nats apart."""
    rng = np.random.default_rng(seed)
    n_states, lengths = rng.integers(1, 5), rng.integers(1, 4, size=rng.integers(1, 3))
    n_steps = lengths.sum()
    laws = rng.dirichlet(np.ones(n_states), size=(rng.choice([1, n_steps]) + 1, n_states))
    if harsh:
        laws[(rng.random(laws.shape) < 0.5) & (laws < laws.max(axis=-1, keepdims=True))] = 0
        laws /= laws.sum(axis=-1, keepdims=True)
    scale = rng.choice([30, 300, 3000]) if harsh else 2
    return scale * rng.normal(size=(n_steps, n_states)), laws[1:], laws[0, 0], lengths
