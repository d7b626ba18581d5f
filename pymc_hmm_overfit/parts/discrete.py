"""Counts of unknown law: each state has its own Dirichlet process on 0, 1, 2, ...

On the observed values and one cell for all the others, the process is exactly a Dirichlet
distribution. That last cell is shared out by the base measure, which is its posterior mean.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.limits import MAX_CATEGORIES
from pymc_hmm_overfit.parts.categorical import Categorical, mass_before
from pymc_hmm_overfit.parts.emission import Emission
from pymc_hmm_overfit.validation import check_counts

CLASS_NAME = "DirichletProcessCounts"
UNSEEN = -1
"""The label of the cell that holds every value not in the data."""


def _base_mass(scale: float, count: Any) -> Any:
    return scale / ((scale + count) * (scale + count + 1))


@dataclass(frozen=True, eq=False, kw_only=True)
class Discrete(Categorical):
    """``p ~ DP(mass * G)``, where ``G(Y >= y) = tail_scale / (tail_scale + y)``.

    ``theta`` has one row for each of the observed ``values``, then one for all other counts.
    """

    mass: float
    tail_scale: float
    values: Floats

    flexible = True
    cluster_features, features = Emission.cluster_features, Emission.features

    @classmethod
    def of(cls, data: Data, channels: list[int], settings: Any, prefix: str) -> Self:
        """Return the emission with its prior scaled to the data, but for ``settings``."""
        counts = data.values[:, channels[0]]
        check_counts(counts[data.rows])
        counts = counts[~np.isnan(counts)]
        if len(values := np.unique(counts)) > MAX_CATEGORIES:
            raise ValueError(
                f"The data take {len(values):,} different values; the limit is "
                f'{MAX_CATEGORIES:,}. Counts this varied suit emission="mixture".'
            )
        scale = 1 + float(np.quantile(counts, 0.75))
        mass = settings.get("concentration", min(2 * scale, len(counts) ** 0.5))
        scale = settings.get("tail_scale", scale)
        masses = _base_mass(scale, values)
        prior = mass * np.append(masses, 1 - masses.sum())
        return cls(data, channels, prior, prefix, mass=mass, tail_scale=scale, values=values)

    def on(self, data: Data) -> Self:
        check_counts(data.values[data.rows, self.channels[0]])
        return super().on(data)

    @property
    def settings(self) -> dict[str, Any]:
        return {
            f"{self.prefix}concentration": self.mass,
            f"{self.prefix}tail_scale": self.tail_scale,
        }

    @property
    def coords(self) -> dict[str, Any]:
        return {f"{self.prefix}value": np.append(self.values, UNSEEN).astype(np.int64)}

    @property
    def _unseen_mass(self) -> float:
        return self.concentration[-1] / self.mass

    def _cells_of(self, y: Floats) -> Floats:
        cells = np.searchsorted(self.values, y)
        return np.where(np.append(self.values, UNSEEN)[cells] == y, cells, len(self.values) + 0 * y)

    @cached_property
    def _cells(self) -> Floats:
        return self._cells_of(self.y)

    def table(self, theta: Floats) -> Floats:
        if (self._cells == len(self.values)).any():
            return super().table(theta)
        return super().tables_at(theta, self._cells)

    def tables_at(self, theta: Floats, values: Floats) -> Floats:
        cells = self._cells_of(values)
        share = np.log(_base_mass(self.tail_scale, np.abs(values)) / self._unseen_mass)
        share = np.where(values < 0, -np.inf, share)
        return super().tables_at(theta, cells) + np.where(cells == len(self.values), share, 0.0)

    def cdf(self, theta: Floats, y: Floats) -> Floats:
        return self._cdf(np, theta.mT[:, None], y[None])[..., None]

    def sample(self, rng: Generator, theta: Floats, size: int) -> Floats:
        cells = super().sample(rng, theta, size).astype(int)
        return self._value(np, cells, rng.random(cells.shape))

    def centres(self, theta: Floats) -> Floats:
        # The base measure has no mean, so this averages logarithms over the observed values.
        return np.log1p(self.values) @ theta[:, :-1] / (1 - theta[:, -1] + 1e-300)

    def to_pymc(self, histories: Ints) -> Any:
        p = self._add_prior(histories)

        def draw(p: Any, size: Any) -> Any:
            cell = pm.Categorical.dist(p, size=size)
            return self._value(pt, cell, pm.Uniform.dist(size=cell.shape)).astype("int64")

        def log_probability(y: Any, p: Any) -> Any:
            cell = pt.searchsorted(self.values, y.ravel()).reshape(y.shape, ndim=y.ndim)
            seen = pt.eq(pt.constant(np.append(self.values, UNSEEN))[cell], y)
            share = _base_mass(self.tail_scale, y) / self._unseen_mass
            cell_term = pm.logp(pm.Categorical.dist(p), pt.where(seen, cell, len(self.values)))
            return pt.where(y < 0, -np.inf, cell_term + pt.where(seen, 0.0, pt.log(share)))

        return pm.CustomDist.dist(
            p,
            dist=draw,
            logp=log_probability,
            logcdf=lambda y, p: pt.log(self._cdf(pt, p, y)),
            support_point=lambda rv, *_: pt.full_like(rv, int(self.values[0])),
            signature="(c)->()",
            class_name=CLASS_NAME,
        )

    def _value(self, xp: Any, cell: Any, uniform: Any) -> Any:
        """Return each cell's count, drawing unseen ones at random. ``xp`` is NumPy or ``pt``."""
        scale, constant = self.tail_scale, np.asarray if xp is np else pt.constant
        first, after = np.append(0, self.values + 1), np.append(self.values, 2.0**62)
        cumulative = np.cumsum(scale / (scale + first) - scale / (scale + after))
        target = uniform * cumulative[-1]
        gap = xp.searchsorted(cumulative, target.ravel(), side="right").reshape(target.shape)
        survival = constant(scale / (scale + after) + cumulative)[gap] - target
        count = xp.floor(scale / survival - scale)
        unseen = xp.clip(count, constant(first)[gap], constant(after)[gap] - 1)
        return xp.where(cell < len(self.values), constant(after)[cell], unseen)

    def _cdf(self, xp: Any, p: Any, y: Any) -> Any:
        masses = self.concentration / self.mass
        n_below = xp.searchsorted(self.values, y.ravel(), side="right").reshape(y.shape)
        base = xp.maximum(y + 1, 0) / (self.tail_scale + xp.maximum(y + 1, 0))
        unseen = (base - xp.take(np.append(0, masses.cumsum()), n_below)) / masses[-1]
        return mass_before(xp, p, n_below) + p[..., -1] * unseen.clip(0, 1)
