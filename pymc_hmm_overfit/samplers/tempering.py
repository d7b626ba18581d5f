"""Parallel tempering, on a ladder that sets its own length and spacing.

Rung ``r`` raises every emission density to ``powers[r]``, which keeps the Gibbs updates conjugate.
Swaps and a random walk on the transitions use the likelihood with the states summed out.
"""

import numpy as np
import xarray as xr

from pymc_hmm_overfit.arrays import Bools, Floats, Streams
from pymc_hmm_overfit.kernels.random import new_streams
from pymc_hmm_overfit.parts.hmm import Hmm, Parameters
from pymc_hmm_overfit.samplers.gibbs import Batch

_FIRST_RUNGS, _MOST_RUNGS = 12, 64
_REJECTION_RATE = 0.35
_UNSEEN, _HEATING, _COOLING = 0, 1, 2


def check_can_temper(hmm: Hmm, purpose: str) -> None:
    """Refuse ``purpose`` for an emission whose updates need whole observations."""
    if hmm.emission.flexible:
        raise ValueError(f"{purpose} needs a parametric emission. Leave it at its default.")
    if hmm.emission.imputes and np.isnan(hmm.data.values[hmm.data.observed]).any():
        raise ValueError(f"{purpose} cannot take partly missing rows. Leave it at its default.")


class Replicas(Batch):
    """Copies of the parameters, each under its own power of the emission densities."""

    _replicas: Parameters
    _powers: Floats

    def __init__(self, hmm: Hmm, streams: Streams, parameters: Parameters) -> None:
        super().__init__(hmm, streams, parameters)
        self._rng = np.random.default_rng(streams[0, :4])

    def _scores(self, replicas: Parameters, tables: Floats, powers: Floats) -> Floats:
        return self.hmm.passes(replicas, tables * powers[:, None, None]).log_likelihoods()

    def _accepts(self, log_ratios: Floats) -> Bools:
        return np.log(self._rng.random(len(log_ratios))) < log_ratios

    def _walk_transitions(self, tables: Floats) -> Floats:
        """Try a step on the log scale for each row, and return the tempered log-likelihoods."""
        prior, rng, size = self.hmm.moves.prior, self._rng, len(tables)
        scores = self._scores(self._replicas, tables, self._powers)
        for row, concentration in enumerate(prior.concentration):
            moves, free = self._replicas.moves.copy(), concentration > 0
            old = np.maximum(moves[:, 0, row, free], 1e-300)
            new = old * np.exp(0.1 * 100 ** rng.random((size, 1)) * rng.normal(size=old.shape))
            moves[:, 0, row, free] = new = np.maximum(new / new.sum(axis=1, keepdims=True), 1e-300)
            proposed = self._scores(self._replicas._replace(moves=moves), tables, self._powers)
            log_ratios = np.log(new / old) @ concentration[free] + proposed - scores
            log_ratios -= prior.barrier * (1 / new - 1 / old).sum(axis=1)
            taken = self._accepts(log_ratios) & (new.min(axis=1) > prior.lower)
            self._replicas.moves[taken], scores[taken] = moves[taken], proposed[taken]
        return scores

    def _move(self) -> tuple[Floats, Floats]:
        """Move every replica, and return their plain tables and tempered log-likelihoods."""
        hmm, powers = self.hmm, self._powers[:, None, None]
        tables = hmm.emission.table(self._replicas.emission) * powers
        counts = hmm.count(self._replicas, self.streams, tables)
        tempered = counts._replace(weights=counts.weights * powers)
        self._replicas = hmm.update(self.streams, self._replicas, tempered)
        tables = hmm.emission.table(self._replicas.emission)
        return tables, self._walk_transitions(tables)


class Ladder(Replicas):
    """One chain, whose draws are those of the coldest of its replicas."""

    def __init__(self, hmm: Hmm, streams: Streams, parameters: Parameters) -> None:
        super().__init__(hmm, streams, parameters)
        # At the last power all the data count for less than one observation.
        powers = np.geomspace(1, 0.01 / hmm.data.values.size, _FIRST_RUNGS)
        self._set_rungs(parameters.take([0] * _FIRST_RUNGS), powers)

    def _set_rungs(self, replicas: Parameters, powers: Floats) -> None:
        self._replicas, self._powers, self.streams = (
            replicas,
            powers,
            new_streams(self._rng, len(powers)),
        )
        self._accepted, self._attempts = np.zeros((2, len(powers) - 1))
        self._headings, self._n_sweeps, self._round_trips = np.full(len(powers), _UNSEEN), 0, 0

    def _swap(self, tables: Floats, scores: Floats) -> None:
        """Offer swaps to even and odd pairs in turn, so that replicas keep their direction."""
        rungs = np.arange(len(scores))
        colder, partners = rungs[self._n_sweeps % 2 : -1 : 2], rungs.copy()
        partners[colder], partners[colder + 1] = colder + 1, colder
        gains = self._scores(self._replicas, tables, self._powers[partners]) - scores
        log_ratios = np.nan_to_num(gains[colder] + gains[colder + 1], nan=-np.inf)
        self._accepted[colder] += np.exp(np.minimum(log_ratios, 0))
        self._attempts[colder] += 1
        taken = colder[self._accepts(log_ratios)]
        rungs[taken], rungs[taken + 1] = taken + 1, taken
        self._replicas, self._headings = self._replicas.take(rungs), self._headings[rungs]
        self._n_sweeps += 1
        self._round_trips += self._headings[0] == _COOLING
        self._headings[0] = _HEATING
        self._headings[-1] = _COOLING if self._headings[-1] != _UNSEEN else _UNSEEN

    def sweep(self) -> tuple[Parameters, Floats]:
        tables, scores = self._move()
        self.parameters = self._replicas.take([0])
        self._swap(tables, scores)
        return self.parameters, scores[:1]

    def retune(self) -> None:
        """Respace the ladder, so that every pair of rungs rejects swaps about equally often."""
        barrier = np.append(0, np.cumsum(1 - self._accepted / (self._attempts + 1)))
        size = np.clip(int(np.ceil(barrier[-1] / _REJECTION_RATE)) + 1, 3, _MOST_RUNGS)
        rungs = np.interp(np.linspace(0, barrier[-1], size), barrier, np.arange(len(barrier)))
        powers = np.exp(np.interp(rungs, np.arange(len(barrier)), np.log(self._powers)))
        self._set_rungs(self._replicas.take(np.round(rungs).astype(int)), powers)

    def statistics(self) -> xr.Dataset:
        """Return the ladder, its swap rates and its round trips, all counted after tuning."""
        rates = np.append(self._accepted / np.maximum(self._attempts, 1), np.nan)
        by_rung = {"inverse_temperature": ("rung", self._powers), "swap_rate": ("rung", rates)}
        return xr.Dataset(
            by_rung | {"round_trips": self._round_trips}, {"rung": np.arange(len(rates))}
        )
