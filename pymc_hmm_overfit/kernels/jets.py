"""Numbers that emit LLVM code when NumPy functions are applied to them, with their derivatives.

A log density written in plain NumPy, and called on these, thereby compiles itself.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import special

from pymc_hmm_overfit.kernels.elementary import emit_exp, emit_log

_LARGEST_EXPONENT = 700.0
_ARITHMETIC = {np.add: "fadd", np.subtract: "fsub", np.multiply: "fmul", np.divide: "fdiv"}
_RELATIONS = {
    np.less: "<",
    np.less_equal: "<=",
    np.greater: ">",
    np.greater_equal: ">=",
    np.equal: "==",
}


class Traced(NDArrayOperatorsMixin):
    """A vector of doubles in the code being built."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    def _operand(self, other: Any) -> Any:
        if isinstance(other, Traced):
            return other.value
        kind = ir.VectorType(ir.DoubleType(), self.value.type.count)
        return ir.Constant(kind, [float(other)] * kind.count)

    def __array_ufunc__(self, ufunc: Any, _: str, *inputs: Any) -> Any:
        if any(isinstance(x, Jet) for x in inputs):
            return NotImplemented
        builder, operands = self.builder, [self._operand(x) for x in inputs]
        if ufunc in _ARITHMETIC:
            value = getattr(builder, _ARITHMETIC[ufunc])(*operands, flags=("contract",))
        elif ufunc in _RELATIONS:
            value = builder.fcmp_ordered(_RELATIONS[ufunc], *operands)
        elif ufunc is np.exp:
            capped = np.minimum(_LARGEST_EXPONENT, self)  # type: ignore[call-overload]
            value = emit_exp(builder, capped.value)
        elif ufunc is np.log:
            value = emit_log(builder, *operands)
        elif ufunc in (np.sqrt, np.rint):
            kind = self.value.type
            name = f"llvm.{ufunc.__name__}.v{kind.count}f64"
            known = builder.module.globals.get(name)
            function = known or ir.Function(builder.module, ir.FunctionType(kind, [kind]), name)
            value = builder.call(function, operands)
        else:
            return _composed(ufunc)(*inputs)
        return Traced(builder, value)

    def __array_function__(self, function: Any, _: Any, arguments: Any, __: Any) -> Any:
        if function is not np.where or any(isinstance(x, Jet) for x in arguments):
            return NotImplemented
        return Traced(self.builder, self.builder.select(*map(self._operand, arguments)))


class Jet(NDArrayOperatorsMixin):
    """A value with its first and second derivatives, keyed ``(i,)`` and ``(i, j)``, ``i <= j``."""

    def __init__(self, value: Any, slopes: dict[tuple[int, ...], Any]) -> None:
        self.value, self.slopes = value, slopes

    def chained(self, value: Any, first: Any, second: Any) -> "Jet":
        """Return the function of this that has these derivatives."""
        slopes = {key: first * slope for key, slope in self.slopes.items()}
        return Jet(value, _sum(slopes, _products(self, self, second / 2)))

    def __array_ufunc__(self, ufunc: Any, _: str, *inputs: Any) -> Any:
        a, b = _as_jet(inputs[0]), _as_jet(inputs[-1])
        x = a.value
        match ufunc:
            case np.add:
                return Jet(x + b.value, _sum(a.slopes, b.slopes))
            case np.subtract:
                return a + -1.0 * b
            case np.multiply:
                left = {key: slope * b.value for key, slope in a.slopes.items()}
                right = {key: slope * x for key, slope in b.slopes.items()}
                return Jet(x * b.value, _sum(left, right, _products(a, b, 1.0)))
            case np.divide:
                inverse = 1 / b.value
                return a * b.chained(inverse, -inverse * inverse, 2 * inverse * inverse * inverse)
            case np.exp:
                return a.chained(*[np.exp(x)] * 3)
            case np.log:
                return a.chained(np.log(x), 1 / x, -(1 / x) * (1 / x))
            case np.sqrt:
                return a.chained(np.sqrt(x), 0.5 / np.sqrt(x), -0.25 / (x * np.sqrt(x)))
        if ufunc in _RELATIONS or ufunc is np.rint:
            return ufunc(*(_as_jet(operand).value for operand in inputs))
        if len(inputs) > 1 or list(a.slopes) == [(-1,)]:
            return _composed(ufunc)(*inputs)
        # A long series costs less in one variable than in all that its argument depends on.
        inner = _composed(ufunc)(Jet(x, {(-1,): 1.0}))
        return a.chained(inner.value, inner.slopes[-1,], inner.slopes.get((-1, -1), 0.0))

    def __array_function__(self, function: Any, _: Any, arguments: Any, __: Any) -> Any:
        if function is not np.where:
            return NotImplemented
        test, a, b = arguments[0], _as_jet(arguments[1]), _as_jet(arguments[2])
        slopes = {
            key: np.where(test, a.slopes.get(key, 0.0), b.slopes.get(key, 0.0))
            for key in a.slopes | b.slopes
        }
        return Jet(np.where(test, a.value, b.value), slopes)


