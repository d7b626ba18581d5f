"""A vector of doubles for Numba, with one lane per hidden state.

A recursion over time cannot be vectorised along time, and LLVM will not vectorise a loop over
three states. So the kernels hold all states in one explicit vector, which LLVM maps to whatever
registers the processor has. Kernels take a ``lanes`` tuple whose *length* is the vector's width:
Numba compiles once per tuple length, so one build serves every number of states that fits.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from pymc_hmm_overfit.kernels.elementary import emit_exp, emit_log

type Lanes = tuple[int, ...]

_DOUBLE, _INT32, _INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)
_CONTRACT = ("contract",)


def lanes_for(n_states: int) -> Lanes:
    """Return the ``lanes`` argument of a kernel that works on this many states.

    It must be exactly this: a row too short for its lanes is read and written past its end.
    """
    return (0,) * (4 if n_states <= 4 else 8 * math.ceil(n_states / 8))


class Vector(types.Type):
    """The Numba type of ``width`` doubles."""

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"Vector({width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_DOUBLE, vector.width))


def _constant(element: ir.Type, values: Any) -> ir.Constant:
    values = list(values)
    return ir.Constant(ir.VectorType(element, len(values)), values)


def _repeat(builder: Any, scalar: Any, width: int) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, width)(None), scalar, _INT32(0))
    return builder.shuffle_vector(first, first, _constant(_INT32, [0] * width))


def _call(builder: Any, name: str, returns: ir.Type, *args: Any) -> Any:
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _row(context: Any, builder: Any, kind: Any, array: Any, index: list[Any], width: int) -> Any:
    """Address of ``array[*index]``, and the mask of the lanes that lie inside that row."""
    view = context.make_array(kind)(context, builder, array)
    start = cgutils.get_item_pointer(context, builder, kind, view, [*index, _INT64(0)])
    length = builder.trunc(builder.extract_value(view.shape, kind.ndim - 1), _INT32)
    inside = builder.icmp_signed(
        "<", _constant(_INT32, range(width)), _repeat(builder, length, width)
    )
    # Saying which lanes `lanes_for` always fills spares them the mask, which is slow under AVX2.
    n_full = 0 if width == 4 else max(4, width - 8)
    inside = builder.or_(inside, _constant(ir.IntType(1), [int(i < n_full) for i in range(width)]))
    return builder.bitcast(start, ir.VectorType(_DOUBLE, width).as_pointer()), inside


def _indices(context: Any, builder: Any, kind: Any, index: Any) -> list[Any]:
    if not isinstance(kind, types.BaseTuple):
        return [context.cast(builder, index, kind, types.int64)]
    parts = zip(cgutils.unpack_tuple(builder, index), kind, strict=True)
    return [context.cast(builder, part, part_kind, types.int64) for part, part_kind in parts]


def _masked_load(builder: Any, row: Any, fill: Any) -> Any:
    address, inside = row
    name = f"llvm.masked.load.v{fill.type.count}f64.p0"
    return _call(builder, name, fill.type, address, _INT32(8), inside, fill)


def _is_table(array: Any) -> bool:
    return array.layout == "C" and array.dtype == types.float64


@intrinsic
def full(_: Any, lanes: Any, value: Any) -> Any:
    """Return a vector with ``value`` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _repeat(builder, args[1], len(lanes))

    return Vector(len(lanes))(lanes, types.float64), generate


