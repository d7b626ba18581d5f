"""The checked interface to the recursions, for a batch of draws. Each object serves one call."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pymc_hmm_overfit.arrays import Bools, Floats, Ints, Streams
from pymc_hmm_overfit.kernels import batches, sparse
from pymc_hmm_overfit.kernels.batches import FILTERED, HELD_OUT, PREDICTED, SMOOTHED
from pymc_hmm_overfit.kernels.calls import check_shape, clean
from pymc_hmm_overfit.kernels.simd import lanes_for

__all__ = ["FILTERED", "HELD_OUT", "PREDICTED", "SMOOTHED", "Graph", "Passes", "Tally", "passes"]

_IMPOSSIBLE = "The data are impossible under a draw. Is this the model that was sampled?"
_WIDEST_VECTOR = 32  # wider ones take minutes to compile


@dataclass(frozen=True)
class Graph:
    """The moves between hidden cells. Edge ``e`` has the chance at ``entries[e]``.

    Cell ``c`` emits by column ``columns[c]`` of the table.
    """

    sources: Ints
    targets: Ints
    entries: Ints
    columns: Ints

    @classmethod
    def complete(cls, size: int) -> "Graph":
        """Return the graph of a plain chain, whose chances are its matrix flattened."""
        entries = np.arange(size**2)
        return cls(entries // size, entries % size, entries, np.arange(size))

    @cached_property
    def is_complete(self) -> bool:
        """Whether this is the graph of ``complete``."""
        size = len(self.columns)
        return np.array_equal(self.entries, np.arange(size**2)) and self.columns[-1] == size - 1

    def _grouped(self, ends: Ints, others: Ints) -> sparse.Edges:
        order = np.argsort(ends, kind="stable")
        offsets = np.searchsorted(ends[order], np.arange(len(self.columns) + 1))
        return sparse.Edges(offsets, others[order], self.entries[order])

    @cached_property
    def inward(self) -> sparse.Edges:
        """The edges by their target."""
        return self._grouped(self.targets, self.sources)

    @cached_property
    def outward(self) -> sparse.Edges:
        """The edges by their source."""
        return self._grouped(self.sources, self.targets)


class Tally(NamedTuple):
    """One path for each draw, or the mean over paths."""

    log_likelihood: Floats  # (draw,)
    weights: Floats  # (draw, time, cell)
    moves: Floats  # (draw, 1 or time, entry)
    paths: Ints | None = None  # (draw, time)


@dataclass
class Passes:
    """The recursions on any graph. They may overwrite ``tables``."""

    tables: Floats  # (draw, time, column)
    chances: Floats  # (draw, 1 or time, entry)
    initials: Floats  # (draw, 1 or sequence, cell)
    bounds: Ints
    graph: Graph

    def _messages(self, backwards: bool = False) -> tuple[Floats, Floats]:
        first = np.ones_like(self.initials) if backwards else self.initials
        edges = self.graph.outward if backwards else self.graph.inward
        arrays = self.tables, self.graph.columns, self.chances, first, self.bounds
        return sparse.messages(*arrays, edges, backwards)

    @cached_property
    def _emitted(self) -> Floats:
        same = self.tables.shape[2] == len(self.graph.columns)
        return self.tables if same else self.tables.take(self.graph.columns, axis=2)

    def _log_weights(self, kind: int) -> Floats:
        values, weights = self._messages()
        if not np.isfinite(values).all():
            raise ValueError(_IMPOSSIBLE)
        if kind in (SMOOTHED, HELD_OUT):
            weights += self._messages(backwards=True)[1]
        return weights + self._emitted if kind in (SMOOTHED, FILTERED) else weights

    def log_likelihoods(self) -> Floats:
        """Return the log-likelihoods (draw,)."""
        return self._messages()[0]

    def probabilities(self, kind: int) -> Floats:
        """Return each cell's probability (draw, time, cell), conditioned as ``kind`` says."""
        weights = self._log_weights(kind)
        _normalise(weights)
        return weights

    def log_predictions(self, kind: int) -> Floats:
        """Return each step's log density (draw, time) under probabilities of this kind."""
        weights = self._log_weights(kind)
        return _normalise(weights + self._emitted) - _normalise(weights)

    def expect(self) -> Tally:
        """Return the mean over all paths, which is zero where the data are impossible."""
        values, filtered = self._messages()
        filtered += self._emitted
        weights = self._messages(backwards=True)[1]
        weights += filtered
        _normalise(weights)
        weights[~np.isfinite(values)] = 0
        arrays = filtered, weights, self.chances, self.bounds
        return Tally(values, weights, sparse.expected_moves(*arrays, self.graph.inward))

    def _trace_back(self, scores: Floats, streams: Streams) -> tuple[Ints, Floats]:
        return sparse.trace_back(scores, self.chances, self.bounds, self.graph.inward, streams)

    def sample(self, streams: Streams) -> Tally:
        """Return a random path for each draw."""
        check_shape(streams, len(self.tables), streams.shape[1])
        values, weights = self._messages()
        if not np.isfinite(values).all():
            raise ValueError("No state path is possible under these parameters.")
        weights += self._emitted
        paths, moves = self._trace_back(weights, streams)
        weights.fill(0)
        np.put_along_axis(weights, paths[..., None], 1, axis=2)
        return Tally(values, weights, moves, paths)

    def viterbi(self) -> Ints:
        """Return the most probable path of cells (draw, time)."""
        with np.errstate(divide="ignore"):
            logs = np.log(self.chances), np.log(self.initials)
        sparse.best_scores(self._emitted, *logs, self.bounds, self.graph.inward)
        return self._trace_back(self._emitted, np.empty((0, 0), np.uint64))[0]


