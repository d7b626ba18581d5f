"""Parallel tempering, on a ladder that sets its own length and spacing.

Rung ``r`` raises every emission density to ``powers[r]``, which keeps the Gibbs updates conjugate.
Swaps and a random walk on the transitions use the likelihood with the states summed out.
"""

from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.random import Generator

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.fitting.samplers.gibbs import GibbsChain, sliced, stacked
from pymc_hmm_overfit.fitting.samplers.sweeps import (
    Position,
    Scratch,
    Target,
    draw_parameters,
    draw_states,
    make_scratch,
    overwrite,
    record,
)
from pymc_hmm_overfit.kernels.inference import run_filter
from pymc_hmm_overfit.kernels.jit import kernel, subroutine
from pymc_hmm_overfit.kernels.stationary import stationary_law

_FIRST_RUNGS, _MOST_RUNGS = 12, 64
_REJECTION_RATE = 0.35
_TUNING_ROUND = 50
_UNSEEN, _HEATING, _COOLING = 0, 1, 2


class Ladder(NamedTuple):
    """The replicas, which rung holds which, and running totals."""

    replicas: Position
    powers: Floats  # (rung,), falling from 1
    holders: Ints  # (rung,)
    headings: Ints  # (replica,)
    acceptance: Floats  # (2, rung - 1): summed swap probabilities, and attempts
    counters: Ints  # iterations, and round trips


@subroutine
def _replica(ladder: Ladder, rung: int) -> Position:
    theta, transition, initial = ladder.replicas
    index = ladder.holders[rung]
    return Position(theta[index], transition[index], initial[index])


@subroutine
def _temper(target: Target, position: Position, power: float, table: Floats) -> None:
    target.family.log_emission(position.theta, target.y, table, target.lanes)
    for i in range(table.size):
        table.flat[i] *= power


@subroutine
def _score(target: Target, position: Position, scratch: Scratch) -> float:
    _, transition, initial = position
    return run_filter(
        scratch.table, transition, initial, target.bounds, scratch.work, target.lanes
    )[0]


@subroutine
def _walk_transition(rng: Generator, target: Target, position: Position, scratch: Scratch) -> float:
    """Try a step on the log scale for each row, and return the tempered log-likelihood."""
    prior, current = target.prior, _score(target, position, scratch)
    for i in range(len(position.initial)):
        transition = position.transition.copy()
        old, new = position.transition[0, i], transition[0, i]
        step, mass = 0.1 * 100.0 ** rng.random(), 0.0
        for j in range(len(new)):
            new[j] *= np.exp(step * rng.standard_normal())
            mass += new[j]
        log_ratio = 0.0
        for j in range(len(new)):
            new[j] /= mass
            log_ratio += prior.concentration[i, j] * np.log(new[j] / old[j])
            log_ratio -= (
                prior.barrier * (1 / new[j] - 1 / old[j]) if new[j] > prior.lower else np.inf
            )
        initial = stationary_law(transition[0]) if target.stationary_start else position.initial
        proposed = _score(target, Position(position.theta, transition, initial), scratch)
        if np.log(rng.random()) < log_ratio + proposed - current:
            current = proposed
            overwrite(old, new)
            overwrite(position.initial, initial)
    return current


@subroutine
def _swap(rng: Generator, target: Target, ladder: Ladder, scores: Floats, scratch: Scratch) -> None:
    """Offer swaps to the even and the odd pairs in turn, so that replicas keep their direction."""
    holders, headings = ladder.holders, ladder.headings
    for rung in range(ladder.counters[0] % 2, len(holders) - 1, 2):
        log_ratio = -scores[rung] - scores[rung + 1]
        for here, there in ((rung, rung + 1), (rung + 1, rung)):
            _temper(target, _replica(ladder, here), ladder.powers[there], scratch.table)
            log_ratio += _score(target, _replica(ladder, here), scratch)
        probability = np.exp(min(0.0, log_ratio))
        ladder.acceptance[0, rung] += probability
        ladder.acceptance[1, rung] += 1
        if rng.random() < probability:
            holders[rung], holders[rung + 1] = holders[rung + 1], holders[rung]
    ladder.counters[0] += 1
    ladder.counters[1] += headings[holders[0]] == _COOLING
    headings[holders[0]] = _HEATING
    if headings[holders[-1]] == _HEATING:
        headings[holders[-1]] = _COOLING


