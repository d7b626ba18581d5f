"""Counts of unknown law: each state has its own Dirichlet process on 0, 1, 2, ...

On the observed values and one cell for all the others, the process is exactly a Dirichlet
distribution. That last cell is shared out by the base measure, which is its posterior mean.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.families.base import Traits, Variables, state_rows
from pymc_hmm_overfit.families.categorical import draw_cells, look_up_logs, mass_before, pick_cells
from pymc_hmm_overfit.kernels.jit import kernel, subroutine
from pymc_hmm_overfit.kernels.simd import Lanes
from pymc_hmm_overfit.limits import MAX_CATEGORIES
from pymc_hmm_overfit.series import Series
from pymc_hmm_overfit.validation import check_counts

CLASS_NAME = "DirichletProcessCounts"
UNSEEN = -1
"""The label of the cell that holds every value not in the data."""


class _Hyperparameters(NamedTuple):
    concentration: float
    tail_scale: float
    values: Floats


class Discrete(_Hyperparameters):
    """``p ~ DP(concentration * G)``, where ``G(Y >= y) = tail_scale / (tail_scale + y)``.

    ``theta`` has one row for each of the observed ``values``, then one for all other counts.
    """

    traits = Traits("discrete", discrete=True, nonparametric=True)

    @classmethod
    def from_series(cls, series: Series) -> Self:
        check_counts(series.values)
        counts = series.values[series.observed]
        values = np.unique(counts)
        if len(values) > MAX_CATEGORIES:
            raise ValueError(
                f"The data take {len(values):,} different values; the limit is "
                f'{MAX_CATEGORIES:,}. Counts this varied suit emission="mixture".'
            )
        scale = 1 + np.quantile(counts, 0.75)
        return cls(min(2 * scale, np.sqrt(len(counts))), scale, values)

    @property
    def coords(self) -> dict[str, Any]:
        """The labels of the cells."""
        return {"value": np.append(self.values, UNSEEN).astype(np.int64)}

    def start(self, n_states: int) -> Floats:
        return np.repeat(_base_masses(self)[:, None], n_states, axis=1)

    def log_emission(self, theta: Floats, y: Floats, out: Floats, lanes: Lanes) -> None:
        cells, unseen = _cells(self.values, y), _base_masses(self)[-1]
        look_up_logs(theta, cells, out, lanes)
        for t in range(len(y)):
            if cells[t, 0] == len(self.values):
                share = _compiled_base_mass(self.tail_scale, y[t, 0]) / unseen
                for j in range(out.shape[1]):
                    out[t, j] += np.log(share) if y[t, 0] >= 0 else -np.inf

    def draw(self, rng: Generator, theta: Floats, y: Floats, weights: Floats, lanes: Lanes) -> None:
        prior = self.concentration * _base_masses(self)
        draw_cells(rng, prior, theta, _cells(self.values, y), weights, lanes)

    def build_emission(self, n_states: int) -> Any:
        pm.modelcontext(None).add_coords(self.coords)
        p = pm.Dirichlet("p", self.concentration * _base_masses(self), dims=("state", "value"))

        def draw(p: Any, size: Any) -> Any:
            cell = pm.Categorical.dist(p, size=size)
            return self._value(pt, cell, pm.Uniform.dist(size=cell.shape)).astype("int64")

        def log_probability(y: Any, p: Any) -> Any:
            cell = pt.searchsorted(self.values, y.ravel()).reshape(y.shape, ndim=y.ndim)
            seen = pt.eq(pt.constant(np.append(self.values, UNSEEN))[cell], y)
            share = _base_mass(self.tail_scale, y) / _base_masses(self)[-1]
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

    def variables(self, theta: Floats) -> Variables:
        return {"p": (("state", "value"), state_rows(theta))}

    def pack(self, variables: Mapping[str, Floats]) -> Floats:
        return state_rows(variables["p"])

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
        masses = _base_masses(self)
        n_below = xp.searchsorted(self.values, y.ravel(), side="right").reshape(y.shape)
        base = xp.maximum(y + 1, 0) / (self.tail_scale + xp.maximum(y + 1, 0))
        unseen = (base - xp.take(np.append(0, masses.cumsum()), n_below)) / masses[-1]
        return mass_before(xp, p, n_below) + p[..., -1] * unseen.clip(0, 1)

    def simulate(self, rng: Generator, rows: Floats) -> Floats:
        return self._value(np, pick_cells(rng, rows), rng.random(rows.shape[:-1]))

    def cdf(self, rows: Floats, y: Floats) -> Floats:
        return self._cdf(np, rows, y)

    def centre(self, rows: Floats) -> Floats:
        # The base measure has no mean, so this averages logarithms over the observed values.
        return np.expm1(rows[..., :-1] @ np.log1p(self.values) / (1 - rows[..., -1] + 1e-300))


def _base_mass(scale: float, count: Any) -> Any:
    return scale / ((scale + count) * (scale + count + 1))


_compiled_base_mass = subroutine(_base_mass)


@kernel
def _base_masses(prior: Discrete) -> Floats:
    masses = np.ones(len(prior.values) + 1)
    for cell, count in enumerate(prior.values):
        masses[cell] = _compiled_base_mass(prior.tail_scale, count)
        masses[-1] -= masses[cell]
    return masses


@subroutine
def _cells(values: Floats, y: Floats) -> Floats:
    """Return the cell of each step as (time, 1), NaN where missing."""
    cells = np.empty(y.shape)
    for t in range(len(y)):
        cell, span = 0, len(values)
        while span > 1:
            cell += span // 2 * (values[cell + span // 2] <= y[t, 0])
            span -= span // 2
        cells[t, 0] = cell if values[cell] == y[t, 0] else len(values) + 0 * y[t, 0]
    return cells
