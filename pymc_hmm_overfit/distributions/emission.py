"""From any PyMC distribution to its table of log densities, with missing values summed out."""

import copy
from collections.abc import Sequence
from functools import singledispatch
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.custom import CustomSymbolicDistRV
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import change_dist_size
from pymc.util import check_dist_not_registered
from pytensor.graph import Constant
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import MvNormalRV
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType


def is_random(variable: Any) -> bool:
    """Tell whether this is the output of a PyMC distribution."""
    op = getattr(getattr(variable, "owner", None), "op", None)
    return isinstance(op, RandomVariable | SymbolicRandomVariable)


def check_unnamed(name: str, dist: Any) -> None:
    """Check that an argument came from ``.dist()``."""
    if not is_random(dist):
        raise TypeError(f"`{name}` must be made with `.dist()`, as in pm.Normal.dist(mu, sigma).")
    check_dist_not_registered(dist)


def event_ndim(dist: TensorVariable) -> int:
    """Return the number of axes of one observation."""
    return dist.owner.op.ndim_supp


def batch_shape(dist: TensorVariable) -> tuple[Any, ...]:
    """Return the shape without the axes of one observation, as integers where they are known."""
    return known_shape(dist)[: dist.ndim - event_ndim(dist)]


def known_shape(tensor: TensorVariable) -> tuple[Any, ...]:
    """Return the shape, as integers where they are known and as tensors elsewhere."""
    return tuple(tensor.shape[i] if n is None else n for i, n in enumerate(tensor.type.shape))


def broadcast_shapes(*shapes: Sequence[Any]) -> tuple[Any, ...]:
    """Broadcast shapes as PyTensor does, where only an axis known to have length 1 stretches."""
    ndim = max(map(len, shapes))
    result: list[Any] = [1] * ndim
    for shape in shapes:
        for axis, length in enumerate(shape, start=ndim - len(shape)):
            if isinstance(result[axis], int) and result[axis] == 1:
                result[axis] = length
    return tuple(result)


def is_nested(parameter: Any) -> bool:
    """Tell whether a distribution's parameter is itself an unnamed distribution."""
    return is_random(parameter) and parameter.name is None


def parameters_of(dist: TensorVariable) -> list[tuple[TensorVariable, int]]:
    """Return each parameter, with the number of its axes that are not batch axes of ``dist``."""
    op, found = dist.owner.op, []
    if op.signature is None:
        raise ValueError(f"The distribution {op} does not declare the shapes of its parameters.")
    for parameter, ndim in zip(op.dist_params(dist.owner), op.ndims_params, strict=True):
        if is_nested(parameter):
            extra = ndim - event_ndim(parameter)
            found += [(inner, inner_ndim + extra) for inner, inner_ndim in parameters_of(parameter)]
        else:
            found.append((parameter, ndim))
    return found


def resized(dist: TensorVariable, size: Sequence[Any]) -> TensorVariable:
    """Return an independent copy of ``dist`` with this batch shape."""
    result = change_dist_size(dist, tuple(size))
    op, inputs = result.owner.op, result.owner.inputs
    if not isinstance(op, CustomSymbolicDistRV):
        return result
    # PyMC resizes these with the parameters they were first given, which may since be values.
    first_rng = sum(not isinstance(x.type, RandomType) for x in inputs)
    return op(inputs[0], *dist.owner.inputs[1:first_rng], *inputs[first_rng:])


def sealed(dist: TensorVariable) -> TensorVariable:
    """Keep PyMC from dissolving a derived distribution before its density is asked for.

    ``resized`` undoes this.
    """
    if not isinstance(dist.owner.op, SymbolicRandomVariable):
        return dist
    op = copy.copy(dist.owner.op)
    op.inline_logprob = False
    return op(*(sealed(x) if is_nested(x) else x for x in dist.owner.inputs))


def _missing(value: TensorVariable) -> TensorVariable | None:
    """Return where ``value`` is missing, or None if it is known to be complete."""
    if isinstance(value, Constant):
        missing = np.isnan(value.data)
        return pt.constant(missing) if missing.any() else None
    return pt.isnan(value) if value.dtype.startswith("float") else None


