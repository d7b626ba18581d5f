"""What Ops backed by a kernel share: how each PyTensor backend comes to run them."""

from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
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

    The Numba, C and Python backends run the kernel, and ``jax_forms`` serves JAX. Wrap the Op in
    ``Blockwise`` for batches.
    """

    __props__: tuple[str, ...] = ("n_states",)

    def __init__(self, n_states: int = 0) -> None:
        self.n_states = n_states  # 0 where one kernel serves every size

    def definition(self, *inputs: TensorVariable) -> Sequence[TensorVariable]:
        """Return the outputs as a graph of PyTensor's own Ops."""
        raise NotImplementedError

    def build_kernel(self) -> Callable[..., Any]:
        """Return a Numba function from the input arrays to the output arrays."""
        raise NotImplementedError

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        """Run the kernel from Python."""
        results = kernel_of(self)(*inputs)
        for cell, result in zip(
            output_storage, results if node.nout > 1 else [results], strict=True
        ):
            cell[0] = result


@cache
def kernel_of(op: KernelOp) -> Callable[..., Any]:
    """Return the Op's kernel, built once."""
    return op.build_kernel()


@register_funcify_and_cache_key(KernelOp)
def _numba_form(op: KernelOp, **_: Any) -> tuple[Callable[..., Any], str]:
    # PyTensor's disk cache never notices a changed kernel, so the key must.
    key = [type(op).__name__, *map(str, op._props()), hash_sources("kernels", "ops")]
    return kernel_of(op), "_".join(key)


@node_rewriter([KernelOp, Blockwise])
def _prepare_for_jax(_: FunctionGraph, node: Apply) -> list[TensorVariable] | None:
    """Register the JAX forms on first use, and expand the Ops that have none."""
    op = getattr(node.op, "core_op", node.op)
    if not isinstance(op, KernelOp) or type(op) in import_module(f"{__package__}.jax_forms").NATIVE:
        return None
    batch_ndim = node.op.batch_ndim(node) if isinstance(node.op, Blockwise) else 0
    core = [x.type.clone(shape=x.type.shape[batch_ndim:])() for x in node.inputs]
    return vectorize_graph(list(op.definition(*core)), dict(zip(core, node.inputs, strict=True)))


optdb.register("prepare_hmm_for_jax", in2out(_prepare_for_jax), "jax", position=-1)
