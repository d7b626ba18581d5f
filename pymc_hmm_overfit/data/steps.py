"""Moving what is known at some steps onto all steps."""

import numpy as np
import pandas as pd

from pymc_hmm_overfit.arrays import Bools, Floats, Ints
from pymc_hmm_overfit.limits import check_data_size, check_size


def check_grid_size(n_steps: int, n_states: int, n_channels: int) -> None:
    """Refuse a grid that is too large before it is made."""
    try:
        check_size(n_states, n_steps)
        check_data_size(n_steps * n_channels)
    except ValueError as error:
        raise ValueError(
            f'With the gaps between the times filled in: {error} Pass a larger `step=` or "row", '
            "or cut the data at their long gaps with `individual=` or `lengths=`."
        ) from None


def positions(lengths: Ints) -> Ints:
    """Return the position of each step in its sequence."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def spread(values: np.ndarray, steps: Ints, n_steps: int, blank: float) -> np.ndarray:
    """Return ``values`` at their ``steps``, and ``blank`` at all others."""
    spaced = np.full((n_steps, *values.shape[1:]), blank)
    spaced[steps] = values
    return spaced


def clock_between(clock: Floats, steps: Ints, n_steps: int, tick: float) -> Floats:
    """Return the clock at all steps, ticking on through the gaps between ``steps``."""
    previous = np.maximum.accumulate(spread(steps, steps, n_steps, 0))
    return spread(clock, steps, n_steps, np.nan)[previous] + (np.arange(n_steps) - previous) * tick


def nearest_present(present: Bools, sequence_of: Ints) -> Ints:
    """Return the next step that is ``present`` in each step's sequence, else the last, else -1."""
    steps, last = np.arange(len(present)), len(present) - 1
    after = np.minimum.accumulate(np.where(present, steps, last)[::-1])[::-1]
    before = np.maximum.accumulate(np.where(present, steps, 0))
    usable = [present[near] & (sequence_of[near] == sequence_of) for near in (after, before)]
    return np.select(usable, [after, before], -1)


def stack(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Lay covariates end to end, keeping factors as factors when later ones have more levels."""
    stacked = pd.concat(frames, ignore_index=True)
    for name, dtype in frames[0].dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype) and stacked[name].dtype != dtype:
            stacked[name] = pd.api.types.union_categoricals([frame[name] for frame in frames])
    return stacked
