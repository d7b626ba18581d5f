"""L1 distances between the laws of a few consecutive observations."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.draws.posterior import Posterior
from pymc_hmm_overfit.draws.quadrature import grid_through, typical_values
from pymc_hmm_overfit.kernels.cells import gathered
from pymc_hmm_overfit.kernels.passes import Graph, passes
from pymc_hmm_overfit.parts.categorical import pick_cells

_LONGEST_BY_QUADRATURE = 3


class Effort(NamedTuple):
    """How finely to integrate."""

    nodes_per_state: int
    cells_per_state: tuple[int, int]
    """How many cells the nodes are gathered into, for lengths two and three."""
    simulations: int


@dataclass(frozen=True)
class Reference:
    """One stationary process, whose states emit the average of their laws in some draws."""

    stationary: Floats
    transition: Floats
    draws: Posterior
    which: Ints

    def table_at(self, values: Floats) -> Floats:
        """Return log densities (value, state)."""
        tables = self.draws.tables_at(self.which, values)
        return np.logaddexp.reduce(tables, axis=0) - np.log(len(tables))

    def observations(self, rng: Generator, size: int) -> Floats:
        """Return random observations (size, state, channel)."""
        values = self.draws.sample(rng, self.which, -(-size // len(self.which)))
        return rng.permutation(values.reshape(-1, *values.shape[2:]))[:size]

    def simulate(self, rng: Generator, size: int, length: int) -> Floats:
        """Return random stretches (size, length, channel)."""
        steps, law = [], np.tile(self.stationary, (size, 1))
        for _ in range(length):
            states = pick_cells(rng, law)
            steps.append(self.observations(rng, size)[np.arange(size), states])
            law = self.transition[states]
        return np.stack(steps, axis=1)


def _total_variation(start: Floats, transition: Floats, masses: Floats, length: int) -> float:
    """Sum the absolute probability of every sequence of cells, for a signed starting law."""
    if length == 1:
        return float(np.abs(masses @ start).sum())
    ahead = (start * masses) @ transition
    if length == 2:
        return float(np.abs(ahead @ masses.T).sum())
    return sum(_total_variation(row, transition, masses, 2) for row in ahead)


def _n_cells(draws: Posterior, other: Reference, length: int, effort: Effort) -> int:
    n_states = max(draws.n_states, len(other.stationary))
    return effort.cells_per_state[length == 3] * min(n_states + 2, 10)


def _by_quadrature(
    draws: Posterior, other: Reference, samples: Floats, length: int, effort: Effort
) -> Floats:
    n_states = max(draws.n_states, len(other.stationary))
    grid = grid_through(samples, effort.nodes_per_state * n_states, draws.emission.discrete[0])
    n_cells, stationary = _n_cells(draws, other, length, effort), draws.stationary("An L1 distance")
    (theirs,) = grid.masses(other.table_at(grid.nodes)[None])

    def distances(_: int, which: Ints) -> list[float]:
        transition, found = np.pad(other.transition, (draws.n_states, 0)), []
        own_masses = grid.masses(draws.tables_at(which, grid.nodes))
        for draw, ours in zip(which, own_masses, strict=True):
            transition[: draws.n_states, : draws.n_states] = draws.typical_matrices[draw]
            start = np.concatenate([stationary[draw], -other.stationary])
            masses = np.concatenate([ours, theirs], axis=1)
            if length > 1 and len(masses) > n_cells:
                masses = gathered(masses, np.abs(start), n_cells)
            found.append(_total_variation(start, transition, masses, length))
        return found

    return np.concatenate(draws.visit(distances, cells=len(grid.nodes) * draws.n_states))


def _log_densities(tables: Floats, stationary: Floats, transition: Floats) -> Floats:
    """Return (stretch,) from log emissions (stretch, length, state), each as if it were a draw."""
    chances, first = (np.tile(x.ravel(), (len(tables), 1, 1)) for x in (transition, stationary))
    bounds, graph = np.array([0, tables.shape[1]]), Graph.complete(len(stationary))
    return passes(tables, chances, first, bounds, graph).log_likelihoods()


def _by_simulation(
    draws: Posterior, other: Reference, rng: Generator, length: int, size: int
) -> tuple[Floats, Floats]:
    """Use that the distance is twice the mean, under the reference, of ``max(0, 1 - ratio)``."""
    stretches = other.simulate(rng, size, length)
    values = stretches.reshape(length * size, *stretches.shape[2:])
    theirs = _log_densities(
        other.table_at(values).reshape(size, length, -1), other.stationary, other.transition
    )
    stationary = draws.stationary("An L1 distance")

    def estimates(_: int, which: Ints) -> list[Floats]:
        tables = draws.tables_at(which, values).reshape(len(which), size, length, -1)
        ours = np.array(
            [*map(_log_densities, tables, stationary[which], draws.typical_matrices[which])]
        )
        terms = -2 * np.expm1(np.minimum(ours - theirs, 0))
        return [terms.mean(axis=1), terms.std(axis=1) / np.sqrt(size)]

    distances, errors = np.hstack(draws.visit(estimates, cells=len(values) * draws.n_states))
    return distances, errors


def distances_to(
    draws: Posterior, other: Reference, length: int, effort: Effort, rng: Generator
) -> tuple[Floats, Floats]:
    """Return each draw's distance, and its Monte Carlo error: zero where quadrature is used."""
    ours, theirs = draws.emission.discrete, other.draws.emission.discrete
    if ours.shape != theirs.shape or (ours != theirs).any():
        raise ValueError("The two laws must have the same channels, alike discrete or continuous.")
    if len(ours) == 1 and length <= _LONGEST_BY_QUADRATURE:
        size = 16 * effort.nodes_per_state
        samples = np.append(
            typical_values(draws, size), other.observations(np.random.default_rng(0), size)
        )
        counts = np.unique(samples, return_counts=True)[1]
        if ours[0]:  # neighbouring cells can be joined only if a law changes smoothly between them
            ragged = draws.emission.flexible or draws.categories() is not None
            suits_grid = not ragged or len(counts) <= _n_cells(draws, other, length, effort)
        else:  # ties are point masses, as from censoring, which a grid would miss
            suits_grid = int(counts.max()) < size / 1000 + 3
        if suits_grid:
            return _by_quadrature(draws, other, samples, length, effort), np.zeros(len(draws))
    return _by_simulation(draws, other, rng, length, effort.simulations // length)
