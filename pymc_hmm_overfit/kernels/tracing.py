"""From a log density in plain NumPy to machine code, in a twentieth of a second.

The code works on a buffer (row, ``CHUNK``). It reads a row for each datum and each predictor, then
writes the log density, its gradient and the upper triangle of its Hessian. Kernels call it by its
address, so they are compiled once for all laws.
"""

import itertools
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from pymc_hmm_overfit.kernels.jets import Jet, Traced

CHUNK = 520  # not a power of two, so that rows do not compete for the same cache lines
_WIDTH = 8
_INT, _VECTOR = ir.IntType(64), ir.VectorType(ir.DoubleType(), _WIDTH)
_SIGNATURE = ir.FunctionType(ir.VoidType(), [ir.DoubleType().as_pointer(), _INT])


def _emit(
    function: Any, log_density: Callable[..., Any], varying: tuple[bool, ...], n_slopes: int
) -> None:
    builder = ir.IRBuilder(function.append_basic_block())
    buffer, count = function.args

    def address(row: int, at: Any) -> Any:
        cell = builder.gep(buffer, [builder.add(_INT(row * CHUNK), at)])
        return builder.bitcast(cell, _VECTOR.as_pointer())

    # Read before the loop, so that LLVM hoists all that depends on these alone.
    first = ir.Constant(ir.VectorType(ir.IntType(32), _WIDTH), [0] * _WIDTH)
    heads = [builder.load(address(row, _INT(0)), align=8) for row in range(len(varying))]
    heads = [builder.shuffle_vector(head, head, first) for head in heads]
    with cgutils.for_range_slice(builder, _INT(0), count, _INT(_WIDTH)) as (at, _):
        inputs: list[Any] = [
            Traced(builder, builder.load(address(row, at), align=8) if varies else heads[row])
            for row, varies in enumerate(varying)
        ]
        zero = Traced(builder, ir.Constant(_VECTOR, [0.0] * _WIDTH))
        for i in range(n_slopes):
            inputs[i - n_slopes] = Jet(inputs[i - n_slopes], {(i,): 1.0})
        result = log_density(*inputs)
        pairs = itertools.combinations_with_replacement(range(n_slopes), 2)
        keys = [*zip(range(n_slopes)), *pairs]
        outputs = [result.value, *(result.slopes.get(k, 0.0) for k in keys)] if keys else [result]
        for row, output in enumerate(outputs, start=len(varying)):
            traced = output if isinstance(output, Traced) else zero + output
            builder.store(traced.value, address(row, at), align=8)
    builder.ret_void()


@cache
@global_compiler_lock
def compiled(log_density: Callable[..., Any], varying: tuple[bool, ...], n_slopes: int) -> int:
    """Return the address of the code, with derivatives in the last ``n_slopes`` arguments.

    Of an argument that is not ``varying``, only the first entry of its row is read.
    """
    library = cpu_target.target_context.codegen().create_library("law")
    module, name = library.create_ir_module("law"), f"law_{len(_LIBRARIES)}"
    _emit(ir.Function(module, _SIGNATURE, name), log_density, varying, n_slopes)
    library.add_ir_module(module)
    _LIBRARIES.append(library)
    return library.get_pointer_to_function(name)


_LIBRARIES: list[Any] = []  # they own the code


@intrinsic
def run(_: Any, address: Any, buffer: Any, count: Any) -> Any:
    """Call the code at ``address`` on the first ``count`` columns of ``buffer``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = context.make_array(buffer)(context, builder, args[1]).data
        builder.call(builder.inttoptr(args[0], _SIGNATURE.as_pointer()), [start, args[2]])
        return context.get_dummy_value()

    return types.none(types.int64, buffer, types.int64), generate
