"""What Ops backed by a kernel share: how each PyTensor backend comes to run them."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

from pytensor.compile import optdb
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Apply, FunctionGraph, Op, node_rewriter, vectorize_graph
from pytensor.graph.rewriting.basic import get_active_mode, in2out
from pytensor.link.basic import JITLinker
from pytensor.link.jax.linker import JAXLinker
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key
from pytensor.link.numba.linker import NumbaLinker
from pytensor.tensor import TensorVariable
from pytensor.tensor.blockwise import Blockwise

from pymc_hmm_overfit.kernels.jit import hash_sources

_LOCK = threading.RLock()


@contextmanager
def graph_lock() -> Iterator[None]:
    """Let one thread at a time build, compile or ``eval`` graphs. It may be nested, or decorate.

    PyTensor changes its global flags and puts them back, so two threads leave them changed.
    """
    with _LOCK:
        yield


class KernelOp(Op):
    """An Op that is defined by a PyTensor graph and computed by a Numba kernel.

    The Numba, C and Python backends run the kernel, and ``jax_forms`` serves JAX. Any other backend
    gets the definition. Wrap the Op in ``Blockwise`` for batches.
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


def by_definition(node: Apply) -> list[TensorVariable]:
    """Return the outputs of a ``KernelOp``, batched or not, as a graph that needs no kernel."""
    op = getattr(node.op, "core_op", node.op)
    batch_ndim = node.op.batch_ndim(node) if isinstance(node.op, Blockwise) else 0
    core = [x.type.clone(shape=x.type.shape[batch_ndim:])() for x in node.inputs]
    return vectorize_graph(list(op.definition(*core)), dict(zip(core, node.inputs, strict=True)))


@node_rewriter([KernelOp, Blockwise, OpFromGraph])
def _suit_backend(fgraph: FunctionGraph, node: Apply) -> list[TensorVariable] | None:
    """Replace an Op by its definition, where the backend has no other way to run it."""
    op, linker = getattr(node.op, "core_op", node.op), get_active_mode(fgraph).linker
    if isinstance(linker, NumbaLinker) or not isinstance(linker, JITLinker):
        return None
    # The import registers the JAX forms, also for the Ops that a distribution still hides.
    native = (
        import_module(f"{__package__}.jax_forms").NATIVE if isinstance(linker, JAXLinker) else ()
    )
    if not isinstance(op, KernelOp) or type(op) in native:
        return None
    is_defined = type(op).definition is not KernelOp.definition  # random draws are not
    return by_definition(node) if is_defined else None


# Every backend runs the rewrites of this tag.
optdb.register("hmm_suit_backend", in2out(_suit_backend), "minimum_compile", position=0)
