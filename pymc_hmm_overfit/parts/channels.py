"""Several channels that are independent given the state, each with an emission of its own."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pymc as pm
from numpy.random import Generator

from pymc_hmm_overfit.arrays import Bools, Floats, Ints, Streams
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.distributions.channels import Channels
from pymc_hmm_overfit.parts.categorical import by_cell
from pymc_hmm_overfit.parts.emission import Emission, Refit, Variables
from pymc_hmm_overfit.parts.regression import Regression


def by_state(weights: Floats, n_states: int) -> Floats:
    """Sum weights (..., history) over the earlier states."""
    if weights.shape[-1] == n_states:
        return weights
    return weights @ np.repeat(np.eye(n_states), weights.shape[-1] // n_states, axis=0)


@dataclass(frozen=True, eq=False)
class Independent(Emission):
    """``theta`` holds the rows of each of the ``parts`` in turn."""

    parts: list[Any]

    def __post_init__(self) -> None:
        super().__post_init__()
        for trait in ("memory", "n_past", "varies", "flexible", "ordered"):
            vars(self)[trait] = max(getattr(part, trait) for part in self.parts)

    @cached_property
    def _ends(self) -> Ints:
        return np.cumsum([0, *(len(part.start(1)) for part in self.parts)])

    def each(self, theta: Floats) -> Iterator[tuple[Any, Floats]]:
        """Yield each part with its own rows."""
        for part, start, stop in zip(self.parts, self._ends, self._ends[1:], strict=False):
            yield part, theta[:, start:stop]

    def _weighted(self, theta: Floats, weights: Floats) -> Iterator[tuple[Any, Floats, Floats]]:
        present = by_state(weights, theta.shape[2])
        for part, rows in self.each(theta):
            yield part, rows, weights if part.memory else present

    def _widened(self, values: Floats, n_states: int, axis: int) -> Floats:
        """Repeat a part's values for the earlier states that it does not depend on."""
        repeats = n_states ** (self.memory + 1) // values.shape[axis]
        return values if repeats == 1 else values.repeat(repeats, axis=axis)

    @property
    def discrete(self) -> Bools:
        return np.concatenate([part.discrete for part in self.parts])

    @property
    def circular(self) -> Bools:
        return np.concatenate([part.circular for part in self.parts])

    @property
    def scored(self) -> Bools:
        return np.hstack([part.scored for part in self.parts])

    @property
    def n_parameters(self) -> float:
        return sum(part.n_parameters for part in self.parts)

    def on(self, data: Data) -> Self:
        return replace(self, data=data, parts=[part.on(data) for part in self.parts])

    def table(self, theta: Floats) -> Floats:
        tables = (
            self._widened(part.table(rows), theta.shape[2], 2) for part, rows in self.each(theta)
        )
        total = next(tables)
        for table in tables:
            total += table
        return total

    def tables_at(self, theta: Floats, values: Floats) -> Floats:
        total = np.zeros((len(theta), len(values), theta.shape[2]))
        for part, rows in self.each(theta):
            if not np.isnan(own := values[:, part.channels]).all():
                total += part.tables_at(rows, own)
        return total

    def cdf(self, theta: Floats, y: Floats) -> Floats:
        parts = [part.cdf(rows, y[:, part.channels]) for part, rows in self.each(theta)]
        return np.concatenate([self._widened(x, theta.shape[2], 2) for x in parts], axis=3)

    def sample(self, rng: Generator, theta: Floats, size: int) -> Floats:
        return np.concatenate([part.sample(rng, rows, size) for part, rows in self.each(theta)], 3)

    def emit(self, rng: Generator, theta: Floats, windows: Data) -> Floats:
        parts = [part.emit(rng, rows, windows) for part, rows in self.each(theta)]
        return np.concatenate([self._widened(x, theta.shape[2], 1) for x in parts], axis=2)

    def start(self, n_states: int) -> Floats:
        return np.vstack([part.start(n_states) for part in self.parts])

    def guess(self, weights: Floats) -> Floats:
        return np.hstack([part.guess(weights) for part in self.parts])

    def residuals(self, theta: Floats) -> Floats:
        return np.hstack([part.residuals(rows) for part, rows in self.each(theta)])

    def settle(self, streams: Streams, theta: Floats, weights: Floats) -> Floats:
        return np.hstack(
            [part.settle(streams, *own) for part, *own in self._weighted(theta, weights)]
        )

    def update(self, streams: Streams, theta: Floats, weights: Floats) -> Floats:
        return np.hstack(
            [part.update(streams, *own) for part, *own in self._weighted(theta, weights)]
        )

    def refit(self, theta: Floats, weights: Floats) -> Refit:
        fits = [part.refit(*own) for part, *own in self._weighted(theta, weights)]
        rows, *occams = zip(*fits, strict=True)
        return Refit(np.hstack(rows), *map(sum, occams))

    def merged(self, theta: Floats, shares: Floats) -> Floats:
        return np.hstack([part.merged(rows, shares) for part, rows in self.each(theta)])

    def cluster_features(self) -> Floats:
        return np.hstack([part.cluster_features() for part in self.parts])

    @property
    def settings(self) -> dict[str, Any]:
        return _joined(part.settings for part in self.parts)

    @property
    def coords(self) -> dict[str, Any]:
        return _joined(part.coords for part in self.parts)

    def variables(self, theta: Floats) -> Variables:
        return _joined(part.variables(rows) for part, rows in self.each(theta))

    def pack(self, values: Mapping[str, Floats], n_states: int) -> Floats:
        return np.hstack([part.pack(values, n_states) for part in self.parts])

    def shown(self, theta: Floats) -> Variables:
        return _joined(part.shown(rows) for part, rows in self.each(theta))

    def natural(self, theta: Floats) -> Floats:
        return np.concatenate([part.natural(rows) for part, rows in self.each(theta)], axis=2)

    def centres(self, theta: Floats) -> Floats:
        part, rows = next(self.each(theta))
        return part.centres(rows)

    def features(self, theta: Floats) -> Floats:
        return np.hstack([part.features(rows) for part, rows in self.each(theta)])

    def truncation(self, theta: Floats) -> float | None:
        masses = [part.truncation(rows) for part, rows in self.each(theta)]
        return max((mass for mass in masses if mass is not None), default=None)

    def to_pymc(self, histories: Ints) -> Any:
        return Channels(*(part.to_pymc(histories) for part in self.parts))


