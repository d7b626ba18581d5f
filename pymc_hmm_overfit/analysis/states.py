"""Which state the process was in, and for how long it stays."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.draws.posterior import Posterior
from pymc_hmm_overfit.kernels.passes import FILTERED, PREDICTED, SMOOTHED
from pymc_hmm_overfit.kernels.random import new_streams
from pymc_hmm_overfit.labels.alignment import read_aligned
from pymc_hmm_overfit.limits import check_result_size
from pymc_hmm_overfit.validation import check_choice

_KINDS = {"smoothed": SMOOTHED, "filtered": FILTERED, "predicted": PREDICTED}
_FEWEST_AVERAGED, _MOST_AVERAGED_CELLS = 200, 1_000_000_000
_LEAST_LOG_DENSITY = -1e12
"""In an average over draws, so that one draw's impossibility does not rule a state out."""


def _averaged(draws: Posterior) -> Ints:
    """Return the draws to average over. In a very long series they hardly differ."""
    return draws.spread(max(_FEWEST_AVERAGED, _MOST_AVERAGED_CELLS // draws.hmm.size))


def mean_probabilities(draws: Posterior, kind: str = "smoothed") -> Floats:
    """Return (step, state), averaged over draws whose labels are aligned."""
    check_choice("kind", kind, _KINDS)
    return draws.hmm.by_state(
        draws.mean(lambda which: draws.passes(which).probabilities(_KINDS[kind]), _averaged(draws))
    )


def state_probabilities(
    idata: xr.DataTree,
    kind: str = "smoothed",
    *,
    data: Any = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.DataArray:
    """Return the probability of each state at each step, averaged over the posterior.

    The labels are aligned first, as by :func:`relabel`. Where draws times steps times states pass
    a billion, the average is over as many draws as fit in that, but 200 at least.

    Parameters
    ----------
    idata : xarray.DataTree
    kind : {"smoothed", "filtered", "predicted"}
        Given all the data, the data up to this step, or the data before it.
    data : optional
        New data in the training data's form, to use in its place.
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
    draws = read_aligned(idata, model, var_name, data)
    return draws.per_row(mean_probabilities(draws, kind), draws.state_coords).rename(kind)


def _paths(draws: Posterior, find: Callable[[Ints], Any]) -> xr.DataArray:
    shape = len(draws), len(draws.data.values)
    check_result_size(*shape, itemsize=1)
    paths, states = np.empty(shape, np.int8), draws.hmm.histories[:, 0].astype(np.int8)

    def fill(_: int, which: Ints) -> None:
        paths[which] = find(which) if len(states) == draws.n_states else states[find(which)]

    draws.visit(fill)
    return draws.per_row(paths, by_draw=True).rename("state")


def sample_states(
    idata: xr.DataTree,
    *,
    random_seed: Any = None,
    data: Any = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.DataArray:
    """Draw one whole state path for each posterior draw, with the labels aligned.

    Parameters
    ----------
    idata : xarray.DataTree
    random_seed : int or numpy.random.Generator, optional
    data : optional
        New data in the training data's form, to use in its place.
    model, var_name : optional
        As for :func:`order_posterior`.

    Returns
    -------
    xarray.DataArray of int8, shape (chain, draw, time)
    """
    draws = read_aligned(idata, model, var_name, data)
    streams = new_streams(np.random.default_rng(random_seed), len(draws))
    return _paths(draws, lambda which: draws.passes(which).sample(streams[which]).paths)


def best_path(draws: Posterior) -> Ints:
    """Return the best path (step,) under the means of the chain and of the log emissions."""
    hmm, parameters, some = draws.hmm, draws.parameters, _averaged(draws)

    def floored_tables(which: Ints) -> Floats:
        tables = draws.tables(which)
        return np.maximum(tables, _LEAST_LOG_DENSITY, out=tables)

    matrices = draws.mean(lambda which: hmm.moves.chances(parameters.moves[which]), some)[None]
    mean = type(parameters)(*(theta.mean(axis=0, keepdims=True) for theta in parameters))
    return hmm.histories[
        hmm.passes(mean, draws.mean(floored_tables, some)[None], matrices).viterbi()[0], 0
    ]


def viterbi(
    idata: xr.DataTree,
    *,
    per_draw: bool = False,
    data: Any = None,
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
    data : optional
        New data in the training data's form, to use in its place.
    model, var_name : optional
        As for :func:`order_posterior`.

    Returns
    -------
    xarray.DataArray, shape (time,) or (chain, draw, time)
    """
    draws = read_aligned(idata, model, var_name, data)
    if per_draw:
        return _paths(draws, lambda which: draws.passes(which).viterbi())
    return draws.per_row(best_path(draws)).rename("state")


def segments(
    idata: xr.DataTree,
    *,
    data: Any = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> pd.DataFrame:
    """Return the stays along the path of :func:`viterbi`, whose arguments these are.

    Returns
    -------
    pandas.DataFrame
        One row per stay: its ``individual`` (or the sequence's number), the times of its ``start``
        and its ``end``, its ``state``, its length in ``steps``, and that state's smoothed
        ``probability``, averaged over the stay.

    Examples
    --------
    >>> idata = ph.fit(ph.datasets.load_nile(), emission="normal", n_states=2, random_seed=1)
    >>> ph.segments(idata)[["start", "end", "state"]]
       start   end  state
    0   1871  1898      1
    1   1899  1970      0
    """
    draws = read_aligned(idata, model, var_name, data)
    record, path = draws.data, best_path(draws)
    stay_of = np.cumsum(
        (np.diff(path, prepend=-1) != 0) | (np.diff(record.sequence_of, prepend=-1) != 0)
    )
    rows = np.argsort(record.rows)
    steps = record.rows[rows]
    by_row = pd.DataFrame(
        {
            "individual": record.identities[record.sequence_of[steps]],
            "time": record.time[rows],
            "state": draws.state_coords["state"][path[steps]],
            "steps": np.bincount(stay_of)[stay_of[steps]],
            "probability": mean_probabilities(draws)[steps, path[steps]],
        }
    )
    columns = {
        "individual": ("individual", "first"),
        "start": ("time", "first"),
        "end": ("time", "last"),
    }
    columns |= {"state": ("state", "first"), "steps": ("steps", "first")}
    stays = by_row.groupby(stay_of[steps]).agg(**columns, probability=("probability", "mean"))
    return stays.reset_index(drop=True)


def mean_dwell(matrices: Floats) -> Floats:
    """Return the mean length of a stay (..., state), infinite for an absorbing state."""
    with np.errstate(divide="ignore"):
        return 1 / (matrices * (1 - np.eye(matrices.shape[-1]))).sum(axis=-1)


def dwell_times(
    idata: xr.DataTree, *, model: pm.Model | None = None, var_name: str | None = None
) -> xr.DataArray:
    """Return the mean number of steps that a stay in each state lasts, with the labels aligned.

    With a formula on the transitions, it is that of their average over the data; see also
    :func:`effects` and :func:`segments`. The arguments are those of :func:`order_posterior`.

    Returns
    -------
    xarray.DataArray, shape (chain, draw, state)
    """
    draws = read_aligned(idata, model, var_name)
    matrices = draws.matrices("A mean dwell time")
    return draws.per_draw(mean_dwell(matrices), draws.state_coords).rename("dwell_time")
