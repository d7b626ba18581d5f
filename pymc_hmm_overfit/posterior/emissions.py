"""The emission laws of all posterior draws, whatever their origin."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.random import Generator

from pymc_hmm_overfit.arrays import Bools, Floats, Ints
from pymc_hmm_overfit.families.base import Family, log_emissions, state_rows


class Emissions(Protocol):
    """Draws are numbered through all chains. One observation has shape ``*event``."""

    @property
    def varies(self) -> bool:
        """Whether the law changes with time. If so, only ``table`` and ``cdf`` are defined."""

    @property
    def discrete(self) -> Bools:
        """Whether observations are integers, as (*event)."""

    @property
    def flexible(self) -> bool:
        """Whether the law is a mixture or a Dirichlet process, so that it can take any shape."""

    @property
    def n_parameters(self) -> float:
        """The number of parameters that each state has to itself."""

    def table(self, draw: int) -> Floats:
        """Return the data's log densities (time, state)."""

    def cdf(self, draws: Ints, y: Floats) -> Floats:
        """Return P(Y <= y) as (draw, time, state, *event), for ``y`` shaped like the data."""

    def tables_at(self, draws: Ints, values: Floats) -> Floats:
        """Return log densities (draw, value, state) at ``values`` (value, *event)."""

    def simulate(self, rng: Generator, draws: Ints, size: int) -> Floats:
        """Return random observations (draw, size, state, *event)."""

    def parameters(self) -> Floats:
        """Return the numbers that define each state's law, as (draw, state, parameter)."""


@dataclass(frozen=True)
class FamilyEmissions:
    """Emissions of a built-in family, with ``theta`` (draw, parameter, state)."""

    family: Family
    theta: Floats
    y: Floats  # (time, channel)

    varies = False

    @property
    def discrete(self) -> Bools:
        event = self.y.shape[1:] if self.family.traits.multivariate else ()
        return np.full(event, self.family.traits.discrete)

    @property
    def flexible(self) -> bool:
        return self.family.traits.nonparametric

    @property
    def own_rows(self) -> Bools:
        """Which rows of ``theta`` differ between the states."""
        return np.ptp(self.theta, axis=2).any(axis=0)

    @property
    def n_parameters(self) -> float:
        own = self.own_rows.sum() if self.theta.shape[2] > 1 else np.inf
        return float(min(getattr(self.family, "n_parameters", len(self.own_rows)), own))

    def table(self, draw: int) -> Floats:
        return log_emissions(self.family, self.theta[draw], self.y)

    def cdf(self, draws: Ints, y: Floats) -> Floats:
        rows = state_rows(self.theta[draws])[:, None]
        if not self.family.traits.discrete:
            return self.family.cdf(rows, y[None, :, None])
        codes, values = pd.factorize(y, use_na_sentinel=False)  # counts repeat, and are dear
        return self.family.cdf(rows, values[None, :, None]).take(codes, axis=1)

    def tables_at(self, draws: Ints, values: Floats) -> Floats:
        columns = np.require(values, float, ["C", "W"]).reshape(len(values), -1)
        return log_emissions(self.family, self.theta[draws], columns)

    def simulate(self, rng: Generator, draws: Ints, size: int) -> Floats:
        rows = state_rows(self.theta[draws])[:, None]
        return self.family.simulate(rng, np.broadcast_to(rows, (len(rows), size, *rows.shape[2:])))

    def parameters(self) -> Floats:
        return state_rows(self.theta)


def take_states(values: np.ndarray, permutations: Ints, *axes: int) -> np.ndarray:
    """Permute the given axes of ``values`` (draw, ...), each draw by its own permutation."""
    for axis in axes:
        shape = [len(values), *[1] * (values.ndim - 1)]
        shape[axis] = -1
        values = np.take_along_axis(values, permutations.reshape(shape), axis=axis)
    return np.ascontiguousarray(values)


@dataclass(frozen=True)
class PermutedEmissions:
    """Other emissions, with the states of each draw renamed by its permutation."""

    source: Emissions
    permutations: Ints

    def __getattr__(self, name: str) -> Any:
        return getattr(self.source, name)

    def table(self, draw: int) -> Floats:
        return self.source.table(draw).take(self.permutations[draw], axis=1)

    def cdf(self, draws: Ints, y: Floats) -> Floats:
        return take_states(self.source.cdf(draws, y), self.permutations[draws], 2)

    def tables_at(self, draws: Ints, values: Floats) -> Floats:
        return take_states(self.source.tables_at(draws, values), self.permutations[draws], 2)

    def simulate(self, rng: Generator, draws: Ints, size: int) -> Floats:
        return take_states(self.source.simulate(rng, draws, size), self.permutations[draws], 2)

    def parameters(self) -> Floats:
        return take_states(self.source.parameters(), self.permutations, 1)
