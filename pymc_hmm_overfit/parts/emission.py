"""What the emission of a model provides.

``weights`` (draw, step, history) say how much each observation counts for each history: the
present state, then as many earlier ones as the emission's ``memory``, as the digits of one number.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from pymc_hmm_overfit.arrays import Bools, Floats, Ints, Streams
from pymc_hmm_overfit.data.record import Data

type Variables = dict[str, tuple[tuple[str, ...], Floats]]
"""By name: the dimensions after that of the draws, and the values."""


class Refit(NamedTuple):
    """A point estimate, with its log Occam factor: the evidence over the likelihood at the fit."""

    theta: Floats
    by_state: Any  # (draw,): the part for what each state has to itself
    common: Any = 0.0  # (draw,): that for what is shared, or drawn from a population


@dataclass(frozen=True, eq=False)
class Emission:
    """The law of some ``channels`` of the data, in each state.

    Attributes
    ----------
    memory, n_past : int
        How many earlier states the law depends on, and how many earlier values.
    varies : bool
        Whether it changes with time.
    flexible : bool
        Whether it can take any shape.
    ordered : bool
        Whether its prior fixes the labels of the states.
    is_dear : bool
        Whether ``refit`` costs as much as many tables.
    imputes : bool
        Whether ``update`` fills in partly missing rows, which needs weights of zero or one.
    """

    data: Data
    channels: list[int]

    memory = n_past = 0
    varies = flexible = ordered = is_dear = imputes = False

    def __post_init__(self) -> None:
        vars(self)["y"] = np.ascontiguousarray(self.data.values[:, self.channels])

    @property
    def y(self) -> Floats:
        """The values (step, channel)."""
        return vars(self)["y"]

    @property
    def discrete(self) -> Bools:
        """Which channels hold integers."""
        return np.zeros(len(self.channels), bool)

    @property
    def circular(self) -> Bools:
        """Which channels hold angles."""
        return np.zeros(len(self.channels), bool)

    @property
    def scored(self) -> Bools:
        """Which values (step, channel) enter the likelihood, and are not just conditioned on."""
        return ~np.isnan(self.y)

    @property
    def n_parameters(self) -> float:
        """How many parameters each state has to itself."""
        raise NotImplementedError

    def on(self, data: Data) -> Self:
        """Return the same emission for other data."""
        return replace(self, data=data)

    # Densities and draws

    def table(self, theta: Floats) -> Floats:
        """Return the data's log densities (draw, step, history), zero where there is no value."""
        return self.tables_at(theta, self.y)

    def tables_at(self, theta: Floats, values: Floats) -> Floats:
        """Return log densities (draw, value, state) of (value, channel), at typical covariates."""
        raise NotImplementedError

    def fixed(self, theta: Floats) -> Callable[[Floats], Floats]:
        """Return ``tables_at`` for these draws, as quick as it can be for one value at a time."""
        return lambda values: self.tables_at(theta, values)

    def cdf(self, theta: Floats, y: Floats) -> Floats:
        """Return P(Y <= y) as (draw, step, history, channel), for ``y`` shaped like the data."""
        raise NotImplementedError

    def sample(self, rng: Generator, theta: Floats, size: int) -> Floats:
        """Return random values (draw, size, state, channel), at typical covariates."""
        raise NotImplementedError

    def emit(self, rng: Generator, theta: Floats, windows: Data) -> Floats:
        """Return (draw, history, channel) at the last step of each draw's own sequence."""
        return self.sample(rng, theta, 1)[:, 0]

    # Fitting

    def start(self, n_states: int) -> Floats:
        """Return a valid (row, state) from which ``refit`` or ``update`` moves to the data."""
        raise NotImplementedError

    def guess(self, weights: Floats) -> Floats:
        """Return a ``theta`` from which ``refit`` finds the fit to weights (draw, step, state)."""
        return np.repeat(self.start(weights.shape[2])[None], len(weights), axis=0)

    def settle(self, streams: Streams, theta: Floats, weights: Floats) -> Floats:
        """Return a draw that suits the weighted data, from as far away as a ``guess``."""
        for _ in range(3):
            theta = self.update(streams, theta, weights)
        return theta

    def update(self, streams: Streams, theta: Floats, weights: Floats) -> Floats:
        """Return the next draw of a chain that keeps the posterior given the weights."""
        raise NotImplementedError

    def refit(self, theta: Floats, weights: Floats) -> Refit:
        """Return the fit to the weighted data."""
        raise NotImplementedError

    def merged(self, theta: Floats, shares: Floats) -> Floats:
        """Return a start for states that are these ``shares`` (draw, state, new) of the old."""
        return theta @ shares

    def cluster_features(self) -> Floats:
        """Return columns (step, feature) in which noise is about alike at all levels."""
        return np.where(self.discrete, np.sqrt(np.abs(self.y)), self.y)

    def residuals(self, theta: Floats) -> Floats:
        """Return such columns with what covariates explain taken out, for one draw."""
        return self.cluster_features()

    # Names

    @property
    def settings(self) -> dict[str, Any]:
        """The hyperparameters of the prior."""
        return {}

    @property
    def coords(self) -> dict[str, Any]:
        """The labels of this part's own dimensions."""
        return {}

    def variables(self, theta: Floats) -> Variables:
        """Return the variables of the PyMC model."""
        raise NotImplementedError

    def pack(self, values: Mapping[str, Floats], n_states: int) -> Floats:
        """Undo ``variables``."""
        raise NotImplementedError

    def shown(self, theta: Floats) -> Variables:
        """Return the variables that describe the states to a person."""
        return {}

    def natural(self, theta: Floats) -> Floats:
        """Return the law's parameters in their own units, as (draw, state, parameter)."""
        return theta.mT

    def averaged(self, theta: Floats) -> Floats | None:
        """Return the one draw at the mean of the parameters, or None if that would mean nothing."""
        return None

    def by_label(self) -> "Emission":
        """Return the emission of categories' own numbers, in place of their codes."""
        return self

    def centres(self, theta: Floats) -> Floats:
        """Return a typical value (draw, state) of the first channel, to put states in order by."""
        raise NotImplementedError

    def features(self, theta: Floats) -> Floats:
        """Return numbers (draw, feature, state) that tell the states apart."""
        values = self.y[~np.isnan(self.y).all(axis=1)]
        probes = values[np.argsort(values[:, 0])[np.linspace(0, len(values) - 1, 48).astype(int)]]
        return root_densities(self.tables_at(theta, probes))

    def truncation(self, theta: Floats) -> float | None:
        """Return the weight that a mixture which was cut short leaves to its last component."""
        return None

    def to_pymc(self, histories: Ints) -> Any:
        """Add the prior to the model in context, and return the distribution of each hidden cell.

        ``histories`` (cell, lag) hold its present state, then the earlier ones.
        """
        raise NotImplementedError


def root_densities(tables: Floats) -> Floats:
    """Return the roots of densities (draw, probe, state), each over its probe's typical sum."""
    tables = np.clip(tables, -1e100, 1e100)
    level = np.median(tables.max(axis=2, keepdims=True), axis=0)
    return np.exp(np.minimum(tables - level, 10) / 2)
