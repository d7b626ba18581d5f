"""How the training data were read, so that new data are read in the same way."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.data.grid import Grid, find_grid, sort_rows
from pymc_hmm_overfit.data.keys import Keys, read_keys
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.data.steps import check_grid_size, clock_between, nearest_present, spread
from pymc_hmm_overfit.data.tables import Table, as_table, to_pandas
from pymc_hmm_overfit.data.values import as_floats, factorize, recode
from pymc_hmm_overfit.validation import check_whole, refuse_where


@dataclass(frozen=True, eq=False)
class Encoder:
    """The names, labels and steps of the training data, as plain data.

    Attributes
    ----------
    name : str
        A scalar series' own name, or ``"y"``.
    channels : tuple or None
        The labels of the channels, or None for a scalar series.
    categories : dict
        The labels of each categorical channel, by its position.
    individual, time, known_states
        The names of those columns or levels, or None.
    step
        ``"row"`` if no gaps are looked for, else None; the spacing itself is in ``grid``.
    grid : Grid or None
        None if the rows had no times.
    covariates : tuple of str
    levels : dict
        The labels of each covariate that is a factor.
    constant : tuple of str
        The covariates that change within no training sequence.
    state_names : tuple or None
    n_states : int
    required : tuple
        The individual and the time, if the user named them, and new tables must therefore too.
    """

    name: str = "y"
    channels: tuple[Any, ...] | None = None
    categories: dict[int, pd.Index] = field(default_factory=dict)
    individual: Any = None
    time: Any = None
    step: str | None = None
    grid: Grid | None = None
    covariates: tuple[str, ...] = ()
    levels: dict[str, pd.Index] = field(default_factory=dict)
    constant: tuple[str, ...] = ()
    known_states: Any = None
    state_names: tuple[Any, ...] | None = None
    n_states: int = 1
    required: tuple[Any, ...] = ()

    @property
    def tick(self) -> float:
        """One step in the units of the clock."""
        return 1.0 if self.grid is None else self.grid.tick

    @property
    def column_names(self) -> tuple[str, ...]:
        """The names by which formulas refer to channels; a scalar series may have two."""
        names = dict.fromkeys(("y", self.name)) if self.channels is None else self.channels
        return tuple(map(str, names))

    def channel_of(self, name: str) -> int | None:
        """Return the position of the channel that a formula calls ``name``, if there is one."""
        if name not in self.column_names:
            return None
        return 0 if self.channels is None else self.column_names.index(name)

    def read(self, data: Any, lengths: Any = None) -> Data:
        """Read new data in the training data's form, with its labels, step and clock."""
        texts = data if isinstance(data, list | tuple) else [data]
        letters = (
            self.channels is None
            and 0 in self.categories
            and all(isinstance(label, str) and len(label) == 1 for label in self.categories[0])
            and all(isinstance(text, str) for text in texts)
            and any(len(text) > 1 for text in texts)
        )
        table = as_table(
            data,
            lengths,
            vector=len(self.channels or ()) > 1,
            categorical=bool(self.categories),
            letters=letters,
            n_states=self.n_states,
        )
        numeric = self.grid is not None and self.grid.axis == "number"
        keys = read_keys(
            table,
            self._key(table, self.individual),
            self._key(table, self.time),
            by_row=self.step == "row",
            numbers_are_time=(self.time is None or None) if numeric else False,
        )
        known = self.known_states
        states = table.column(known, "`known_states`") if table.has(known) else None
        return self.encode(table, keys, *sort_rows(keys, self.step == "row"), states)

    def encode(
        self, table: Table, keys: Keys, order: Ints, first: Any, states: pd.Series | None
    ) -> Data:
        """Put a table's rows on their steps, given their order from ``sort_rows``."""
        values = self._values(table)
        moves, clock = np.ones(len(order), dtype=np.int64), None
        # Times that the training data lacked still show where the gaps are.
        grid = self.grid or find_grid(keys, order, first, self.step)
        if grid is not None and keys.times is not None and (self.grid or self.step != "row"):
            clock = grid.clock(keys.times)
            moves = grid.moves(clock[order], first, lambda row: keys.describe(order[row]))
        n_steps = int(moves.sum())
        check_grid_size(n_steps, self.n_states, values.shape[1])
        rows = spread(np.cumsum(moves) - 1, order, len(order), 0)
        lengths = np.add.reduceat(moves, np.flatnonzero(first))
        timed = clock is not None and self.grid is not None
        at_steps: Any = None
        if timed and clock is not None:
            at_steps = clock_between(clock, rows, n_steps, self.tick)
        return Data(
            spread(values, rows, n_steps, np.nan),
            lengths,
            rows,
            keys.labels,
            self,
            keys.individuals,
            self._covariates(table, keys, values, rows, lengths, at_steps),
            None if states is None else spread(self._states(states), rows, n_steps, -1),
            at_steps,
            timed,
        )

    def read_future(self, future: Any, last: pd.DataFrame) -> pd.DataFrame:
        """Return the covariates of the steps ahead; ``last`` repeats the latest ones for each."""
        frame, ahead = pd.DataFrame(to_pandas(future)), last.reset_index(drop=True)
        carried = (*self.constant, *([self.time] if self._time_is_clock else []))
        if missing := [name for name in self.covariates if name not in (*frame, *carried)]:
            raise ValueError(
                f"A forecast needs the future of {missing}. Pass their next values as `future=`, "
                "one row per step."
            )
        for name in frame.columns.intersection(self.covariates):
            if len(frame) < len(ahead):
                raise ValueError(f"`future` has {len(frame)} rows, but {len(ahead)} are needed.")
            ahead[name] = column = self._covariate(name, frame[name].iloc[: len(ahead)])
            refuse_where(pd.isna(column), column, f"`future` cannot lack a value of {name!r}")
        return ahead

    def with_true_time(self, covariates: pd.DataFrame, clock: Floats) -> pd.DataFrame:
        """Return the covariates with the time column, if it is one, read off the clock."""
        return covariates.assign(**{self.time: clock}) if self._time_is_clock else covariates

    @property
    def _time_is_clock(self) -> bool:
        return self.time in self.covariates and self.grid is not None

    def _key(self, table: Table, name: Any) -> Any:
        """Return the name if the table has it or must have it: one row can do without."""
        needed = name in self.required and table.named and len(table.frame) > 1
        parts = name if isinstance(name, tuple) else (name,)
        return name if needed or all(map(table.has, parts)) else None

    def _values(self, table: Table) -> Floats:
        """Return the channels, matched by name where they have one, as (row, channel)."""
        names, frame = self.channels or (self.name,), table.frame
        if table.named and (self.channels is not None or self.name in frame):
            columns = [table.column(name, "the emission") for name in names]
        else:
            used = [self.individual, self.time, self.known_states, *self.covariates]
            columns = [frame[name] for name in frame if not (table.named and name in used)]
            if table.named and len(columns) != 1:
                table.column(self.name, "the emission")
        if len(columns) != len(names):
            raise ValueError(
                f"The data have {len(columns)} channels, but the training data had {len(names)}."
            )
        values = np.empty((len(frame), len(names)))
        for channel, (name, column) in enumerate(zip(names, columns, strict=True)):
            where = "" if self.channels is None else f" in column {name!r}"
            if channel in self.categories:
                codes = recode(column, self.categories[channel], f"A category{where}")
                values[:, channel] = np.where(codes < 0, np.nan, codes)
            else:
                values[:, channel] = as_floats(column, f"The data{where}")
        return values

    def _covariate(self, name: str, column: pd.Series) -> Any:
        if name not in self.levels:
            return as_floats(column, f"The values of {name!r}")
        # Whether an unseen level is an error depends on the term: a new group is not.
        codes, labels = factorize(column)
        levels = self.levels[name]
        if (unseen := labels[levels.get_indexer(labels) < 0]).size:
            levels = levels.append(unseen)
        return pd.Categorical.from_codes(np.append(levels.get_indexer(labels), -1)[codes], levels)

    def _covariates(
        self, table: Table, keys: Keys, values: Floats, rows: Ints, lengths: Ints, clock: Any
    ) -> pd.DataFrame:
        """Return the covariates at every step, filled in where nothing was observed."""
        sequence_of = np.repeat(np.arange(len(lengths)), lengths)
        n_steps, columns = len(sequence_of), {}
        for name in self.covariates:
            if name == self.time and self._time_is_clock:
                columns[name] = np.full(n_steps, np.nan) if clock is None else clock
                continue
            column = self._covariate(name, table.column(name, "the formula"))
            present = ~pd.isna(column)
            source = nearest_present(spread(present, rows, n_steps, False), sequence_of)
            if (lacking := ~present & (~np.isnan(values).all(axis=1) | (source[rows] < 0))).any():
                raise ValueError(
                    f"The covariate {name!r} is missing at {keys.describe(int(lacking.argmax()))}. "
                    "Fill it in, or drop the row."
                )
            columns[name] = column[spread(np.arange(len(rows)), rows, n_steps, 0)[source]]
        return pd.DataFrame(columns, index=range(n_steps))

    def _states(self, column: pd.Series) -> Ints:
        if self.state_names is not None:
            return recode(without_unknown(column), pd.Index(self.state_names), "A known state")
        states = np.nan_to_num(as_floats(column, "`known_states`"), nan=-1)
        check_whole("`known_states`", states)
        problem = f"`known_states` must be from 0 to {self.n_states - 1}, or -1 where unknown"
        refuse_where((states < -1) | (states >= self.n_states), states, problem)
        return states.astype(np.int64)


def without_unknown(states: pd.Series) -> pd.Series:
    """Return named states with the mark -1 made missing."""
    if isinstance(states.dtype, pd.CategoricalDtype):
        return states.cat.remove_categories([c for c in states.cat.categories if c in (-1, "-1")])
    return states.mask(states.isin([-1, "-1"]))