@intrinsic
def load(_: Any, array: Any, index: Any, fill: Any) -> Any:
    """Return the row ``array[index]``; lanes past its end come from the vector ``fill``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        where = _indices(context, builder, index, args[1])
        row = _row(context, builder, array, args[0], where, fill.width)
        return _masked_load(builder, row, args[2])

    return (fill(array, index, fill), generate) if _is_table(array) else None


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Set the row ``array[index]``, ignoring lanes past its end."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        where = _indices(context, builder, index, args[1])
        address, inside = _row(context, builder, array, args[0], where, vector.width)
        name = f"llvm.masked.store.v{vector.width}f64.p0"
        _call(builder, name, ir.VoidType(), args[2], address, _INT32(8), inside)
        return context.get_dummy_value()

    return (types.none(array, index, vector), generate) if _is_table(array) else None


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_CONTRACT)


def _matrix_product(times: Callable[..., Any], plus: Callable[..., Any]) -> Any:
    """Make ``vector @ matrices[index]`` in some arithmetic. Spare lanes must hold its zero."""

    @intrinsic
    def product(_: Any, vector: Any, matrices: Any, index: Any) -> Any:
        width = vector.width

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            weights, array, which = args
            shape = context.make_array(matrices)(context, builder, array).shape
            terms = []
            for i in range(width):
                # A spare lane has weight zero, so any real row serves it.
                real = builder.icmp_signed("<", _INT64(i), builder.extract_value(shape, 1))
                where = [which, builder.select(real, _INT64(i), _INT64(0))]
                row = _row(context, builder, matrices, array, where, width)
                weight = builder.shuffle_vector(weights, weights, _constant(_INT32, [i] * width))
                values = _masked_load(builder, row, weights.type(None))
                terms.append(times(builder, weight, values))
                if len(terms) > min(4, width // 2):  # several running sums shorten the wait
                    terms.append(plus(builder, terms.pop(0), terms.pop()))
            while len(terms) > 1:
                terms.append(plus(builder, terms.pop(0), terms.pop(0)))
            return terms[0]

        return (vector(vector, matrices, types.int64), generate) if _is_table(matrices) else None

    return product


vecmat = _matrix_product(_arithmetic("fmul"), _arithmetic("fadd"))
max_plus = _matrix_product(_arithmetic("fadd"), _larger)


def _widened(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """Return the arguments as vectors like the result, with a number in every lane."""
    width = signature.return_type.width
    return [
        value
        if isinstance(kind, Vector)
        else _repeat(builder, context.cast(builder, value, kind, types.float64), width)
        for value, kind in zip(args, signature.args, strict=True)
    ]


def _lanewise(emit: Callable[..., Any]) -> Any:
    """Make a two-argument intrinsic from an IR emitter; either argument may be a scalar."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return emit(builder, *_widened(context, builder, signature, args))

        return (left if isinstance(left, Vector) else right)(left, right), generate

    return apply


def _define_operator(instruction: str, *operators: Any) -> None:
    """Emit the instruction in place; an overload would compile a function for each kind of use."""

    def result(left: Any, right: Any) -> Any:
        return next((kind for kind in (left, right) if isinstance(kind, Vector)), None)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _arithmetic(instruction)(builder, *_widened(context, builder, signature, args))

    for python_operator in operators:
        type_callable(python_operator)(lambda _: result)
        for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
            lower_builtin(python_operator, *kinds)(generate)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv, operator.itruediv)


maximum = _lanewise(_larger)
minimum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
is_at_most = _lanewise(
    lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("<=", a, b), a.type)
)


def _reduction(combine: Callable[..., Any]) -> Any:
    @intrinsic
    def reduce(_: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            def lanes(value: Any, start: int, stop: int) -> Any:
                return builder.shuffle_vector(value, value, _constant(_INT32, range(start, stop)))

            blocks = [args[0]]
            if vector.width > 8:
                blocks = [lanes(args[0], i, i + 8) for i in range(0, vector.width, 8)]
            value = blocks.pop()
            for block in blocks:
                value = combine(builder, value, block)
            while (half := value.type.count // 2) > 0:
                value = combine(builder, lanes(value, 0, half), lanes(value, half, 2 * half))
            return builder.extract_element(value, _INT32(0))

        return types.float64(vector), generate

    return reduce


total = _reduction(lambda builder, a, b: builder.fadd(a, b))
largest = _reduction(_larger)


@intrinsic
def any_above(_: Any, vector: Any, limit: Any) -> Any:
    """Tell whether some lane exceeds ``limit``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        above = builder.fcmp_ordered(">", args[0], _repeat(builder, args[1], vector.width))
        bits = builder.bitcast(above, ir.IntType(vector.width))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(vector, types.float64), generate


def _function(emit: Callable[[Any, Any], Any]) -> Any:
    @intrinsic
    def apply(_: Any, vector: Any) -> Any:
        return vector(vector), lambda _context, builder, _signature, args: emit(builder, args[0])

    return apply


exp = _function(emit_exp)
log = _function(emit_log)
