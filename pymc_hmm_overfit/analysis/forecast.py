"""What comes after the data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.random import Generator

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.data.labels import coordinate
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.data.tables import to_pandas
from pymc_hmm_overfit.data.times import as_times
from pymc_hmm_overfit.data.values import storable
from pymc_hmm_overfit.draws.posterior import Posterior, labelled
from pymc_hmm_overfit.kernels.passes import FILTERED
from pymc_hmm_overfit.labels.alignment import read_aligned
from pymc_hmm_overfit.limits import check_result_size
from pymc_hmm_overfit.parts.categorical import pick_cells
from pymc_hmm_overfit.validation import check_count


def forecast(
    idata: xr.DataTree,
    steps: int,
    *,
    future: Any = None,
    lags: Mapping[str, int] | None = None,
    sequence: int | None = -1,
    random_seed: Any = None,
    data: Any = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.Dataset:
    """Continue the series once for each posterior draw, with the labels aligned.

    Parameters
    ----------
    idata : xarray.DataTree
    steps : int
        How far ahead to go.
    future : table or dict, optional
        Each covariate's values at the next ``steps`` steps, by the name of its column or its
        ``pm.Data``. With the training data's ``individual`` column, each has its own rows,
        and with its ``time`` column, rows are matched to the steps by it.
    lags : dict, optional
        For each ``pm.Data`` that holds the lagged series, by name, its lag. The forecast's own
        values are fed back into it.
    sequence : int or None, default -1
        The position of the sequence to continue. None gives all, along ``individual``.
    random_seed : int or numpy.random.Generator, optional
    data : optional
        New data in the training data's form, to use in its place.
    model, var_name : optional
        As for :func:`order_posterior`.

    Returns
    -------
    xarray.Dataset
        ``y`` and ``state`` over (chain, draw, step), and ``probability`` (step, hidden_state),
        which is exact for each draw and not a count of the simulated states. ``step`` counts from
        1. If the data's index is regular, the coordinate ``time`` continues it.

    Examples
    --------
    >>> idata = ph.fit(ph.datasets.load_nile(), emission="normal", n_states=2, random_seed=1)
    >>> ph.forecast(idata, 3)["time"].values
    array([1971, 1972, 1973])
    """
    draws, rng = read_aligned(idata, model, var_name, data), np.random.default_rng(random_seed)
    record = draws.data
    sequences = range(len(record.lengths)) if sequence is None else [sequence]
    width = 8 * (1 + record.values.shape[1])
    check_result_size(len(draws), check_count("steps", steps) * len(sequences), width)
    laws = last_laws(draws, [record.span(one).stop - 1 for one in sequences])
    results = [
        continue_from(draws, law, one, steps, _own_rows(future, record, one), lags or {}, rng)
        for one, law in zip(sequences, laws.swapaxes(0, 1), strict=True)
    ]
    if sequence is not None:
        return results[0]
    if not all("time" in result.coords for result in results):
        results = [result.drop_vars("time", errors="ignore") for result in results]
    everyone = xr.concat(
        results, "individual", data_vars="all", coords="different", compat="equals"
    )
    return everyone.assign_coords(individual=storable(record.identities)).transpose(
        "chain", "draw", ...
    )


def _own_rows(future: Any, record: Data, sequence: int) -> Any:
    if future is None or record.encoder.individual is None:
        return future
    table, column = pd.DataFrame(to_pandas(future)), record.encoder.individual
    if column not in table:
        return table
    who = record.identities[sequence]
    if (own := table[table[column] == who]).empty:
        raise ValueError(
            f"`future` has no rows for {column} {who}. Choose whom to continue by position with "
            "`sequence=`, or everyone with `sequence=None`."
        )
    return own


def _in_time_order(future: Any, record: Data, sequence: int, steps: int) -> Any:
    """Return the row of each step ahead, if the rows state their times."""
    name = record.encoder.time
    if future is None or name is None or (later := record.later_times(sequence, steps)) is None:
        return future
    table = pd.DataFrame(to_pandas(future))
    stated = table.reset_index() if name in table.index.names and name not in table else table
    if name not in stated:
        return future
    times, wanted = as_times(pd.Index(stated[name])), as_times(later)
    if times is None or times.has_duplicates:
        raise ValueError(f"The column {name!r} of `future` must hold a different time in each row.")
    # Steps such as a tenth of a year are not exact.
    close = {"method": "nearest", "tolerance": record.encoder.tick / 10}
    order = times.argsort()
    rows = times[order].get_indexer(wanted, **close if times.dtype.kind in "iuf" else {})
    if (rows < 0).any():
        raise ValueError(
            f"`future` has no row for {name} {later[rows.argmin()]}. Give one for each step ahead, "
            "or drop that column to use the rows in order."
        )
    return table.iloc[order[rows]]


def last_laws(draws: Posterior, steps: Any) -> Floats:
    """Return the filtered law of the hidden cells at some steps, as (draw, step, cell)."""

    def at_steps(_: int, which: Ints) -> Floats:
        return draws.passes(which).probabilities(FILTERED)[:, steps]

    return np.concatenate(draws.visit(at_steps))


def last_values(record: Data, sequence: int, count: int) -> Floats:
    """Return a sequence's last values (count, channel), missing before its start."""
    values = record.values[record.span(sequence)]
    values = values[len(values) - min(count, len(values)) :]
    return np.pad(values, [(count - len(values), 0), (0, 0)], constant_values=np.nan)


