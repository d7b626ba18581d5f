"""Gibbs chains: they try several starts, burn in the best, and work until they agree."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.random import Generator

from pymc_hmm_overfit.arrays import Floats, Streams
from pymc_hmm_overfit.draws.waiting import progress_bar
from pymc_hmm_overfit.kernels.random import new_streams
from pymc_hmm_overfit.parts.hmm import Hmm, Parameters
from pymc_hmm_overfit.parts.starts import VIEWS, parameters_for, random_path, standardised

_PILOT_SHARE, _REVIEW_SHARE = 0.4, 0.3
"""The parts of tuning that try starts, and after which a chain in a poor mode is restarted."""
_HOPELESS_GAP = 10.0
_CELLS_PER_BATCH = 60_000
_CELLS_WORTH_THREADS = 12_000  # below this, threads mostly wait for the interpreter
_CELLS_PER_ROUND = 4_000_000
"""Sweeps are run in rounds of about this many cells, between which Ctrl-C is heard."""
_LONGER_THINS, _MOST_CELLS = (3, 9, 27), 3e9
"""The budget of a chain that has not converged: sweeps per draw, and cells for all draws."""
_RETUNE_EVERY = 50

type PathOf = Callable[[Generator, int], Any]
"""Gives the numbered start its random path of states."""


class Settings(NamedTuple):
    """How long and how widely to sample. Without a ``thin``, the chains find their own."""

    draws: int
    tune: int
    thin: int | None
    chains: int
    cores: int
    progressbar: bool


class Samples(NamedTuple):
    """The draws of one chain after another, and statistics over (chain, draw)."""

    parameters: Parameters
    stats: xr.Dataset


class Batch:
    """Some chains that one thread advances in step. Each has its own stream of random numbers."""

    def __init__(self, hmm: Hmm, streams: Streams, parameters: Parameters) -> None:
        self.hmm, self.streams, self.parameters = hmm, streams, parameters

    def sweep(self) -> tuple[Parameters, Floats]:
        """Move on, and return where the chains were, with the log-likelihood there."""
        before, counts = self.parameters, self.hmm.count(self.parameters, self.streams)
        self.parameters = self.hmm.update(self.streams, before, counts)
        return before, counts.log_likelihood

    def retune(self) -> None:
        """Adapt to the sweeps that have been made."""

    def statistics(self) -> xr.Dataset:
        """Return anything else to record, over ``chain``."""
        return xr.Dataset()


def _by_chain(recorded: Sequence[tuple[Parameters, Floats]]) -> Parameters:
    """Turn a batch's draws, one iteration after another, into one chain after another."""
    parts = zip(*(parameters for parameters, _ in recorded), strict=True)
    return Parameters(*(np.concatenate(np.stack(thetas, axis=1)) for thetas in parts))


