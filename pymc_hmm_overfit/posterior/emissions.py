"""The emission laws of all posterior draws, whatever their origin."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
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

    def table(self, draw: int) -> Floats:
        """Return the data's log densities (time, state)."""

    def cdf(self, draw: int, y: Floats) -> Floats:
        """Return P(Y <= y) as (time, state, *event), for ``y`` shaped like the data."""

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

    def table(self, draw: int) -> Floats:
        return log_emissions(self.family, self.theta[draw], self.y)

    def cdf(self, draw: int, y: Floats) -> Floats:
        return self.family.cdf(state_rows(self.theta[draw]), y[:, None])

    def tables_at(self, draws: Ints, values: Floats) -> Floats:
        columns = np.array(values, dtype=float, order="C").reshape(len(values), -1)
        return log_emissions(self.family, self.theta[draws], columns)

    def simulate(self, rng: Generator, draws: Ints, size: int) -> Floats:
        rows = state_rows(self.theta[draws])[:, None]
        return self.family.simulate(rng, np.broadcast_to(rows, (len(rows), size, *rows.shape[2:])))

    def parameters(self) -> Floats:
        return state_rows(self.theta)
