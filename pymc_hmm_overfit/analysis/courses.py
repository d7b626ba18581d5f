"""A series and its states along one axis, reduced to what an eye can take in."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.data.values import storable

_MOST_BINS, _FEW_BINS, _MOST_SWITCHES = 1500, 150, 300
_MOST_POINTS = 20_000
_MOST_CATEGORIES = 6


@dataclass(frozen=True)
class Course:
    """The user's rows of some sequences, in the order of their ``steps``, at the places ``x``."""

    data: Data
    steps: Ints
    x: np.ndarray
    name: str

    @classmethod
    def of(cls, data: Data, sequence: int | None = None) -> Self:
        """Place one sequence at its times if they can serve as an axis, and several end to end."""
        span = slice(0, len(data.values)) if sequence is None else data.span(sequence)
        rows = np.argsort(data.rows)
        rows = rows[(span.start <= data.rows[rows]) & (data.rows[rows] < span.stop)]
        steps, time = data.rows[rows], data.time[rows]
        if sequence is None and len(data.lengths) > 1:
            whose = "sequence" if data.individuals is None else data.encoder.individual
            name = ", ".join(map(str, whose)) if isinstance(whose, tuple) else whose
            return cls(data, steps, steps, f"{name or 'individual'} (steps end to end)")
        if (x := time_axis(time)) is None:
            return cls(data, steps, steps - span.start, "step")
        numbers_rows = not data.timed and np.array_equal(x, rows)
        return cls(data, steps, x, str(data.encoder.time or ("row" if numbers_rows else "time")))

    @cached_property
    def firsts(self) -> Ints:
        """The position of each sequence's first row."""
        return np.flatnonzero(np.diff(self.data.sequence_of[self.steps], prepend=-1))

    @cached_property
    def edges(self) -> np.ndarray:
        """The ends (row + 1,) of the stretch of the axis that each row stands for."""
        x = self.x.astype("M8[us]") if self.x.dtype.kind == "M" else self.x
        halves = np.diff(x) / 2 if len(x) > 1 else np.ones(1, (x - x).dtype)
        return np.concatenate(
            [x[:1] - halves[0], x[:-1] + halves[: len(x) - 1], x[-1:] + halves[-1]]
        )

    def broken(self, y: Floats) -> tuple[np.ndarray, Floats]:
        """Return a line through ``y`` (row,) with a NaN between sequences and at each gap."""
        breaks = np.union1d(self.firsts[1:], np.flatnonzero(np.diff(self.steps) > 1) + 1)
        return np.insert(self.x, breaks, self.x[breaks]), np.insert(y, breaks, np.nan)

    def bins(self, states: Ints) -> Ints:
        """Return each bin's first row. Bins are wide if the states switch too fast to follow."""
        switches = np.count_nonzero(np.diff(states))
        return bin_starts(len(states), _MOST_BINS if switches <= _MOST_SWITCHES else _FEW_BINS)


def time_axis(time: pd.Index) -> np.ndarray | None:
    """Return the labels as numbers or dates on the local clock, or None if they are no axis."""
    if not (time.is_monotonic_increasing and time.is_unique):
        return None
    values = storable(time.tz_localize(None) if getattr(time, "tz", None) else time)
    return values if values.dtype.kind in "iufM" else None


def bin_starts(size: int, n_bins: int) -> Ints:
    """Return the first positions of up to ``n_bins`` bins, all but the last of one width."""
    return np.arange(0, size, -(-size // n_bins))


def bin_means(values: Floats, starts: Ints) -> Floats:
    """Return the means (bin, column) of (row, column), leaving out NaN."""
    with np.errstate(invalid="ignore"):
        return np.add.reduceat(np.nan_to_num(values), starts) / np.add.reduceat(
            1.0 * ~np.isnan(values), starts
        )


def visible(y: Floats) -> Ints:
    """Return the positions of the values to draw: all, or an even selection and the extremes."""
    seen = np.flatnonzero(~np.isnan(y))
    if len(seen) <= _MOST_POINTS:
        return seen
    ranked = seen[np.argsort(y[seen])]
    some = np.random.default_rng(0).choice(seen, _MOST_POINTS, replace=False)
    return np.unique(np.r_[some, ranked[:100], ranked[-100:]])


def category_shares(codes: Floats) -> tuple[Ints, Ints, Floats]:
    """Return each bin's first row, the commonest codes, and their shares (bin, category)."""
    counts = np.bincount(codes[~np.isnan(codes)].astype(int))
    common = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES])
    starts = bin_starts(len(codes), int(np.clip(len(codes) // 30, 1, 100)))
    return starts, common, bin_means((codes[:, None] == common) + 0 * codes[:, None], starts)


def autocorrelations(data: Data, values: Floats, most_lags: int) -> tuple[Floats, Ints]:
    """Return the autocorrelation of (step,) within sequences from lag 1, and the pairs in each."""
    seen = ~np.isnan(values)
    centred = np.where(seen, values - values[seen].mean(), 0.0)
    found, pairs = [], []
    for lag in range(1, min(most_lags, len(values) // 3, int(data.lengths.max()) - 1) + 1):
        both = seen[lag:] & seen[:-lag] & (data.sequence_of[lag:] == data.sequence_of[:-lag])
        pairs.append(both.sum())
        found.append((centred[lag:] * both) @ centred[:-lag] / max(pairs[-1], 1))
    return np.array(found) / (centred[seen].var() or 1.0), np.array(pairs, np.int64)
