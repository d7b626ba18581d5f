"""Two coordinates of each row, in the order in which they were visited."""

from typing import Any

import numpy as np
import pandas as pd

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.data.tables import to_pandas
from pymc_hmm_overfit.data.values import as_floats
from pymc_hmm_overfit.data.variables import variable


def coordinate_of(record: Data, axis: int, given: Any, table: Any) -> tuple[Floats, str]:
    """Return a coordinate at each step, and its name.

    ``given`` is an entry for each row, or names a column of ``table``, a channel or a covariate.
    """
    channels, argument = record.encoder.channels or (), "xy"[axis]
    if given is None and len(channels) > 1:
        return record.values[:, axis], str(channels[axis])
    if not np.ndim(given):
        table = to_pandas(table)
        if isinstance(table, pd.DataFrame) and given in table:
            return coordinate_of(record, axis, table[given], None)
        if given is None or str(given) not in {*record.encoder.column_names, *record.covariates}:
            raise ValueError(
                f"`{argument}` is {given!r}, but a fit keeps only the columns that it uses. Pass "
                f"the coordinate itself, as in {argument}=table[name], or the table as `data=`."
            )
        return as_floats(variable(str(given), record), f"`{argument}`"), str(given)
    if (by_row := as_floats(given, f"`{argument}`")).shape != record.rows.shape:
        raise ValueError(
            f"`{argument}` has shape {by_row.shape}, but the data have {len(record.rows)} rows."
        )
    by_step = np.full(len(record.values), np.nan)
    by_step[record.rows] = by_row
    return by_step, str(getattr(given, "name", None) or argument)


def legs(record: Data, points: Floats, steps: Ints) -> Ints:
    """Return those steps from which the same sequence goes on to a known point (step, 2)."""
    known, steps = ~np.isnan(points).any(axis=1), steps[steps < len(points) - 1]
    goes_on = record.sequence_of[steps] == record.sequence_of[steps + 1]
    return steps[goes_on & known[steps] & known[steps + 1]]


def is_path(record: Data, points: Floats) -> bool:
    """Tell whether successive points lie close together, as positions do."""
    starts = legs(record, points, np.arange(len(points)))
    if not starts.size:
        return False
    moves = np.abs(points[starts + 1] - points[starts]).mean(axis=0)
    return bool((moves < 0.5 * points[starts].std(axis=0)).all())