def continue_from(
    draws: Posterior,
    law: Floats,
    sequence: int,
    steps: int,
    future: Any,
    lags: Mapping[str, int],
    rng: Generator,
) -> xr.Dataset:
    """Do the work of ``forecast``, from the law (draw, cell) at the end of one sequence."""
    future = _in_time_order(future, draws.data, sequence, steps)
    hmm, later, everyone = (
        draws.hmm,
        draws.future(sequence, steps, future, lags, rng),
        np.arange(len(draws)),
    )
    into, out = hmm.graph.inward, hmm.graph.outward
    y = np.empty((len(draws), later.n_past + steps, draws.data.values.shape[1]))
    y[:, : later.n_past] = last_values(draws.data, sequence, later.n_past)
    cell, paths, shares = pick_cells(rng, law), [], []
    for step in range(steps):
        matrices, emitted = later.step(step + 1, y[:, step : step + later.n_past])
        chances = hmm.stays.chances(draws.parameters.stays, matrices[:, None])[:, 0]
        flows = np.pad(law[:, into.others] * chances[:, into.entries], [(0, 0), (0, 1)])
        law = np.add.reduceat(flows, into.offsets[:-1], axis=1) * (np.diff(into.offsets) > 0)
        edges = out.offsets[cell, None] + np.arange(np.diff(out.offsets).max())
        odds = np.take_along_axis(chances, out.entries.take(edges, mode="clip"), axis=1)
        cell = out.others[
            edges[everyone, pick_cells(rng, odds * (edges < out.offsets[cell + 1, None]))]
        ]
        y[:, later.n_past + step] = emitted[everyone, hmm.graph.columns[cell]]
        paths.append(hmm.histories[cell, 0])
        shares.append(hmm.by_state(law.mean(axis=0)))
    coords = {"step": np.arange(1, steps + 1)}
    result = xr.Dataset(
        {
            "y": draws.per_draw(_decoded(draws, y[:, later.n_past :]), coords | draws.event_coords),
            "state": draws.per_draw(np.transpose(paths), coords),
            "probability": labelled(shares, coords | {"hidden_state": hmm.state_names}),
        }
    )
    if result["y"].dtype == object:  # a file can hold labels beside numbers only as text
        result["y"].encoding["dtype"] = result["y"].values.astype(str).dtype
    if (time := draws.data.later_times(sequence, steps)) is None:
        return result
    labels = coordinate(time)
    return result.assign_coords(
        time=xr.Variable("step", labels, encoding=getattr(labels, "encoding", {}))
    )


def _decoded(draws: Posterior, y: Floats) -> np.ndarray:
    """Return (draw, step, channel) with categories by their labels, and counts as integers."""
    columns = [
        x if (labels := draws.categories(i)) is None else np.asarray(labels)[x.astype(int)]
        for i, x in enumerate(
            np.moveaxis(y.astype(np.int64) if draws.emission.discrete.all() else y, 2, 0)
        )
    ]
    return np.stack(columns, axis=2, dtype=None if len({x.dtype for x in columns}) == 1 else object)
