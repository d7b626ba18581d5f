"""Every container that data come in, as one pandas table."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from pymc_hmm_overfit.arrays import Ints
from pymc_hmm_overfit.data.values import count_entries, entries_of
from pymc_hmm_overfit.limits import check_data_size, check_size
from pymc_hmm_overfit.validation import checked_lengths

SEVERAL_CHANNELS = (
    'Pass several series as a list, and several channels with emission="mvnormal" or a dict from '
    "column to family."
)


class Table(NamedTuple):
    """The user's rows, in the user's order."""

    frame: pd.DataFrame
    lengths: Ints | None
    """The rows of each sequence, if a list or ``lengths`` told them apart."""
    named: bool
    """Whether the columns can be asked for by name, unlike those of an array or a series."""

    def has(self, name: Any) -> bool:
        """Return whether a column or a level of the index has this name."""
        in_columns = self.named and name in self.frame.columns
        return in_columns or (name is not None and name in self.frame.index.names)

    def column(self, name: Any, role: str) -> pd.Series:
        """Return a column or a level of the index, or refuse with the names that come close."""
        if not self.has(name):
            names = [*(self.frame.columns if self.named else ()), *self.frame.index.names]
            raise no_such_column(name, role, [name for name in names if name is not None])
        if self.named and name in self.frame.columns:
            return self.frame[name]
        return pd.Series(self.frame.index.get_level_values(name))


def no_such_column(name: Any, role: str, names: Iterable[Any]) -> ValueError:
    """Return the error for a name that is not among ``names``."""
    texts = list(map(str, names))
    if close := get_close_matches(str(name), texts):
        hint = f"Did you mean {' or '.join(map(repr, close))}?"
    else:
        hint = f"There are {texts[:20]}." if texts else "Pass a table that has it."
    return ValueError(f"The data have no column {name!r} for {role}. {hint}")


def spells_sequences(data: Any) -> bool:
    """Return whether text is sequences of letters, as of DNA, and not one label per step."""
    if not isinstance(data, list | tuple) or set(map(type, data)) != {str}:
        return isinstance(data, str)
    distinct = set(data)
    sizes = [len(text) for text in distinct]
    long = np.median(sizes) >= 50 or (len(distinct) == len(data) and min(sizes) >= 8)
    return bool(long) and not any(" " in text for text in distinct)


def as_table(
    data: Any,
    lengths: Any = None,
    *,
    vector: bool | None = None,
    categorical: bool = False,
    letters: bool = False,
    n_states: int = 1,
) -> Table:
    """Lay one series or table, or a list of them, end to end.

    With ``vector``, a list of lists is the rows of one table, and not several series. With
    ``letters``, each string is a sequence. Data too long are refused before they are copied.
    """
    if letters:
        data = [np.array(list(text)) for text in ([data] if isinstance(data, str) else data)]
    members = [to_pandas(member) for member in _members(data, step_ndim=int(bool(vector)))]
    if len(members) > 1 and lengths is not None:
        raise ValueError("Give either a list of series or `lengths`, not both.")
    check_data_size(sum(map(count_entries, members)))
    labelled = all(isinstance(member, pd.Series | pd.DataFrame) for member in members)
    parts = members if labelled else [_steps(member, categorical) for member in members]
    sizes = [len(part) for part in parts]
    check_size(n_states, sum(sizes))
    if len({part.shape[1:] or (1,) for part in parts}) > 1:
        raise ValueError("The series differ in their number of channels.")
    frame = _stack(parts) if labelled else pd.DataFrame(np.concatenate(parts), copy=False)
    if frame.empty:
        raise ValueError("The data are empty.")
    if frame.columns.dtype.kind not in "iuf":
        frame = frame.set_axis(frame.columns.to_flat_index().map(_label), axis=1)
    if frame.columns.has_duplicates:
        raise ValueError(f"Two columns are named {frame.columns[frame.columns.duplicated()][0]!r}.")
    lengths = sizes if len(sizes) > 1 else lengths
    lengths = None if lengths is None else checked_lengths(lengths, len(frame))
    return Table(frame, lengths, labelled and isinstance(members[0], pd.DataFrame))


def to_pandas(data: Any) -> Any:
    """Return xarray, Polars or Arrow data as pandas, and anything else as it is."""
    if isinstance(data, xr.DataArray) and data.ndim in {1, 2}:
        data = data.transpose("time", ...) if "time" in data.dims else data
        converted = data.to_pandas()
        return converted if data.dims[0] in data.indexes else converted.reset_index(drop=True)
    if isinstance(data, pd.Categorical | pd.CategoricalIndex):
        return pd.Series(data)
    if type(data).__module__.partition(".")[0] in {"builtins", "numpy", "pandas", "xarray"}:
        return data
    import narwhals as nw  # only other libraries' tables need it

    table = nw.from_native(data, pass_through=True, allow_series=True)
    table = table.collect() if isinstance(table, nw.LazyFrame) else table

    def convert(column: Any) -> pd.Series:
        if column.dtype == nw.Categorical:  # its order is an accident of the rows
            column = column.cast(nw.String)
        if column.dtype == nw.Enum:
            return pd.Series(pd.Categorical(column.to_list(), column.dtype.categories, True))
        if column.dtype.is_numeric() and not column.null_count():
            return pd.Series(column.to_numpy())
        # `to_pandas` would need PyArrow, and round large integers beside a null.
        return pd.Series(column.to_list(), dtype="Int64" if column.dtype.is_integer() else None)

    if isinstance(table, nw.DataFrame):
        return pd.DataFrame({name: convert(table[name]) for name in table.columns})
    return convert(table).rename(table.name or None) if isinstance(table, nw.Series) else data


def _label(name: Any) -> Any:
    return name if isinstance(name, int) else str(name)


def _members(data: Any, step_ndim: int) -> list[Any]:
    """Split a list of series into its members, and leave any other data whole."""
    if isinstance(data, Mapping | Iterator | set):
        raise TypeError(
            f"The data cannot be a {type(data).__name__}. Pass a series, a list of series, or a "
            "DataFrame of channels."
        )
    if not isinstance(data, list | tuple) or not data or np.ndim(to_pandas(data[0])) <= step_ndim:
        return [data]
    is_column = all(isinstance(row, list | tuple) and np.shape(row) == (1,) for row in data)
    return [data] if is_column else list(data)


def _steps(data: Any, exact: bool) -> np.ndarray:
    entries = entries_of(data, exact)
    if entries.ndim not in {1, 2}:
        raise ValueError(
            f"The data have shape {entries.shape}, not (time,) or (time, channel). "
            + SEVERAL_CHANNELS
        )
    return entries[:, None] if entries.ndim == 1 else entries


def _stack(parts: list[Any]) -> pd.DataFrame:
    if all(part.ndim == 1 for part in parts):
        return (pd.concat(parts) if len(parts) > 1 else parts[0]).to_frame()
    frames = [pd.DataFrame(part) for part in parts]
    names = frames[0].columns
    if len(names) == 1:
        frames = [frame.set_axis(names, axis=1) for frame in frames]
    if any(set(frame.columns) != set(names) for frame in frames):
        raise ValueError("The series differ in the names of their channels.")
    return pd.concat(frames, sort=False) if len(frames) > 1 else frames[0]
