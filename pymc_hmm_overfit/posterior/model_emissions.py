"""The emission laws of a user's model, evaluated through PyMC."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator
from pymc.distributions.mixture import MixtureRV
from pytensor.tensor import TensorVariable

from pymc_hmm_overfit.arrays import Bools, Floats, Ints
from pymc_hmm_overfit.distributions.channels import ChannelsRV
from pymc_hmm_overfit.distributions.emission import (
    event_ndim,
    log_emission_table,
    parameters_of,
    resized,
    stretched,
)
from pymc_hmm_overfit.distributions.random_variable import Layout, stack_states
from pymc_hmm_overfit.families.discrete import CLASS_NAME
from pymc_hmm_overfit.posterior.graphs import Evaluator

_ANGLE_NODES = 128


@dataclass(frozen=True)
class ModelEmissions:
    """The ``Emissions`` of any distributions. ``y`` has shape (*batch, time, *event)."""

    components: Sequence[TensorVariable]
    layout: Layout
    evaluator: Evaluator
    y: Floats

    @property
    def varies(self) -> bool:
        return self.layout.emission_varies

    @property
    def _n_event(self) -> int:
        return event_ndim(self.components[0])

    @property
    def _event(self) -> tuple[int, ...]:
        return self.y.shape[self.y.ndim - self._n_event :]

    @property
    def discrete(self) -> Bools:
        first = self.components[0]
        parts = first.owner.inputs if isinstance(first.owner.op, ChannelsRV) else [first]
        flags = [not part.dtype.startswith("float") for part in parts]
        return np.broadcast_to(np.squeeze(flags), self._event)

    @property
    def flexible(self) -> bool:
        op = self.components[0].owner.op
        if isinstance(op, MixtureRV):  # and not, say, a zero-inflated law, whose parts are listed
            return len(op.dist_params(self.components[0].owner)) == 2
        return CLASS_NAME in type(op).__name__

    @property
    def n_parameters(self) -> float:
        n_states, draws = self.layout.n_states, self.evaluator.reached(self.components)
        shapes = [values.shape[1:] for values in draws.values()]
        own = [shape for shape in shapes if self.layout.per_state or n_states in shape]
        return sum(np.prod(shape) for shape in own) / n_states

    def sized(self, n_steps: int, batch: tuple[int, ...] = ()) -> list[TensorVariable]:
        """Return the distributions for another number of steps, and another batch."""
        batch = batch or (1,) * (self.y.ndim - self._n_event - 1)
        size = (*batch, n_steps, *([] if self.layout.per_state else [self.layout.n_states]))
        return [resized(component, size) for component in self.components]

    @cached_property
    def _table(self) -> Callable[..., Any]:
        table = log_emission_table(self.components, pt.constant(self.y), self.layout.per_state)
        return self.evaluator.at_one_draw(table)

    def table(self, draw: int) -> Floats:
        return np.array(self._table(draw), dtype=float, order="C").reshape(-1, self.layout.n_states)

    @cached_property
    def _cdf(self) -> Callable[..., Any]:
        y = pt.tensor(shape=self.y.shape)
        value = y if self.layout.per_state else pt.expand_dims(y, y.ndim - self._n_event)
        parts = [_cdf(component, value) for component in self.components]
        return self.evaluator.at_one_draw(stack_states(parts, self.layout, self._n_event), [y])

    def cdf(self, draws: Ints, y: Floats) -> Floats:
        filled = np.nan_to_num(y).reshape(self.y.shape)
        values = [self._cdf(draw, filled) for draw in draws]
        return np.reshape(values, (len(draws), -1, self.layout.n_states, *self._event))

    @cached_property
    def _table_at(self) -> Callable[..., Any]:
        values = pt.tensor(shape=(None, *self._event))
        table = log_emission_table(self.sized(1), values, self.layout.per_state)
        return self.evaluator.at_one_draw(table, [values])

    def tables_at(self, draws: Ints, values: Floats) -> Floats:
        tables = [self._table_at(draw, values) for draw in draws]
        return np.reshape(tables, (len(draws), len(values), self.layout.n_states))

    def simulate(self, rng: Generator, draws: Ints, size: int) -> Floats:
        table = stack_states(self.sized(size), self.layout, self._n_event)
        simulate = self.evaluator.at_one_draw(table, rng=rng)
        values = np.array([simulate(draw) for draw in draws], dtype=float)
        return values.reshape(len(draws), size, self.layout.n_states, *self._event)

    def parameters(self) -> Floats:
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
        return np.concatenate(rows, axis=1).astype(float)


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
