"""Reading the training data."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pymc_hmm_overfit.data.encoder import Encoder, without_unknown
from pymc_hmm_overfit.data.grid import find_grid, sort_rows
from pymc_hmm_overfit.data.keys import Keys, read_keys
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.data.tables import SEVERAL_CHANNELS, Table, as_table, spells_sequences
from pymc_hmm_overfit.data.values import as_categories, factorize
from pymc_hmm_overfit.limits import MAX_CATEGORIES


def read_data(
    y: Any,
    *,
    columns: Iterable[Any] | None = None,
    vector: bool | None = None,
    categorical: bool | Collection[Any] = False,
    lengths: Any = None,
    individual: Any = None,
    time: Any = None,
    step: Any = None,
    covariates: Iterable[str] = (),
    known_states: Any = None,
    n_states: int = 1,
    response: Iterable[str] | None = None,
) -> Data:
    """Read a series, a table, or a list of either.

    Parameters
    ----------
    y : array_like, or a pandas, xarray, Polars or Arrow object, or a list of them
    columns : iterable, optional
        The channels. By default, the columns in ``response``, or else all that have no other role.
    vector : bool, optional
        Whether the data must be channels, or must be one scalar series.
    categorical : bool or collection
        Whether the channels hold categories, or the names of those that do.
    lengths : array_like, optional
        The number of rows of each sequence.
    individual, time : optional
        The columns or index levels that tell sequences apart, and that order them.
    step : str or float, optional
        The spacing of the steps, or ``"row"`` to take each row as one.
    covariates : iterable of str
        The names that formulas use.
    known_states : str or array_like, optional
        A column, or one entry per row: missing or -1 where unknown.
    n_states : int
        Data too long for this many states are refused before they are copied.
    response : iterable of str, optional
        The names on the left of formulas.
    """
    if individual is not None and lengths is not None:
        raise ValueError("Give either `individual` or `lengths`, not both.")
    columns = None if columns is None else list(columns)
    table = as_table(
        y,
        lengths,
        vector=vector if columns is None else len(columns) > 1,
        categorical=bool(categorical),
        letters=bool(categorical) and spells_sequences(y),
        n_states=n_states,
    )
    by_row = isinstance(step, str) and step == "row"
    numbers_are_time = True if step is not None and not by_row else None
    keys = read_keys(table, individual, time, by_row=by_row, numbers_are_time=numbers_are_time)
    states_column = known_states if isinstance(known_states, str) else None
    states = _known_states(table, known_states)

    wanted = sorted(covariates) if isinstance(covariates, set) else list(dict.fromkeys(covariates))
    ids = keys.individual if isinstance(keys.individual, tuple) else (keys.individual,)
    roles = [*ids, keys.time, states_column]
    names = columns or _channels(table, roles, wanted, response or ())
    scalar = columns is None and not vector and len(names) == 1
    _check_shape(table, names, vector)
    if columns and not table.named:
        table = table._replace(frame=table.frame.set_axis(names, axis=1), named=True)
    channels = [table.column(n, "the emission") if table.named else table.frame[n] for n in names]

    order, first = sort_rows(keys, allow_ties=by_row)
    grid = find_grid(keys, order, first, step)
    encoder = Encoder(
        name=str(names[0]) if scalar and (isinstance(names[0], str) or table.has("y")) else "y",
        channels=None if scalar else tuple(names),
        categories={
            position: _categories(column)
            for position, (name, column) in enumerate(zip(names, channels, strict=True))
            if (name in categorical if isinstance(categorical, Collection) else categorical)
        },
        individual=keys.individual,
        time=keys.time if keys.times is not None or time is not None else None,
        step="row" if by_row else None,
        grid=None if by_row and grid and grid.axis != "number" else grid,
        known_states=states_column,
        state_names=None if states is None else _state_names(states, n_states),
        n_states=n_states,
        required=tuple(
            name for name, given in [(keys.individual, individual), (keys.time, time)] if given
        ),
    )
    encoder = _with_covariates(encoder, table, keys, wanted, names)
    if scalar:
        table = table._replace(frame=table.frame.rename(columns={names[0]: encoder.name}))
    data = encoder.encode(table, keys, order, first, states)
    starts = data.bounds[data.sequence_of]
    constant = [n for n, x in data.covariates.items() if (x.array == x.array[starts]).all()]
    return replace(data, encoder=replace(encoder, constant=tuple(constant)))


def _channels(table: Table, roles: list[Any], wanted: list[str], response: Any) -> list[Any]:
    """Return the columns that are observations."""
    if not table.named:
        return table.frame.columns.tolist()
    free = [name for name in table.frame.columns.tolist() if name not in roles]
    left = {part for name in response for part in (name, name.rpartition(".")[0])}
    names = [name for name in free if name in left] or [n for n in free if n not in wanted]
    if not names and len(free) != 1:
        raise ValueError(
            "No column is left to be the observations. Name it on the left of a formula, or as a "
            "key of an `emission` dict."
        )
    return names or free


def _check_shape(table: Table, names: list[Any], vector: bool | None) -> None:
    n_rows, n_columns = shape = table.frame.shape
    if vector is False and len(names) > 1:
        found = f"the columns {names[:20]}" if table.named else f"shape {shape}"
        raise ValueError(
            f"The data have {found}, but this emission needs one value per step. "
            + SEVERAL_CHANNELS
        )
    if not table.named and n_columns > n_rows:
        raise ValueError(
            f"The data have shape {shape}: more channels than steps. Transpose them to (time, "
            "channel), pass several series as a list, or pass a DataFrame if this shape is meant."
        )
    if not table.named and n_columns != len(names):
        raise ValueError(f"The data have shape {shape}, but `emission` names the columns {names}.")


def _categories(column: pd.Series) -> pd.Index:
    labels = as_categories(column)[1]
    if len(labels) > MAX_CATEGORIES:
        raise ValueError(f"There are {len(labels):,} categories; the limit is {MAX_CATEGORIES:,}.")
    return labels


def _with_covariates(
    encoder: Encoder, table: Table, keys: Keys, wanted: list[str], channels: list[Any]
) -> Encoder:
    """Add the columns that formulas use, leaving out the names that the data give anyway."""
    given = {*map(str, channels), keys.individual}
    given |= {name for name in (*encoder.column_names, "time", "individual") if not table.has(name)}
    if keys.time in wanted and table.column(keys.time, "`time`").dtype.kind not in "iuf":
        given.add(encoder.time)
    names, levels = [name for name in wanted if name not in given], {}
    for name in names:
        column = table.column(name, "the formula")
        if column.dtype.kind in "biuf":
            continue
        labels = factorize(column)[1]
        if isinstance(column.dtype, pd.CategoricalDtype) or labels.inferred_type == "string":
            levels[name] = labels
        elif labels.dtype.kind not in "biuf" and labels.size:
            raise ValueError(
                f"The covariate {name!r} holds times. Pass it as `time=`, or add a column of "
                "numbers."
            )
    return replace(encoder, covariates=tuple(names), levels=levels)


def _known_states(table: Table, given: Any) -> pd.Series | None:
    if given is None or isinstance(given, str):
        return None if given is None else table.column(given, "`known_states`")
    frame, index = as_table(given, categorical=True).frame, table.frame.index
    if frame.shape != (len(index), 1):
        raise ValueError(
            f"`known_states` has {frame.size} entries, but the data have {len(index)} rows."
        )
    labelled = isinstance(given, pd.Series) and index.is_unique and given.index.is_unique
    return given.reindex(index) if labelled and index.isin(given.index).all() else frame.iloc[:, 0]


def _state_names(states: pd.Series, n_states: int) -> tuple[Any, ...] | None:
    labels = factorize(without_unknown(states))[1]
    if labels.inferred_type != "string" or not np.size(labels):
        return None
    if len(labels) > n_states:
        raise ValueError(
            f"`known_states` names {len(labels)} states, {labels[:20].tolist()}, but the model has "
            f"{n_states}."
        )
    return tuple(labels)
