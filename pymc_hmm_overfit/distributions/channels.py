"""An emission of several channels that are independent given the state."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point, support_point
from pymc.distributions.shape_utils import _change_dist_size
from pymc.logprob.abstract import _logprob
from pytensor.graph import Constant
from pytensor.tensor import TensorVariable

from pymc_hmm_overfit.distributions.emission import (
    batch_shape,
    broadcast_shapes,
    check_unnamed,
    event_ndim,
    indexed,
    log_density,
    resized,
)
from pymc_hmm_overfit.distributions.stacking import alike, stack_distributions


class ChannelsRV(SymbolicRandomVariable):
    """Scalar distributions of one batch shape, stacked along a new last axis."""

    name = "channels"
    _print_name = ("Channels", "\\operatorname{Channels}")

    @classmethod
    def rv_op(cls, *channels: TensorVariable, size: Any = None) -> TensorVariable:
        """Build the random variable, with the channels broadcast to ``size`` or to each other."""
        size = broadcast_shapes(*map(batch_shape, channels)) if size is None else size
        channels = tuple(resized(channel, size) for channel in channels)
        blanks = [channel.type() for channel in channels]
        stacked = pt.stack([blank.astype("float64") for blank in blanks], axis=-1)
        signature = ",".join(["()"] * len(channels)) + "->(c)"
        return cls(inputs=blanks, outputs=[stacked], extended_signature=signature)(*channels)


def Channels(*channels: TensorVariable) -> TensorVariable:
    """Combine scalar distributions of any families into one emission.

    The channels are independent given the state. The data have shape (time, channel), and a
    missing entry leaves the other channels of its row in the likelihood.

    Parameters
    ----------
    *channels : unnamed scalar distributions
        One per column of the data, each of batch shape (state,) or (time, state).

    Examples
    --------
    >>> emission = ph.Channels(pm.Normal.dist([0, 3]), pm.Bernoulli.dist([0.1, 0.9]))
    >>> ph.HiddenMarkov.dist([[0.9, 0.1], [0.2, 0.8]], emission, shape=(50, 2)).type.shape
    (50, 2)
    """
    if not channels:
        raise ValueError("`Channels` needs at least one distribution.")
    for channel in channels:
        check_unnamed("Channels", channel)
        if event_ndim(channel) != 0:
            raise ValueError("Each distribution in `Channels` must be scalar: one per column.")
    return ChannelsRV.rv_op(*channels)


@log_density.register(ChannelsRV)
def _sum_of_channels(op: ChannelsRV, dist: TensorVariable, value: TensorVariable) -> Any:
    return _log_probability(op, [value], *dist.owner.inputs)


@_logprob.register(ChannelsRV)
def _log_probability(op: ChannelsRV, values: Any, *channels: TensorVariable, **_: Any) -> Any:
    (value,) = values
    if value.type.shape[-1] not in {None, len(channels)}:
        raise ValueError(
            f"`Channels` has {len(channels)} distributions, "
            f"but the data have {value.type.shape[-1]} columns."
        )
    # Like channels share one density, so that the graph to compile does not grow with their number.
    value = indexed(value, (None,) * max(0, channels[0].ndim + 1 - value.ndim))
    terms = []
    for group in alike(channels):
        if len(group) == 1:
            dist = channels[group[0]]
            terms.append(log_density(dist.owner.op, dist, indexed(value, (..., group[0]))))
        else:
            dist = stack_distributions([channels[i] for i in group], value.ndim - 1)
            terms.append(log_density(dist.owner.op, dist, _columns(value, group)).sum(axis=0))
    return sum(terms)


def _columns(value: TensorVariable, group: list[int]) -> TensorVariable:
    """Return these channels of the data, along a first axis."""
    if isinstance(value, Constant):
        return pt.constant(np.moveaxis(value.data, -1, 0)[group])
    return pt.moveaxis(value, -1, 0)[group]


@_support_point.register(ChannelsRV)
def _typical_value(op: ChannelsRV, rv: TensorVariable, *channels: TensorVariable) -> Any:
    return pt.stack([support_point(channel) for channel in channels], axis=-1)


@_change_dist_size.register(ChannelsRV)
def _resize(op: ChannelsRV, dist: TensorVariable, new_size: Any, expand: bool = False) -> Any:
    size = (*new_size, *batch_shape(dist)) if expand else tuple(new_size)
    return op.rv_op(*dist.owner.inputs, size=size)
