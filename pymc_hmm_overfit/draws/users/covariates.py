"""A user's model at other values of the ``pm.Data`` that run along its time axis."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.data.record import Data
from pymc_hmm_overfit.data.values import as_floats
from pymc_hmm_overfit.distributions.channels import ChannelsRV
from pymc_hmm_overfit.distributions.emission import is_random, log_emission_table
from pymc_hmm_overfit.draws.covariates import Covariates, Steps
from pymc_hmm_overfit.draws.users.parts import NEEDS_SET_DATA
from pymc_hmm_overfit.draws.users.reader import Reader, source_of
from pymc_hmm_overfit.parts.emission import Variables
from pymc_hmm_overfit.parts.hmm import Hmm, take_states
from pymc_hmm_overfit.parts.rows import MATRIX

_CHECKED_STEPS = 7
_NOT_STEPWISE = (
    "A step's parameters do not follow from its own entries of pm.Data alone. Hold each covariate "
    "in pm.Data, and do arithmetic such as `x - x.mean()` or a cumulative sum before it goes in."
)


def _parameters(dist: TensorVariable, prefix: str = "") -> Iterator[tuple[str, Any, int]]:
    """Yield each parameter under PyMC's name for it, with its number of core axes."""
    op = dist.owner.op
    tensors = op.dist_params(dist.owner)
    kinds = (kind for kind in vars(pm).values() if getattr(kind, "rv_type", None) is type(op))
    logp = getattr(next(kinds, None), "logp", None)
    names = list(inspect.signature(logp).parameters)[1:] if logp else []
    for position, (tensor, ndim) in enumerate(zip(tensors, op.ndims_params, strict=True)):
        name = names[position] if len(names) == len(tensors) else source_of(tensor).name
        if is_random(tensor) and tensor.name is None:  # a mixture's component
            yield from _parameters(tensor, f"{prefix}component_{position}_")
        else:
            yield prefix + (name or f"parameter_{position}"), tensor, ndim


