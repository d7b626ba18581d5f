"""The one record of data that everything else reads."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from pymc_hmm_overfit.arrays import Bools, Floats, Ints
from pymc_hmm_overfit.data.grid import find_grid
from pymc_hmm_overfit.data.keys import Keys, describe
from pymc_hmm_overfit.data.labels import coordinate
from pymc_hmm_overfit.data.steps import check_grid_size, clock_between, positions, spread, stack
from pymc_hmm_overfit.data.times import advance, as_times
from pymc_hmm_overfit.data.values import storable

if TYPE_CHECKING:
    from pymc_hmm_overfit.data.encoder import Encoder


@dataclass(frozen=True, eq=False)
class Data:
    """One or more sequences on a regular grid of steps, end to end.

    Attributes
    ----------
    values : ndarray, shape (step, channel)
        NaN where missing, or at a gap between rows. Categories appear as their codes.
    lengths : ndarray, shape (sequence,)
    rows : ndarray, shape (row,)
        The step of each of the user's rows, in the user's order.
    time : pandas.Index, shape (row,)
        The user's own labels.
    encoder : Encoder
    individuals : pandas.Index, shape (sequence,), or None
    covariates : pandas.DataFrame
        One row per step, of floats and Categoricals.
    known_states : ndarray, shape (step,), or None
        -1 where unknown.
    clock : ndarray, shape (step,)
        A numeric time's own value, steps since the earliest training time for dates, or else the
        position in the sequence.
    timed : bool
        Whether the clock comes from times, and not from positions.
    """

    values: Floats
    lengths: Ints
    rows: Ints
    time: pd.Index
    encoder: "Encoder"
    individuals: pd.Index | None = None
    covariates: pd.DataFrame = None
    known_states: Ints | None = None
    clock: Floats = None  # type: ignore[assignment]
    timed: bool = False

    def __post_init__(self) -> None:
        if self.covariates is None:
            object.__setattr__(self, "covariates", pd.DataFrame(index=range(len(self.values))))
        if self.clock is None:
            object.__setattr__(self, "clock", positions(self.lengths).astype(float))

    @cached_property
    def bounds(self) -> Ints:
        """The first step of each sequence, then the number of steps."""
        return np.concatenate([[0], np.cumsum(self.lengths)])

    @cached_property
    def sequence_of(self) -> Ints:
        """The sequence of each step."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def observed(self) -> Bools:
        """Whether anything was observed at each step."""
        return ~np.isnan(self.values).all(axis=1)

    @property
    def identities(self) -> pd.Index:
        """The individual of each sequence, or its number if there are none."""
        return pd.RangeIndex(len(self.lengths)) if self.individuals is None else self.individuals

    @property
    def row_coords(self) -> dict[str, Any]:
        """The xarray coordinates of a result over the user's rows."""
        coords = {"time": coordinate(self.time)}
        if self.individuals is not None:
            coords["individual"] = ("time", storable(self.individuals)[self.sequence_of[self.rows]])
        return coords

    def span(self, sequence: int) -> slice:
        """Return the steps of one sequence, which may be counted from the end."""
        count = len(self.lengths)
        if not isinstance(sequence, int | np.integer):
            at = [i for i, name in enumerate(self.identities) if name == sequence]
            hint = f" That individual is at position {at[0]}." if at else ""
            raise TypeError(f"`sequence` must be a position, not {sequence!r}.{hint}")
        if not -count <= sequence < count:
            raise ValueError(f"`sequence` is {sequence}, but there are {count} sequences.")
        return slice(*self.bounds[sequence % count :][:2])

    def describe_row(self, step: int) -> str:
        """Name the user's row at a step, for an error message."""
        row = int(np.where(self.rows >= step, self.rows, len(self.values)).argmin())
        text = describe(row, self.time, self.individuals, self.sequence_of[self.rows[row]])
        return text if self.rows[row] == step else f"a step before {text}"

    def with_values(self, values: Floats) -> Self:
        """Return the same rows with other values, of shape (step, channel) or (step,)."""
        shaped = np.reshape(values, (len(self.values), -1))
        return replace(self, values=np.ascontiguousarray(shaped, dtype=float))

    def later_times(self, sequence: int, steps: int) -> pd.Index | None:
        """Return the labels of the next steps of a sequence, or None if they cannot be known."""
        span = self.span(sequence)
        own = np.flatnonzero((span.start <= self.rows) & (self.rows < span.stop))
        labels = self.time[own[np.argsort(self.rows[own])]]
        if not own.size or (times := as_times(labels)) is None:
            return None
        grid = self.encoder.grid
        if grid is None or grid.rule == "row" or not self.timed:
            # Rows were only counted, so the labels go on if they happen to be regular.
            keys = Keys(np.zeros_like(own), None, labels, times, None, None)
            first = np.arange(len(own)) == 0
            try:
                grid = find_grid(keys, np.arange(len(own)), first, None)
                if grid is None or (grid.moves(grid.clock(times), first, str) > 1).any():
                    return None
            except ValueError:
                return None
        later = advance(times, grid.axis, grid.step, steps)
        if isinstance(labels, pd.PeriodIndex):
            later = later.to_period(labels.freq)
        return pd.Index(later.date if labels.inferred_type == "date" else later, name="time")

    def continued(
        self, sequence: int, past: Floats, ahead: int, future: pd.DataFrame | None = None
    ) -> "Data":
        """Return one short sequence per draw that ends ``ahead`` steps after a sequence does.

        Parameters
        ----------
        sequence : int
        past : ndarray, shape (draw, n_past, channel)
            Each draw's most recent values, of which the last ``ahead`` are beyond the data.
        ahead : int
        future : pandas.DataFrame, optional
            The covariates beyond the data: row ``h - 1`` is ``h`` steps ahead.
        """
        span, (n_draws, n_past, n_channels) = self.span(sequence), past.shape
        steps = np.arange(span.stop + ahead - n_past, span.stop + ahead)
        inside = steps.clip(span.start, span.stop - 1)
        clock = self.clock[inside] + (steps - inside) * self._tick
        covariates = None
        if self.encoder.covariates:
            window = self.covariates.take(inside[steps < span.stop])
            if ahead > 0:
                last = self.covariates.take(np.full(ahead, span.stop - 1))
                window = stack([window, self.encoder.read_future(future, last)[-n_past:]])
            window = self.encoder.with_true_time(window, clock)
            covariates = window.take(np.tile(np.arange(n_past), n_draws)).reset_index(drop=True)
        return Data(
            np.ascontiguousarray(past, dtype=float).reshape(-1, n_channels),
            np.full(n_draws, n_past),
            np.arange(n_draws * n_past),
            pd.RangeIndex(n_draws * n_past, name="time"),
            self.encoder,
            self.identities[[sequence]].repeat(n_draws),
            covariates,
            clock=np.tile(clock, n_draws),
            timed=self.timed,
        )

    def followed_by(self, new: "Data") -> "Data":
        """Return these data with new steps after those of the same individual.

        Unseen individuals become further sequences. The result's rows are the new rows alone.
        """
        target, individuals = self._sequences_for(new)
        goes_on = target < len(self.lengths)
        old, ends = target[goes_on], self.bounds[1:] - 1
        lengths = np.zeros(max(len(self.lengths), int(target.max()) + 1), dtype=np.int64)
        lengths[: len(self.lengths)] = self.lengths
        offsets = lengths[target]
        last_clock = np.full(len(target), -self._tick)
        last_clock[goes_on] = self.clock[ends[old]]
        clock = new.clock
        if self.timed and new.timed:
            offsets[goes_on] += self._gaps(last_clock[goes_on], new, new.bounds[:-1][goes_on])
        elif self.timed and not goes_on.all():
            raise ValueError("A new individual needs times, as in the training data.")
        else:
            clock = last_clock[new.sequence_of] + (positions(new.lengths) + 1) * self._tick
        lengths[target] = offsets + new.lengths
        check_grid_size(int(lengths.sum()), self.encoder.n_states, self.values.shape[1])

        starts, n_steps = np.cumsum(lengths) - lengths, int(lengths.sum())
        new_steps = (starts[target] + offsets)[new.sequence_of] + positions(new.lengths)
        steps = np.append(starts[self.sequence_of] + positions(self.lengths), new_steps)
        clock = clock_between(np.append(self.clock, clock), steps, n_steps, self._tick)
        source = pd.Series(spread(np.arange(len(steps)), steps, n_steps, np.nan)).bfill()
        covariates = stack([self.covariates, new.covariates]).take(source.to_numpy(np.int64))
        known = None
        if self.known_states is not None or new.known_states is not None:
            known = spread(np.append(self._states, new._states), steps, n_steps, -1)
        return Data(
            spread(np.concatenate([self.values, new.values]), steps, n_steps, np.nan),
            lengths,
            new_steps[new.rows],
            new.time,
            self.encoder,
            individuals,
            self.encoder.with_true_time(covariates.reset_index(drop=True), clock),
            known,
            clock,
            self.timed,
        )

    @property
    def _tick(self) -> float:
        return self.encoder.tick if self.timed else 1.0

    @property
    def _states(self) -> Ints:
        return np.full(len(self.values), -1) if self.known_states is None else self.known_states

    def _sequences_for(self, new: "Data") -> tuple[Ints, pd.Index | None]:
        """Return the sequence that each new one joins, and all individuals."""
        if self.individuals is not None and new.individuals is not None:
            unseen = new.individuals[self.individuals.get_indexer(new.individuals) < 0]
            individuals = self.individuals.append(unseen) if unseen.size else self.individuals
            return individuals.get_indexer(new.individuals), individuals
        if len(new.lengths) > 1 or (self.individuals is not None and len(self.lengths) > 1):
            raise ValueError(
                "It is not clear which sequence the new data continue. Name the `individual` in "
                "both the training data and the new data."
            )
        return np.array([len(self.lengths) - 1]), self.individuals

    def _gaps(self, last_clock: Floats, new: "Data", firsts: Ints) -> Ints:
        """Return the missing steps between the ends of sequences and their new first steps."""
        if self.encoder.grid is None or not firsts.size:
            return np.zeros_like(firsts)
        if (early := new.clock[firsts] <= last_clock).any():
            raise ValueError(
                f"The new row at {new.describe_row(firsts[early.argmax()])} overlaps the data that "
                "it should continue. Pass only later times."
            )
        pairs = np.column_stack([last_clock, new.clock[firsts]]).ravel()
        first = np.arange(len(pairs)) % 2 == 0
        moves = self.encoder.grid.moves(pairs, first, lambda i: new.describe_row(firsts[i // 2]))
        return moves[1::2] - 1
