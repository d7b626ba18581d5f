"""LLVM code for the exponential and logarithm of a vector, which LLVM would do lane by lane."""

import math
from typing import Any

from llvmlite import ir

EXP_CUTOFF = -392.0
"""``exp`` is zero below this, about 1e-170, which keeps slow subnormal numbers out of products."""

_LOG2_HEAD = 0.693145751953125  # few bits, so that its multiples are exact
_LOG2_TAIL = 1.4286068203094173e-06
_ROOT_HALF_BITS, _ONE_BITS, _TWO_TO_52_BITS = 0x3FE6A09E667F3BCD, 0x3FF << 52, 0x433 << 52


class _Emitter:
    """Shorthand for instructions on vectors of one width. Python numbers become constants."""

    def __init__(self, builder: Any, like: Any) -> None:
        self.builder, self.floats = builder, like.type
        self.integers = ir.VectorType(ir.IntType(64), like.type.count)

    def vector(self, value: Any) -> Any:
        if not isinstance(value, int | float):
            return value
        kind = self.integers if isinstance(value, int) else self.floats
        return ir.Constant(kind, [value] * kind.count)

    def __call__(self, instruction: str, *operands: Any) -> Any:
        return getattr(self.builder, instruction)(*map(self.vector, operands))

    def fma(self, a: Any, b: Any, c: Any) -> Any:
        product = self.builder.fmul(self.vector(a), self.vector(b), flags=("contract",))
        return self.builder.fadd(product, self.vector(c), flags=("contract",))

    def where(self, a: Any, relation: str, b: float, then: Any, otherwise: Any) -> Any:
        return self("select", self("fcmp_ordered", relation, a, b), then, otherwise)

    def polynomial(self, coefficients: list[Any], x: Any) -> Any:
        """Use Estrin's scheme, whose chain of dependent steps is short."""
        while len(coefficients) > 1:
            pairs = zip(coefficients[::2], coefficients[1::2], strict=False)
            paired = [self.fma(high, x, low) for low, high in pairs]
            coefficients, x = paired + coefficients[2 * len(paired) :], self("fmul", x, x)
        return coefficients[0]


def emit_exp(builder: Any, x: Any) -> Any:
    """Emit ``exp(x)`` for lanes below 709, to about one rounding."""
    emit = _Emitter(builder, x)
    # Adding this leaves round(x) + 1023, the exponent field of 2 ** round(x), in the low bits.
    shifter = 2.0**52 + 2.0**51 + 1023
    bounded = emit.where(x, "<", EXP_CUTOFF, EXP_CUTOFF, x)
    shifted = emit.fma(bounded, 1 / math.log(2), shifter)
    doublings = emit("fsub", shifted, shifter)
    rest = emit.fma(doublings, -_LOG2_TAIL, emit.fma(doublings, -_LOG2_HEAD, bounded))
    series = emit.polynomial([1 / math.factorial(i) for i in range(13)], rest)
    scale = emit("bitcast", emit("shl", emit("bitcast", shifted, emit.integers), 52), emit.floats)
    return emit.where(x, "<", EXP_CUTOFF, 0.0, emit("fmul", series, scale))


def emit_log(builder: Any, x: Any) -> Any:
    """Emit ``log(x)`` for any lanes, to about two roundings."""
    emit = _Emitter(builder, x)
    normal = emit.where(x, "<", 1e-300, emit("fmul", x, 2.0**64), x)
    # The offset splits x into a power of two and a factor between sqrt(1 / 2) and sqrt(2).
    bits = emit("add", emit("bitcast", normal, emit.integers), _ONE_BITS - _ROOT_HALF_BITS)
    factor = emit("bitcast", emit("add", emit("and_", bits, 2**52 - 1), _ROOT_HALF_BITS), x.type)
    exponent = emit("bitcast", emit("or_", emit("lshr", bits, 52), _TWO_TO_52_BITS), x.type)
    doublings = emit("fsub", exponent, emit.where(x, "<", 1e-300, 2.0**52 + 1087, 2.0**52 + 1023))
    ratio = emit("fdiv", emit("fsub", factor, 1.0), emit("fadd", factor, 1.0))
    series = emit.polynomial([2 / (2 * i + 1) for i in range(10)], emit("fmul", ratio, ratio))
    result = emit.fma(doublings, math.log(2), emit("fmul", ratio, series))
    not_positive = emit.where(x, "==", 0.0, -math.inf, math.nan)
    return emit.where(x, ">", 0.0, emit.where(x, "<", math.inf, result, x), not_positive)
