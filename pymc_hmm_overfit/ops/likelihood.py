"""The log-likelihood and all its gradients as one node."""

from collections.abc import Callable, Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_type
from pytensor.graph import Apply, graph_replace
from pytensor.tensor import TensorVariable

from pymc_hmm_overfit.kernels.nodes import likelihood_kernel
from pymc_hmm_overfit.ops.base import KernelOp
from pymc_hmm_overfit.ops.scan import forward_scan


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
        return likelihood_kernel(self.n_states)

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