def _has_partial_rows(missing: Constant, event_axes: tuple[int, ...]) -> bool:
    return bool((missing.data.any(axis=event_axes) != missing.data.all(axis=event_axes)).any())


def indexed(value: TensorVariable, index: Any) -> TensorVariable:
    """Index ``value``, keeping a constant a constant so that its gaps can still be seen."""
    return pt.constant(value.data[index]) if isinstance(value, Constant) else value[index]


@singledispatch
def log_density(op: Any, dist: TensorVariable, value: TensorVariable) -> TensorVariable:
    """Return ``pm.logp(dist, value)``, but zero wherever ``value`` is NaN.

    Distributions that can sum out part of an observation register their own version.
    """
    missing = _missing(value)
    if missing is None:
        return pm.logp(dist, value.astype(dist.dtype))
    event_axes = tuple(range(-event_ndim(dist), 0))
    if isinstance(missing, Constant) and _has_partial_rows(missing, event_axes):
        raise ValueError(
            f"Some observations are partly missing, which {op.name} emissions cannot sum out. "
            "Use MvNormal or Channels, or mark the whole observation as missing."
        )
    absent = missing.all(axis=event_axes) if event_axes else missing
    # The hidden term must have a finite gradient too, so it is taken at a value that did occur.
    rows = value.reshape((-1, *known_shape(value)[absent.ndim :]))
    example = rows[pt.argmin(absent.ravel())]
    stand_in = pt.where(pt.isnan(example), 1.0, example)
    # No NaN may reach the cast, since processors differ in the integer that they make of it.
    density = pm.logp(dist, pt.where(missing, stand_in, value).astype(dist.dtype))
    if event_axes and not isinstance(missing, Constant):
        density = pt.where(missing.any(axis=event_axes), np.nan, density)
    return pt.where(absent, 0.0, density)


@log_density.register(MvNormalRV)
def _mvnormal_log_density(op: Any, dist: TensorVariable, value: TensorVariable) -> TensorVariable:
    missing = _missing(value)
    if missing is None or (isinstance(missing, Constant) and not _has_partial_rows(missing, (-1,))):
        return log_density.dispatch(object)(op, dist, value)
    # A missing channel becomes an independent standard normal seen at zero, then is divided out.
    mu, cov = op.dist_params(dist.owner)
    hidden = missing[..., :, None] | missing[..., None, :]
    padded = pm.MvNormal.dist(
        pt.where(missing, 0.0, mu), pt.where(hidden, pt.eye(known_shape(cov)[-1]), cov)
    )
    return pm.logp(padded, pt.where(missing, 0.0, value)) + missing.sum(-1) * np.log(2 * np.pi) / 2


def with_state_axis(value: TensorVariable, dist: TensorVariable) -> TensorVariable:
    """Insert a length-one state axis just before the axes of one observation."""
    return indexed(value, (..., None, *[slice(None)] * event_ndim(dist)))


def log_emission_table(
    components: Sequence[TensorVariable], value: TensorVariable, per_state: bool
) -> TensorVariable:
    """Return log densities (..., time, state) of ``value`` (..., time, *event).

    ``components`` is one distribution per state if ``per_state``, and otherwise a single one whose
    last batch axis is the state.
    """
    if per_state:
        return pt.stack([_broadcast_log_density(dist, value) for dist in components], axis=-1)
    (dist,) = components
    return _broadcast_log_density(dist, with_state_axis(value, dist))


def stretched(dist: TensorVariable, value: TensorVariable) -> TensorVariable:
    """Return ``dist`` with a batch shape that covers ``value``, which PyMC's densities require."""
    value_batch = known_shape(value)[: value.ndim - event_ndim(dist)]
    return resized(dist, broadcast_shapes(value_batch, batch_shape(dist)))


def _broadcast_log_density(dist: TensorVariable, value: TensorVariable) -> TensorVariable:
    dist = stretched(dist, value)
    return log_density(dist.owner.op, dist, value)
