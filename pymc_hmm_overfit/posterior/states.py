"""Which state the process was in, and for how long it stays."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.kernels.batches import (
    FILTERED,
    PREDICTED,
    SMOOTHED,
    probabilities,
    sample_paths,
    viterbi_paths,
)
from pymc_hmm_overfit.limits import check_result_size
from pymc_hmm_overfit.posterior.draws import read_draws
from pymc_hmm_overfit.posterior.labels import aligned
from pymc_hmm_overfit.posterior.record import N_PARTS, Batch, Draws, labelled
from pymc_hmm_overfit.validation import check_choice

_KINDS = {"smoothed": SMOOTHED, "filtered": FILTERED, "predicted": PREDICTED}
_LEAST_LOG_DENSITY = -1e12
"""In an average over draws, so that one draw's impossibility does not rule a state out."""


def mean_probabilities(draws: Draws, kind: str) -> xr.DataArray:
    """Average over draws whose labels are aligned."""
    check_choice("kind", kind, _KINDS)
    shape = len(draws.series.values), draws.n_states
    mean = draws.mean(lambda which: probabilities(*draws.batch(which), _KINDS[kind]), shape)
    return labelled(mean, draws.step_coords | draws.state_coords).rename(kind)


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


def _paths(unaligned: Draws, find: Callable[[int, Batch], Ints]) -> xr.DataArray:
    shape = len(unaligned), len(unaligned.series.values)
    check_result_size(*shape, itemsize=1)
    draws, paths = aligned(unaligned), np.empty(shape, dtype=np.int8)

    def fill(part: int, which: Ints) -> None:
        paths[which] = find(part, draws.batch(which))

    draws.visit(fill)
    return draws.per_draw(paths, draws.step_coords).rename("state")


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
    draws = read_draws(idata, model, var_name)
    streams = np.random.default_rng(random_seed).spawn(N_PARTS)
    return _paths(draws, lambda part, batch: sample_paths(*batch, streams[part]))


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
    draws = read_draws(idata, model, var_name)
    if per_draw:
        return _paths(draws, lambda _, batch: viterbi_paths(*batch))
    draws = aligned(draws)
    table, transition, initial, *rest = draws.batch(np.arange(1))

    def floored_tables(which: Ints) -> Floats:
        tables = draws.tables(which)
        return np.maximum(tables, _LEAST_LOG_DENSITY, out=tables)

    table[0] = draws.restricted(draws.mean(floored_tables, table.shape[1:]))
    transition[0] = draws.mean(draws.all_matrices, transition.shape[1:])
    initial[0] = draws.initial.mean(axis=0)
    path = viterbi_paths(table, transition, initial, *rest)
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