@kernel
def _run_ladder(
    rng: Generator,
    target: Target,
    ladder: Ladder,
    thin: int,
    trace: Position,
    log_likelihood: Floats,
    scratch: Scratch,
) -> None:
    scores = np.empty(len(ladder.powers))
    for sweep in range(thin * len(log_likelihood)):
        i = sweep // thin
        for rung, power in enumerate(ladder.powers):
            position = _replica(ladder, rung)
            _temper(target, position, power, scratch.table)
            draw_states(rng, target, position, scratch)
            draw_parameters(rng, target, position, scratch.states, scratch.table, power)
            _temper(target, position, power, scratch.table)
            scores[rung] = _walk_transition(rng, target, position, scratch)
        log_likelihood[i] = scores[0]
        record(trace, i, _replica(ladder, 0))
        _swap(rng, target, ladder, scores, scratch)


def _new_ladder(replicas: list[Position], powers: Floats) -> Ladder:
    size = len(powers)
    headings, counters = np.full(size, _UNSEEN), np.zeros(2, np.int64)
    return Ladder(
        stacked(replicas), powers, np.arange(size), headings, np.zeros((2, size - 1)), counters
    )


def _respaced(ladder: Ladder) -> Ladder:
    """Return a ladder on which every pair of rungs rejects swaps about equally often."""
    accepted, attempts = ladder.acceptance
    barrier = np.append(0, np.cumsum(1 - accepted / (attempts + 1)))
    size = np.clip(int(np.ceil(barrier[-1] / _REJECTION_RATE)) + 1, 3, _MOST_RUNGS)
    rungs = np.interp(np.linspace(0, barrier[-1], size), barrier, np.arange(len(barrier)))
    powers = np.exp(np.interp(rungs, np.arange(len(barrier)), np.log(ladder.powers)))
    nearest = ladder.holders[np.round(rungs).astype(int)]
    return _new_ladder([sliced(ladder.replicas, index) for index in nearest], powers)


class TemperedChain(GibbsChain):
    """A chain whose draws are those of the coldest rung of its own ladder."""

    ladder: Ladder | None = None

    @property
    def round_length(self) -> int:
        """The most iterations to make in one call."""
        return int(np.clip(super().round_length // 20, 1, _TUNING_ROUND))

    def sweep(self, trace: Position, log_likelihood: Floats) -> None:
        """Move on, and while tuning respace the ladder whenever enough swaps have been seen."""
        if self.ladder is None:
            # At the last power all the data count for less than one observation.
            powers = np.geomspace(1, 0.01 / len(self.target.y), _FIRST_RUNGS)
            self.ladder = _new_ladder([self.position] * _FIRST_RUNGS, powers)
        thin, scratch = self.settings.thin, make_scratch(self.target)
        _run_ladder(self.rng, self.target, self.ladder, thin, trace, log_likelihood, scratch)
        left = self.settings.tune - self.n_done - len(log_likelihood)
        if left == 0 or (left >= _TUNING_ROUND and self.ladder.counters[0] >= _TUNING_ROUND):
            self.ladder = _respaced(self.ladder)

    def statistics(self, n_draws: int) -> xr.Dataset:
        """Add the ladder, its swap rates and its round trips, all counted after tuning."""
        assert self.ladder is not None
        accepted, attempts = self.ladder.acceptance
        statistics = super().statistics(n_draws)
        return statistics.assign_coords(rung=np.arange(len(self.ladder.powers))).assign(
            inverse_temperature=("rung", self.ladder.powers),
            swap_rate=("rung", np.append(accepted / np.maximum(attempts, 1), np.nan)),
            round_trips=self.ladder.counters[1],
        )
