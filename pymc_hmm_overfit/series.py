"""Data as people hold it, turned into one clean record."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from operator import length_hint
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_hmm_overfit.arrays import Bools, Floats, Ints
from pymc_hmm_overfit.limits import MAX_CATEGORIES, check_data_size, check_size
from pymc_hmm_overfit.validation import check_whole, checked_lengths, refuse_where


@dataclass(frozen=True)
class Series:
    """One or more sequences of observations, end to end.

    Attributes
    ----------
    values : ndarray, shape (time,) or (time, channel)
        NaN where missing. Categories appear as their position in ``labels``.
    lengths : ndarray, shape (sequence,)
    time : pandas.Index, shape (time,)
    labels : pandas.Index or None
        The names of the channels or of the categories, if there are any.
    """

    values: Floats
    lengths: Ints
    time: pd.Index
    labels: pd.Index | None = None

    @property
    def bounds(self) -> Ints:
        """The first step of each sequence, then the number of steps."""
        return np.concatenate([[0], np.cumsum(self.lengths)])

    def span(self, sequence: int) -> slice:
        """Return the steps of one sequence, which may be counted from the end."""
        count = len(self.lengths)
        if not -count <= sequence < count:
            raise ValueError(f"`sequence` is {sequence}, but there are {count} sequences.")
        return slice(*self.bounds[sequence % count :][:2])

    @property
    def columns(self) -> Floats:
        """The values as (time, channel), with one channel if they are scalars."""
        return self.values.reshape(len(self.values), -1)

    @property
    def observed(self) -> Bools:
        """Whether anything was observed at each step."""
        return ~np.isnan(self.columns).all(axis=1)


def _entries(data: Any) -> np.ndarray:
    """Return the entries with NaN where a mask hides them."""
    check_data_size(math.prod(data.shape) if hasattr(data, "shape") else length_hint(data))
    if isinstance(data, np.ma.MaskedArray):
        return np.ma.filled(data.astype(float if data.dtype.kind in "biuf" else object), np.nan)
    entries = np.asarray(data)
    # NumPy would turn the NaN in a list of strings into the string "nan".
    return np.asarray(data, dtype=object) if entries.dtype.kind == "U" else entries


def as_floats(data: Any) -> Floats:
    """Return numeric data of any container as a fresh float64 array, NaN where missing."""
    entries = _entries(data)
    if entries.size == 0:
        raise ValueError("The data are empty.")
    if entries.dtype.kind == "O":
        is_text = np.vectorize(lambda entry: isinstance(entry, str | bytes))(entries)
        refuse_where(is_text, entries, "The data must be numbers, not text")
        entries = np.where(pd.isna(entries), np.nan, entries)
    elif entries.dtype.kind not in "biuf":
        raise ValueError(f"The data must be real numbers, not of dtype {entries.dtype}.")
    values = np.array(entries, dtype=float, order="C")
    refuse_where(np.isinf(values), values, "The data must be finite, not infinite")
    return values


def time_index(data: Any) -> pd.Index | None:
    """Return the index of pandas or xarray data along its first axis, if it has one."""
    if isinstance(data, xr.DataArray) and data.ndim > 0:
        index = data.indexes.get(data.dims[0])
    else:
        index = data.index if isinstance(data, pd.Series | pd.DataFrame) else None
    # The outer levels of a MultiIndex tell sequences apart, and the last one is time.
    return index.get_level_values(-1) if isinstance(index, pd.MultiIndex) else index


def _channel_names(data: Any, n_channels: int) -> pd.Index:
    if isinstance(data, xr.DataArray) and data.ndim == 2:
        data = data.to_pandas()
    if not isinstance(data, pd.DataFrame):
        return pd.RangeIndex(n_channels)
    return data.columns if data.columns.dtype.kind in "iuf" else data.columns.map(str)


def _as_categories(entries: np.ndarray) -> tuple[Floats, pd.Index]:
    if entries.size == 0:
        raise ValueError("The data are empty.")
    missing = pd.isna(entries)
    if pd.api.types.infer_dtype(entries[~missing]) in {"string", "mixed", "mixed-integer"}:
        present = entries[~missing].astype(str)
    else:
        numbers = as_floats(entries)
        check_whole("Categories", numbers)
        present = numbers[~missing].astype(np.int64)
    labels, codes = np.unique(present, return_inverse=True)
    if len(labels) > MAX_CATEGORIES:
        raise ValueError(f"There are {len(labels):,} categories; the limit is {MAX_CATEGORIES:,}.")
    values = np.full(len(entries), np.nan)
    values[~missing] = codes
    return values, pd.Index(labels)


def _sequences(data: Any, step_ndim: int) -> list[Any]:
    """Split a list of series into its members, and leave any other data whole."""
    if isinstance(data, Mapping | Iterator | set):
        raise TypeError(
            f"The data cannot be a {type(data).__name__}. Pass a series, a list of series, or a "
            "DataFrame of channels."
        )
    if not isinstance(data, list | tuple) or not data or np.ndim(data[0]) <= step_ndim:
        return [data]
    is_column = all(isinstance(row, list | tuple) and np.shape(row) == (1,) for row in data)
    return [data] if is_column else list(data)


def _steps(data: Any, multivariate: bool) -> np.ndarray:
    entries = _entries(data)
    if multivariate and entries.ndim in {1, 2}:
        return entries[:, None] if entries.ndim == 1 else entries
    if not multivariate and entries.ndim > 0 and entries.shape[1:] in {(), (1,)}:
        return entries.reshape(-1)
    raise ValueError(
        f"The data have shape {entries.shape}, but this emission needs "
        f"{'(time, channel)' if multivariate else '(time,)'}. Pass several series as a list, "
        'and several channels with emission="mvnormal".'
    )


def read_series(
    data: Any,
    lengths: Any = None,
    *,
    multivariate: bool = False,
    categorical: bool = False,
    n_states: int = 1,
) -> Series:
    """Read one series, a list of series, or series laid end to end with their ``lengths``.

    Data too long for ``n_states`` are refused before they are copied.
    """
    if categorical and isinstance(data, str):  # letters, as in a DNA sequence
        data = np.array(list(data))
    if isinstance(data, xr.DataArray) and "time" in data.dims:
        data = data.transpose("time", ...)
    sequences = _sequences(data, step_ndim=int(multivariate))
    if len(sequences) > 1 and lengths is not None:
        raise ValueError("Give either a list of series or `lengths`, not both.")
    if multivariate and all(isinstance(sequence, pd.DataFrame) for sequence in sequences):
        sequences = [_with_columns_of(sequences[0], frame) for frame in sequences]
    parts = [_steps(sequence, multivariate) for sequence in sequences]
    if len({part.shape[1:] for part in parts}) > 1:
        raise ValueError("The series differ in their number of channels.")
    check_data_size(sum(part.size for part in parts))
    check_size(n_states, sum(map(len, parts)))
    entries = np.concatenate(parts)

    values, labels = _as_categories(entries) if categorical else (as_floats(entries), None)
    if multivariate:
        labels = _channel_names(sequences[0], values.shape[1])
    if lengths is None:
        lengths = np.concatenate([*map(_own_lengths, sequences, map(len, parts))])
    indexes = [index for index in map(time_index, sequences) if index is not None]
    time = indexes[0].append(indexes[1:]) if len(indexes) == len(parts) else range(len(values))
    series = Series(
        values, checked_lengths(lengths, len(values)), pd.Index(time, name="time"), labels
    )
    _check_dates_advance(series)
    return series


def _own_lengths(data: Any, n_steps: int) -> Ints:
    """Start a new sequence wherever an outer level of a MultiIndex changes."""
    index = getattr(data, "index", None)
    if not isinstance(index, pd.MultiIndex):
        return np.array([n_steps])
    changes = np.diff(np.array(index.codes[:-1]), axis=1).any(axis=0)
    return np.diff(np.flatnonzero(np.r_[True, changes, True]))


def _check_dates_advance(series: Series) -> None:
    """Refuse newest-first data, and individuals stacked without their lengths."""
    if isinstance(series.time, pd.DatetimeIndex | pd.PeriodIndex):
        backwards = np.append(False, series.time[1:] < series.time[:-1])
        backwards[series.bounds[:-1]] = False
        if backwards.any():
            step = int(backwards.argmax())
            raise ValueError(
                f"The dates go back at position {step}, to {series.time[step]}. Sort the data, or "
                "give `lengths` if they hold several sequences."
            )


def _with_columns_of(first: pd.DataFrame, frame: pd.DataFrame) -> pd.DataFrame:
    if set(frame.columns) != set(first.columns):
        raise ValueError("The series differ in the names of their channels.")
    return frame if frame.columns.equals(first.columns) else frame[first.columns]


def storable(index: pd.Index) -> np.ndarray:
    """Return the index as numbers, naive times or text, which files and plots can hold."""
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if index.inferred_type == "date":
        index = pd.DatetimeIndex(index)
    if getattr(index, "tz", None):
        index = index.tz_convert(None)
    values = np.asarray(index.infer_objects())
    return values if values.dtype.kind in "iufmM" else values.astype(str)
