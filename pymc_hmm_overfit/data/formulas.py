"""The right side of a formula as a matrix of scaled columns."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pymc_hmm_overfit.arrays import Bools, Floats, Ints
from pymc_hmm_overfit.data.columns import (
    Column,
    code_term,
    describe_columns,
    multiply,
    refuse_collinear,
)
from pymc_hmm_overfit.data.expressions import Source, Term, callee, evaluate, lags_in, parse, walk
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.data.tables import to_pandas
from pymc_hmm_overfit.data.variables import (
    frame_source,
    group_of_sequences,
    role_of,
    steps_source,
    variable,
)
from pymc_hmm_overfit.limits import check_data_size


def split_formula(text: str) -> tuple[str, str]:
    """Return the two sides of a formula, without any backticks on the left."""
    sides = [side.strip() for side in text.split("~")] if isinstance(text, str) else []
    if len(sides) != 2 or not all(sides):
        raise ValueError(f'A formula has a left side, "~" and a right side, unlike {text!r}.')
    return sides[0].replace("`", ""), sides[1]


def variables_in(right: str) -> set[str]:
    """Return the names of the columns that the right side of a formula uses."""
    terms = parse(right)
    return {name for name, _ in _lags(terms)}.union(*(term.grouping for term in terms))


class Design:
    """The columns of a formula, with the levels, knots and scales of the training data.

    The intercept is not a column. Scales come from the steps at which something was observed: the
    standard deviation, or the difference if a column takes only two values.

    Attributes
    ----------
    columns : tuple of Column
    groups : dict
        The training levels of each grouping.
    memory : int
        The largest lag.
    variables : tuple of str
    periods : dict
        The shortest period of each variable that is itself the argument of ``cyclic``.
    """

    def __init__(self, right: str, data: Data) -> None:
        terms = parse(right)
        lags = _lags(terms)
        self.memory = max((lag for _, lag in lags), default=0)
        grouping = [name for term in terms for name in term.grouping]
        self.variables = tuple(dict.fromkeys([*(name for name, _ in lags), *grouping]))
        for name, lag in lags:
            if role_of(name, data) == "channel" and not lag:
                raise ValueError(f"{name!r} is modelled, so use its past: lag({name}, 1).")
        clocks = {"time", data.encoder.time} - (set(data.covariates) - {data.encoder.time})
        self._needs_times = data.timed and not clocks.isdisjoint(self.variables)
        self._groupings = {term.group: term.grouping for term in terms if term.group}
        self.groups = {
            group: group_of_sequences(names, data).unique().sort_values().rename(group)
            for group, names in self._groupings.items()
        }

        training = data.observed if data.observed.any() else ~data.observed
        self._note_typical(terms, data, training)
        source = steps_source(data, training)
        self._offsets = [term.parts[0] for term in terms if term.is_offset]
        self._offset(source)
        terms = [term for term in terms if not term.is_offset]
        self._terms = [code_term(term, terms, source) for term in terms]
        self._note_waves(terms, source)
        width = sum(math.prod(len(c.names) for c in codings) for codings, _ in self._terms)
        check_data_size(width * source.size)
        columns: list[Column] = []
        fixed: dict[str, Floats] = {}
        for term, (codings, skip) in zip(terms, self._terms, strict=True):
            raw = multiply(codings, source)[skip:, training]
            centred = not term.group or any(t.group == term.group and not t.parts for t in terms)
            for column, values in zip(
                describe_columns(term, codings, skip, raw, centred), raw, strict=True
            ):
                columns.append(column)
                if not column.penalised and not column.group and np.nanstd(values) > 0:
                    fixed[column.name] = values
        self.columns = tuple(columns)
        refuse_collinear(fixed)

    def matrix(self, data: Data) -> Floats:
        """Return the scaled columns as (column, step), NaN where a lag is not available."""
        return self._matrix(self._source(data))

    def offset(self, data: Data) -> Floats:
        """Return the sum of the offsets at each step."""
        return self._offset(self._source(data))

    def levels(self, data: Data, group: str) -> Ints:
        """Return each sequence's position in ``groups[group]``, or -1 if its level is new."""
        labels = group_of_sequences(self._groupings[group], data)
        return self.groups[group].get_indexer(labels).astype(np.int64)

    def typical(self) -> pd.DataFrame:
        """Return one row with the mean of each number and the commonest level of each factor."""
        return pd.DataFrame([self._typical])

    def at(self, frame: pd.DataFrame) -> Floats:
        """Return the scaled columns as (column, row) for a frame of the variables' values.

        A lag equals its variable. A variable that is left out is typical, and its waves are at
        their mean of zero, for the mean date is no typical season.
        """
        frame = to_pandas(frame)
        flat = [any(wave.isdisjoint(frame) for wave in waves) for waves in self._waves]
        return self._matrix(frame_source(frame, self._typical, self._factors), flat)

    def offset_at(self, frame: pd.DataFrame) -> Floats:
        """Return the sum of the offsets for a frame as in ``at``."""
        return self._offset(frame_source(to_pandas(frame), self._typical, self._factors))

    def _note_typical(self, terms: list[Term], data: Data, training: Bools) -> None:
        calls = [n for term in terms for p in term.parts for n in walk(p) if callee(n) == "C"]
        discrete = {name for call in calls for name, _ in lags_in(call)}
        self._typical, self._factors = {}, set()
        for name in self.variables:
            values = pd.Series(variable(name, data)[training])
            if values.dtype == "category":
                self._factors.add(name)
            by_count = name in discrete | self._factors
            self._typical[name] = values.mode().get(0) if by_count else values.mean()

    def _note_waves(self, terms: list[Term], source: Source) -> None:
        calls = [[part for part in term.parts if callee(part) == "cyclic"] for term in terms]
        self._waves = [[{name for name, _ in lags_in(call)} for call in own] for own in calls]
        self.periods: dict[str, float] = {}
        for call in itertools.chain(*calls):
            if call.args and (name := getattr(call.args[0], "name", None)):
                period = evaluate(call.kwargs.get("period") or call.args[1], source)
                self.periods[name] = min(period, self.periods.get(name, np.inf))

    def _source(self, data: Data) -> Source:
        if self._needs_times and not data.timed:
            raise ValueError("The formula uses the time, so new data need times as in training.")
        return steps_source(data)

    def _matrix(self, source: Source, flat: Sequence[bool] = ()) -> Floats:
        blocks = [multiply(codings, source)[skip:] for codings, skip in self._terms]
        for term in np.flatnonzero(flat):
            blocks[term] = np.zeros_like(blocks[term])
        matrix = np.ascontiguousarray(np.concatenate([np.empty((0, source.size)), *blocks]))
        matrix -= np.array([column.centre for column in self.columns])[:, None]
        matrix /= np.array([column.scale for column in self.columns])[:, None]
        return matrix

    def _offset(self, source: Source) -> Floats:
        return sum((evaluate(node, source) for node in self._offsets), np.zeros(source.size))


def _lags(terms: list[Term]) -> list[tuple[str, int]]:
    return [pair for term in terms for part in term.parts for pair in lags_in(part)]
