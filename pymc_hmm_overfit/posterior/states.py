"""Which state the process was in, and for how long it stays."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from scipy.special import softmax

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.kernels.inference import forward_backward, run_filter
from pymc_hmm_overfit.kernels.paths import sample_path, viterbi_path
from pymc_hmm_overfit.limits import check_result_size
from pymc_hmm_overfit.posterior.draws import read_draws
from pymc_hmm_overfit.posterior.labels import aligned
from pymc_hmm_overfit.posterior.record import Draws, KernelArguments, labelled
from pymc_hmm_overfit.validation import check_choice

_LEAST_LOG_DENSITY = -1e12
"""In an average over draws, so that one draw's impossibility does not rule a state out."""


def probabilities_of(arguments: KernelArguments, kind: str) -> Floats:
    """Return one draw's smoothed, filtered or predicted probabilities, as (time, state)."""
    if kind == "smoothed":
        log_likelihood, probabilities, *_ = forward_backward(*arguments)
    else:
        *arrays, lanes = arguments
        work = np.empty((2, *arguments.log_emission.shape))
        log_likelihood, in_logs = run_filter(*arrays, work, lanes)
    if not np.isfinite(log_likelihood):
        raise ValueError(
            "The data are impossible under a draw. Is this the model that was sampled?"
        )
    if kind == "smoothed":
        return probabilities
    if in_logs:
        return softmax(work[0] + work[1] if kind == "filtered" else work[0], axis=1)
    weights = work[0] * work[1] if kind == "filtered" else work[0]
    return weights / (weights @ np.ones((weights.shape[1], 1)))


def mean_probabilities(draws: Draws, kind: str) -> xr.DataArray:
    """Average over draws whose labels are aligned, one draw at a time."""
    check_choice("kind", kind, ("smoothed", "filtered", "predicted"))
    total = np.zeros((len(draws.series.values), draws.n_states))
    for draw in range(len(draws)):
        total += probabilities_of(draws.arguments(draw), kind)
    return labelled(total / len(draws), draws.step_coords | draws.state_coords).rename(kind)


def state_probabilities(
    idata: xr.DataTree,
    kind: str = "smoothed",
    *,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.DataArray:
    """Return the probability of each state at each step, averaged over the posterior.

    The labels are aligned first, as by :func:`relabel`.

    Parameters
    ----------
    idata : xarray.DataTree
    kind : {"smoothed", "filtered", "predicted"}
        Given all the data, the data up to this step, or the data before it.
    model, var_name : optional
        As for :func:`order_posterior`.

    Returns
    -------
    xarray.DataArray, shape (time, state)

    Examples
    --------
    >>> idata = ph.fit(ph.datasets.load_nile(), emission="normal", n_states=2, random_seed=1)
    >>> ph.state_probabilities(idata).sel(time=[1880, 1920]).round().values
    array([[0., 1.],
           [1., 0.]])
    """
    return mean_probabilities(aligned(read_draws(idata, model, var_name)), kind)


def _blank_paths(draws: Draws) -> np.ndarray:
    check_result_size(len(draws), len(draws.series.values), itemsize=1)
    return np.empty((len(draws), len(draws.series.values)), dtype=np.int8)


def sample_states(
    idata: xr.DataTree,
    *,
    random_seed: Any = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.DataArray:
    """Draw one whole state path for each posterior draw, with the labels aligned.

    Parameters
    ----------
    idata : xarray.DataTree
    random_seed : int or numpy.random.Generator, optional
    model, var_name : optional
        As for :func:`order_posterior`.

    Returns
    -------
    xarray.DataArray of int8, shape (chain, draw, time)
    """
    draws, rng = read_draws(idata, model, var_name), np.random.default_rng(random_seed)
    paths, draws = _blank_paths(draws), aligned(draws)
    n_steps = paths.shape[1]
    work, states = np.empty((2, n_steps, draws.n_states)), np.empty(n_steps, np.int64)
    for draw in range(len(draws)):
        *arrays, lanes = draws.arguments(draw)
        sample_path(*arrays, rng.random(n_steps), work, states, lanes)
        paths[draw] = states
    return draws.per_draw(paths, draws.step_coords).rename("state")


def viterbi(
    idata: xr.DataTree,
    *,
    per_draw: bool = False,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.DataArray:
    """Return the most probable state path, with the labels aligned.

    Parameters
    ----------
    idata : xarray.DataTree
    per_draw : bool, default False
        Whether to return each draw's own path. Otherwise there is one path: the best under the
        posterior means of the transitions and of the log emissions.
    model, var_name : optional
        As for :func:`order_posterior`.

    Returns
    -------
    xarray.DataArray, shape (time,) or (chain, draw, time)
    """
    draws = aligned(read_draws(idata, model, var_name))
    if per_draw:
        paths = _blank_paths(draws)
        for draw in range(len(draws)):
            paths[draw] = viterbi_path(*draws.arguments(draw))
        return draws.per_draw(paths, draws.step_coords).rename("state")
    totals = [np.zeros_like(array) for array in draws.arguments(0)[:3]]
    for draw in range(len(draws)):
        table, transition, initial, bounds, lanes = draws.arguments(draw)
        totals[0] += np.maximum(table, _LEAST_LOG_DENSITY)
        totals[1] += transition
        totals[2] += initial
    path = viterbi_path(*(total / len(draws) for total in totals), bounds, lanes)
    return labelled(path, draws.step_coords).rename("state")


def mean_dwell(matrices: Floats) -> Floats:
    """Return the mean length of a stay (..., state), infinite for an absorbing state."""
    with np.errstate(divide="ignore"):
        return 1 / (matrices * (1 - np.eye(matrices.shape[-1]))).sum(axis=-1)


def dwell_times(
    idata: xr.DataTree, *, model: pm.Model | None = None, var_name: str | None = None
) -> xr.DataArray:
    """Return the mean number of steps that a stay in each state lasts, with the labels aligned.

    If the transitions change with time there is no such number: count the runs in
    :func:`sample_states`. The arguments are those of :func:`order_posterior`.

    Returns
    -------
    xarray.DataArray, shape (chain, draw, state)
    """
    draws = aligned(read_draws(idata, model, var_name))
    dwell = mean_dwell(draws.matrices("A mean dwell time"))
    return draws.per_draw(dwell, draws.state_coords).rename("dwell_time")
