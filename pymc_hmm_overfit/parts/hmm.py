"""The one description of a model, which sampling, merging, PyMC and all post-processing read."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from pymc_hmm_overfit.arrays import Floats, Ints, Streams
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.kernels.passes import Graph, Passes, Tally, passes
from pymc_hmm_overfit.parts.channels import by_state
from pymc_hmm_overfit.parts.emission import Emission, Variables
from pymc_hmm_overfit.parts.rows import Rows
from pymc_hmm_overfit.parts.stays import Geometric


def take_states(values: np.ndarray, permutations: Ints, *axes: int) -> np.ndarray:
    """Permute the given axes of ``values`` (draw, ...), each draw by its own permutation."""
    for axis in axes:
        shape = [len(values), *[1] * (values.ndim - 1)]
        shape[axis] = -1
        values = np.take_along_axis(values, permutations.reshape(shape), axis=axis)
    return np.ascontiguousarray(values)


class Parameters(NamedTuple):
    """The ``theta`` of each part, for a batch of draws."""

    emission: Floats
    moves: Floats
    start: Floats
    stays: Floats

    @property
    def n_draws(self) -> int:
        """The size of the batch."""
        return len(self.moves)

    def take(self, which: Any) -> Self:
        """Return some of the draws."""
        return type(self)(*(theta[which] for theta in self))

    @classmethod
    def joined(cls, batches: Any) -> Self:
        """Return several batches as one."""
        return cls(*map(np.concatenate, zip(*batches, strict=True)))

    def permuted(self, permutations: Ints) -> Self:
        """Rename the states: new state ``a`` of draw ``i`` is its ``permutations[i, a]``."""
        permuted = type(self)(*(take_states(theta, permutations, -1) for theta in self))
        return permuted._replace(moves=take_states(permuted.moves, permutations, -2))


class Counts(NamedTuple):
    """What one path for each draw, or the mean over paths, tells each part."""

    log_likelihood: Floats  # (draw,)
    weights: Floats  # (draw, step, history)
    moves: Floats  # (draw, 1 or step, state, next_state)
    firsts: Floats  # (draw, sequence, 1, state)
    phases: Floats  # (draw, phase, state)

    def take(self, which: Any) -> Self:
        """Return some of the draws."""
        return type(self)(*(counts[which] for counts in self))


@cache
def _graph(stays: Geometric, n_states: int, memory: int) -> Graph:
    """Give each node one cell for each sequence of earlier states."""
    nodes, size = stays.graph(n_states), n_states**memory
    earlier, state = np.arange(size), nodes.columns[nodes.sources, None]
    return Graph(
        (nodes.sources[:, None] * size + earlier).ravel(),
        (nodes.targets[:, None] * size + (state * size + earlier) // n_states).ravel(),
        nodes.entries.repeat(size),
        (nodes.columns[:, None] * size + earlier).ravel(),
    )


@dataclass(frozen=True, eq=False)
class Hmm:
    """Parts that are bound to the same data.

    The hidden chain runs over *cells*: a state, a phase of its stay, and any earlier states that
    the emission remembers, as the digits of one number. In a plain model the cells are the states.
    """

    emission: Emission
    moves: Rows
    start: Rows
    stays: Geometric

    @property
    def data(self) -> Data:
        """The data."""
        return self.emission.data

    @cached_property
    def n_states(self) -> int:
        """The number of states."""
        return self.moves.n_states

    @cached_property
    def graph(self) -> Graph:
        """The moves between cells."""
        return _graph(self.stays, self.n_states, self.emission.memory)

    @cached_property
    def histories(self) -> Ints:
        """The present state of each cell and then its earlier ones, as (cell, lag)."""
        shape = (self.n_states,) * (self.emission.memory + 1)
        return np.transpose(np.unravel_index(self.graph.columns, shape))

    @property
    def size(self) -> int:
        """About how many numbers the recursions hold for one draw."""
        per_step = len(self.graph.columns) + self.moves.varies * int(self.graph.entries[-1])
        return len(self.data.values) * (per_step + self.start.varies * self.n_states**2)

    @property
    def n_past(self) -> int:
        """How many earlier values of the data a step depends on."""
        return max(self.emission.n_past, self.moves.n_past)

    def on(self, data: Data) -> Self:
        """Return the same model for other data."""
        parts = self.emission.on(data), self.moves.on(data), self.start.on(data)
        return type(self)(*parts, self.stays)

    def estimated(self, n_states: int) -> Self:
        """Return the model that scores a fit of this order."""
        moves, start = self.moves.estimated(n_states), self.start.estimated(n_states)
        return replace(self, moves=moves, start=start)

    # From parameters to paths

    def restricted(self, tables: Floats) -> Floats:
        """Rule out, in place, the other states at each step whose state is known."""
        if (known := self.data.known_states) is not None:
            states = np.arange(tables.shape[2]) * self.n_states // tables.shape[2]
            tables[:, (known[:, None] >= 0) & (known[:, None] != states)] = -np.inf
        return tables

    def initial(self, parameters: Parameters, matrices: Floats) -> Floats:
        """Return the law of the first state, as (draw, 1 or sequence, state)."""
        return self.start.chances(parameters.start, matrices)[:, :, 0]

    def first_cells(self, laws: Any, phases: Any) -> Any:
        """Spread laws (draw, sequence, state) over cells, as if the first state had always held."""
        if len(self.graph.columns) == self.n_states:
            return laws
        states, size = self.histories[:, 0], self.n_states**self.emission.memory
        shares = phases[:, np.arange(len(states)) // size % self.stays.n_phases, states]
        return laws[..., states] * (shares * (states == self.histories.T).all(axis=0))[:, None]

    def passes(self, parameters: Parameters, tables: Any = None, matrices: Any = None) -> Passes:
        """Return the recursions for these draws, with their own tables unless others are given."""
        tables = self.emission.table(parameters.emission) if tables is None else tables
        matrices = self.moves.chances(parameters.moves) if matrices is None else matrices
        first = self.first_cells(self.initial(parameters, matrices), parameters.stays)
        chances = self.stays.chances(parameters.stays, matrices)
        return passes(self.restricted(tables), chances, first, self.data.bounds, self.graph)

    def by_history(self, cells: Floats) -> Floats:
        """Sum (..., cell) over the phases of a stay."""
        if self.stays.n_phases == 1:
            return cells
        shaped = cells.reshape(*cells.shape[:-1], self.n_states, self.stays.n_phases, -1)
        return np.einsum("...spe->...se", shaped).reshape(*cells.shape[:-1], -1)

    def by_state(self, cells: Floats) -> Floats:
        """Sum (..., cell) over all but the present state."""
        return by_state(cells, self.n_states)

    def count(self, parameters: Parameters, streams: Any = None, tables: Any = None) -> Counts:
        """Return the counts of a random path for each draw, or without ``streams`` their means."""
        matrices = self.moves.chances(parameters.moves)
        recursions = self.passes(parameters, tables, matrices)
        tally: Tally = recursions.expect() if streams is None else recursions.sample(streams)
        moves, phases = self.stays.lump(parameters.stays, matrices, tally.moves, streams)
        firsts = tally.weights[:, self.data.bounds[:-1], None]
        if self.stays.n_phases > 1:
            shaped = firsts.sum(axis=1).reshape(len(firsts), self.n_states, self.stays.n_phases, -1)
            phases = phases + shaped.sum(axis=3).mT
        phases = parameters.stays if self.stays.n_phases == 1 else phases
        weights = self.by_history(tally.weights)
        return Counts(tally.log_likelihood, weights, moves, self.by_state(firsts), phases)

    def counts_like(self, weights: Floats) -> Counts:
        """Return counts as if steps were independent, with these weights (draw, step, state)."""
        n_draws, inner = len(weights), np.ones((weights.shape[1], 1))
        inner[self.data.bounds[:-1]] = 0
        before, histories = np.roll(weights, 1, axis=1) * inner, weights
        for lag in range(1, self.emission.memory + 1):
            earlier = np.roll(weights, lag, axis=1)[:, :, None]
            histories = (histories[..., None] * earlier).reshape(*weights.shape[:2], -1)
        moves = (
            before[..., None] * weights[:, :, None]
            if self.moves.varies
            else (before.mT @ weights)[:, None]
        )
        phases = np.ones((n_draws, self.stays.n_phases, self.n_states))
        return Counts(
            np.zeros(n_draws), histories, moves, weights[:, self.data.bounds[:-1], None], phases
        )

    # From paths to parameters

    def prior_centre(self, n_draws: int) -> Parameters:
        """Return parameters that are valid, but know nothing of the data."""
        stays = np.full((self.stays.n_phases, self.n_states), 1 / self.stays.n_phases)
        one = self.emission.start(self.n_states), self.moves.start(), self.start.start(), stays
        return Parameters(*(np.repeat(theta[None], n_draws, axis=0) for theta in one))

    def update(self, streams: Streams, parameters: Parameters, counts: Counts) -> Parameters:
        """Return the next draw of each chain, given its path."""
        none = np.empty((len(streams), 0))
        firsts = counts.firsts.sum(axis=(1, 2)) if self.start.follows_moves else none
        return Parameters(
            self.emission.update(streams, parameters.emission, counts.weights),
            self.moves.update(streams, parameters.moves, counts.moves, firsts),
            self.start.update(streams, parameters.start, counts.firsts, none),
            self.stays.update(streams, parameters.stays, counts.phases),
        )

    # Names

    @property
    def settings(self) -> dict[str, Any]:
        """The hyperparameters that ``priors=`` can set."""
        return self.emission.settings | self.moves.settings | self.start.settings

    @property
    def state_names(self) -> np.ndarray:
        """The labels of the states: those of the known ones, and numbers for the others."""
        names = self.data.encoder.state_names or ()
        return np.array([*names, *range(len(names), self.n_states)][: self.n_states])

    @property
    def coords(self) -> dict[str, Any]:
        """The labels of the variables' dimensions, other than the data's own."""
        states = dict.fromkeys(("state", "next_state"), self.state_names)
        return {
            **states,
            **self.emission.coords,
            **self.moves.coords,
            **self.start.coords,
            **self.stays.coords,
        }

    def variables(self, parameters: Parameters) -> Variables:
        """Return the variables of the PyMC model."""
        return (
            self.moves.variables(parameters.moves)
            | self.stays.variables(parameters.stays, parameters.moves[:, 0])
            | self.start.variables(parameters.start)
            | self.emission.variables(parameters.emission)
        )

    def pack(self, values: Mapping[str, Floats]) -> Parameters:
        """Undo ``variables``."""
        n_draws = len(values["transition"])
        thetas = (
            self.emission.pack(values, self.n_states),
            self.moves.pack(values, n_draws),
            self.start.pack(values, n_draws),
            self.stays.pack(values, n_draws, self.n_states),
        )
        return Parameters(*map(np.ascontiguousarray, thetas))
