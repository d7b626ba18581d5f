"""The entries of any container as numbers, as codes of categories, or in a form for files."""

import math
from operator import length_hint
from typing import Any

import numpy as np
import pandas as pd

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.limits import check_data_size
from pymc_hmm_overfit.validation import check_whole, refuse_where


def count_entries(data: Any) -> int:
    """Return the number of entries, or of rows if they are a list, without copying them."""
    return math.prod(data.shape) if hasattr(data, "shape") else length_hint(data)


def entries_of(data: Any, exact: bool = False) -> np.ndarray:
    """Return the entries with NaN where a mask hides them; ``exact`` rounds no large integer."""
    check_data_size(count_entries(data))
    if isinstance(data, np.ma.MaskedArray):
        rounded = data.dtype.kind in "biuf" and not exact
        return np.ma.filled(data.astype(float if rounded else object), np.nan)
    listed = isinstance(data, list | tuple)
    if listed and any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, data))):
        return np.array([entries_of(row, exact) for row in data])
    entries = np.asarray(data)
    # One NaN in a list would become the string "nan", or turn its integers into floats.
    spoilt = entries.dtype.kind == "U" or (exact and listed and entries.dtype.kind == "f")
    return np.asarray(data, dtype=object) if spoilt else entries


def as_floats(data: Any, subject: str = "The data") -> Floats:
    """Return numeric data of any container as a fresh float64 array, NaN where missing."""
    entries = entries_of(data)
    if entries.size == 0:
        raise ValueError(f"{subject} are empty.")
    if entries.dtype.kind == "O":
        is_text = np.vectorize(lambda entry: isinstance(entry, str | bytes))(entries)
        refuse_where(is_text, entries, f"{subject} must be numbers, not text")
        entries = np.where(pd.isna(entries), np.nan, entries)
    elif entries.dtype.kind not in "biuf":
        raise ValueError(f"{subject} must be real numbers, not of dtype {entries.dtype}.")
    try:
        values = np.array(entries, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{subject} must be real numbers: {error}") from None
    refuse_where(np.isinf(values), values, f"{subject} must be finite, not infinite")
    return values


def plain(labels: Any) -> pd.Index:
    """Return labels, none missing, as numbers, times, dates, periods or text.

    These are the kinds that a file gives back exactly.
    """
    index = pd.Index(labels, tupleize_cols=False)
    dtype = index.dtype
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
        return index
    if isinstance(dtype, pd.CategoricalDtype):
        return plain(index.categories).take(index.codes)
    if dtype.kind in "biuf":
        return index.astype(getattr(dtype, "numpy_dtype", dtype), copy=False)
    if isinstance(dtype, pd.ArrowDtype):
        index = index.astype(object)
    kind = index.inferred_type
    if kind == "date":
        return index
    if kind == "decimal":
        return index.astype(float)
    if kind != "string" and (index := index.infer_objects()).dtype != object:
        return index.astype(str) if kind == "interval" else index
    if kind == "datetime":  # in several zones
        return pd.to_datetime(index, utc=True)
    return index.astype(str) if kind == "string" else index.map(str)


def factorize(column: pd.Series) -> tuple[Ints, pd.Index]:
    """Return codes, -1 where missing, and their labels: those declared, or those seen in order."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return np.array(column.array.codes, dtype=np.int64), plain(column.array.categories)
    codes, seen = pd.factorize(column)
    ranks, labels = pd.factorize(plain(seen), sort=True)
    return np.append(ranks, -1)[codes], labels


def as_categories(column: pd.Series) -> tuple[Ints, pd.Index]:
    """Return the codes and labels of observations that are text, whole numbers or declared."""
    codes, labels = factorize(column)
    if labels.dtype.kind in "bf" and not isinstance(column.dtype, pd.CategoricalDtype):
        check_whole("Categories", as_floats(column))
        labels = labels.astype(np.int64)
    return codes, labels


def recode(column: pd.Series, known: pd.Index, subject: str) -> Ints:
    """Return each entry's position in ``known``, -1 where missing, and refuse any other entry."""
    codes, labels = factorize(column)
    if (labels.dtype.kind == "b") != (known.dtype.kind == "b") and labels.isin([0, 1]).all():
        labels = labels.astype(bool if known.dtype.kind == "b" else np.int64)
    found = np.append(known.get_indexer(labels), -1)[codes]
    if (unseen := (found < 0) & (codes >= 0)).any():
        problem = (
            f"{subject} must be one that the training data held, or declared in a pd.Categorical"
        )
        refuse_where(unseen, labels[codes], problem)
    return found


def storable(index: pd.Index) -> np.ndarray:
    """Return the index as numbers, naive times or text, which files and plots can hold."""
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if index.inferred_type == "date":
        index = pd.DatetimeIndex(index)
    if getattr(index, "tz", None):
        index = index.tz_convert(None)
    values = np.asarray(index.infer_objects())
    if values.dtype.kind == "M":  # xarray reads times back as nanoseconds, which span these years
        years = values[[values.argmin(), values.argmax()]].astype("M8[Y]").astype(int) + 1970
        if years[0] < 1678 or years[1] > 2261:
            return np.array(np.datetime_as_string(values, unit="auto").tolist())
    return values if values.dtype.kind in "iufmM" else values.astype(str)
