"""What Ops backed by a kernel share: how each PyTensor backend comes to run them."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from pytensor.compile import optdb
from pytensor.graph import Apply, FunctionGraph, Op, node_rewriter, vectorize_graph
from pytensor.graph.rewriting.basic import in2out
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key
from pytensor.tensor import TensorVariable
from pytensor.tensor.blockwise import Blockwise

from pymc_hmm_overfit.kernels.jit import hash_sources


class KernelOp(Op):
    """An Op that is defined by a PyTensor graph and computed by a Numba kernel.

    Backends that can call compiled code (Numba, C, Python) run the kernel. Those that trace
    (JAX, PyTorch, MLX) get the definition. Wrap the Op in ``Blockwise`` for batches.
    """

    __props__ = ("n_states",)

    def __init__(self, n_states: int = 0) -> None:
        self.n_states = n_states  # 0 where one kernel serves every size

    def definition(self, *inputs: TensorVariable) -> Sequence[TensorVariable]:
        """Return the outputs as a graph of PyTensor's own Ops."""
        raise NotImplementedError(f"{self} runs only on the Numba, C and Python backends.")

    def build_kernel(self) -> Callable[..., Any]:
        """Return a Numba function from the input arrays to the output arrays."""
        raise NotImplementedError

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        """Run the kernel from Python."""
        results = _kernel_of(self)(*inputs)
        for cell, result in zip(
            output_storage, results if node.nout > 1 else [results], strict=True
        ):
            cell[0] = result


@cache
def _kernel_of(op: KernelOp) -> Callable[..., Any]:
    return op.build_kernel()


@register_funcify_and_cache_key(KernelOp)
def _numba_form(op: KernelOp, **_: Any) -> tuple[Callable[..., Any], str]:
    # PyTensor's disk cache never notices a changed kernel, so the key must.
    return _kernel_of(op), f"{type(op).__name__}_{op.n_states}_{hash_sources('kernels', 'ops')}"


@node_rewriter([KernelOp, Blockwise])
def _expand_definition(_: FunctionGraph, node: Apply) -> list[TensorVariable] | None:
    op = getattr(node.op, "core_op", node.op)
    if not isinstance(op, KernelOp):
        return None
    batch_ndim = node.op.batch_ndim(node) if isinstance(node.op, Blockwise) else 0
    core = [x.type.clone(shape=x.type.shape[batch_ndim:])() for x in node.inputs]
    return vectorize_graph(list(op.definition(*core)), dict(zip(core, node.inputs, strict=True)))


optdb.register(
    "expand_hmm_kernels", in2out(_expand_definition), "jax", "pytorch", "mlx", position=-1
)
