"""Gibbs chains: they try several starts, burn in the best, and work until they agree."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.random import Generator
from rich.console import Console
from rich.progress import Progress

from pymc_hmm_overfit.arrays import Floats, Streams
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
_MOST_THIN, _MOST_CELLS = 27, 3e9
"""The budget of a chain that has not converged: sweeps per draw, and cells for all draws."""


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


class Runner:
    """Runs the chains of one fit, on threads and with a progress bar."""

    def __init__(self, hmm: Hmm, settings: Settings, rng: Generator) -> None:
        self.hmm, self.settings, self.rng = hmm, settings, rng
        self._cost = hmm.size * len(hmm.emission.channels) * (1 + 4 * hmm.emission.varies)
        self._pool = ThreadPoolExecutor(settings.cores)
        self._bar = Progress(console=Console(stderr=True), disable=not settings.progressbar)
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

    def starts_from(self, path_of: Callable[[Generator, int], Any], count: int) -> Parameters:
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
        batches, length = (
            self._batches(starts),
            max(2, int(_PILOT_SHARE * self.settings.tune / n_views)),
        )
        scores = (
            self._run(batches, length, thin)[:, length // 2 :].mean(axis=1).reshape(n_chains, -1)
        )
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

    def _samples(self, batches: Sequence[Batch], thin: int) -> Samples:
        count = min(map(len, self._recorded))
        by_chain = [
            Parameters(
                *(
                    np.stack(thetas, axis=1)
                    for thetas in zip(*(p for p, _ in own[:count]), strict=True)
                )
            )
            for own in self._recorded
        ]
        parameters = Parameters(*(x.reshape(-1, *x.shape[2:]) for x in Parameters.joined(by_chain)))
        stats = xr.concat([batch.statistics() for batch in batches], "chain", "all", join="outer")
        stats = stats.assign(loglik=(("chain", "draw"), self._log_likelihoods(count)))
        return Samples(
            parameters, stats.assign(restarts=("chain", self._restarts)).assign_attrs(thin=thin)
        )

    def sample(
        self,
        agree: Callable[[Samples], bool],
        path_of: Callable[[Generator, int], Any] | None = None,
        kind: type[Batch] = Batch,
    ) -> Samples:
        """Return draws from chains that start from random paths, or else from the best pilots.

        Until they ``agree``, each run becomes the burn-in of one three times as long. After Ctrl-C
        the draws are those made so far, marked as interrupted.
        """
        settings, samples, thin, sampling = self.settings, None, self.settings.thin or 1, False
        try:
            with self._bar, self._pool:
                starts = (
                    self.starts_from(path_of, settings.chains)
                    if path_of
                    else self._best_pilots(thin)
                )
                review = int(settings.tune * (_REVIEW_SHARE + _PILOT_SHARE * bool(path_of)))
                if review:
                    starts = self._without_stragglers(
                        batches := self._batches(starts), self._run(batches, review, thin)
                    )
                batches = self._batches(starts) if kind is Batch else self._singly(kind, starts)
                rest = (
                    settings.tune
                    if kind is not Batch
                    else int(settings.tune * (1 - _PILOT_SHARE - _REVIEW_SHARE))
                )
                for count in np.diff(
                    np.unique(np.linspace(0, rest, 1 + max(1, rest // 50)).astype(int))
                ):
                    self._run(batches, count, thin)
                    for batch in batches:
                        batch.retune()
                while True:
                    sampling = True
                    log_likelihoods = self._run(batches, settings.draws, thin, keep=True)
                    samples, thin = self._samples(batches, thin), 3 * thin
                    work = thin * settings.draws * settings.chains * self._cost
                    if (
                        settings.thin
                        or kind is not Batch
                        or thin > _MOST_THIN
                        or work > _MOST_CELLS
                        or agree(samples)
                    ):
                        return samples
                    self._total += settings.chains * settings.draws
                    self._bar.update(
                        self._task, total=self._total, description="Sampling for longer"
                    )
                    batches = self._batches(self._without_stragglers(batches, log_likelihoods))
        except KeyboardInterrupt:
            if samples is None and not (sampling and all(self._recorded)):
                raise
            parameters, stats = samples or self._samples(batches, thin)
            return Samples(parameters, stats.assign_attrs(interrupted=1))

    def _singly(self, kind: type[Batch], starts: Parameters) -> list[Batch]:
        return [
            kind(self.hmm, new_streams(self.rng, 1), starts.take([i]))
            for i in range(starts.n_draws)
        ]
