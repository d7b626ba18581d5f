"""Gibbs chains, and how several are run together."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.random import Generator
from rich.console import Console
from rich.progress import Progress

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.fitting.samplers.starts import VIEWS, dispersed_start, features_of
from pymc_hmm_overfit.fitting.samplers.sweeps import Position, Target, make_scratch, run_sweeps

_N_PILOTS = len(VIEWS)
_PILOT_SHARE = 0.4
"""The part of tuning that is spent on trying starts."""
_REVIEW_SHARE = 0.7
"""The part of tuning after which a chain that is stuck in a poor mode is restarted."""
_HOPELESS_GAP = 10.0
_CELLS_PER_ROUND = 10_000_000
"""Sweeps are run in rounds of about this many table cells, between which Ctrl-C is heard."""


class Settings(NamedTuple):
    """How long and how widely to sample."""

    draws: int
    tune: int
    thin: int
    cores: int
    progressbar: bool


class Samples(NamedTuple):
    """What a sampler returns: positions with leading axes (chain, draw), and its statistics."""

    trace: Position
    stats: xr.Dataset


def blank_trace(position: Position, length: int) -> Position:
    """Return room for this many positions."""
    return Position(*(np.empty((length, *part.shape)) for part in position))


def stacked(positions: Sequence[Position]) -> Position:
    """Return the positions along a new leading axis."""
    return Position(*map(np.array, zip(*positions, strict=True)))


def sliced(trace: Position, index: int | slice) -> Position:
    """Index the leading axis, without copying."""
    return Position(*(part[index] for part in trace))


class GibbsChain:
    """One chain: it tunes by trying several starts and burning in the best."""

    def __init__(
        self, target: Target, rng: Generator, settings: Settings, start: Position | None = None
    ) -> None:
        self.target, self.rng, self.settings = target, rng, settings
        self.n_done = 0
        self._best = -np.inf
        self._pilots_left = _N_PILOTS if start is None else 0
        self._pilot_length = max(2, int(_PILOT_SHARE * settings.tune / _N_PILOTS))
        self._features = features_of(target) if start is None else np.empty(0)
        self.position = self._new_start() if start is None else start
        self.trace = blank_trace(self.position, settings.draws)
        self.log_likelihood = np.empty(settings.draws)
        self.burn_in: list[float] = []

    @property
    def n_draws(self) -> int:
        """The number of draws recorded so far."""
        return max(0, self.n_done - self.settings.tune)

    def has_reached(self, iteration: int) -> bool:
        """Tell whether all starts have been tried, and this many iterations made."""
        return self.n_done >= iteration and not self._pilots_left

    @property
    def round_length(self) -> int:
        """The most sweeps to make in one call."""
        return max(
            1,
            _CELLS_PER_ROUND // (len(self.target.y) * len(self.target.lanes) * self.settings.thin),
        )

    def _new_start(self) -> Position:
        return dispersed_start(self.rng, self.target, self._features, _N_PILOTS - self._pilots_left)

    def _run_pilot(self) -> None:
        position = self.position if self._pilots_left == _N_PILOTS else self._new_start()
        fit = np.empty(self._pilot_length)
        self._sweep_from(position, blank_trace(position, len(fit)), fit)
        if (score := fit[len(fit) // 2 :].mean()) > self._best:
            self._best, self.position = score, position
        self._pilots_left -= 1
        self.n_done = min(self.n_done + len(fit), self.settings.tune)

    def _sweep_from(self, position: Position, trace: Position, log_likelihood: Floats) -> None:
        thin, scratch = self.settings.thin, make_scratch(self.target)
        run_sweeps(self.rng, self.target, position, thin, trace, log_likelihood, scratch)

    def sweep(self, trace: Position, log_likelihood: Floats) -> None:
        """Move on by as many sweeps as ``trace`` has room for."""
        self._sweep_from(self.position, trace, log_likelihood)

    def advance(self, until: int) -> None:
        """Do the next piece of work, without going past this iteration while tuning."""
        if self._pilots_left:
            self._run_pilot()
        elif self.n_done < self.settings.tune:
            fit = np.empty(min(self.round_length, until - self.n_done))
            self.sweep(blank_trace(self.position, len(fit)), fit)
            self.burn_in += list(fit)
            self.n_done += len(fit)
        else:
            span = slice(self.n_draws, min(self.n_draws + self.round_length, self.settings.draws))
            self.sweep(sliced(self.trace, span), self.log_likelihood[span])
            self.n_done += span.stop - span.start

    def statistics(self, n_draws: int) -> xr.Dataset:
        """Return the sampler's statistics for the first draws."""
        return xr.Dataset({"loglik": ("draw", self.log_likelihood[:n_draws])})


def _restart_stragglers(chains: Sequence[GibbsChain]) -> None:
    """Move to the best chain's position any chain whose likelihood never comes near it.

    Such a mode has no mass to speak of, but a chain in it would count as much as any other.
    """
    recent = [chain.burn_in[len(chain.burn_in) // 2 :] for chain in chains]
    if all(recent):
        best = int(np.argmax([min(values) for values in recent]))
        for chain, values in zip(chains, recent, strict=True):
            if max(values) < min(recent[best]) - _HOPELESS_GAP:
                chain.position = Position(*map(np.copy, chains[best].position))


def run_chains(chains: Sequence[GibbsChain], settings: Settings) -> Samples:
    """Advance all chains in step. After Ctrl-C, return the draws that all of them have made."""
    total = len(chains) * (settings.tune + settings.draws)
    progress = Progress(console=Console(stderr=True), disable=not settings.progressbar)
    task = progress.add_task(f"Sampling {len(chains)} chains", total=total)

    def run_until(iteration: int) -> None:
        while unfinished := [chain for chain in chains if not chain.has_reached(iteration)]:
            list(pool.map(lambda chain: chain.advance(min(iteration, settings.tune)), unfinished))
            progress.update(task, completed=sum(chain.n_done for chain in chains))

    try:
        with progress, ThreadPoolExecutor(settings.cores) as pool:
            run_until(int(_REVIEW_SHARE * settings.tune))
            _restart_stragglers(chains)
            run_until(settings.tune + settings.draws)
    except KeyboardInterrupt:
        if min(chain.n_draws for chain in chains) == 0:
            raise
    n_draws = min(chain.n_draws for chain in chains)
    trace = stacked([sliced(chain.trace, slice(n_draws)) for chain in chains])
    statistics = [chain.statistics(n_draws) for chain in chains]
    return Samples(trace, xr.concat(statistics, "chain", data_vars="all", join="outer"))
