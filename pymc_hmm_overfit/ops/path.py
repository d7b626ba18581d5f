"""A random state path as a node, for prior and posterior predictive draws."""

from collections.abc import Callable, Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.graph import Apply

from pymc_hmm_overfit.kernels.nodes import path_kernel
from pymc_hmm_overfit.ops.base import KernelOp
from pymc_hmm_overfit.ops.likelihood import chain_inputs


class SamplePath(KernelOp):
    """Turn one uniform number per step into a path, conditional on the log emissions."""

    gufunc_signature = "(t,k),(m,k,k),(k),(s),(t)->(t)"

    def make_node(self, *inputs: Any) -> Apply:
        """Take the arguments of ``forward_scan``, then the uniform numbers."""
        uniforms = pt.as_tensor(inputs[4]).astype("float64")
        states = uniforms.type.clone(dtype="int64")()
        return Apply(self, [*chain_inputs(*inputs[:4]), uniforms], [states])

    def build_kernel(self) -> Callable[..., Any]:
        """Return the path sampler for this number of states."""
        return path_kernel(self.n_states)

    def infer_shape(self, node: Apply, input_shapes: Sequence[Any]) -> list[Any]:
        """Return one state per uniform number."""
        return [input_shapes[4]]
