"""The lengths of the stays in each state: as the data show them, and as the model has them."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtr

from pymc_hmm_overfit.analysis.intervals import interval
from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.draws.posterior import Posterior
from pymc_hmm_overfit.kernels.random import new_streams

_N_PATHS, _N_DRAWS = 40, 400
_FEWEST_BARS, _MOST_BARS = 3, 20
_COVERED = 0.98


class StayLengths(NamedTuple):
    """The chance that a stay in one state lasts more than one of the ``edges``, up to the next."""

    edges: Ints
    observed: Floats  # (bin,)
    fitted: Floats  # (3, bin): median, lower and upper
    n_stays: float


def _stays(draws: Posterior, random_seed: Any) -> Ints:
    """Return the state, the length, and whether the end was seen, of the stays of some paths."""
    streams = new_streams(np.random.default_rng(random_seed), len(draws))

    def stays(_: int, which: Ints) -> Ints:
        paths = draws.hmm.histories[draws.passes(which).sample(streams[which]).paths, 0]
        ends, seen = np.diff(paths, append=-1) != 0, np.ones(paths.shape, bool)
        ends[:, draws.data.bounds[1:] - 1], seen[:, draws.data.bounds[1:] - 1] = True, False
        return np.array([paths[ends], np.diff(np.flatnonzero(ends), prepend=-1), seen[ends]])

    return np.hstack(draws.visit(stays, draws.spread(_N_PATHS)))


def _survival(lengths: Ints, ended: Ints) -> Floats:
    """Return Kaplan and Meier's chance of lasting more than 0, 1, 2, ... steps."""
    lengths = lengths - 1 + ended  # one that is cut short might have ended at its last step
    at_risk = np.bincount(lengths, minlength=_FEWEST_BARS + 1)[::-1].cumsum()[::-1]
    return np.cumprod(
        1 - np.bincount(lengths, ended, minlength=_FEWEST_BARS + 1) / np.maximum(at_risk, 1)
    )


def stay_lengths(draws: Posterior, ci_prob: float | None, random_seed: Any) -> list[StayLengths]:
    """Return the law of the stays in each state, from draws whose labels are aligned.

    The observed stays are those of sampled paths, since the best path leaves out the short ones.
    One that its sequence cuts short counts as censored.
    """
    states, lengths, ended = _stays(draws, random_seed)
    parameters, found = draws.parameters.take(draws.spread(_N_DRAWS)), []
    staying = np.linalg.diagonal(draws.hmm.moves.average(parameters.moves))
    for state in range(draws.n_states):
        own = states == state
        survival = _survival(lengths[own], ended[own])
        longest = int(np.clip((survival > 1 - _COVERED).sum() + 1, _FEWEST_BARS, len(survival) - 1))
        width = -(-longest // _MOST_BARS)
        edges = np.arange(0, longest + width, width)
        # A stay of r phases outlasts n steps if fewer than r phases have ended in them.
        fewer = np.minimum(np.arange(parameters.stays.shape[1])[:, None], edges)
        lasting = bdtr(fewer, edges, (1 - staying[:, state, None, None]).clip(0, 1))
        fitted = -np.diff(np.vecmat(parameters.stays[:, :, state], lasting))
        observed = -np.diff(survival.take(edges, mode="clip"))
        n_stays = own.sum() / len(draws.spread(_N_PATHS))
        found.append(StayLengths(edges, observed, interval(fitted, ci_prob), n_stays))
    return found
