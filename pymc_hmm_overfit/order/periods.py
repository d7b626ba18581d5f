"""The periods that a series may repeat with: those of its calendar, and those that it shows."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import median_filter

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.data.record import Data

_CALENDAR_SECONDS = (86_400, 604_800, 31_556_952)
_FEWEST_CYCLES = 3
_PADDING = 8
_NEIGHBOURS = 41
_CALENDAR_POWER, _EXTRA_POWER = 3.0, 3.0
"""The least power, over that of the neighbours, of a known period, and beyond chance of another."""
_MOST_SPAN = 20  # times the number of steps


class Period(NamedTuple):
    """A period in the units of the clock, and the log of how many were searched to find it."""

    length: float
    log_trials: float


def _calendar(data: Data, tick: float) -> list[float]:
    """Return the day, the week and the year in steps, if the times are dates."""
    time = data.time.to_timestamp() if isinstance(data.time, pd.PeriodIndex) else data.time
    if not (data.timed and isinstance(time, pd.DatetimeIndex | pd.TimedeltaIndex)):
        return []
    seconds = (time.max() - time.min()).total_seconds() / (np.ptp(data.clock[data.rows]) / tick)
    lengths = np.divide(_CALENDAR_SECONDS, seconds)
    return list(
        np.where(
            abs(lengths / np.maximum(lengths.round(), 1) - 1) < 0.003, lengths.round(), lengths
        )
    )


def periods_in(data: Data, features: Floats) -> list[Period]:
    """Return the periods at which some column of ``features`` (step, feature) has a sharp peak."""
    tick = data.encoder.tick if data.timed else 1.0
    steps = np.rint((data.clock - data.clock.min()) / tick).astype(np.int64)
    if not 2 * _NEIGHBOURS // 3 < (span := int(steps.max()) + 1) <= _MOST_SPAN * len(steps):
        return []
    centred = np.nan_to_num(features - np.nanmean(features, axis=0))
    series = np.array([np.bincount(steps, column) for column in centred.T])
    power = abs(np.fft.rfft(series, _PADDING * span)) ** 2
    # Against the neighbouring frequencies, so that slow wandering is not taken for a cycle.
    floor = median_filter(power[:, ::_PADDING], (1, _NEIGHBOURS), mode="mirror") / np.log(2)
    frequencies = np.arange(power.shape[1]) / _PADDING
    level = np.array([np.interp(frequencies, np.arange(len(own)), own) for own in floor])
    peaks = np.minimum(power / (level + 1e-300), 1e300).max(axis=0) * (
        frequencies >= _FEWEST_CYCLES
    )
    found, explained = [], False
    best, log_trials = (
        int((peaks * power.sum(axis=0) ** 0.1).argmax()),
        float(np.log(span * len(series))),
    )
    for length in _calendar(data, tick):
        if 2 <= length <= span / _FEWEST_CYCLES:
            harmonics = np.rint(
                np.arange(1, min(3, length // 2) + 1) * _PADDING * span / length
            ).astype(int)
            if peaks.take(harmonics, mode="clip").max() > _CALENDAR_POWER:
                found.append(Period(round(length * tick, 4), 0.0))
                explained |= abs(harmonics - best).min() <= _PADDING / 2
    if peaks[best] > log_trials + _EXTRA_POWER and not explained:
        near = slice(best - _PADDING // 2, best + _PADDING // 2 + 1)
        best = near.start + int(power[(power / (level + 1e-300))[:, best].argmax(), near].argmax())
        length = _PADDING * span / best
        whole = abs(_PADDING * span / max(round(length), 1) - best) <= _PADDING / 5
        found.append(
            Period(float(f"{(round(length) if whole else length) * tick:.7g}"), np.log(span / 2))
        )
    return found
