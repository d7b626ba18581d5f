"""The regular steps that times fall on."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymc_hmm_overfit.arrays import Bools, Floats, Ints
from pymc_hmm_overfit.data.keys import Keys
from pymc_hmm_overfit.data.times import DAY, measure, natural_axis, parse_step
from pymc_hmm_overfit.limits import MAX_TABLE_CELLS

_JITTER = 0.1
"""How far, in steps, the time between two rows may be from a whole number of steps."""
_SPARSEST = 4
"""A step is not inferred if rows are typically more steps apart than this."""
_LONGEST_HOLIDAY = 4
_RARE = 0.1
_GIVE_STEP = 'Pass `step=`, such as "1h" or 2, or step="row" to take each row as one step.'
_GIVE_INDIVIDUAL = "If the rows hold several sequences, pass `individual=` or `lengths=`."


class Grid(NamedTuple):
    """Steps of one size along an axis of ``measure``.

    Attributes
    ----------
    axis : str
    step : float
    origin : float
        Where on the axis the clock reads zero.
    rule : {"inferred", "trading", "declared", "row"}
        Times must keep to an inferred step, and go to the nearest declared one. On trading days a
        holiday is no gap. With ``"row"``, nothing is.
    """

    axis: str
    step: float
    origin: float
    rule: str

    @property
    def tick(self) -> float:
        """One step in the units of the clock."""
        return self.step if self.axis == "number" else 1.0

    def clock(self, times: pd.Index) -> Floats:
        """Return numbers as they are, and other times as steps since the origin."""
        dated = self.axis not in {"number", "duration"}
        if natural_axis(times) != ("elapsed" if dated else self.axis):
            raise ValueError(
                f"Times such as {times[0]} are not like those of the training data, which were "
                f"{'date' if dated else self.axis}s."
            )
        if self.axis == "weekday" and (weekend := times[times.day_of_week > 4]).size:
            raise ValueError(
                f"The steps are weekdays, but {weekend[0]} is at a weekend. Drop such rows, or fit "
                'with step="1D".'
            )
        return measure(times, self.axis, self.origin) / (self.step / self.tick)

    def moves(self, clock: Floats, first: Bools, describe: Callable[[int], str]) -> Ints:
        """Return the steps from each row's predecessor, and 1 for the ``first`` of a sequence."""
        if self.rule == "row":
            return np.ones(len(clock), dtype=np.int64)
        steps = clock / self.tick
        if self.rule == "declared":
            steps = np.floor(steps - steps[first][np.cumsum(first) - 1] + 0.5)
        if self.rule == "trading":  # a holiday is a short break in which nobody has a row
            days, day = np.unique(steps, return_inverse=True)
            breaks = np.diff(days, prepend=days[0])
            steps = np.cumsum(np.where(breaks <= _LONGEST_HOLIDAY + 1, 1, breaks))[day]
        exact = np.where(first, 1, np.diff(steps, prepend=0))
        moves = np.rint(exact)
        if (moves < 1).any():
            raise ValueError(
                f"The row at {describe(int(np.argmax(moves < 1)))} falls on the same step as the "
                f'one before it. Drop or average such rows, or pass a smaller `step=` or "row". '
                + _GIVE_INDIVIDUAL
            )
        if (off := np.abs(exact - moves) > _JITTER + 1e-9).any():
            raise ValueError(
                f"The row at {describe(int(off.argmax()))} falls between the steps of the training "
                "data. Fit with `step=` to move each row to its nearest step."
            )
        return np.minimum(moves, MAX_TABLE_CELLS + 1).astype(np.int64)


def sort_rows(keys: Keys, allow_ties: bool) -> tuple[Ints, Bools]:
    """Return the rows in order of sequence and time, and which of those start a sequence."""
    order = given = np.argsort(keys.sequence, kind="stable")
    first = np.diff(keys.sequence[order], prepend=-1) > 0
    if keys.times is None:
        return order, first
    instants = keys.times.asi8 if keys.times.dtype.kind in "mM" else keys.times.to_numpy()
    if not np.isfinite(instants).all():
        raise ValueError(f"The time at position {np.isfinite(instants).argmin()} is not finite.")
    order = np.lexsort((instants, keys.sequence))
    tied = (instants[order[1:]] == instants[order[:-1]]) & ~first[1:]
    if tied.any() and not (allow_ties and np.array_equal(order, given)):
        earlier, later = order[tied.argmax() :][:2]
        raise ValueError(
            f"The row at {keys.describe(later)} repeats the time at position {earlier}. "
            f'{_GIVE_INDIVIDUAL} If they are one sequence, sort it and pass step="row".'
        )
    return order, first


