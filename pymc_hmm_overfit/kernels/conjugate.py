"""Tables and exact Gibbs updates for normal, Poisson and categorical emissions, and for the chain.

Arrays have a leading axis of draws. ``theta`` is (draw, parameter, state), with ``sigma`` and
Poisson rates as logarithms, and ``y`` is (step, 1).
"""

from typing import Any, NamedTuple

import numpy as np

from pymc_hmm_overfit.arrays import Floats, Streams
from pymc_hmm_overfit.kernels import laws, simd
from pymc_hmm_overfit.kernels.calls import as_tables, as_totals, as_update
from pymc_hmm_overfit.kernels.jit import kernel, overwrite, subroutine
from pymc_hmm_overfit.kernels.random import (
    dirichlet,
    log_gamma_variate,
    move_on_simplex,
    normal,
    truncated_gamma,
    uniform,
)
from pymc_hmm_overfit.kernels.simd import Lanes, load, store
from pymc_hmm_overfit.kernels.stationary import stationary_law


class NormalPrior(NamedTuple):
    """Normal for ``mu`` and inverse gamma for the variance, unless ``sigma`` is known."""

    mu_mean: float
    mu_sd: float
    variance_shape: float
    variance_scale: float
    sigma_floor: float
    sigma: float


@subroutine
def _last_row_raised(theta: Floats) -> Floats:
    natural = theta.copy()
    for j in range(theta.shape[1]):
        natural[-1, j] = np.exp(theta[-1, j])
    return natural


@kernel
def _fill_normal(thetas: Floats, y: Floats, tables: Floats, lanes: Lanes) -> None:
    for i in range(len(thetas)):
        laws.normal_table(_last_row_raised(thetas[i]), y, tables[i], lanes)


@kernel
def _moments(y: Floats, weights: Floats, lanes: Lanes) -> Floats:
    moments = np.empty((3, len(weights), weights.shape[2]))
    for i in range(len(weights)):
        for row, values in enumerate(laws.weighted_moments(y, weights[i], lanes)):
            overwrite(moments[row, i], values)
    return moments


@subroutine
def draw_mu(rng: Streams, prior: Any, count: float, mean: float, sigma: float) -> float:
    """Draw a normal's mean, given its standard deviation and the mean of its data."""
    prior_share = 1 / (1 + count * (prior.mu_sd / sigma) ** 2)
    centre = mean + prior_share * (prior.mu_mean - mean)
    return centre + prior.mu_sd * np.sqrt(prior_share) * normal(rng)


@subroutine
def draw_sigma(rng: Streams, prior: Any, count: float, squares: float) -> float:
    """Draw a normal's standard deviation, given its data's sum of squares about its mean."""
    scale = prior.variance_scale + squares / 2
    shape = prior.variance_shape + count / 2
    return np.sqrt(scale / truncated_gamma(rng, shape, scale / prior.sigma_floor**2))


@kernel
def _update_normal(
    streams: Streams, prior: NormalPrior, thetas: Floats, y: Floats, weights: Floats, lanes: Lanes
) -> None:
    for i in range(len(thetas)):
        rng, theta, moments = streams[i], thetas[i], laws.weighted_moments(y, weights[i], lanes)
        for j in range(theta.shape[1]):
            count, mean, squares = moments[0, j], moments[1, j], moments[2, j]
            theta[0, j] = draw_mu(rng, prior, count, mean, np.exp(theta[1, j]))
            if prior.sigma == 0:
                squares += count * (mean - theta[0, j]) ** 2
                theta[1, j] = np.log(draw_sigma(rng, prior, count, squares))


@kernel
def _fill_poisson(thetas: Floats, y: Floats, tables: Floats, lanes: Lanes) -> None:
    for i in range(len(thetas)):
        laws.poisson_table(_last_row_raised(thetas[i]), y, tables[i], lanes)


@kernel
def _update_poisson(
    streams: Streams, prior: Floats, thetas: Floats, y: Floats, weights: Floats, lanes: Lanes
) -> None:
    for i in range(len(thetas)):
        totals = laws.weighted_totals(y, weights[i], lanes)
        for j in range(thetas.shape[2]):
            log_variate = log_gamma_variate(streams[i], prior[0] + totals[1, j])
            thetas[i, 0, j] = log_variate - np.log(prior[1] + totals[0, j])


@kernel
def _fill_cells(thetas: Floats, cells: Floats, tables: Floats, lanes: Lanes) -> None:
    zero, one, logs = simd.full(lanes, 0.0), simd.full(lanes, 1.0), np.empty(thetas.shape[1:])
    for i in range(len(thetas)):
        for cell in range(len(logs)):
            store(logs, cell, simd.log(load(thetas, (i, cell), one)))
        for t in range(len(cells)):
            if 0 <= cells[t, 0] < len(logs):
                store(tables, (i, t), load(logs, int(cells[t, 0]), zero))
            else:
                store(tables, (i, t), zero if np.isnan(cells[t, 0]) else zero - np.inf)


@kernel
def _cell_counts(cells: Floats, weights: Floats, lanes: Lanes, n_cells: int) -> Floats:
    zero, counts = simd.full(lanes, 0.0), np.zeros((len(weights), n_cells, len(lanes)))
    for i in range(len(weights)):
        for t in range(len(cells)):
            if 0 <= cells[t, 0] < n_cells:
                at = (i, int(cells[t, 0]))
                store(counts, at, load(counts, at, zero) + load(weights, (i, t), zero))
    return counts[:, :, : weights.shape[2]]


@kernel
def _update_cells(
    streams: Streams, prior: Floats, thetas: Floats, cells: Floats, weights: Floats, lanes: Lanes
) -> None:
    counts, concentration = _cell_counts(cells, weights, lanes, len(prior)), np.empty(len(prior))
    for i in range(len(thetas)):
        for j in range(thetas.shape[2]):
            for cell in range(len(prior)):
                concentration[cell] = prior[cell] + counts[i, cell, j]
            for cell, probability in enumerate(dirichlet(streams[i], concentration)):
                thetas[i, cell, j] = probability


@kernel
def update_rows(
    streams: Streams, matrices: Floats, counts: Floats, barrier: float, lower: float, firsts: Floats
) -> None:
    """Draw each row of ``matrices`` (draw, row, cell) given ``counts``, which include the prior.

    ``firsts`` (draw, state) count the sequences that start from the matrix's stationary law, and
    have no columns if none does. The rows' draws are then proposals.
    """
    for i in range(len(matrices)):
        rng, matrix, n_firsts = streams[i], matrices[i], firsts.shape[1]
        law = stationary_law(matrix) if n_firsts else firsts[i]
        for row in range(len(matrix)):
            previous = matrix[row].copy()
            if barrier > 0 or lower > 0:
                move_on_simplex(rng, matrix[row], counts[i, row], barrier, lower, 3 * len(previous))
            else:
                overwrite(matrix[row], dirichlet(rng, counts[i, row]))
            if n_firsts:
                proposed, log_ratio = stationary_law(matrix), 0.0
                for j in range(n_firsts):
                    if firsts[i, j] > 0:
                        log_ratio += firsts[i, j] * np.log(proposed[j] / law[j])
                if np.log(uniform(rng)) < log_ratio:
                    law = proposed
                else:
                    overwrite(matrix[row], previous)


normal_tables, update_normal = as_tables(_fill_normal), as_update(_update_normal)
poisson_tables, update_poisson = as_tables(_fill_poisson), as_update(_update_poisson)
cell_tables, update_cells = as_tables(_fill_cells), as_update(_update_cells)
moments, cell_counts = as_totals(_moments), as_totals(_cell_counts)
