"""A model with draws of its parameters: what every statistic is computed from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.random import Generator

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.draws.batching import N_PARTS, in_batches, threads_for
from pymc_hmm_overfit.draws.covariates import Covariates
from pymc_hmm_overfit.kernels.passes import Passes
from pymc_hmm_overfit.kernels.stationary import stationary_laws
from pymc_hmm_overfit.parts.emission import Emission, Variables
from pymc_hmm_overfit.parts.hmm import Hmm, Parameters
from pymc_hmm_overfit.parts.options import Options
from pymc_hmm_overfit.priors.transition import TransitionPrior

CHOSEN_LABELS = "labelled_by"
"""The attribute of a posterior whose labels a user chose."""


class Future(NamedTuple):
    """A model beyond the end of one sequence."""

    n_past: int
    """How many earlier values a step depends on."""
    step: Callable[[int, Floats], tuple[Floats, Floats]]
    """From the steps ahead and those values (draw, n_past, channel), to the matrices into that
    step (draw, state, next_state) and a random value for each history (draw, history, channel)."""


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws are numbered through all chains. Each source of draws completes the last methods.

    Attributes
    ----------
    sample_coords : dict
        The labels of ``chain`` and ``draw``.
    labels_chosen : bool
        Whether the labels are to stay as they are.
    """

    hmm: Hmm
    parameters: Parameters
    sample_coords: dict[str, Any]
    labels_chosen: bool = False

    def __len__(self) -> int:
        return self.parameters.n_draws

    @property
    def data(self) -> Data:
        """The data."""
        return self.hmm.data

    @property
    def emission(self) -> Emission:
        """The emission."""
        return self.hmm.emission

    @property
    def n_states(self) -> int:
        """The number of fitted states."""
        return self.hmm.n_states

    @property
    def sample_shape(self) -> tuple[int, ...]:
        """The numbers of chains and of draws in each."""
        return tuple(map(len, self.sample_coords.values()))

    def permuted(self, permutations: Ints) -> Self:
        """Return the draws with their states renamed."""
        return replace(self, parameters=self.parameters.permuted(permutations))

    # The chain

    @cached_property
    def typical_matrices(self) -> Floats:
        """Each draw's matrix: averaged over time, and Markov with the same mean stays."""
        matrices = self.hmm.moves.average(self.parameters.moves)
        return self.hmm.stays.equivalent(self.parameters.stays, matrices, self.n_states)

    def matrices(self, purpose: str) -> Floats:
        """Return the typical matrices, or refuse ``purpose`` if they misrepresent the model."""
        return self.typical_matrices

    def stationary(self, purpose: str) -> Floats:
        """Return each draw's stationary law, as (draw, state)."""
        return stationary_laws(self.matrices(purpose))

    @cached_property
    def initial(self) -> Floats:
        """Each draw's law of the first state, averaged over the sequences."""
        if self.hmm.start.varies:
            return self.hmm.start.average(self.parameters.start)[:, 0]
        return self.hmm.initial(self.parameters, self.typical_matrices[:, None])[:, 0]

    @cached_property
    def occupancy(self) -> Floats:
        """The share of a sequence that each state is expected to take, as (draw, state).

        Unlike the stationary law, this gives a state that is left for good its due.
        """
        restart = 1 / max(self.data.lengths.mean(), 1 + 1e-9)
        system = np.eye(self.n_states) - (1 - restart) * self.typical_matrices
        return np.maximum(np.linalg.solve(system.mT, restart * self.initial[..., None])[..., 0], 0)

    # The emission

    def require_fixed_emissions(self, purpose: str) -> None:
        """Refuse ``purpose`` if a state has no typical emission law."""

    def tables(self, which: Ints) -> Floats:
        """Return the data's log densities (draw, step, history)."""
        return self.emission.table(self.parameters.emission[which])

    def tables_at(self, which: Ints, values: Floats) -> Floats:
        """Return log densities (draw, value, state) at ``values`` (value, [channel])."""
        columns = np.reshape(values, (len(values), -1))
        return self.emission.tables_at(self.parameters.emission[which], columns)

    def sample(self, rng: Generator, which: Ints, size: int) -> Floats:
        """Return random observations (draw, size, state, channel)."""
        return self.emission.sample(rng, self.parameters.emission[which], size)

    # Batches of draws

    def passes(self, which: Ints) -> Passes:
        """Return the recursions for these draws."""
        return self.hmm.passes(self.parameters.take(which))

    @property
    def n_threads(self) -> int:
        """How many threads may work at once."""
        return threads_for(self.hmm.size)

    def visit(
        self, visitor: Callable[[int, Ints], Any], which: Ints | None = None, cells: int = 0
    ) -> list[Any]:
        """Return ``visitor(part, draws)`` for small batches that cover ``which``, or all draws.

        ``cells`` is the size of one draw's arrays, if it is not that of its table.
        """
        which = np.arange(len(self)) if which is None else which
        return in_batches(visitor, which, cells or self.hmm.size, self.n_threads)

    def mean(self, values_of: Callable[[Ints], Floats], which: Ints | None = None) -> Floats:
        """Average an array (draw, ...) over the draws, holding only a batch of them at once."""
        totals: list[Any] = [0.0] * N_PARTS

        def add(part: int, some: Ints) -> int:
            values = values_of(some)
            totals[part] += values.sum(axis=0) if len(values) > 1 else values[0]
            return len(values)

        count = sum(self.visit(add, which))
        return np.asarray(sum(totals) / count)

    def log_likelihoods(self, which: Ints | None = None) -> Floats:
        """Return the log-likelihoods (draw,) of these draws, or of all."""
        return np.concatenate(
            self.visit(lambda _, some: self.passes(some).log_likelihoods(), which)
        )

    def spread(self, count: int) -> Ints:
        """Return the numbers of up to ``count`` draws, evenly spaced through all chains."""
        count = min(count, len(self))
        return ((np.arange(count) + 0.5) * len(self) / count).astype(np.int64)

    # Labelled results

    def per_draw(self, values: Any, coords: dict[str, Any] | None = None) -> xr.DataArray:
        """Label an array (draw, ...) as (chain, draw, ...), where ``coords`` names the rest."""
        return labelled(values, self.sample_coords | (coords or {}))

    def per_row(self, values: Any, coords: Any = None, by_draw: bool = False) -> xr.DataArray:
        """Label an array ([draw,] step, ...) on the user's rows; ``coords`` names the rest."""
        if not np.array_equal(self.data.rows, np.arange(len(self.data.values))):
            values = values.take(self.data.rows, axis=int(by_draw))
        axes = (self.sample_coords if by_draw else {}) | self.row_axes | (coords or {})
        shaped = values.reshape(*map(len, axes.values()))
        return xr.DataArray(shaped, axes | self.row_coords, list(axes))

    @property
    def row_axes(self) -> dict[str, Any]:
        """The labels of the data's own axes."""
        return {"time": self.data.time}

    @property
    def row_coords(self) -> dict[str, Any]:
        """The coordinates along them."""
        return self.data.row_coords

    @property
    def state_coords(self) -> dict[str, Any]:
        """The labels of the states."""
        return {"state": self.hmm.state_names}

    @property
    def event_coords(self) -> dict[str, Any]:
        """The labels of the axis of one observation, if it has one."""
        channels = self.data.encoder.channels
        return {} if channels is None else {"channel": pd.Index(channels)}

    def channel_name(self, column: int) -> Any:
        """Return what to call one column of the data."""
        return self.event_coords["channel"][column] if self.event_coords else self.data.encoder.name

    def categories(self, column: int = 0) -> pd.Index | None:
        """Return the labels that a column's codes stand for, if they are codes."""
        return self.data.encoder.categories.get(column)

    # What depends on the source of the draws

    name = "y"
    """The name of the observed variable."""
    sorts_labels = False
    """Whether labels that have switched are put in the order of the states' levels."""
    advice = ""
    """What to do if the chains have not converged."""

    @property
    def transition_prior(self) -> TransitionPrior | None:
        """The prior on the transitions, if it has that form."""
        return None

    @property
    def n_parameters(self) -> float:
        """How many free parameters of the emission each state has to itself."""
        return self.emission.n_parameters

    @property
    def options(self) -> Options | None:
        """The options of ``fit`` that state this very model, if there are any."""
        return None

    @cached_property
    def covariates(self) -> Covariates:
        """The model at other covariates."""
        return Covariates(self.hmm, self.parameters)

    def like_options(self) -> Options:
        """Return options with the same likelihood as this model, or refuse."""
        raise NotImplementedError

    def for_merging(self, regimes: bool) -> Self:
        """Return the draws with parts that can be refitted with fewer states, or refuse."""
        raise NotImplementedError

    def on(self, data: Any) -> Self:
        """Return the same draws for new data in the training data's form, or for ``Data``."""
        data = data if isinstance(data, Data) else self.data.encoder.read(data)
        return replace(self, hmm=self.hmm.on(data))

    def renamed(self, posterior: xr.Dataset, permutations: Ints) -> xr.Dataset:
        """Return the group of draws with the states renamed, or refuse if the model changes."""
        raise NotImplementedError

    def future(
        self, sequence: int, steps: int, given: Any, lags: Mapping[str, int], rng: Generator
    ) -> Future:
        """Return the model beyond a sequence, with the covariates ``given``."""
        raise NotImplementedError

    def shown(self) -> Variables:
        """Return the parameters that describe the model to a person."""
        raise NotImplementedError

    def truncation(self) -> float | None:
        """Return the mean weight of a mixture's last component, in the state with the most."""
        return self.emission.truncation(self.parameters.emission)