def _as_jet(value: Any) -> Jet:
    return value if isinstance(value, Jet) else Jet(value, {})


def _sum(*terms: dict[tuple[int, ...], Any]) -> dict[tuple[int, ...], Any]:
    total: dict[tuple[int, ...], Any] = {}
    for slopes in terms:
        for key, slope in slopes.items():
            total[key] = total[key] + slope if key in total else slope
    return total


def _products(a: Jet, b: Jet, factor: Any) -> dict[tuple[int, ...], Any]:
    """Return ``factor * (a_i b_j + a_j b_i)`` for each pair of variables."""
    return _sum(
        *(
            {tuple(sorted(i + j)): left * right * (factor * 2 if i == j else factor)}
            for i, left in a.slopes.items()
            for j, right in b.slopes.items()
            if len(i) == len(j) == 1
        )
    )


def _polynomial(coefficients: Any, x: Any) -> Any:
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _log1p(x: Any) -> Any:
    rounded = 1 + x
    return np.log(rounded) + np.where(x < 1, (x - (rounded - 1)) / rounded, 0.0)


def _logaddexp(a: Any, b: Any) -> Any:
    larger = np.maximum(a, b)
    return larger + np.log1p(np.exp(np.where(a > b, b, a) - larger))


def _cos(x: Any) -> Any:
    rest = x - 2 * np.pi * np.rint(x * (0.5 / np.pi))
    return _polynomial([(-1) ** i / math.factorial(2 * i) for i in range(15)], rest * rest)


def _gammaln(x: Any) -> Any:
    """Use Stirling's series, seven further on where that is needed."""
    small = np.minimum(x, 7.0)
    z = np.where(x < 7, x + 7, x)
    skipped = np.where(x < 7, np.log(math.prod(small + i for i in range(7))), 0.0)
    orders, inverse = np.arange(2, 16, 2), 1 / z
    terms = special.bernoulli(14)[orders] / (orders * (orders - 1))
    series = _polynomial(terms, inverse * inverse) * inverse
    return (z - 0.5) * np.log(z) - z + (math.log(2 * math.pi) / 2 + series) - skipped


@cache
def _bessel_series() -> Any:
    def scaled(u: Any) -> Any:
        x = 6 * (1 + u) / (1 - u)
        return special.i0e(x) * np.sqrt(x + 6)

    return np.polynomial.chebyshev.chebinterpolate(scaled, 40)


def _i0e(x: Any) -> Any:
    u, later, latest = (x - 6) / (x + 6), 0.0, 0.0
    for coefficient in _bessel_series()[:0:-1]:  # Clenshaw's recurrence
        later, latest = 2 * u * later - latest + coefficient, later
    return (u * later - latest + _bessel_series()[0]) / np.sqrt(x + 6)


_COMPOSED: dict[Any, Callable[..., Any]] = {
    np.negative: lambda x: -1.0 * x,
    np.square: lambda x: x * x,
    np.power: lambda x, power: math.prod([x] * (power - 1), start=x),
    np.absolute: lambda x: np.where(x < 0, -x, x),
    np.maximum: lambda a, b: np.where(a > b, a, b),
    np.minimum: lambda a, b: np.where(a < b, a, b),
    np.log1p: _log1p,
    np.logaddexp: _logaddexp,
    np.cos: _cos,
    np.sin: lambda x: np.cos(x - np.pi / 2),
    special.expit: lambda x: 1 / (1 + np.exp(-x)),
    special.xlogy: lambda x, y: np.where(x == 0, 0.0, x * np.log(y)),
    special.gammaln: _gammaln,
    special.i0e: _i0e,
}


def _composed(ufunc: Any) -> Callable[..., Any]:
    if ufunc not in _COMPOSED:
        raise TypeError(f"A log density cannot use {ufunc.__name__} until it is defined here.")
    return _COMPOSED[ufunc]
