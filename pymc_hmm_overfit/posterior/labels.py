"""Finds, for each draw, the permutation of its states that undoes label switching.

Permutations have shape (draw, state): aligned state ``a`` of draw ``i`` is its ``[i, a]``.
"""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.kernels.batches import SMOOTHED, probabilities
from pymc_hmm_overfit.kernels.cells import root_shares
from pymc_hmm_overfit.kernels.simd import lanes_for
from pymc_hmm_overfit.posterior.emissions import (
    Emissions,
    FamilyEmissions,
    PermutedEmissions,
    take_states,
)
from pymc_hmm_overfit.posterior.record import Draws

_N_TRIED_DRAWS = 8
_N_REFERENCE_DRAWS = 32
_PROBES_PER_STATE = 24
_PERSISTENCE_WEIGHT = 0.1
"""How much persistence counts beside the emissions: enough to decide between twin states."""
_SETTLED = 0.9
"""Labels count as settled if this share of the draws needs the same permutation."""
_MOST_STATES_TO_ENUMERATE = 7


def _movable(draws: Draws) -> Ints:
    """Return the states whose label nothing pins down."""
    if draws.problem is not None and draws.problem.family.traits.ordered:
        return np.arange(0)
    pinned = np.arange(0) if draws.known_states is None else draws.known_states
    return np.setdiff1d(np.arange(draws.n_states), pinned)


def _assign(affinity: Floats, movable: Ints) -> Ints:
    """Return the permutations with the highest total of (draw, aligned state, own state)."""
    permutations = np.tile(np.arange(affinity.shape[1]), (len(affinity), 1))
    affinity = affinity[:, movable][:, :, movable]
    choices = affinity.argmax(axis=2)
    for i in np.flatnonzero((np.sort(choices) != np.arange(len(movable))).any(axis=1)):
        choices[i] = linear_sum_assignment(affinity[i], maximize=True)[1]
    permutations[:, movable] = movable[choices]
    return permutations


def _probes(draws: Draws, reference: int) -> Ints:
    """Return steps that are typical of each state of one draw, rare states as much as others."""
    smoothed = probabilities(*draws.batch(np.array([reference])), SMOOTHED)[0]
    complete = ~np.isnan(draws.series.columns).any(axis=1)
    usable = complete if complete.any() else draws.series.observed
    cumulative = np.cumsum((smoothed + 1e-12) * usable[:, None], axis=0)
    shares = (np.arange(_PROBES_PER_STATE) + 0.5) / _PROBES_PER_STATE
    return np.concatenate([np.searchsorted(column, shares * column[-1]) for column in cumulative.T])


def _signatures(draws: Draws, which: Ints, probes: Ints) -> Floats:
    """Return (draw, state, feature): roots of each state's claim on the probes, and persistence."""
    if draws.emissions.varies:
        tables = np.array([draws.emissions.table(draw)[probes] for draw in which])
    else:
        tables = draws.emissions.tables_at(which, draws.series.values[probes])
    occupancy = draws.occupancy[which] + 1e-100
    claims = root_shares(tables, occupancy, lanes_for(draws.n_states))
    stay = np.linalg.diagonal(draws.typical_matrices[which]).clip(0, 1)
    persistence = _PERSISTENCE_WEIGHT * len(probes) * occupancy * np.array([stay, 1 - stay])
    return np.concatenate([claims, np.sqrt(persistence).swapaxes(0, 1)], axis=1).mT


def align(draws: Draws, sort: bool = False) -> Ints:
    """Match states by which observations they explain, which needs no units and suits any model.

    The labels are those that most draws have already. A result of ``fit`` is instead put in the
    order of its means if its labels have switched, or if ``sort`` asks for that.
    """
    movable = _movable(draws)
    if len(movable) < 2:
        return np.tile(np.arange(draws.n_states), (len(draws), 1))
    sample = draws.spread(_N_REFERENCE_DRAWS)
    best = draws.best_of(_N_TRIED_DRAWS)
    probes = _probes(draws, best)
    signatures = _signatures(draws, sample, probes)
    (reference,) = _signatures(draws, np.array([best]), probes)
    for _ in range(2):  # an average is a steadier target than one draw
        matches = _assign(reference @ signatures.mT, movable)
        reference = take_states(signatures, matches, 1).mean(axis=0)

    def match(_: int, which: Ints) -> Ints:
        return _assign(reference @ _signatures(draws, which, probes).mT, movable)

    permutations = np.concatenate(draws.visit(match, cells=reference.size))
    rows = permutations.astype(np.uint8).view(f"V{draws.n_states}")
    _, firsts, counts = np.unique(rows, return_index=True, return_counts=True)
    if draws.problem is None or (counts.max() >= _SETTLED * len(draws) and not sort):
        return permutations[:, np.argsort(permutations[firsts[counts.argmax()]])]
    centres = draws.problem.family.centre(draws.emissions.parameters())
    return permutations[:, np.argsort(np.median(take_states(centres, permutations, 1), axis=0))]


def aligned(draws: Draws) -> Draws:
    """Return the record with its labels aligned, ready to be averaged over draws."""
    permutations, source, transitions = align(draws), draws.emissions, draws.transitions
    emissions: Emissions = PermutedEmissions(source, permutations)
    if isinstance(source, FamilyEmissions):
        emissions = replace(source, theta=take_states(source.theta, permutations, 2))

    def matrices_of(draw: int) -> Floats:
        assert callable(transitions)
        return transitions(draw).take(permutations[draw], axis=1).take(permutations[draw], axis=2)

    return replace(
        draws,
        emissions=emissions,
        transitions=matrices_of
        if callable(transitions)
        else take_states(transitions, permutations, 1, 2),
        initial=take_states(draws.initial, permutations, 1),
    )


def nearest_to_mode(draws: Draws, scale: Callable[[Floats], Floats]) -> Ints:
    """Return the paper's relabelling: the permutation nearest to the draw of highest likelihood.

    Distance is Euclidean in the emission parameters and in ``scale`` of the transitions.
    """
    if draws.n_states > _MOST_STATES_TO_ENUMERATE:
        raise ValueError(
            f"This rule tries every order: it takes {_MOST_STATES_TO_ENUMERATE} states at most."
        )
    draws.require_fixed_emissions("Relabelling by the nearest parameters")
    matrices = scale(draws.matrices("Relabelling by the nearest parameters"))
    parameters = draws.emissions.parameters()
    mode = draws.log_likelihoods().argmax()
    candidates = np.array(list(itertools.permutations(range(draws.n_states))))
    nearest, choice = np.full(len(draws), np.inf), np.zeros(len(draws), dtype=int)
    for index, order in enumerate(candidates):
        distance = ((matrices[:, order][:, :, order] - matrices[mode]) ** 2).sum(axis=(1, 2))
        distance += ((parameters[:, order] - parameters[mode]) ** 2).sum(axis=(1, 2))
        choice[distance < nearest] = index
        nearest = np.minimum(nearest, distance)
    return candidates[choice]
