"""A truncated Dirichlet-process mixture of normals, shared by two families.

The rows of ``theta`` are the weights, the means and the standard deviations of the components,
then the concentration, then the state's shift.
"""

from typing import Any

import numpy as np
import pymc as pm
from numpy.random import Generator
from scipy.special import ndtr

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.families.base import Variables
from pymc_hmm_overfit.families.categorical import pick_cells
from pymc_hmm_overfit.families.normal import (
    Normal,
    draw_mu,
    draw_sigma,
    variance_prior,
)
from pymc_hmm_overfit.kernels import simd
from pymc_hmm_overfit.kernels.jit import inline, subroutine
from pymc_hmm_overfit.kernels.laws import LOG_ROOT_TWO_PI
from pymc_hmm_overfit.kernels.random import log_gamma_variate, pick
from pymc_hmm_overfit.kernels.simd import lanes_for, load, store
from pymc_hmm_overfit.series import Series

CONCENTRATION, SHIFT = -2, -1
COUNT, SUM, SQUARES, MU, SIGMA = range(5)
"""The rows of a tally of components. Sums and squares are of distances from ``MU``."""

_BLOCK = 8
_LANES = lanes_for(_BLOCK)


def default_hyperparameters(series: Series) -> dict[str, float]:
    """Return the base measure of the normal family, a Gamma(2, 2) concentration, 16 components."""
    base = Normal.from_series(series)._asdict()
    del base["sigma"]
    return base | {"concentration_shape": 2.0, "concentration_rate": 2.0, "n_components": 16.0}


def split(rows: Floats) -> list[Floats]:
    """Return the weights, means and standard deviations (..., component) of (..., parameter)."""
    return np.split(rows[..., :CONCENTRATION], 3, axis=-1)


def starting_rows(prior: Any, mu: float, n_states: int) -> Floats:
    """Return (state, parameter) in which all components are alike, so none attracts the data."""
    size = int(prior.n_components)
    weights = 0.5 ** np.minimum(np.arange(1, size + 1), size - 1)
    sigma = np.sqrt(prior.variance_scale) + prior.sigma_floor
    return np.tile(np.r_[weights, np.full(size, mu), np.full(size, sigma), 1, 0], (n_states, 1))


def add_prior(prior: Any, dims: tuple[str, ...]) -> tuple[Any, Any, Any]:
    """Add the weights, means and standard deviations to the model in context."""
    size, full = int(prior.n_components), (*dims, "component")
    pm.modelcontext(None).add_coord("component", range(size))
    concentration = pm.Gamma(
        "concentration", prior.concentration_shape, prior.concentration_rate, dims=dims or None
    )
    weights = pm.StickBreakingWeights("weights", concentration, size - 1, dims=full)
    mu = pm.Normal("mu", prior.mu_mean, prior.mu_sd, dims=full)
    variance = variance_prior(
        prior.variance_shape, prior.variance_scale, prior.sigma_floor, dims=full
    )
    return weights, mu, pm.Deterministic("sigma", variance**0.5, dims=full)


def variables(rows: Floats, dims: tuple[str, ...]) -> Variables:
    """Return the variables of ``add_prior``."""
    weights, mu, sigma = split(rows)
    named = {"weights": weights, "mu": mu, "sigma": sigma, "variance": sigma**2}
    by_component: Variables = {name: ((*dims, "component"), x) for name, x in named.items()}
    return by_component | {"concentration": (dims, rows[..., CONCENTRATION])}


def join(values: Any, shift: Floats) -> Floats:
    """Undo ``variables``, with each state's means moved by ``shift`` (..., state, 1)."""
    parts = [values["weights"], values["mu"] + shift, values["sigma"]]
    parts += [values["concentration"][..., None], shift]
    shape = parts[1].shape[:-1]
    return np.concatenate([np.broadcast_to(x, (*shape, x.shape[-1])) for x in parts], axis=-1)


def simulate(_: Any, rng: Generator, rows: Floats) -> Floats:
    """Draw one observation from each mixture."""
    weights, mu, sigma = split(rows)
    chosen = pick_cells(rng, weights)[..., None]
    mu, sigma = (np.take_along_axis(x, chosen, axis=-1)[..., 0] for x in (mu, sigma))
    return rng.normal(mu, sigma)


def cdf(_: Any, rows: Floats, y: Floats) -> Floats:
    """Return each mixture's distribution function."""
    weights, mu, sigma = split(rows)
    return np.vecdot(weights, ndtr((y[..., None] - mu) / sigma))


def mean(_: Any, rows: Floats) -> Floats:
    """Return each mixture's mean."""
    return np.vecdot(*split(rows)[:2])


