"""From one overfitted draw to a fit of every smaller order, by merging its states in pairs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.kernels.inference import forward_backward, run_filter
from pymc_hmm_overfit.kernels.simd import lanes_for
from pymc_hmm_overfit.posterior.evidence import OCCAM_WEIGHT, chain_log_occam

_PSEUDO_COUNT = 0.1
"""Added to each expected number of moves, so that no move becomes impossible for good."""


class Refitter(Protocol):
    """How the emissions are refitted. ``parameters`` is an array whose last axis is the state."""

    def estimate(self, parameters: np.ndarray, weights: Floats) -> tuple[np.ndarray, float]:
        """Return parameters that fit the weighted data, and their log Occam factor."""

    def table(self, parameters: np.ndarray) -> Floats:
        """Return the log emissions (time, state)."""


class Candidate(NamedTuple):
    """A point estimate with some number of states."""

    parameters: np.ndarray
    transition: Floats
    initial: Floats
    log_occam: float
    log_likelihood: float = -np.inf

    @property
    def score(self) -> float:
        """The stand-in for the log marginal likelihood of this number of states."""
        return self.log_likelihood + OCCAM_WEIGHT * self.log_occam


class Expectations(NamedTuple):
    """What a fit implies about the hidden path."""

    parameters: np.ndarray
    weights: Floats  # (time, state)
    moves: Floats  # (state, next_state)

    def merged(self, keep: int, drop: int) -> "Expectations":
        """Return the same path with two of its states made one."""
        lump = np.eye(len(self.moves))
        lump[drop, keep] = 1
        lump = np.delete(lump, drop, axis=1)
        shares = lump * (self.moves.sum(axis=0) + 1e-12)[:, None]
        parameters = self.parameters @ (shares / shares.sum(axis=0))
        return Expectations(parameters, self.weights @ lump, lump.T @ self.moves @ lump)


@dataclass(frozen=True)
class Merger:
    """Merges and refits on one data set, whose sequences have these ``bounds``."""

    refitter: Refitter
    bounds: Ints

    def expect(self, parameters: Any, table: Floats, *chain: Floats) -> tuple[float, Expectations]:
        """Return the log-likelihood and the E step, given the transition matrix and initial law."""
        transition, initial = chain
        work, lanes = np.empty((2, *table.shape)), lanes_for(len(initial))
        value, weights, slopes, _ = forward_backward(
            table, transition[None], initial, self.bounds, work, lanes
        )
        return value, Expectations(parameters, weights, slopes[0] * transition)

    def expect_from(self, fit: Candidate) -> tuple[float, Expectations]:
        """Return the log-likelihood and the E step of a fit."""
        table = self.refitter.table(fit.parameters)
        return self.expect(fit.parameters, table, fit.transition, fit.initial)

    def _maximise(self, expected: Expectations) -> Candidate:
        parameters, log_occam = self.refitter.estimate(expected.parameters, expected.weights)
        firsts = expected.weights[self.bounds[:-1]].sum(axis=0)
        transition, initial = expected.moves + _PSEUDO_COUNT, firsts + 1
        transition /= transition.sum(axis=1, keepdims=True)
        initial /= initial.sum()
        log_occam += chain_log_occam(expected.moves, firsts, transition, initial)
        return Candidate(parameters, transition, initial, log_occam)

    def refine(
        self, expected: Expectations, steps: int, tolerance: float
    ) -> tuple[Candidate, Expectations]:
        """Take up to ``steps`` EM steps, and stop once one gains less than ``tolerance``."""
        previous = -np.inf
        for _ in range(steps):
            fit = self._maximise(expected)
            value, expected = self.expect_from(fit)
            if abs(value - previous) < tolerance:
                break
            previous = value
        return fit._replace(log_likelihood=value), expected

    def _score_of(self, expected: Expectations) -> float:
        fit = self._maximise(expected)
        table = self.refitter.table(fit.parameters)
        work, lanes = np.empty((2, *table.shape)), lanes_for(len(fit.initial))
        value, _ = run_filter(table, fit.transition[None], fit.initial, self.bounds, work, lanes)
        return fit._replace(log_likelihood=value).score

    def _promising_pairs(self, expected: Expectations) -> list[tuple[int, int]]:
        """Pair each state with its nearest in emission and in time; the busier one comes first."""
        counts = expected.weights.sum(axis=0) + 1e-12
        fit = expected.weights.T @ np.maximum(self.refitter.table(expected.parameters), -1e100)
        traffic = (expected.moves + expected.moves.T) / np.sqrt(counts)
        pairs = set()
        for closeness in (fit, traffic):
            np.fill_diagonal(closeness, -np.inf)
            for i, j in enumerate(closeness.argmax(axis=1)):
                pairs.add((i, int(j)) if (counts[i], i) > (counts[j], j) else (int(j), i))
        return sorted(pairs)

    def descend(self, expected: Expectations, steps: int, tolerance: float) -> Iterator[Candidate]:
        """Yield a fit of each order, from that of ``expected`` down to one."""
        while True:
            fit, expected = self.refine(expected, steps, tolerance)
            yield fit
            if len(fit.initial) == 1:
                return
            mergers = (expected.merged(*pair) for pair in self._promising_pairs(expected))
            expected = max(mergers, key=self._score_of)
