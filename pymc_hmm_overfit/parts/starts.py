"""Dispersed starting points, each grown from a random clustering of the data."""

import numpy as np
from numpy.random import Generator
from scipy.ndimage import uniform_filter1d
from scipy.optimize import linear_sum_assignment

from pymc_hmm_overfit.arrays import Floats, Ints, Streams
from pymc_hmm_overfit.data.steps import positions
from pymc_hmm_overfit.parts.hmm import Hmm, Parameters

VIEWS = ((1, False), (3, False), (9, False), (1, False), (21, False), (9, True))
"""What is clustered: the mean over so many steps, and whether it is of the spread or the level."""
_WILD = 10.0  # beyond this many spreads from the middle, distances grow as their logarithm


def standardised(features: Floats) -> Floats:
    """Return columns (step, feature) on one scale, with zeros where they are missing."""
    low, middle, high = np.nanquantile(features, [0.05, 0.5, 0.95], axis=0)
    spread = np.where(high > low, (high - low) / 3.3, np.nanstd(features, axis=0) + 1e-300)
    return np.nan_to_num(_WILD * np.arcsinh((features - middle) / spread / _WILD))


def _cluster(rng: Generator, points: Floats, n_states: int) -> Ints:
    """Assign each point to the nearest of some centres, picked far apart as in k-means++."""
    labels, centres = np.zeros(len(points), np.int64), []
    nearest = np.full(len(points), 1e100)
    for state in range(n_states):
        cumulative = (nearest + 1e-12).cumsum()
        centre = points[np.searchsorted(cumulative, rng.random() * cumulative[-1])]
        distance = np.vecdot(*[points - centre] * 2)
        labels[distance < nearest] = state
        nearest = np.minimum(nearest, distance)
        centres.append(centre[0])
    return np.argsort(np.argsort(centres))[labels]


def random_path(rng: Generator, hmm: Hmm, features: Floats, view: int) -> Ints:
    """Return states (step,). The views look for states of different kinds and persistence."""
    (window, spread), data, size = VIEWS[view], hmm.data, hmm.n_states
    if spread:
        features = np.log(np.abs(features - np.median(features, axis=0)) + 1e-3)
    states = _cluster(rng, uniform_filter1d(features, window, axis=0), size)
    if not (allowed := hmm.moves.prior.concentration > 0).all():
        progress = (positions(data.lengths) + 0.5) / data.lengths[data.sequence_of]
        if np.tril(allowed, -1).any():
            states = rng.permutation(size)[states]
        elif view % 2:
            states = np.searchsorted(np.sort(rng.random(size - 1)), progress)
        else:
            ages = np.bincount(states, progress, size) / np.maximum(
                np.bincount(states, None, size), 1
            )
            states = np.argsort(np.argsort(ages))[states]
    if (known := data.known_states) is not None:
        overlap = np.zeros((size, size + 1))
        np.add.at(overlap, (states, known), 1)
        renamed = linear_sum_assignment(overlap[:, :size], maximize=True)[1]
        states = np.where(known < 0, renamed[states], known)
    return states


def parameters_for(streams: Streams, hmm: Hmm, paths: Ints) -> Parameters:
    """Return parameters drawn to fit each of the paths (draw, step)."""
    weights, parameters = np.eye(hmm.n_states)[paths], hmm.prior_centre(len(paths))
    counts = hmm.counts_like(weights)
    counts = counts._replace(moves=counts.moves * (hmm.moves.prior.concentration > 0))
    if hmm.moves.varies:
        parameters = parameters._replace(
            moves=hmm.moves.refit(parameters.moves, counts.moves).theta
        )
    emission = hmm.emission.settle(streams, hmm.emission.guess(weights), counts.weights)
    for _ in range(3):
        parameters = hmm.update(streams, parameters._replace(emission=emission), counts)
    return parameters