@subroutine
def _terms(theta: Floats) -> Floats:
    """Return the components' log peak, mean and rate as (state, block, 3, lane)."""
    size = len(theta) // 3
    terms = np.zeros((theta.shape[1], (size + _BLOCK - 1) // _BLOCK, 3, _BLOCK))
    for j in range(len(terms)):
        for m in range(terms.shape[1] * _BLOCK):
            block, lane = divmod(m, _BLOCK)
            terms[j, block, 0, lane] = -np.inf
            if m < size:
                sigma = theta[2 * size + m, j]
                terms[j, block, 0, lane] = np.log(theta[m, j] / sigma) - LOG_ROOT_TWO_PI
                terms[j, block, 1, lane] = theta[size + m, j]
                terms[j, block, 2, lane] = np.sqrt(0.5) / sigma
    return terms


@inline
def _log_term(terms: Floats, j: int, block: int, value: float) -> simd.Vector:
    zero = simd.full(_LANES, 0.0)
    distance = (value - load(terms, (j, block, 1), zero)) * load(terms, (j, block, 2), zero)
    return load(terms, (j, block, 0), zero) - distance * distance


@inline
def _largest_log_term(terms: Floats, j: int, value: float) -> float:
    best = simd.full(_LANES, -1e308)
    for block in range(terms.shape[1]):
        best = simd.maximum(_log_term(terms, j, block, value), best)
    return simd.largest(best)


def log_emission(_: Any, theta: Floats, y: Floats, out: Floats, lanes: Any) -> None:
    """Fill ``out`` (time, state). Runs only as a compiled method."""
    terms = _terms(theta)
    for t in range(len(y)):
        for j in range(len(terms)):
            best, mass = _largest_log_term(terms, j, y[t, 0]), simd.full(_LANES, 0.0)
            for block in range(terms.shape[1]):
                mass += simd.exp(_log_term(terms, j, block, y[t, 0]) - best)
            out[t, j] = 0.0 if np.isnan(y[t, 0]) else best + np.log(simd.total(mass))


@subroutine
def allocate(rng: Generator, theta: Floats, y: Floats, weights: Floats) -> Floats:
    """Draw each observation's component, and return the tallies (state, 5, component)."""
    terms, size = _terms(theta), len(theta) // 3
    tallies = np.zeros((len(terms), 5, size))
    for j in range(len(terms)):
        for m in range(size):
            tallies[j, MU, m], tallies[j, SIGMA, m] = theta[size + m, j], theta[2 * size + m, j]
    blocks = np.empty((terms.shape[1], _BLOCK))
    chances = blocks.reshape(-1)
    for t in range(len(y)):
        if np.isnan(y[t, 0]):
            continue
        j = 0
        for state in range(len(terms)):
            j += state * (weights[t, state] > 0)
        best = _largest_log_term(terms, j, y[t, 0])
        for block in range(len(blocks)):
            store(blocks, block, simd.exp(_log_term(terms, j, block, y[t, 0]) - best))
        m = pick(chances, rng.random())
        distance = y[t, 0] - tallies[j, MU, m]
        tallies[j, COUNT, m] += 1
        tallies[j, SUM, m] += distance
        tallies[j, SQUARES, m] += distance**2
    return tallies


@subroutine
def move_centre(tally: Floats, m: int, step: float) -> None:
    """Move the mean of one component, and with it the point that its sums refer to."""
    tally[SQUARES, m] += step * (tally[COUNT, m] * step - 2 * tally[SUM, m])
    tally[SUM, m] -= tally[COUNT, m] * step
    tally[MU, m] += step


@subroutine
def _reorder(rng: Generator, tally: Floats, concentration: float) -> None:
    """Swap neighbours with the sticks summed out, so that empty components drift to the end."""
    size = tally.shape[1]
    beyond = concentration + tally[COUNT, size - 1]
    for m in range(size - 3, -1, -1):
        if rng.random() * (beyond + tally[COUNT, m]) < beyond + tally[COUNT, m + 1]:
            for row in range(len(tally)):
                tally[row, m], tally[row, m + 1] = tally[row, m + 1], tally[row, m]
        beyond += tally[COUNT, m + 1]


@subroutine
def draw_mixture(rng: Generator, prior: Any, tally: Floats, theta: Floats, j: int) -> None:
    """Draw the mixture in column ``j`` of ``theta``, given its tally (5, component)."""
    size, concentration = tally.shape[1], theta[CONCENTRATION, j]
    _reorder(rng, tally, concentration)
    beyond, log_stick = 0.0, 0.0
    for m in range(size):
        beyond += tally[COUNT, m]
    for m in range(size):
        count = tally[COUNT, m]
        average = tally[MU, m] + tally[SUM, m] / max(count, 1.0)
        move_centre(tally, m, draw_mu(rng, prior, count, average, tally[SIGMA, m]) - tally[MU, m])
        theta[size + m, j] = tally[MU, m]
        theta[2 * size + m, j] = draw_sigma(rng, prior, count, max(tally[SQUARES, m], 0.0))
        beyond -= count
        theta[m, j] = np.exp(log_stick)
        if m < size - 1:
            taken = log_gamma_variate(rng, 1 + count)
            left = log_gamma_variate(rng, concentration + beyond)
            theta[m, j] *= np.exp(taken - np.logaddexp(taken, left))
            log_stick += left - np.logaddexp(taken, left)
    variate = np.exp(log_gamma_variate(rng, prior.concentration_shape + size - 1))
    theta[CONCENTRATION, j] = variate / (prior.concentration_rate - log_stick)
