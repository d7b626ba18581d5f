"""What a built-in emission family provides.

A family is a named tuple of its prior's hyperparameters. The parameters of all states are one
array ``theta`` (parameter, state), and the data ``y`` are (time, channel), NaN where missing.
``weights`` (time, state) say how much each observation counts for each state.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.random import Generator

from pymc_hmm_overfit.arrays import Floats
from pymc_hmm_overfit.kernels.jit import compile_method, kernel
from pymc_hmm_overfit.kernels.simd import Lanes, lanes_for
from pymc_hmm_overfit.series import Series

type Variables = dict[str, tuple[tuple[str, ...], Floats]]


class Traits(NamedTuple):
    """What other code needs to know of a family before it has any data."""

    name: str
    discrete: bool = False
    categorical: bool = False
    multivariate: bool = False
    nonparametric: bool = False
    ordered: bool = False
    """Whether the prior itself fixes the labels of the states."""
    shown: tuple[str, ...] = ()
    """The posterior variables that describe a state to a person."""


class Family(Protocol):
    """The methods of a family. ``log_emission`` and ``draw`` run only as compiled code."""

    traits: Traits

    @classmethod
    def from_series(cls, series: Series) -> Self:
        """Check the data, and scale the default prior to them."""

    def _asdict(self) -> dict[str, Any]: ...

    def start(self, n_states: int) -> Floats:
        """Return a valid ``theta`` from which ``draw`` moves straight to the data."""

    def log_emission(self, theta: Floats, y: Floats, out: Floats, lanes: Lanes) -> None:
        """Fill ``out`` (time, state), with zeros where ``y`` is missing."""

    def draw(self, rng: Generator, theta: Floats, y: Floats, weights: Floats, lanes: Lanes) -> None:
        """Update ``theta`` by a Gibbs step."""

    def build_emission(self, n_states: int) -> Any:
        """Add the prior to the PyMC model in context, and return the emission distribution."""

    def variables(self, theta: Floats) -> Variables:
        """Return the PyMC model's variables and their dims, from (..., parameter, state)."""

    def pack(self, variables: Mapping[str, Floats]) -> Floats:
        """Undo ``variables``."""

    def simulate(self, rng: Generator, rows: Floats) -> Floats:
        """Draw one observation for each of ``rows`` (..., parameter)."""

    def cdf(self, rows: Floats, y: Floats) -> Floats:
        """Return P(Y <= y) for ``rows`` (..., parameter); for each channel, if there are any."""

    def centre(self, rows: Floats) -> Floats:
        """Return a typical value (...) by which states can be put in order."""


class ParametricFamily(Family, Protocol):
    """A family whose states can be merged and refitted."""

    @property
    def n_parameters(self) -> int:
        """The number of free parameters of one state."""

    def estimate(self, theta: Floats, y: Floats, weights: Floats) -> tuple[Floats, float]:
        """Return the ``theta`` that fits the weighted data, and its log Occam factor.

        That factor is the weighted data's marginal likelihood over their likelihood at the fit.
        Two states are merged by adding their columns of ``weights``.
        """


compile_method(Family.log_emission)
compile_method(Family.draw)


@kernel
def _fill_tables(family: Family, thetas: Floats, y: Floats, tables: Floats, lanes: Lanes) -> None:
    for i in range(len(thetas)):
        family.log_emission(thetas[i], y, tables[i], lanes)


def log_emissions(family: Family, theta: Floats, y: Floats) -> Floats:
    """Return the tables (..., time, state) for ``theta`` (..., parameter, state)."""
    thetas = np.array(theta, order="C").reshape(-1, *theta.shape[-2:])
    tables = np.empty((len(thetas), len(y), theta.shape[-1]))
    _fill_tables(family, thetas, y, tables, lanes_for(theta.shape[-1]))
    return tables.reshape(*theta.shape[:-2], *tables.shape[1:])


def state_rows(theta: Floats) -> Floats:
    """Turn (..., parameter, state) into (..., state, parameter), or back."""
    return np.swapaxes(theta, -1, -2)