@dataclass(frozen=True, eq=False)
class DataCovariates(Covariates):
    """``renaming`` (draw, state) leads from the model's labels to those of the parameters."""

    reader: Reader
    renaming: Ints

    @cached_property
    def _containers(self) -> dict[str, tuple[Any, int]]:
        """Each container that runs along time, with that axis."""
        reader, n_steps = self.reader, self.reader.steps_shape[-1]
        outputs = [reader.chain.transition, *reader.emission.components]
        used = set(ancestors(outputs, blockers=reader.model.basic_RVs))
        shapes = {data: data.get_value().shape for data in reader.model.data_vars if data in used}
        return {
            data.name: (data, shape.index(n_steps))
            for data, shape in shapes.items()
            if n_steps in shape
        }

    @property
    def names(self) -> list[str]:
        return list(self._containers)

    def seen(self, name: str) -> pd.Series:
        values = self._containers[name][0].get_value()
        if values.size not in {self.reader.steps_shape[-1], len(self.hmm.data.values)}:
            raise ValueError(
                f"{name!r} holds several numbers for each step. Give each covariate a pm.Data of "
                "its own."
            )
        return pd.Series(values.ravel())

    def _evaluate(
        self, outputs: Sequence[Any], values: Mapping[str, Any], one_draw: bool = False
    ) -> list[Floats]:
        evaluator = self.reader.evaluator
        if one_draw:
            first = {rv: x if x is None else x[:1] for rv, x in evaluator.values.items()}
            evaluator = replace(evaluator, values=first, n_draws=1)
        constants = {
            data: pt.specify_shape(pt.constant(values[name], dtype=data.dtype), [None] * data.ndim)
            for name, (data, _) in self._containers.items()
        }
        with np.errstate(all="ignore"):  # a branch that is not taken may be undefined
            return replace(evaluator, observed={**evaluator.observed, **constants}).at_all_draws(
                outputs
            )

    @cached_property
    def _tensors(self) -> list[tuple[str, Any, int]]:
        """The transitions and the emission's parameters, with the number of axes after time."""
        layout, found = (
            self.reader.emission.layout,
            [("transition", self.reader.chain.transition, 2)],
        )
        for dist in self.reader.emission.components:
            parts = {"": dist}
            if isinstance(dist.owner.op, ChannelsRV):
                labels = self.hmm.data.encoder.column_names
                parts = {f"{x}_": part for x, part in zip(labels, dist.owner.inputs, strict=True)}
            for prefix, part in parts.items():
                for name, tensor, ndim in _parameters(part, prefix):
                    after = ndim + (not layout.per_state)
                    found.append((name, pt.atleast_Nd(tensor, n=after + 1), after))
        return found

    @cached_property
    def _checked(self) -> list[Any]:
        """The tensors, once a few steps by themselves have given what they give in the series."""
        tensors, n_steps = [tensor for _, tensor, _ in self._tensors], self.reader.steps_shape[-1]
        steps = np.unique(np.linspace(0, n_steps - 1, _CHECKED_STEPS).astype(int))[:0:-1]
        whole = {name: data.get_value() for name, (data, _) in self._containers.items()}
        some = {name: whole[name].take(steps, axis) for name, (_, axis) in self._containers.items()}
        try:
            pairs = zip(*(self._evaluate(tensors, x, True) for x in (whole, some)), strict=True)
            for (full, part), (_, _, after) in zip(pairs, self._tensors, strict=True):
                if not np.allclose(full.take(steps, -1 - after, mode="clip"), part):
                    raise ValueError(_NOT_STEPWISE)
        except (ValueError, AssertionError, TypeError, IndexError) as error:
            raise ValueError(_NOT_STEPWISE) from error
        return tensors

    def at(self, name: str, values: Any) -> Variables:
        values, given, size = as_floats(values, "`values`"), {}, self.hmm.n_states
        for own, (data, axis) in self._containers.items():
            x = np.moveaxis(data.get_value(), axis, -1)
            if own == name and (values.astype(data.dtype) != values).any() and x.dtype.kind != "f":
                raise ValueError(f"{name!r} holds integers, so `values` must be whole numbers.")
            typical = (
                np.nanmean(x, axis=-1) if x.dtype.kind == "f" else pd.Series(x.ravel()).mode()[0]
            )
            x = values if own == name else np.asarray(typical)[..., None] + 0 * values
            shape = (*np.delete(data.get_value().shape, axis), len(values))
            given[own] = np.moveaxis(np.broadcast_to(x, shape), -1, axis)
        by_name: dict[str, list[Floats]] = {}
        for (key, _, after), x in zip(
            self._tensors, self._evaluate(self._checked, given), strict=True
        ):
            x = x.mean(axis=tuple(range(1, x.ndim - 1 - after)))  # over a batch of series
            by_name.setdefault(key, []).append(
                np.broadcast_to(x, (len(x), len(values), *x.shape[2:]))
            )
        found: Variables = {
            "transition": (MATRIX, take_states(by_name.pop("transition")[0], self.renaming, 2, 3))
        }
        for key, parts in by_name.items():
            if not self.reader.emission.layout.per_state:
                x = np.broadcast_to(parts[0], (*parts[0].shape[:2], size, *parts[0].shape[3:]))
            elif len(parts) == size:
                x = np.stack(parts, axis=2)
            else:  # only some states' families have it
                continue
            dims = "state", *(f"{key}_dim_{axis}" for axis in range(x.ndim - 3))
            found[key] = dims, take_states(x, self.renaming, 2)
        return found

    @cached_property
    def data(self) -> Data:
        data = self.hmm.data
        if self.reader.batch_axes:
            raise ValueError(NEEDS_SET_DATA)
        columns = pd.DataFrame({name: self.seen(name).astype(float) for name in self.names})
        encoder = replace(data.encoder, covariates=tuple(self.names))
        return replace(data, encoder=encoder, covariates=columns if self.names else None)

    def on(self, data: Data) -> Hmm:
        return replace(self.hmm, emission=replace(self.hmm.emission, data=data))

    def steps(self, data: Data) -> Steps:
        emission, size = self.reader.emission, len(data.values)
        given = {
            name: data.covariates[name]
            .to_numpy()
            .reshape([-1 if i == axis else 1 for i in range(container.ndim)])
            for name, (container, axis) in self._containers.items()
        }
        outputs = self._checked[:1]
        if emission.varies:
            y = pt.constant(data.values.reshape(size, *self.reader.y.shape[1:]))
            outputs = [
                *outputs,
                log_emission_table(emission.sized(size), y, emission.layout.per_state),
            ]
        matrices, *found = self._evaluate(outputs, given)
        matrices, theta = take_states(matrices, self.renaming, 2, 3), self.parameters.emission
        if found:
            tables = take_states(found[0], self.renaming, 2)
        else:
            tables = self.hmm.emission.on(data).table(theta)
        return lambda which: (tables[which], matrices[which])
