"""Emissions under which merging loses nothing of the shape, so that only dynamics count."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.parts.categorical import Categorical, dirichlet_log_evidence
from pymc_hmm_overfit.parts.channels import Independent
from pymc_hmm_overfit.parts.emission import Emission, Refit

_FEWEST_BINS, _MOST_BINS = 3, 12


@dataclass(frozen=True, eq=False)
class MixtureOfStates(Emission):
    """A state emits a mixture of fixed laws, whose ``densities`` are (step, law).

    ``theta`` holds the mixing weights.
    """

    densities: Floats

    n_parameters = 1

    @classmethod
    def of(cls, data: Data, table: Floats) -> Self:
        """Return the mixtures of the laws of one draw's log densities (step, state)."""
        return cls(data, [0], np.exp(table - table.max(axis=1, keepdims=True)))

    def start(self, n_states: int) -> Floats:
        return np.full((self.densities.shape[1], n_states), 1 / self.densities.shape[1])

    def table(self, theta: Floats) -> Floats:
        return np.log(self.densities @ theta + 1e-300)

    def refit(self, theta: Floats, weights: Floats) -> Refit:
        claims = weights * self.data.observed[:, None] / (self.densities @ theta + 1e-300)
        counts = theta * (self.densities.T @ claims)
        mixing = (counts + 0.05) / (counts + 0.05).sum(axis=1, keepdims=True)
        evidence = dirichlet_log_evidence(counts.mT, np.ones(counts.shape[1]))
        return Refit(mixing, evidence - (counts * np.log(mixing)).sum(axis=(1, 2)))


def binned(data: Data) -> Emission:
    """Return categorical emissions of each channel's quantile bins.

    A law of unknown shape on the integers shares nothing between neighbours. Its draws therefore
    memorise values that seldom repeat, while bins are scored exactly.
    """
    codes, sizes = np.empty(data.values.shape), []
    for channel, y in enumerate(data.values.T):
        seen = y[~np.isnan(y)]
        n_bins = int(np.clip(len(seen) ** (1 / 3), _FEWEST_BINS, _MOST_BINS))
        # The outermost bins are narrower, since rare regimes mostly lie there.
        shares = (1 - np.cos(np.pi * np.arange(1, n_bins) / n_bins)) / 2
        tops = np.unique(np.quantile(seen, shares, method="lower"))
        tops = np.unique(seen)[:-1] if len(np.unique(seen)) <= n_bins else tops[tops < seen.max()]
        codes[:, channel] = np.searchsorted(tops, y) + 0 * y
        sizes.append(len(tops) + 1)
    data = replace(data, values=codes)
    parts = [Categorical(data, [channel], np.ones(size)) for channel, size in enumerate(sizes)]
    return Independent(data, list(range(len(parts))), parts)