class Runner:
    """Runs the chains of one fit, on threads and with a progress bar."""

    def __init__(self, hmm: Hmm, settings: Settings, rng: Generator) -> None:
        self.hmm, self.settings, self.rng = hmm, settings, rng
        regresses = hmm.emission.varies or hmm.moves.varies
        self._cost = hmm.size * len(hmm.emission.channels) * (1 + 4 * regresses)
        self._pool = ThreadPoolExecutor(settings.cores)
        self._bar = progress_bar(settings.progressbar)
        self._total = settings.chains * (settings.tune + settings.draws)
        self._task = self._bar.add_task(f"Sampling {settings.chains} chains", total=self._total)
        self._recorded: list[list[tuple[Parameters, Floats]]] = []
        self._restarts = np.zeros(settings.chains, np.int64)

    def _split(self, count: int) -> list[Any]:
        threads = self.settings.cores if count * self._cost > 2 * _CELLS_WORTH_THREADS else 1
        n_batches = max(threads, -(-count * self.hmm.size // _CELLS_PER_BATCH))
        return np.array_split(np.arange(count), min(n_batches, count))

    def _batches(self, parameters: Parameters) -> list[Batch]:
        streams = new_streams(self.rng, parameters.n_draws)
        return [
            Batch(self.hmm, streams[own], parameters.take(own)) for own in self._split(len(streams))
        ]

    def _run(self, batches: Sequence[Batch], count: int, thin: int, keep: bool = False) -> Floats:
        """Make ``count`` iterations, and return their log-likelihoods (chain, iteration)."""
        self._recorded = [[] for _ in batches]
        size = batches[0].parameters.n_draws

        def advance(batch: Batch, recorded: list[Any], length: int) -> None:
            for _ in range(length):
                for _ in range(thin):
                    parameters, log_likelihood = batch.sweep()
                recorded.append((parameters if keep else None, log_likelihood))

        while left := count - len(self._recorded[0]):
            length = int(np.clip(_CELLS_PER_ROUND // (thin * size * (self._cost + 2000)), 1, left))
            list(self._pool.map(advance, batches, self._recorded, [length] * len(batches)))
            self._bar.advance(self._task, length * sum(b.parameters.n_draws for b in batches))
        return self._log_likelihoods(count)

    def _log_likelihoods(self, count: int) -> Floats:
        return np.hstack([[values for _, values in own[:count]] for own in self._recorded]).T

    def starts_from(self, path_of: PathOf, count: int) -> Parameters:
        """Return parameters drawn to fit ``count`` random paths."""
        seeds, streams = self.rng.integers(2**63, size=count), new_streams(self.rng, count)

        def grow(own: Any) -> Parameters:
            paths = np.array([path_of(np.random.default_rng(seeds[i]), i) for i in own])
            return parameters_for(streams[own], self.hmm, paths)

        return Parameters.joined(self._pool.map(grow, self._split(count)))

    def _best_pilots(self, thin: int) -> Parameters:
        hmm, (n_chains, n_views) = self.hmm, (self.settings.chains, len(VIEWS))
        features = standardised(hmm.emission.cluster_features())
        starts = self.starts_from(
            lambda rng, i: random_path(rng, hmm, features, i % n_views), n_chains * n_views
        )
        batches = self._batches(starts)
        length = max(2, int(_PILOT_SHARE * self.settings.tune / n_views))
        later_half = self._run(batches, length, thin)[:, length // 2 :]
        scores = later_half.mean(axis=1).reshape(n_chains, n_views)
        ends = Parameters.joined(batch.parameters for batch in batches)
        return ends.take(np.arange(n_chains) * n_views + scores.argmax(axis=1))

    def _without_stragglers(self, batches: Sequence[Batch], log_likelihoods: Floats) -> Parameters:
        """Move to the best chain's position any chain whose likelihood never comes near it.

        Such a mode has no mass to speak of, but a chain in it would count as much as any other.
        """
        recent = log_likelihoods[:, log_likelihoods.shape[1] // 2 :]
        best = recent.min(axis=1).argmax()
        self._restarts += (lost := recent.max(axis=1) < recent[best].min() - _HOPELESS_GAP)
        ends = Parameters.joined(batch.parameters for batch in batches)
        return ends.take(np.where(lost, best, np.arange(len(lost))))

    def _tuned(self, path_of: PathOf | None, kind: type[Batch], thin: int) -> list[Batch]:
        """Return chains that have been started, rid of stragglers, and burnt in."""
        tune, n_chains = self.settings.tune, self.settings.chains
        starts = self.starts_from(path_of, n_chains) if path_of else self._best_pilots(thin)
        if review := int(tune * (_REVIEW_SHARE + _PILOT_SHARE * bool(path_of))):
            batches = self._batches(starts)
            starts = self._without_stragglers(batches, self._run(batches, review, thin))
        if kind is Batch:
            batches = self._batches(starts)
            self._run(batches, int(tune * (1 - _PILOT_SHARE - _REVIEW_SHARE)), thin)
            return batches
        batches = [
            kind(self.hmm, new_streams(self.rng, 1), starts.take([i])) for i in range(n_chains)
        ]
        self._lengthen(int(tune * (_PILOT_SHARE + _REVIEW_SHARE)))  # these tune for the whole time
        for stretch in np.array_split(range(tune), max(1, tune // _RETUNE_EVERY)) if tune else []:
            self._run(batches, len(stretch), thin)
            for batch in batches:
                batch.retune()
        return batches

    def _lengthen(self, iterations: int, description: str | None = None) -> None:
        self._total += self.settings.chains * iterations
        self._bar.update(self._task, total=self._total, description=description)

    def _samples(self, batches: Sequence[Batch], thin: int) -> Samples:
        """Return the recorded draws, as far as every chain has come."""
        count = min(map(len, self._recorded))
        parameters = Parameters.joined(_by_chain(own[:count]) for own in self._recorded)
        stats = xr.concat([batch.statistics() for batch in batches], "chain", "all", join="outer")
        stats["loglik"] = ("chain", "draw"), self._log_likelihoods(count)
        stats["restarts"] = "chain", self._restarts.copy()
        return Samples(parameters, stats.assign_attrs(thin=thin))

    def _thinnings(self, kind: type[Batch]) -> list[int]:
        """Return the sweeps per draw of the first run, and of each that may follow it."""
        if self.settings.thin or kind is not Batch:
            return [self.settings.thin or 1]
        cells = self.settings.draws * self.settings.chains * self._cost
        return [1, *(thin for thin in _LONGER_THINS if thin * cells <= _MOST_CELLS)]

    def sample(
        self,
        agree: Callable[[Samples], bool],
        path_of: PathOf | None = None,
        kind: type[Batch] = Batch,
    ) -> Samples:
        """Return draws from chains that start from random paths, or else from the best pilots.

        Until they ``agree``, each run becomes the burn-in of one three times as long. After Ctrl-C
        the draws are the last whole run, or else those made so far, marked as interrupted.
        """
        (first, *longer), n_draws, samples = self._thinnings(kind), self.settings.draws, None
        with self._bar, self._pool:
            batches, self._recorded = self._tuned(path_of, kind, first), [[]]
            try:
                log_likelihoods = self._run(batches, n_draws, first, keep=True)
                samples = self._samples(batches, first)
                for thin in longer:
                    if agree(samples):
                        break
                    self._lengthen(n_draws, "Sampling for longer")
                    batches = self._batches(self._without_stragglers(batches, log_likelihoods))
                    log_likelihoods = self._run(batches, n_draws, thin, keep=True)
                    samples = self._samples(batches, thin)
            except KeyboardInterrupt:
                self._pool.shutdown()
                if samples is None and not all(self._recorded):
                    raise
                samples = samples or self._samples(batches, first)
                samples.stats.attrs["interrupted"] = 1
        return samples
