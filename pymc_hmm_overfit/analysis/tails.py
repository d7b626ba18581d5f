"""The latest steps of a sequence: all that a running filter keeps of the data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.data.encoder import Encoder
from pymc_hmm_overfit.data.record import Data

KEPT_STEPS = 32
"""Enough to tell how the labels go on, and for the lags of a user's forecast."""


def read_steps(encoder: Encoder, values: Any) -> Data:
    """Read new data, or one step that is given as a value, a vector or a row."""
    names = encoder.channels or [encoder.name]
    if isinstance(values, pd.Series) and values.index.inferred_type == "string":
        values = values.to_dict() if all(name in values for name in names) else values
    if isinstance(values, Mapping):
        values = pd.DataFrame(values if any(map(np.ndim, values.values())) else [values])
    elif isinstance(values, str):  # one label, or else a sequence of letters
        values = [values] if values in encoder.categories.get(0, ()) else values
    elif np.ndim(values) < 1 + (len(names) > 1):
        values = np.array([np.nan if values is None else values])
    return encoder.read(values)


def piece_of(data: Data, sequence: int, count: int | None = None) -> Data:
    """Return one sequence, or its last ``count`` steps."""
    span = data.span(sequence)
    span = slice(span.start if count is None else max(span.start, span.stop - count), span.stop)
    own = np.flatnonzero((span.start <= data.rows) & (data.rows < span.stop))
    return replace(
        data,
        values=data.values[span].copy(),
        lengths=np.array([span.stop - span.start]),
        rows=data.rows[own] - span.start,
        time=data.time[own],
        individuals=data.identities[[sequence]],
        covariates=data.covariates[span].reset_index(drop=True),
        known_states=None if data.known_states is None else data.known_states[span].copy(),
        clock=data.clock[span].copy(),
    )


@dataclass
class End:
    """Where one sequence stands: its latest steps, and the log law (draw, cell) at the last."""

    tail: Data
    logs: Floats
    n_steps: int
    waiting: list[float] = field(default_factory=list)
    """Plain numbers that are in ``logs``, but not yet in ``tail``."""
    blank: Any = None
    """A result with the labels of the block of steps after ``tail``."""

    def later_labels(self, count: int) -> pd.Index:
        """Return the labels of the steps after ``tail``; their positions if there is no telling."""
        later = self.tail.later_times(0, count)
        return pd.Index(self.n_steps + np.arange(count), name="time") if later is None else later

    def adopt(self, new: Data) -> Data:
        """Return steps that name no individual as this one's, labelled if they had no labels."""
        if len(new.lengths) > 1:
            raise ValueError(
                "It is not clear which sequences the new data continue. Name the `individual` in "
                "both the training data and the new data."
            )
        self.catch_up()
        if not new.timed and new.time.equals(pd.RangeIndex(len(new.time))):
            new = replace(new, time=self.later_labels(len(new.time)))
        return replace(new, individuals=self.tail.individuals)

    def append(self, new: Data) -> None:
        """Keep the latest steps, with their labels as long as those are of one kind."""
        tail = self.tail.followed_by(new)
        self.n_steps += len(tail.values) - len(self.tail.values)
        if self.tail.time.dtype == new.time.dtype:
            rows, time = np.append(self.tail.rows, tail.rows), self.tail.time.append(new.time)
            tail = replace(tail, rows=rows, time=time)
        self.tail, self.blank = piece_of(tail, 0, max(KEPT_STEPS, len(self.tail.values))), None

    def catch_up(self) -> None:
        """Move the waiting numbers into ``tail``."""
        if waiting := self.waiting:
            new, self.waiting = self.tail.encoder.read(np.array(waiting)), []
            self.append(replace(new, time=self.later_labels(len(waiting))))
