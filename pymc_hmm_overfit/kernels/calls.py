"""Checked Python entries to the kernels of emissions, which alone know the vector's width."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pymc_hmm_overfit.arrays import Floats, Streams
from pymc_hmm_overfit.kernels.simd import lanes_for


def clean(array: Any) -> Floats:
    """Return the array in the one layout that kernels are built for, copied only if need be."""
    array = np.ascontiguousarray(array, dtype=float)
    return array if array.flags.writeable else array.copy()


def check_shape(array: Any, *shape: int) -> None:
    """Raise ``ValueError`` where a kernel would read or write out of bounds."""
    if array.shape != shape:
        raise ValueError(f"An array has shape {array.shape}, where {shape} is needed.")


def as_tables(kernel: Any, by_lanes: bool = True) -> Callable[[Floats, Floats], Floats]:
    """Return a function from ``theta`` (draw, parameter, state) and ``y`` to log densities."""

    def tables(theta: Floats, y: Floats) -> Floats:
        out = np.empty((len(theta), len(y), theta.shape[2]))
        kernel(clean(theta), clean(y), out, *[lanes_for(theta.shape[2])] * by_lanes)
        return out

    return tables


def as_update(kernel: Any, by_lanes: bool = True) -> Callable[..., Floats]:
    """Return a function that gives a new ``theta``, drawn given the weights (draw, step, state)."""

    def update(streams: Streams, prior: Any, theta: Floats, y: Floats, weights: Floats) -> Floats:
        check_shape(weights, len(streams), len(y), theta.shape[2])
        theta, lanes = theta.copy(), [lanes_for(theta.shape[2])] * by_lanes
        kernel(streams, prior, theta, clean(y), clean(weights), *lanes)
        return theta

    return update


def as_totals(kernel: Any) -> Callable[..., Floats]:
    """Return a function of ``y`` and the weights (draw, step, state), then any other arguments."""

    def totals(y: Floats, weights: Floats, *others: Any) -> Floats:
        check_shape(weights, len(weights), len(y), weights.shape[2])
        return kernel(clean(y), clean(weights), lanes_for(weights.shape[2]), *others)

    return totals
