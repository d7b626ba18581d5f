"""The log-likelihood and all its gradients as one node."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_type
from pytensor.graph import Apply, graph_replace
from pytensor.tensor import TensorVariable

from pymc_hmm_overfit.arrays import Floats, Ints
from pymc_hmm_overfit.kernels.inference import forward_backward
from pymc_hmm_overfit.kernels.jit import kernel, subroutine
from pymc_hmm_overfit.kernels.simd import lanes_for
from pymc_hmm_overfit.ops.base import KernelOp
from pymc_hmm_overfit.ops.scan import forward_scan


@subroutine
def checked_arrays(
    log_emission: Floats, transition: Floats, initial: Floats, bounds: Ints, n_states: int
) -> tuple[Floats, Floats, Floats, Ints]:
    """Return the four arrays as kernels need them, after the checks that kernels leave out."""
    n_steps = len(log_emission)
    sizes = (log_emission.shape[1], transition.shape[1], transition.shape[2], len(initial))
    if min(sizes) != n_states or max(sizes) != n_states:
        raise ValueError("`transition`, `emission` and `initial` differ in their number of states.")
    if len(transition) != 1 and len(transition) != n_steps:
        raise ValueError("A time-varying `transition` needs one matrix per step.")
    valid = bounds[0] == 0 and bounds[-1] == n_steps
    for s in range(len(bounds) - 1):
        valid &= bounds[s] < bounds[s + 1]
    if not valid:
        raise ValueError("`lengths` must be positive and add up to the number of steps.")
    # Copies are writable, so that constants do not each need their own build of the kernel.
    return np.ascontiguousarray(log_emission), transition.copy(), initial.copy(), bounds.copy()


def chain_inputs(*inputs: Any) -> list[TensorVariable]:
    """Return the four arrays that describe a chain as tensors of the kernels' dtypes."""
    dtypes = ("float64", "float64", "float64", "int64")
    return [pt.as_tensor(x).astype(dtype) for x, dtype in zip(inputs, dtypes, strict=True)]


class ForwardBackward(KernelOp):
    """``forward_scan`` and its gradients in the first three inputs, from one pass each way."""

    gufunc_signature = "(t,k),(m,k,k),(k),(s)->(),(t,k),(m,k,k),(k)"

    def make_node(self, *inputs: Any) -> Apply:
        """Take the arguments of ``forward_scan``."""
        tensors = chain_inputs(*inputs)
        return Apply(self, tensors, [pt.dscalar(), *(x.type() for x in tensors[:3])])

    def definition(self, *inputs: TensorVariable) -> Sequence[TensorVariable]:
        """Return the scan and its symbolic gradients."""
        value = forward_scan(*inputs)
        return [value, *pt.grad(value, list(inputs[:3]))]

    def build_kernel(self) -> Callable[..., Any]:
        """Return the forward-backward kernel for this number of states."""
        n_states, lanes = self.n_states, lanes_for(self.n_states)

        @kernel
        def value_and_gradients(log_emission, transition, initial, bounds):  # type: ignore[no-untyped-def]
            arrays = checked_arrays(log_emission, transition, initial, bounds, n_states)
            work = np.empty((2, *log_emission.shape))
            value, d_emission, d_transition, d_initial = forward_backward(*arrays, work, lanes)
            return np.array(value), d_emission, d_transition, d_initial

        return value_and_gradients

    def infer_shape(self, node: Apply, input_shapes: Sequence[Any]) -> list[Any]:
        """Give each gradient the shape of its input."""
        return [(), *input_shapes[:3]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        """Differentiate in the first three inputs only."""
        return [[i < 3] * 4 for i in range(node.nin)]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        """Reuse this node's own outputs for first derivatives, and the scan for higher ones."""
        used = {i: c for i, c in enumerate(cotangents) if not isinstance(c.type, DisconnectedType)}
        fixed = [disconnected_type() for _ in inputs[3:]]
        if set(used) == {0}:
            return [*(used[0] * gradient for gradient in outputs[1:]), *fixed]
        blanks = [x.type() for x in inputs]
        defined = self.definition(*blanks)
        gradients = pt.grad(None, blanks[:3], known_grads={defined[i]: c for i, c in used.items()})
        replacements = dict(zip(blanks, inputs, strict=True))
        return [*graph_replace(gradients, replacements, strict=False), *fixed]
