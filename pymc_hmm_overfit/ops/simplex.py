"""A draw from a guarded simplex prior as a node."""

from collections.abc import Callable, Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.graph import Apply

from pymc_hmm_overfit.kernels.nodes import draw_on_simplex
from pymc_hmm_overfit.ops.base import KernelOp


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
        return draw_on_simplex

    def infer_shape(self, node: Apply, input_shapes: Sequence[Any]) -> list[Any]:
        """Return one entry per concentration."""
        return [input_shapes[0]]