def _normalise(weights: Floats) -> Floats:
    return sparse.normalise(weights.reshape(-1, weights.shape[2])).reshape(weights.shape[:2])


class _PlainPasses(Passes):
    """The same for a plain chain, with all its states in one vector."""

    def _arrays(self) -> tuple[Any, ...]:
        n_draws, n_steps, size = self.tables.shape
        matrices, bounds = self.chances.reshape(n_draws, -1, size, size), self.bounds
        if self.initials.shape[1] > 1:  # one long sequence, which forgets its state at each start
            matrices = np.array(
                np.broadcast_to(matrices, (n_draws, n_steps, size, size)), order="C"
            )
            matrices[:, bounds[:-1]], bounds = self.initials[:, :, None], bounds[[0, -1]]
        work, first = np.empty((2, n_steps, size)), clean(self.initials[:, 0])
        return self.tables, matrices, first, bounds, work, lanes_for(size)

    def _mend(self, values: Floats, outputs: Any, redo: Callable[[Passes, Bools], Any]) -> None:
        """Where scaling failed, replace the outputs by those of the form that is always exact."""
        if (lost := np.isnan(values)).any():
            arrays = self.tables[lost], self.chances[lost], self.initials[lost]
            exact = redo(Passes(*arrays, self.bounds, self.graph), lost)
            for output, rows in zip(outputs, exact, strict=False):
                output[lost] = rows

    def _by_entry(self, moves: Floats) -> Floats:
        if self.initials.shape[1] > 1:
            moves[:, self.bounds[:-1]] = 0
            moves = moves if self.chances.shape[1] > 1 else moves.sum(axis=1)
        return moves.reshape(self.chances.shape)

    def log_likelihoods(self) -> Floats:
        values = batches.log_likelihoods(*self._arrays())
        self._mend(values, [values], lambda exact, _: [exact.log_likelihoods()])
        return values

    def probabilities(self, kind: int) -> Floats:
        values = batches.probabilities(*self._arrays(), kind)
        self._mend(values, [self.tables], lambda exact, _: [exact.probabilities(kind)])
        return self.tables

    def log_predictions(self, kind: int) -> Floats:
        values, terms = batches.log_predictions(*self._arrays(), kind)
        self._mend(values, [terms], lambda exact, _: [exact.log_predictions(kind)])
        return terms

    def expect(self) -> Tally:
        values, moves = batches.expected_counts(*(arrays := self._arrays()))
        moves *= arrays[1]
        tally = Tally(values, self.tables, self._by_entry(moves))
        self._mend(values, tally[:3], lambda exact, _: exact.expect())
        return tally

    def sample(self, streams: Streams) -> Tally:
        check_shape(streams, len(self.tables), streams.shape[1])
        values, moves, paths = batches.sampled_counts(*self._arrays(), streams)
        tally = Tally(values, self.tables, self._by_entry(moves), paths)
        self._mend(
            values,
            [*tally, streams],
            lambda exact, lost: [*exact.sample(own := streams[lost]), own],
        )
        return tally

    def viterbi(self) -> Ints:
        return batches.viterbi_paths(*self._arrays())


def passes(tables: Floats, chances: Floats, initials: Floats, bounds: Ints, graph: Graph) -> Passes:
    """Check the shapes, which are those of the fields of ``Passes``, and pick the fastest form."""
    n_draws, n_steps, size = len(tables), bounds[-1], len(graph.columns)
    check_shape(tables, n_draws, n_steps, graph.columns[-1] + 1)
    check_shape(chances, n_draws, n_steps if chances.shape[1] > 1 else 1, graph.entries[-1] + 1)
    check_shape(initials, n_draws, len(bounds) - 1 if initials.shape[1] > 1 else 1, size)
    kind = _PlainPasses if size <= _WIDEST_VECTOR and graph.is_complete else Passes
    return kind(clean(tables), clean(chances), clean(initials), bounds, graph)
