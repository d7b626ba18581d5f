"""A random state path as a node, for prior and posterior predictive draws."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply

from pymc_hmm_overfit.kernels.jit import kernel
from pymc_hmm_overfit.kernels.paths import sample_path
from pymc_hmm_overfit.kernels.simd import lanes_for
from pymc_hmm_overfit.ops.base import KernelOp
from pymc_hmm_overfit.ops.likelihood import chain_inputs, checked_arrays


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
        n_states, lanes = self.n_states, lanes_for(self.n_states)

        @kernel
        def draw_path(log_emission, transition, initial, bounds, uniforms):  # type: ignore[no-untyped-def]
            arrays = checked_arrays(log_emission.copy(), transition, initial, bounds, n_states)
            work = np.empty((2, len(log_emission), n_states))
            states = np.empty(len(log_emission), np.int64)
            sample_path(*arrays, uniforms.copy(), work, states, lanes)
            return states

        return draw_path

    def infer_shape(self, node: Apply, input_shapes: Sequence[Any]) -> list[Any]:
        """Return one state per uniform number."""
        return [input_shapes[4]]
