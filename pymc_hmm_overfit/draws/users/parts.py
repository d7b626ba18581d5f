"""The emission and the moves of a user's model, which PyMC evaluates one draw at a time.

Their ``theta`` only says which draw is meant, and which of its states each column stands for.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator
from pymc.distributions.mixture import MixtureRV
from pytensor.tensor import TensorVariable

from pymc_hmm_overfit.arrays import Bools, Floats, Ints
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.distributions.channels import ChannelsRV
from pymc_hmm_overfit.distributions.emission import (
    event_ndim,
    log_emission_table,
    parameters_of,
    resized,
    stretched,
)
from pymc_hmm_overfit.distributions.random_variable import Layout, stack_states
from pymc_hmm_overfit.draws.users.graphs import Evaluator
from pymc_hmm_overfit.parts.discrete import CLASS_NAME
from pymc_hmm_overfit.parts.emission import Emission, root_densities
from pymc_hmm_overfit.parts.hmm import take_states
from pymc_hmm_overfit.parts.rows import Rows

_ANGLE_NODES = 128
_PROBES = 128


def pointers(n_draws: int, n_states: int) -> Floats:
    """Return the ``theta`` (draw, 2, state) that points at each draw as it is."""
    return np.indices((n_draws, n_states), float).swapaxes(0, 1).copy()


def _gathered(evaluate: Callable[[int], Any], theta: Floats, *axes: int) -> Floats:
    """Return what each draw gives, with its states put in order along these axes."""
    values, orders = np.array([evaluate(int(d)) for d in theta[:, 0, 0]], float), theta[:, 1]
    unchanged = (orders == np.arange(theta.shape[2])).all()
    return values if unchanged else take_states(values, orders.astype(int), *axes)


@dataclass(frozen=True, eq=False)
class GraphEmission(Emission):
    """Any PyMC distributions. ``shape`` is that of the model's data: (*batch, time, *event)."""

    components: Sequence[TensorVariable]
    layout: Layout
    evaluator: Evaluator
    shape: tuple[int, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        first = self.components[0]
        parts = first.owner.inputs if isinstance(first.owner.op, ChannelsRV) else [first]
        vars(self).update(
            varies=self.layout.emission_varies, flexible=any(map(_is_flexible, parts))
        )
        vars(self).update(_parts=parts, _n_event=event_ndim(first))

    _parts, _n_event = (), 0

    @property
    def _event(self) -> tuple[int, ...]:
        return self.shape[len(self.shape) - self._n_event :]

    def _by_channel(self, test: Callable[[Any], bool]) -> Bools:
        return np.broadcast_to([*map(test, self._parts)], len(self.channels))

    @property
    def discrete(self) -> Bools:
        return self._by_channel(lambda part: not part.dtype.startswith("float"))

    @property
    def circular(self) -> Bools:
        return self._by_channel(lambda part: isinstance(part.owner.op, pm.VonMises.rv_type))

    @property
    def n_parameters(self) -> float:
        draws = self.evaluator.reached(self.components).values()
        own = [
            x[0].size for x in draws if self.layout.per_state or self.layout.n_states in x.shape[1:]
        ]
        return sum(own) / self.layout.n_states

    def on(self, data: Data) -> Self:
        if self.varies:
            raise ValueError(NEEDS_SET_DATA)
        return super().on(data)

    def sized(self, n_steps: int, batch: tuple[int, ...] = ()) -> list[TensorVariable]:
        """Return the distributions for another number of steps, and another batch."""
        batch = batch or (1,) * (len(self.shape) - self._n_event - 1)
        size = (*batch, n_steps, *([] if self.layout.per_state else [self.layout.n_states]))
        return [resized(component, size) for component in self.components]

    def _of_values(self, build: Callable[..., Any]) -> Callable[..., Any]:
        """Compile a function of the distributions, and of values that are shaped as they need."""
        values = pt.tensor(shape=self.shape if self.varies else (None, *self._event))
        output = build(self.components if self.varies else self.sized(1), values)
        function, shape = self.evaluator.at_one_draw(output, [values]), (-1, *values.type.shape[1:])
        return lambda draw, y: function(draw, y.reshape(shape))

    @cached_property
    def _table(self) -> Callable[..., Any]:
        return self._of_values(lambda dists, y: log_emission_table(dists, y, self.layout.per_state))

    @cached_property
    def _cdf(self) -> Callable[..., Any]:
        def build(dists: Any, y: TensorVariable) -> TensorVariable:
            value = y if self.layout.per_state else pt.expand_dims(y, y.ndim - self._n_event)
            return stack_states([_cdf(dist, value) for dist in dists], self.layout, self._n_event)

        return self._of_values(build)

    def table_of(self, draw: int, values: Floats | None = None) -> Floats:
        """Return one draw's log densities (value, state), by default of the data."""
        table = self._table(draw, self.y if values is None else values)
        return table.reshape(-1, self.layout.n_states)

    def table(self, theta: Floats) -> Floats:
        return _gathered(self.table_of, theta, 2)

    def tables_at(self, theta: Floats, values: Floats) -> Floats:
        if self.varies:
            raise ValueError("A state has no single law, as in this model it changes with time.")
        return _gathered(lambda draw: self.table_of(draw, values), theta, 2)

    def cdf(self, theta: Floats, y: Floats) -> Floats:
        filled, shape = np.nan_to_num(y), (len(y), self.layout.n_states, -1)
        return _gathered(lambda draw: self._cdf(draw, filled).reshape(shape), theta, 2)

    def sample(self, rng: Generator, theta: Floats, size: int) -> Floats:
        table = stack_states(self.sized(size), self.layout, self._n_event)
        draw_from, shape = (
            self.evaluator.at_one_draw(table, rng=rng),
            (size, self.layout.n_states, -1),
        )
        return _gathered(lambda draw: draw_from(draw).reshape(shape), theta, 2)

    def features(self, theta: Floats) -> Floats:
        if not self.varies:
            return super().features(theta)
        steps = np.random.default_rng(0).permutation(np.flatnonzero(self.data.observed))[:_PROBES]
        return root_densities(_gathered(lambda draw: self.table_of(draw)[steps], theta, 2))

    def natural(self, theta: Floats) -> Floats:
        states = () if self.layout.per_state else (self.layout.n_states,)
        rows = []
        for component in self.components:
            tensors, core_ndims = zip(*parameters_of(component), strict=True)
            columns = []
            for values, ndim in zip(self.evaluator.at_all_draws(tensors), core_ndims, strict=True):
                size = int(np.prod(values.shape[values.ndim - ndim :]))
                values = values.reshape(len(values), -1, size)
                columns.append(np.broadcast_to(values, (len(values), *(states or (1,)), size)))
            rows.append(np.concatenate(columns, axis=-1))
        if len({row.shape for row in rows}) > 1:
            raise ValueError(
                "The states have different families, so their parameters do not compare."
            )
        return _gathered(np.concatenate(rows, axis=1).__getitem__, theta, 1)


NEEDS_SET_DATA = (
    "This model has covariates or a batch of series. Give it new data with `pm.set_data`, and call "
    "again without `data=`."
)


def _is_flexible(dist: TensorVariable) -> bool:
    op = dist.owner.op
    if isinstance(op, MixtureRV):  # and not, say, a zero-inflated law, whose parts are listed
        return len(op.dist_params(dist.owner)) == 2
    return CLASS_NAME in type(op).__name__


@dataclass(frozen=True, eq=False)
class GraphMoves(Rows):
    """Matrices that change along the data. ``theta`` repeats its pointers for each source."""

    evaluate: Callable[[int], Floats]  # to (step, state, next_state)
    inner: Ints
    """The steps that some move leads into."""

    varies = True

    def on(self, data: Data) -> Self:
        raise ValueError(NEEDS_SET_DATA)

    def chances(self, theta: Floats, matrices: Any = None) -> Floats:
        return _gathered(self.evaluate, theta[:, :, 0], 2, 3)

    def average(self, theta: Floats) -> Floats:
        return _gathered(lambda d: self.evaluate(d)[self.inner].mean(axis=0), theta[:, :, 0], 1, 2)


class GraphStart(Rows):
    """First states whose law differs between series. ``theta`` has a row for each sequence."""

    varies = True
    on = GraphMoves.on

    def average(self, theta: Floats) -> Floats:
        return theta.mean(axis=1)


def _cdf(dist: TensorVariable, value: TensorVariable) -> TensorVariable:
    """Return P(Y <= value), for each channel separately, and NaN for one that PyMC cannot give."""
    dist = stretched(dist, value)
    if isinstance(dist.owner.op, ChannelsRV):
        return pt.stack([_cdf(c, value[..., i]) for i, c in enumerate(dist.owner.inputs)], axis=-1)
    if isinstance(dist.owner.op, pm.MvNormal.rv_type):
        mu, cov = dist.owner.op.dist_params(dist.owner)
        return _cdf(pm.Normal.dist(mu, pt.sqrt(pt.diagonal(cov, axis1=-2, axis2=-1))), value)
    if isinstance(dist.owner.op, pm.VonMises.rv_type):  # PyMC has none, and turning angles need it
        nodes, weights = np.polynomial.legendre.leggauss(_ANGLE_NODES)
        half = (value[..., None] + np.pi) / 2
        mu, kappa = (x[..., None] for x in dist.owner.op.dist_params(dist.owner))
        heights = pt.exp(kappa * (pt.cos(half * (nodes + 1) - np.pi - mu) - 1)) / pt.ive(0, kappa)
        return pt.broadcast_to((half * heights * weights).sum(axis=-1) / (2 * np.pi), dist.shape)
    try:
        return pt.exp(pm.logcdf(dist, value.astype(dist.dtype), warn_rvs=False))
    except NotImplementedError:
        return pt.full(dist.shape, np.nan)
