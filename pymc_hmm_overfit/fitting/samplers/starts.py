"""Dispersed starting points, each grown from a random clustering of the data."""

import numpy as np
from numpy.random import Generator
from scipy.ndimage import uniform_filter1d

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.fitting.samplers.sweeps import Position, Target, draw_parameters

VIEWS = ((1, False), (3, False), (9, False), (1, False), (21, False), (9, True))
"""What is clustered: the mean over so many steps, and whether it is of the spread or the level."""
_MOST_INDICATORS = 8


def features_of(target: Target) -> Floats:
    """Return the data as standardised columns (time, feature), with zeros where missing."""
    y = target.y
    if target.family.traits.categorical:
        frequent = np.argsort(-np.bincount(y[~np.isnan(y)].astype(int)))[:_MOST_INDICATORS]
        return (y == frequent).astype(float)
    if target.family.traits.discrete:
        y = np.sqrt(y)  # so that noise is alike at all levels
    y = y - np.nanmean(y, axis=0)
    return np.nan_to_num(y / np.maximum(np.nanstd(y, axis=0), 1e-300))


def _cluster(rng: Generator, points: Floats, n_states: int) -> Ints:
    """Assign each point to the nearest of some centres, picked far apart as in k-means++."""
    labels, centres = np.zeros(len(points), np.int64), []
    nearest = np.full(len(points), 1e100)
    for state in range(n_states):
        cumulative = (nearest + 1e-12).cumsum()
        centre = points[np.searchsorted(cumulative, rng.random() * cumulative[-1])]
        distance = ((points - centre) ** 2).sum(axis=1)
        labels[distance < nearest] = state
        nearest = np.minimum(nearest, distance)
        centres.append(centre[0])
    return np.argsort(np.argsort(centres))[labels]


def position_from_states(rng: Generator, target: Target, states: Ints) -> Position:
    """Return parameters drawn to fit a path."""
    n_states = len(target.prior.concentration)
    uniform = np.full(n_states, 1 / n_states)
    position = Position(target.family.start(n_states), np.tile(uniform, (1, n_states, 1)), uniform)
    weights = np.empty((len(states), n_states))
    for _ in range(3):
        draw_parameters(rng, target, position, states, weights, 1.0)
    return position


def dispersed_start(rng: Generator, target: Target, features: Floats, view: int) -> Position:
    """Return a random start. The views look for states of different kinds and persistence."""
    window, spread = VIEWS[view]
    if spread:
        features = np.log(np.abs(features - np.median(features, axis=0)) + 1e-3)
    points = uniform_filter1d(features, window, axis=0)
    states = _cluster(rng, points, len(target.prior.concentration))
    return position_from_states(rng, target, states)
