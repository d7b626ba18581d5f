"""Categorical emissions, with a probability vector for each state."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pymc as pm
from numpy.random import Generator
from scipy.special import gammaln, xlogy

from pymc_hmm_overfit.arrays import Bools, Floats, Ints, Streams
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.data.values import storable
from pymc_hmm_overfit.kernels import conjugate
from pymc_hmm_overfit.parts.emission import Emission, Refit, Variables

_MOST_INDICATORS = 8
_STRENGTHS = 2.0 ** np.array([-2, -1, 0, 1, 2, 3, 5, 10])


def dirichlet_log_evidence(counts: Floats, concentration: Floats) -> Any:
    """Return the log probability of sequences with these counts (..., row, cell), over all rows.

    Each row has its own Dirichlet probabilities, and cells of zero concentration are never seen.
    """
    possible = np.where(concentration > 0, concentration, 1.0)
    cells, total = gammaln(possible + counts) - gammaln(possible), concentration.sum(axis=-1)
    return (cells.sum(axis=-1) + gammaln(total) - gammaln(total + counts.sum(axis=-1))).sum(axis=-1)


def mass_before(xp: Any, probabilities: Any, cell: Any) -> Any:
    """Return the total of (..., cell) before each index. ``xp`` is NumPy or ``pytensor.tensor``."""
    totals = xp.concatenate([0 * probabilities[..., :1], probabilities.cumsum(axis=-1)], axis=-1)
    totals, cell = totals[(None,) * (cell.ndim + 1 - totals.ndim)], cell[..., None]
    return xp.take_along_axis(totals, cell[(None,) * (totals.ndim - cell.ndim)], axis=-1)[..., 0]


def pick_cells(rng: Generator, probabilities: Floats, size: int | None = None) -> Ints:
    """Draw an index from each probability vector of (..., cell), or ``size`` along a last axis."""
    cumulative = probabilities.reshape(-1, probabilities.shape[-1]).cumsum(axis=1)
    rows = np.arange(len(cumulative))[:, None]
    # One search serves all rows, once each lies between two whole numbers of its own.
    levels = rows + (1 - 1e-9) * rng.random((len(rows), size or 1))
    found = np.searchsorted((rows + cumulative / cumulative[:, -1:]).ravel(), levels, side="right")
    shape = (*probabilities.shape[:-1], *([size] if size else []))
    return (found - rows * cumulative.shape[1]).reshape(shape)


@dataclass(frozen=True, eq=False)
class Categorical(Emission):
    """``p ~ Dirichlet(concentration)``. ``theta`` has one row per category."""

    concentration: Floats
    prefix: str = ""

    @classmethod
    def of(cls, data: Data, channels: list[int], settings: Any, prefix: str) -> Self:
        """Return the emission with a flat prior, unless ``settings`` give another."""
        labels = data.encoder.categories.get(channels[0])
        ones = np.ones(
            int(np.nanmax(data.values[:, channels])) + 1 if labels is None else len(labels)
        )
        return cls(data, channels, settings.get("p_concentration", ones), prefix)

    @property
    def discrete(self) -> Bools:
        return np.ones(1, bool)

    @property
    def n_parameters(self) -> float:
        return len(self.concentration) - 1

    def tables_at(self, theta: Floats, values: Floats) -> Floats:
        return conjugate.cell_tables(theta, values)

    def cdf(self, theta: Floats, y: Floats) -> Floats:
        cells = np.nan_to_num(y + 1).clip(0, theta.shape[1]).astype(int)
        return mass_before(np, theta.mT[:, None], cells[None])[..., None]

    def sample(self, rng: Generator, theta: Floats, size: int) -> Floats:
        return pick_cells(rng, theta.mT, size).mT[..., None].astype(float)

    def start(self, n_states: int) -> Floats:
        return np.tile(self.concentration[:, None] / self.concentration.sum(), n_states)

    @property
    def _cells(self) -> Floats:
        return self.y

    def update(self, streams: Streams, theta: Floats, weights: Floats) -> Floats:
        return conjugate.update_cells(streams, self.concentration, theta, self._cells, weights)

    def refit(self, theta: Floats, weights: Floats) -> Refit:
        """Average the evidence over the prior's strength, which spare states would else make up."""
        counts = conjugate.cell_counts(self.y, weights, len(self.concentration)).mT
        priors = _STRENGTHS[:, None, None] * self.concentration
        by_prior = dirichlet_log_evidence(counts[:, None], priors)
        p = counts + priors[by_prior.argmax(axis=1)] / 2
        p /= p.sum(axis=2, keepdims=True)
        evidence = np.logaddexp.reduce(by_prior, axis=1) - np.log(len(priors))
        return Refit(p.mT, evidence - xlogy(counts, p).sum(axis=(1, 2)))

    def cluster_features(self) -> Floats:
        counts = np.bincount(self.y[~np.isnan(self.y)].astype(int))
        return (self.y == np.argsort(-counts, kind="stable")[:_MOST_INDICATORS]).astype(float)

    @property
    def settings(self) -> dict[str, Any]:
        return {f"{self.prefix}p_concentration": self.concentration}

    @property
    def coords(self) -> dict[str, Any]:
        labels = self.data.encoder.categories.get(self.channels[0])
        codes = np.arange(len(self.concentration))
        return {f"{self.prefix}category": codes if labels is None else storable(labels)}

    def variables(self, theta: Floats) -> Variables:
        return {f"{self.prefix}p": (("state", *self.coords), theta.mT)}

    def shown(self, theta: Floats) -> Variables:
        return {} if self.flexible else self.variables(theta)

    def pack(self, values: Mapping[str, Floats], n_states: int) -> Floats:
        return values[f"{self.prefix}p"].mT

    def averaged(self, theta: Floats) -> Floats | None:
        return None if self.flexible else theta.mean(axis=0, keepdims=True)

    def by_label(self) -> Emission:
        return _ByLabel(self.data, self.channels, self.concentration)

    def centres(self, theta: Floats) -> Floats:
        return np.arange(theta.shape[1]) @ theta

    def features(self, theta: Floats) -> Floats:
        return np.sqrt(theta)

    def _add_prior(self, histories: Ints) -> Any:
        p = pm.Dirichlet(f"{self.prefix}p", self.concentration, dims=("state", *self.coords))
        return by_cell(p, histories)

    def to_pymc(self, histories: Ints) -> Any:
        return pm.Categorical.dist(self._add_prior(histories))


class _ByLabel(Categorical):
    def tables_at(self, theta: Floats, values: Floats) -> Floats:
        codes = self.data.encoder.categories[self.channels[0]].get_indexer(values[:, 0])
        return super().tables_at(theta, codes[:, None])

    def sample(self, rng: Generator, theta: Floats, size: int) -> Floats:
        labels = self.data.encoder.categories[self.channels[0]].to_numpy(float)
        return labels[super().sample(rng, theta, size).astype(int)]


def by_cell(tensor: Any, histories: Ints) -> Any:
    """Turn a tensor's first axis from states into hidden cells."""
    return tensor if len(histories) == histories.max() + 1 else tensor[histories[:, 0]]
