"""Finds, for each draw, the permutation of its states that undoes label switching.

Permutations have shape (draw, state): aligned state ``a`` of draw ``i`` is its ``[i, a]``.
"""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from scipy.optimize import linear_sum_assignment
from scipy.special import xlogy

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.draws.posterior import Posterior
from pymc_hmm_overfit.draws.reading import read_draws
from pymc_hmm_overfit.parts.hmm import take_states

_N_LEARNT_DRAWS, _N_PIVOTS, _N_ROUNDS = 200, 3, 4
_MOST_FEATURES = 8
_SETTLED = 0.9
"""Labels count as settled if this share of the draws needs the same permutation."""
_SAME_LEVEL, _OTHER_SPREAD = 0.3, 1.3
"""Levels this few spreads apart do not order two states whose spreads differ by this factor."""


def movable(draws: Posterior) -> Ints:
    """Return the states whose label nothing pins down."""
    known = draws.data.known_states
    return np.setdiff1d(np.arange(draws.n_states), [] if known is None else known)


def _assign(cost: Floats, free: Ints) -> Ints:
    """Return the permutations with the lowest total of (draw, aligned state, own state)."""
    permutations = np.tile(np.arange(cost.shape[1]), (len(cost), 1))
    cost = cost[:, free][:, :, free]
    choices = cost.argmin(axis=2)
    for i in np.flatnonzero((np.sort(choices) != np.arange(len(free))).any(axis=1)):
        choices[i] = linear_sum_assignment(cost[i])[1]
    permutations[:, free] = free[choices]
    return permutations


def _standardised(features: Floats, sample: Ints) -> Floats:
    """Measure (draw, feature, state) by how each varies within a state, which needs no labels."""
    noise = np.sqrt(np.median(np.sort(features[sample]).var(axis=0), axis=1))
    noise = np.maximum(noise, 1e-6 * features[sample].std(axis=(0, 2))) + 1e-150
    return (features - np.median(features[sample], axis=(0, 2))[:, None]) / noise[:, None]


def _features(draws: Posterior, sample: Ints) -> Floats:
    """Return (draw, feature, state): a few that describe the emission, then the persistence."""
    features = _standardised(draws.emission.features(draws.parameters.emission), sample)
    if features.shape[1] > _MOST_FEATURES:
        rows = features[sample[::4]].mT.reshape(-1, features.shape[1])
        directions = np.linalg.svd(rows, full_matrices=False).Vh[:_MOST_FEATURES]
        features = _standardised(directions @ features, sample)
    leaving = (draws.typical_matrices * (1 - np.eye(draws.n_states))).sum(axis=2)
    return np.hstack([features, _standardised(np.cbrt(leaving)[:, None], sample)])


def _moments(features: Floats, permutations: Ints) -> tuple[Floats, Floats]:
    aligned = take_states(features, permutations, 2)
    return aligned.mean(axis=0), aligned.var(axis=0) + 0.01


def _cost(features: Floats, mean: Floats, variance: Floats) -> Floats:
    """Return minus the normal log density (draw, aligned state, own state), but for a constant."""
    return (
        (0.5 / variance).T @ features**2
        - (mean / variance).T @ features
        + (mean**2 / variance).sum(axis=0)[:, None] / 2
    )


def _frequencies(permutations: Ints, chains: Ints) -> Floats:
    """Return how often, in each chain, an aligned state is each own state."""
    size = permutations.shape[1]
    counts = np.full((chains.max() + 1, size, size), 0.1)
    np.add.at(counts, (chains[:, None], np.arange(size), permutations), 1)
    return counts / counts.sum(axis=2, keepdims=True)


def _match(features: Floats, chains: Ints, sample: Ints, free: Ints) -> Ints:
    """Fit a normal law to each state's features, and each chain's habit of labels, in turn.

    Of several starts the shortest description wins, so labels change only where the features gain
    more than it costs to say so.
    """
    few, own_chains, size = features[sample], chains[sample], features.shape[2]
    starts = [np.tile(np.arange(size), (len(few), 1))]
    for pivot in few[np.linspace(0, len(few) - 1, _N_PIVOTS).astype(int)]:
        starts.append(_assign(_cost(few, pivot, np.ones_like(pivot)), free))
    best: tuple[float, Any, Any] = np.inf, None, None
    for permutations in {start.tobytes(): start for start in starts}.values():
        for _ in range(_N_ROUNDS):
            moments, habits = _moments(few, permutations), _frequencies(permutations, own_chains)
            cost = _cost(few, *moments) - np.log(habits)[own_chains]
            before, permutations = permutations, _assign(cost, free)
            if np.array_equal(before, permutations):
                break
        length = np.log(moments[1]).sum() / 2 - xlogy(habits, habits).sum() / len(habits) / 2
        if length < best[0]:
            best = length, moments, habits
    return _assign(_cost(features, *best[1]) - np.log(best[2])[chains], free)


def _by_level(draws: Posterior, sample: Ints, free: Ints) -> Ints:
    """Return the aligned states in the order of their levels, or where these agree, of spreads."""
    theta = draws.parameters.emission[sample]
    order = list(free[np.argsort(np.median(draws.emission.centres(theta), axis=0)[free])])
    values = draws.emission.sample(np.random.default_rng(0), theta, 20)[..., 0]
    low, level, high = np.quantile(values, [0.16, 0.5, 0.84], axis=(0, 1))
    spread = (high - low) / 2
    for _ in order if not (draws.emission.discrete[0] or draws.emission.circular[0]) else []:
        for i in range(len(order) - 1):
            a, b = order[i : i + 2]
            if (
                abs(level[a] - level[b]) < _SAME_LEVEL * spread[a]
                and spread[a] > _OTHER_SPREAD * spread[b]
            ):
                order[i : i + 2] = b, a
    states = np.arange(draws.n_states)
    states[free] = order
    return states


def align(draws: Posterior, sort: bool = False) -> Ints:
    """Match the states of all draws by their emissions and their persistence.

    The labels are those that most draws have already. A result of ``fit`` is instead put in the
    order of its levels if its labels have switched, or if ``sort`` asks for that.
    """
    free, (n_chains, n_draws) = movable(draws), draws.sample_shape
    if len(free) < 2 or draws.emission.ordered:
        return np.tile(np.arange(draws.n_states), (len(draws), 1))
    sample = draws.spread(max(_N_LEARNT_DRAWS, 4 * n_chains))
    permutations = _match(
        _features(draws, sample), np.arange(n_chains).repeat(n_draws), sample, free
    )
    rows = permutations.astype(np.uint8).view(f"V{draws.n_states}")
    _, firsts, counts = np.unique(rows, return_index=True, return_counts=True)
    if draws.sorts_labels and (sort or counts.max() < _SETTLED * len(draws)):
        return permutations[:, _by_level(draws.permuted(permutations), sample, free)]
    return permutations[:, np.argsort(permutations[firsts[counts.argmax()]])]


def aligned(draws: Posterior) -> Posterior:
    """Return the draws with their labels aligned, ready to be averaged."""
    return draws if draws.labels_chosen else draws.permuted(align(draws))


def read_aligned(
    idata: xr.DataTree, model: pm.Model | None, var_name: str | None, data: Any = None
) -> Posterior:
    """Return the aligned draws, on new ``data`` if there are any."""
    draws = aligned(read_draws(idata, model, var_name))
    return draws if data is None else draws.on(data)