def find_grid(keys: Keys, order: Ints, first: Bools, step: Any) -> Grid | None:
    """Return the grid of the user's ``step``, or of the times; None if rows are simply counted."""
    if keys.times is None:
        if step is None or step == "row":
            return None
        raise ValueError("`step` needs times. Name their column with `time=`, or index by them.")
    times, follows = keys.times[order], ~first[1:]
    axis = natural_axis(times)

    def gaps(axis: str) -> Floats:
        return np.diff(measure(times, axis, measure(times[:1], axis)[0]))[follows]

    def grid(axis: str, size: float, rule: str = "inferred") -> Grid:
        origin = 0 if axis == "number" else measure(times, axis).min()
        return Grid(axis, float(size), float(origin), rule)

    if isinstance(step, str) and step == "row":
        apart = gaps(axis)[gaps(axis) > 0]
        return grid(axis, np.median(apart) if apart.size else 1, "row")
    if step is not None:
        if isinstance(keys.labels, pd.PeriodIndex) and isinstance(step, int):
            step = keys.labels.freq * step
        return grid(*parse_step(step, times), "declared")
    if not follows.any():
        return grid(axis, 1 if axis == "number" else DAY)
    if axis == "number":
        _refuse_coded_dates(times)

    axes = [axis]
    if axis == "elapsed":
        days = gaps("wall") / DAY
        if _is_monthly(times, follows, days, gaps("month")):
            axes = ["month"]
        else:  # across a change of the clocks, take the axis that fits; in a tie, days are local
            axes = ["wall", "elapsed"] if days.min() > 0.9 else ["elapsed", "wall"]
    fits = [(*fit, axis) for axis in axes if (fit := _common_step(gaps(axis), axis))]
    if not fits:
        apart = gaps(axis) / np.quantile(gaps(axis), 0.5, method="lower")
        odd = np.abs(apart - np.maximum(np.rint(apart), 1)) > _JITTER
        raise ValueError(
            f"The times have no common step: see {keys.describe(order[1:][follows][odd.argmax()])}"
            f" and the row before it. {_GIVE_STEP} {_GIVE_INDIVIDUAL}"
        )
    size, _, axis = min(fits, key=lambda fit: fit[1])
    if axis in {"wall", "elapsed"} and size == DAY and times.day_of_week.max() < 5:
        weekdays = gaps("weekday")
        if weekdays.min() == 1 and np.median(days) < 1.5 and (days - weekdays > 1.5).any():
            breaks = np.diff(np.unique(measure(times, "weekday"))) > 1
            rare = breaks.sum() <= max(_RARE * len(breaks), 3)
            return grid("weekday", 1, "trading" if rare else "inferred")
    return grid(axis, size)


def _is_monthly(times: pd.DatetimeIndex, follows: Bools, days: Floats, months: Floats) -> bool:
    """Return whether dates are whole months apart, and not every 28 or 30 days."""
    if months.min() < 1 or np.abs(days - 30.437 * months).max() > 7:
        return False
    same_day = not np.diff(times.day)[follows].any() or times.is_month_end.all()
    return bool(same_day or np.gcd.reduce(np.rint(days).astype(np.int64)) < 28)


def _common_step(gaps: Floats, axis: str) -> tuple[float, float] | None:
    """Return the step of which all gaps are multiples, and by how many steps the worst is off."""
    least = gaps.min()
    if least <= 0:
        return None
    candidates = [(float(f"{least / parts:.9g}"), 1e-4) for parts in range(1, _SPARSEST + 1)]
    if axis != "month":
        usual = gaps[gaps < 1.5 * least].mean()
        units = [1] if axis == "number" else [DAY, 3600, 60, 1]
        rounded = [round(usual / unit) * unit for unit in units]
        near = [size for size in rounded if abs(size - usual) <= 0.02 * usual]
        candidates += [(size, _JITTER) for size in [*near, usual]]
    for size, tolerance in candidates:
        steps = np.rint(gaps / size)
        typical = np.quantile(steps, 0.5, method="lower")
        misfit = np.abs(gaps / size - steps).max()
        # A stray row must not halve the step of all the others.
        needed = typical == 1 or np.mean(steps % typical > 0) >= _RARE
        if misfit <= tolerance and typical <= _SPARSEST and needed:
            return size, round(misfit, 4)
    return None


def _refuse_coded_dates(times: pd.Index) -> None:
    """Refuse 202012 followed by 202101, which are not 89 steps apart."""
    if times.dtype.kind not in "iu":
        return
    low, high = times.min(), times.max()
    coded = any(1500 * scale <= low <= high < 2200 * scale for scale in (100, 10_000))
    if coded and low // 100 < high // 100 and (times % 100).isin(range(1, 54)).all():
        raise ValueError(
            f"Times such as {low} look like dates written as numbers. Convert them with "
            "pd.to_datetime, or pass `step=` if they are plain numbers."
        )
