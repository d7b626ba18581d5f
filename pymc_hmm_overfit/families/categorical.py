"""Categorical emissions, with a probability vector for each state."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pymc as pm
from numpy.random import Generator
from scipy.special import gammaln, xlogy

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.families.base import Traits, Variables, state_rows
from pymc_hmm_overfit.kernels import simd
from pymc_hmm_overfit.kernels.jit import kernel, subroutine
from pymc_hmm_overfit.kernels.random import dirichlet
from pymc_hmm_overfit.kernels.simd import Lanes, lanes_for, load, store
from pymc_hmm_overfit.series import Series


class _Hyperparameters(NamedTuple):
    p_concentration: Floats


class Categorical(_Hyperparameters):
    """``p ~ Dirichlet(p_concentration)``. ``theta`` has one row per category."""

    traits = Traits("categorical", discrete=True, categorical=True, shown=("p",))

    @classmethod
    def from_series(cls, series: Series) -> Self:
        return cls(np.ones(int(np.nanmax(series.values)) + 1))

    @property
    def n_parameters(self) -> int:
        return len(self.p_concentration) - 1

    def start(self, n_states: int) -> Floats:
        return np.full((len(self.p_concentration), n_states), 1 / len(self.p_concentration))

    def log_emission(self, theta: Floats, y: Floats, out: Floats, lanes: Lanes) -> None:
        look_up_logs(theta, y, out, lanes)

    def draw(self, rng: Generator, theta: Floats, y: Floats, weights: Floats, lanes: Lanes) -> None:
        draw_cells(rng, self.p_concentration, theta, y, weights, lanes)

    def estimate(self, theta: Floats, y: Floats, weights: Floats) -> tuple[Floats, float]:
        counts = _cell_counts(len(theta), y, weights, lanes_for(weights.shape[1])).T
        p = counts + self.p_concentration / 2
        p /= p.sum(axis=1, keepdims=True)
        return p.T, dirichlet_log_evidence(counts, self.p_concentration) - xlogy(counts, p).sum()

    def build_emission(self, n_states: int) -> Any:
        p = pm.Dirichlet("p", self.p_concentration, dims=("state", "category"))
        return pm.Categorical.dist(p)

    def variables(self, theta: Floats) -> Variables:
        return {"p": (("state", "category"), state_rows(theta))}

    def pack(self, variables: Mapping[str, Floats]) -> Floats:
        return state_rows(variables["p"])

    def simulate(self, rng: Generator, rows: Floats) -> Floats:
        return pick_cells(rng, rows).astype(float)

    def cdf(self, rows: Floats, y: Floats) -> Floats:
        return mass_before(np, rows, np.nan_to_num(y + 1).clip(0, rows.shape[-1]).astype(int))

    def centre(self, rows: Floats) -> Floats:
        return rows @ np.arange(rows.shape[-1])


def dirichlet_log_evidence(counts: Floats, concentration: Floats) -> Any:
    """Return the log probability of sequences with these counts (row, cell), summed over rows.

    Each row has its own Dirichlet probabilities. ``concentration`` may have leading axes.
    """
    cells = gammaln(concentration + counts) - gammaln(concentration)
    total = concentration.sum(axis=-1)
    return (cells.sum(axis=-1) + gammaln(total) - gammaln(total + counts.sum(axis=-1))).sum(axis=-1)


def mass_before(xp: Any, probabilities: Any, cell: Any) -> Any:
    """Return the total of (..., cell) before each index. ``xp`` is NumPy or ``pytensor.tensor``."""
    totals = xp.concatenate([0 * probabilities[..., :1], probabilities.cumsum(axis=-1)], axis=-1)
    totals, cell = totals[(None,) * (cell.ndim + 1 - totals.ndim)], cell[..., None]
    return xp.take_along_axis(totals, cell[(None,) * (totals.ndim - cell.ndim)], axis=-1)[..., 0]


def pick_cells(rng: Generator, probabilities: Floats) -> Ints:
    """Draw one index from each probability vector of (..., cell)."""
    cumulative = probabilities.cumsum(axis=-1)
    target = rng.random(cumulative.shape[:-1]) * cumulative[..., -1]
    return (cumulative <= target[..., None]).sum(axis=-1)


@subroutine
def look_up_logs(theta: Floats, cells: Floats, out: Floats, lanes: Lanes) -> None:
    """Fill ``out`` (time, state) with the logarithm of each step's row of ``theta``."""
    zero, one = simd.full(lanes, 0.0), simd.full(lanes, 1.0)
    logs = np.empty(theta.shape)
    for cell in range(len(theta)):
        store(logs, cell, simd.log(load(theta, cell, one)))
    for t in range(len(cells)):
        if 0 <= cells[t, 0] < len(theta):
            store(out, t, load(logs, int(cells[t, 0]), zero))
        else:
            store(out, t, zero if np.isnan(cells[t, 0]) else zero - np.inf)


@subroutine
def draw_cells(
    rng: Generator, prior: Floats, theta: Floats, cells: Floats, weights: Floats, lanes: Lanes
) -> None:
    """Draw each column of ``theta`` (cell, state) from its Dirichlet posterior."""
    counts = _cell_counts(len(theta), cells, weights, lanes)
    concentration = np.empty(len(theta))
    for j in range(theta.shape[1]):
        for cell in range(len(theta)):
            concentration[cell] = prior[cell] + counts[cell, j]
        for cell, probability in enumerate(dirichlet(rng, concentration)):
            theta[cell, j] = probability


@kernel
def _cell_counts(n_cells: int, cells: Floats, weights: Floats, lanes: Lanes) -> Floats:
    zero = simd.full(lanes, 0.0)
    counts = np.zeros((n_cells, len(lanes)))
    for t in range(len(cells)):
        if 0 <= cells[t, 0] < n_cells:
            cell = int(cells[t, 0])
            store(counts, cell, load(counts, cell, zero) + load(weights, t, zero))
    return counts[:, : weights.shape[1]]
