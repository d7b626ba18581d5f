"""A draw from a guarded simplex prior as a node."""

from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.kernels.random import move_on_simplex
from pymc_hmm_overfit.ops.base import KernelOp

_MOVES_PER_ENTRY = 60
_GENERATOR = numba.types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")


class DrawOnSimplex(KernelOp):
    """Turn a seed into a draw from the law of ``move_on_simplex``."""

    gufunc_signature = "(k),(),(),()->(k)"

    def make_node(self, *inputs: Any) -> Apply:
        """Take the concentration, the barrier, the floor and an integer seed."""
        *parameters, seed = map(pt.as_tensor, inputs)
        tensors = [x.astype("float64") for x in parameters]
        return Apply(self, [*tensors, seed], [tensors[0].type()])

    def build_kernel(self) -> Callable[..., Any]:
        """Return the slice sampler."""
        return _draw

    def infer_shape(self, node: Apply, input_shapes: Sequence[Any]) -> list[Any]:
        """Return one entry per concentration."""
        return [input_shapes[0]]


@numba.njit
def _draw(concentration: Floats, barrier: Floats, lower: Floats, seed: Ints) -> Floats:
    number = seed.item()
    with numba.objmode(rng=_GENERATOR):  # compiled code can use a generator, but not make one
        rng = np.random.default_rng(number)
    size = len(concentration)
    point = np.full(size, 1 / size)
    moves = _MOVES_PER_ENTRY * size
    move_on_simplex(rng, point, concentration.copy(), barrier.item(), lower.item(), moves)
    return point