def _joined(mappings: Any) -> dict[str, Any]:
    return dict(ChainMap(*reversed(list(mappings))))


@dataclass(frozen=True, eq=False)
class Alike(Independent):
    """Channels under one law without formulas, whose variables gain the dimension ``channel``."""

    parts: list[Regression]

    def __post_init__(self) -> None:
        super().__post_init__()
        if len({tuple(p.is_point for p in part.priors.values()) for part in self.parts}) > 1:
            raise ValueError(
                "priors['sigma'] must fix every channel or none. To fix some, give `emission` as "
                "a dict, whose channels each have their own priors."
            )

    @property
    def settings(self) -> dict[str, Any]:
        each = [part.settings for part in self.parts]
        return {key: np.array([settings[key] for settings in each]) for key in each[0]}

    def _stacked(self, each: list[Variables]) -> Variables:
        return {
            name: ((*dims, "channel"), np.stack([own[name][1] for own in each], axis=-1))
            for name, (dims, _) in each[0].items()
        }

    def variables(self, theta: Floats) -> Variables:
        return self._stacked([part.variables(rows) for part, rows in self.each(theta)])

    def shown(self, theta: Floats) -> Variables:
        return self._stacked([part.shown(rows) for part, rows in self.each(theta)])

    def pack(self, values: Mapping[str, Floats], n_states: int) -> Floats:
        names = self.parts[0].priors
        each = ({name: values[name][..., i] for name in names} for i in range(len(self.parts)))
        return np.hstack([p.pack(own, n_states) for p, own in zip(self.parts, each, strict=True)])

    def to_pymc(self, histories: Ints) -> Any:
        first, parameters = self.parts[0], {}
        for name, predictor in zip(first.priors, first.layout.predictors, strict=True):
            fields = np.transpose([astuple(part.priors[name]) for part in self.parts])
            stacked = type(first.priors[name])(*fields)
            value = stacked.to_pymc(name, (*("state",) * predictor.own, "channel"))
            parameters[name] = value if predictor.own else value * np.ones((histories.max() + 1, 1))
        each = [{name: x[:, i] for name, x in parameters.items()} for i in range(len(self.parts))]
        pairs = list(zip(self.parts, each, strict=True))
        derived = [part.law.derived(**own, **part.givens) for part, own in pairs]
        for name in derived[0]:
            stacked = pm.math.stack([own[name] for own in derived], axis=1)
            pm.Deterministic(name, stacked, dims=("state", "channel"))
        in_cells = [{name: by_cell(x, histories) for name, x in own.items()} for own in each]
        pairs = list(zip(self.parts, in_cells, strict=True))
        return Channels(*(part.law.to_pymc(**own, **part.givens) for part, own in pairs))
