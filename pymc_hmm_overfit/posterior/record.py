"""The one record of draws that every statistic is computed from."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from threading import Event
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.kernels.batches import log_likelihoods
from pymc_hmm_overfit.kernels.jit import available_cores
from pymc_hmm_overfit.kernels.simd import Lanes, lanes_for
from pymc_hmm_overfit.kernels.stationary import stationary_laws
from pymc_hmm_overfit.posterior.emissions import Emissions, FamilyEmissions
from pymc_hmm_overfit.posterior.model_emissions import ModelEmissions
from pymc_hmm_overfit.posterior.problem import Problem
from pymc_hmm_overfit.priors.transition import TransitionPrior
from pymc_hmm_overfit.series import Series

N_PARTS = 4
"""Draws are shared out in this many parts on every machine, so that results do not depend on it."""
_CELLS_PER_BATCH = 200_000
_MANY_CELLS = 3_000_000  # beyond this, each thread holds hundreds of megabytes


class Batch(NamedTuple):
    """Some draws, as the kernels of ``batches`` take them."""

    tables: Floats  # (draw, time, state)
    transitions: Floats  # (draw, 1 or time, state, next_state)
    initials: Floats  # (draw, state)
    bounds: Ints
    work: Floats
    lanes: Lanes


@dataclass(frozen=True)
class Draws:
    """The posterior of one hidden Markov variable. Draws are numbered through all chains.

    Attributes
    ----------
    series : Series
        The data. A batch of series is laid end to end.
    emissions : Emissions
    transitions : ndarray of shape (draw, state, next_state), or callable
        If the matrix changes along the data, a function from a draw's number to all its matrices
        (time, state, next_state), in which each row at a sequence's start is its initial law.
    initial : ndarray, shape (draw, state)
    sample_coords : dict
        The labels of ``chain`` and ``draw``.
    step_coords : dict
        The labels of the data's own axes: those of a batch if there is one, then ``time``.
    known_states : ndarray of shape (time,), or None
    transition_prior : TransitionPrior or None
        None unless the prior has that form.
    model_emissions : ModelEmissions or None
        For a user's model, its emissions as PyMC evaluates them, built-in family or not.
    state_names : tuple or None
        The ``state`` coordinate of a user's model.
    problem : Problem or None
        The built-in model, for a result of ``fit``.
    """

    series: Series
    emissions: Emissions
    transitions: Floats | Callable[[int], Floats]
    initial: Floats
    sample_coords: dict[str, Any]
    step_coords: dict[str, Any]
    known_states: Ints | None = None
    transition_prior: TransitionPrior | None = None
    model_emissions: ModelEmissions | None = None
    state_names: tuple[Any, ...] | None = None
    problem: Problem | None = None

    def __len__(self) -> int:
        return len(self.initial)

    @property
    def n_states(self) -> int:
        """The number of fitted states."""
        return self.initial.shape[1]

    @property
    def sample_shape(self) -> tuple[int, ...]:
        """The numbers of chains and of draws in each."""
        return tuple(map(len, self.sample_coords.values()))

    def matrices(self, purpose: str) -> Floats:
        """Return (draw, state, next_state), or refuse ``purpose`` if there is no single matrix."""
        if callable(self.transitions):
            raise ValueError(
                f"{purpose} needs a single transition matrix, but in this model it changes "
                "with time or between series."
            )
        return self.transitions

    @cached_property
    def typical_matrices(self) -> Floats:
        """Each draw's transition matrix, averaged over time if it changes."""
        if not callable(self.transitions):
            return self.transitions
        moves = np.ones(len(self.series.values), dtype=bool)
        moves[self.series.bounds[:-1]] = self.series.lengths.max() == 1
        return np.array([self.transitions(i)[moves].mean(axis=0) for i in range(len(self))])

    @cached_property
    def occupancy(self) -> Floats:
        """The share of a sequence that each state is expected to take, as (draw, state).

        Unlike the stationary law, this gives a state that is left for good its due.
        """
        restart = 1 / max(self.series.lengths.mean(), 1 + 1e-9)
        system = np.eye(self.n_states) - (1 - restart) * self.typical_matrices
        shares = np.linalg.solve(system.mT, restart * self.initial[..., None])[..., 0]
        return np.maximum(shares, 0)

    def stationary(self, purpose: str) -> Floats:
        """Return each draw's stationary law, as (draw, state)."""
        return stationary_laws(self.matrices(purpose))

    def require_fixed_emissions(self, purpose: str) -> None:
        """Refuse ``purpose`` if a state has no single emission law."""
        if self.emissions.varies:
            raise ValueError(
                f"{purpose} needs one emission law per state, but in this model it changes "
                "with time or between series."
            )

    def restricted(self, values: Floats) -> Floats:
        """Rule out the other states at each step of (..., time, state) whose state is known."""
        if self.known_states is None:
            return values
        known = self.known_states[:, None]
        return np.where((known < 0) | (known == np.arange(self.n_states)), values, -np.inf)

    def tables(self, which: Ints) -> Floats:
        """Return the data's log densities (draw, time, state)."""
        if isinstance(self.emissions, FamilyEmissions):
            return self.emissions.tables_at(which, self.series.values)
        return np.array([self.emissions.table(draw) for draw in which])

    def all_matrices(self, which: Ints) -> Floats:
        """Return the transitions (draw, 1 or time, state, next_state)."""
        if callable(self.transitions):
            return np.array([self.transitions(draw) for draw in which])
        return self.transitions[which][:, None]

    def batch(self, which: Ints) -> Batch:
        """Return these draws as the kernels take them."""
        bounds = self.series.bounds[[0, -1]] if callable(self.transitions) else self.series.bounds
        arrays = self.restricted(self.tables(which)), self.all_matrices(which), self.initial[which]
        work = np.empty((2, len(self.series.values), self.n_states))
        return Batch(*arrays, bounds, work, lanes_for(self.n_states))

    def visit(
        self, visitor: Callable[[int, Ints], Any], which: Ints | None = None, cells: int = 0
    ) -> list[Any]:
        """Return ``visitor(part, draws)`` for small batches that cover ``which``, or all draws.

        Parts run in threads where that is safe. ``cells`` is the size of one draw's arrays, if it
        is not that of its table.
        """
        size = max(1, _CELLS_PER_BATCH // (cells or len(self.series.values) * self.n_states))
        parts = np.array_split(np.arange(len(self)) if which is None else which, N_PARTS)
        ended = Event()

        def visit_part(part: int) -> list[Any]:
            batches = (parts[part][i : i + size] for i in range(0, len(parts[part]), size))
            return [visitor(part, batch) for batch in batches if not ended.is_set()]

        with ThreadPoolExecutor(self.n_threads) as pool:
            try:
                return list(chain.from_iterable(pool.map(visit_part, range(N_PARTS))))
            finally:
                ended.set()  # so that Ctrl-C or an error need not wait for the other parts

    def mean(
        self, values_of: Callable[[Ints], Floats], shape: tuple[int, ...], which: Ints | None = None
    ) -> Floats:
        """Average an array (draw, *shape) over the draws, holding only a batch of them at once."""
        totals = np.zeros((N_PARTS, *shape))

        def add(part: int, some: Ints) -> int:
            values = values_of(some)
            totals[part] += values.sum(axis=0) if len(values) > 1 else values[0]
            return len(values)

        count = sum(self.visit(add, which))
        return totals.sum(axis=0) / count

    @property
    def n_threads(self) -> int:
        """How many threads may work at once. Compiled PyTensor functions allow only one."""
        safe = isinstance(self.emissions, FamilyEmissions) and not callable(self.transitions)
        affordable = N_PARTS if len(self.series.values) * self.n_states < _MANY_CELLS else 2
        return min(affordable, available_cores()) if safe else 1

    def log_likelihoods(self, which: Ints | None = None) -> Floats:
        """Return the log-likelihoods (draw,) of these draws, or of all."""
        return np.concatenate(self.visit(lambda _, some: log_likelihoods(*self.batch(some)), which))

    def best_of(self, count: int) -> int:
        """Return the number of the draw of highest likelihood, among ``count`` that are tried."""
        tried = self.spread(count)
        return int(tried[self.log_likelihoods(tried).argmax()])

    def spread(self, count: int) -> Ints:
        """Return the numbers of up to ``count`` draws, evenly spaced through all chains."""
        count = min(count, len(self))
        return ((np.arange(count) + 0.5) * len(self) / count).astype(np.int64)

    def per_draw(self, values: Any, coords: dict[str, Any] | None = None) -> xr.DataArray:
        """Label an array (draw, ...) as (chain, draw, ...), where ``coords`` names the rest."""
        return labelled(values, self.sample_coords | (coords or {}))

    @property
    def state_coords(self) -> dict[str, Any]:
        """The labels of the states."""
        named = len(self.state_names or ()) == self.n_states
        return {"state": np.array(self.state_names if named else range(self.n_states))}

    def channel_name(self, column: int) -> Any:
        """Return what to call one column of the data."""
        return self.event_coords["channel"][column] if self.event_coords else "y"

    @property
    def categories(self) -> pd.Index | None:
        """The labels that the data's codes stand for, if they are codes."""
        return self.series.labels if self.series.values.ndim == 1 else None

    @property
    def event_coords(self) -> dict[str, Any]:
        """The labels of the axis of one observation, if it has one."""
        if self.series.values.ndim == 1:
            return {}
        labels = self.series.labels
        return {"channel": np.arange(self.series.values.shape[1]) if labels is None else labels}


def labelled(values: Any, coords: dict[str, Any]) -> xr.DataArray:
    """Reshape ``values`` to the sizes of ``coords``, in order, and label them."""
    shaped = np.reshape(values, tuple(map(len, coords.values())))
    return xr.DataArray(shaped, list(coords.items()))
