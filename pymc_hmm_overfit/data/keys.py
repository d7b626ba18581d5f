"""Which sequence each row of a table belongs to, and at what time."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymc_hmm_overfit.arrays import Ints
from pymc_hmm_overfit.data.labels import describe_zone
from pymc_hmm_overfit.data.tables import Table
from pymc_hmm_overfit.data.times import as_times
from pymc_hmm_overfit.data.values import factorize, plain
from pymc_hmm_overfit.validation import refuse_where

_TIME_NAME = re.compile(
    r"(^|[\W_])(t|time|timestamp|date|datetime|year|yr|quarter|season|month|week|day|doy|hour|hr"
    r"|minute|second|wave|visit|occasion|period|step|age)s?($|[\W_])",
    re.IGNORECASE,
)
_INDIVIDUAL_NAME = re.compile(
    r"(^|[\W_])(id|individual|subject|person|participant|patient|animal|unit|firm|ticker|country"
    r"|site|sequence|series)s?($|[\W_])",
    re.IGNORECASE,
)
_ROW_NUMBER_NAMES = (None, "", "index", "row", "rownames", "Unnamed: 0")
_YEARS = (1500, 2200)
_NO_ROW_NUMBER = 10**9
"""No table is this long, so larger integers are times, such as seconds since 1970."""


class Keys(NamedTuple):
    """The sequence and the time of each row, with the names that they had in the table."""

    sequence: Ints
    individuals: pd.Index | None
    labels: pd.Index
    times: pd.Index | None
    """The labels as numbers, dates or durations, unless they do not tell the time."""
    individual: Any
    time: Any

    def describe(self, row: int) -> str:
        """Name a row in an error message."""
        return describe(row, self.labels, self.individuals, self.sequence[row])


def describe(row: int, labels: pd.Index, individuals: pd.Index | None, sequence: int) -> str:
    """Name a row by its position, and by its time and individual if they say more."""
    label = str(labels[row]).removesuffix(" 00:00:00")
    details = [] if label == str(row) else [f"time {label}"]
    if individuals is not None:
        details.append(f"individual {individuals[[sequence]].tolist()[0]!r}")
    return f"position {row}" + (f" ({', '.join(details)})" if details else "")


def read_keys(
    table: Table, individual: Any, time: Any, *, by_row: bool, numbers_are_time: bool | None
) -> Keys:
    """Find the individuals and times in the columns named, or else in the index.

    ``by_row`` accepts labels that cannot be read as times. ``numbers_are_time`` says what an
    unnamed integer index is, where that is known.
    """
    index = table.frame.index
    names = list(individual) if isinstance(individual, list | tuple) else [individual]
    ids = [table.column(name, "`individual`") for name in names if name is not None]
    levels = [index.get_level_values(i) for i in range(index.nlevels)]
    levels = [level for level in levels if level.name is None or level.name not in (*names, time)]
    if time is not None:
        column = pd.Index(table.column(time, "`time`"))
        # Beside a column of times, the last level is a row number unless it says otherwise.
        outer = levels if time in index.names else levels[:-1]
        others = [
            level
            for level in levels
            if _names_individuals(level)
            or (any(level is one for one in outer) and not _is_plainly_time(level))
        ]
    else:
        column, others = _split_levels(levels, len(index), by_row)
    if not ids and others and table.lengths is None:
        ids, names = [pd.Series(level) for level in others], [level.name for level in others]
    sequence, individuals = _sequences(ids, table.lengths, len(index))

    if column.hasnans:
        refuse_where(column.isna(), column.astype(str), "A row's time cannot be missing")
    labels = plain(column).rename("time")
    describe_zone(getattr(labels, "tz", None))  # refuses, before sampling, what cannot be saved
    numbers_rows = _names_individuals(column) and column.is_unique
    unnamed = time is None and (column.name in _ROW_NUMBER_NAMES or numbers_rows)
    if unnamed and labels.dtype.kind in "iu":
        is_time = _numbers_are_time(labels, sequence, bool(others), by_row, numbers_are_time)
        times = labels if is_time else None
    elif (times := as_times(labels)) is None and getattr(column.dtype, "ordered", False):
        times = pd.Index(column.codes.astype(np.int64))
    elif times is None and not by_row:
        _check_mere_labels(labels, time is not None, sequence if others else None)
    return Keys(
        sequence,
        individuals,
        labels,
        times,
        names[0] if len(names) == 1 else None if None in names else tuple(names),
        None if unnamed else column.name,
    )


def _sequences(ids: list[pd.Series], lengths: Any, n_rows: int) -> tuple[Ints, pd.Index | None]:
    if not ids:
        lengths = [n_rows] if lengths is None else lengths
        return np.repeat(np.arange(len(lengths)), lengths), None
    for column in ids:
        refuse_where(column.isna().to_numpy(), column, "A row's individual cannot be missing")
    codes, individuals = factorize(pd.Series(joined([plain(column) for column in ids])))
    return codes, individuals.rename("individual")


def joined(keys: list[pd.Index]) -> pd.Index:
    """Return one label for each combination of several keys."""
    if len(keys) == 1:
        return keys[0]
    return keys[0].astype(str).str.cat([key.astype(str).to_numpy() for key in keys[1:]], sep=":")


def _names_individuals(level: pd.Index) -> bool:
    name = str(level.name)
    return bool(_INDIVIDUAL_NAME.search(name)) and not _TIME_NAME.search(name)


def _kind(level: pd.Index) -> str:
    times = as_times(plain(level.dropna().unique()))
    return "text" if times is None else "dates" if times.dtype.kind in "mM" else "numbers"


def _could_be_years(numbers: pd.Index) -> bool:
    return numbers.dtype.kind in "iu" and _YEARS[0] <= numbers.min() <= numbers.max() <= _YEARS[1]


def _is_plainly_time(level: pd.Index) -> bool:
    if _names_individuals(level):
        return False
    return bool(_TIME_NAME.search(str(level.name))) or _kind(level) == "dates"


def _split_levels(
    levels: list[pd.Index], n_rows: int, by_row: bool
) -> tuple[pd.Index, list[pd.Index]]:
    """Return the level of an index that is time, and those that tell individuals apart."""
    if len(levels) < 2:
        return (levels[0] if levels else pd.RangeIndex(n_rows)), []
    *outer, last = levels
    timely = [
        level
        for level in outer
        if _is_plainly_time(level) or (_could_be_years(level) and not _names_individuals(level))
    ]
    if not timely and not _names_individuals(last):
        return last, outer
    timely = timely or [level for level in outer if not _names_individuals(level)]
    if len(timely) == 1 and not _is_plainly_time(last):
        tickers = _kind(timely[0]) == "dates" and _kind(last) == "text"
        if tickers or _names_individuals(last):
            return timely[0], [level for level in levels if level is not timely[0]]
    if by_row:
        others = [level for level in outer if not any(level is one for one in timely)]
        return pd.RangeIndex(n_rows), others
    raise ValueError(
        f"The index has levels {[level.name for level in levels]}, and it is not clear which is "
        "time. Name them with `individual=` and `time=`. If they are parts of one time, such as "
        'year and month, join them into dates, or pass step="row" to take the rows as they come.'
    )


def _numbers_are_time(
    numbers: pd.Index, sequence: Ints, inner: bool, by_row: bool, known: bool | None
) -> bool:
    """Tell times from the row numbers that filtering, sorting or stacking frames leaves behind."""
    if inner and numbers.has_duplicates:  # individuals share times, but not row numbers
        return True
    if known is False or numbers.equals(pd.RangeIndex(len(numbers))):
        return False
    if known or numbers.min() >= _NO_ROW_NUMBER:
        return True
    order = np.argsort(sequence, kind="stable")
    moves = np.diff(numbers.to_numpy(np.int64)[order])[np.diff(sequence[order]) == 0]
    years = _could_be_years(numbers)
    if years and ((moves > 0).all() or (moves < 0).all()):
        return True
    counts_down = len(moves) > 1 and moves[0] < -1 and (moves == moves[0]).all()
    if (years or counts_down) and not by_row:
        raise ValueError(
            "The index has no name and does not increase, so it could be times or leftover row "
            'numbers. Name it, as in `.rename_axis("year")`, if it is time, with `individual=` or '
            '`lengths=` for several sequences. Pass step="row" to take the rows as they come.'
        )
    return False


def _check_mere_labels(labels: pd.Index, declared: bool, sequence: Ints | None) -> None:
    """Refuse text that has to order the rows, or that looks as if it should."""
    mixed = sequence is not None and np.count_nonzero(np.diff(sequence)) > sequence.max()
    if declared or mixed or re.match(r"\d{1,4}([/.-])\w{1,3}\1\d{2,4}\b", str(labels[0])):
        raise ValueError(
            f"Times such as {labels[0]!r} cannot be put in order. Convert them with pd.to_datetime "
            'or to an ordered pd.Categorical, or pass step="row" to take the rows as they come.'
        )