def labelled(values: Any, coords: dict[str, Any]) -> xr.DataArray:
    """Reshape ``values`` to the sizes of ``coords``, in order, and label them."""
    shaped = np.reshape(values, tuple(map(len, coords.values())))
    return xr.DataArray(shaped, list(coords.items()))


def drawn_in(posterior: xr.Dataset) -> set[str]:
    """Return the names of the variables that have a value for each draw."""
    return {str(name) for name, x in posterior.data_vars.items() if {"chain", "draw"} <= {*x.dims}}


def flat_values(variable: Any) -> np.ndarray:
    """Return a posterior variable as a fresh array (draw, ...), one chain after another."""
    values = np.array(variable.variable.transpose("chain", "draw", ...), order="C")
    return values.reshape(-1, *values.shape[2:])


def in_order(posterior: xr.Dataset, coords: Mapping[str, Any], way_out: str) -> xr.Dataset:
    """Return the draws with these labels along these dimensions, whatever order they were in."""
    for dim in coords.keys() & posterior.indexes.keys():
        found, wanted = posterior.indexes[dim], pd.Index(list(coords[dim]))
        if not found.equals(wanted):
            if len(found) != len(wanted) or (at := found.get_indexer(wanted)).min() < 0:
                raise ValueError(
                    f"The draws have {dim} = {found[:12].tolist()}, but the model has "
                    f"{wanted[:12].tolist()}. {way_out}"
                )
            posterior = posterior.isel({dim: at})
    return posterior
