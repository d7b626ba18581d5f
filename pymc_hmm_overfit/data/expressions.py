"""The syntax trees that ``formulae`` makes of a formula: checking them, and evaluating them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymc_hmm_overfit.arrays import Bools
from pymc_hmm_overfit.data.functions import ALLOWED, ELEMENTWISE, FITTED, as_factor, unfitted
from pymc_hmm_overfit.validation import check_count


class Term(NamedTuple):
    """A product of expressions, and the variables by whose levels its coefficient varies."""

    parts: tuple[Any, ...]
    grouping: tuple[str, ...] = ()

    @property
    def group(self) -> str | None:
        """The name of the grouping, if there is one."""
        return ":".join(self.grouping) or None

    @property
    def text(self) -> str:
        """The term as a formula spells it."""
        return self.label(map(str, self.parts))

    @property
    def is_offset(self) -> bool:
        """Whether the term has no coefficient."""
        return len(self.parts) == 1 and not self.group and callee(self.parts[0]) == "offset"

    def label(self, names: Any) -> str:
        """Join one name for each part, and the group."""
        return (":".join(names) or "1") + (f"|{self.group}" if self.group else "")


class Source(NamedTuple):
    """Where expressions get their variables."""

    size: int
    variable: Callable[[str], Any]
    lagged: Callable[[Any, int], Any]
    describe: Callable[[int], str]
    training: Bools | bool = True
    """The steps that functions learn from, when they are first evaluated."""


def parse(right: str) -> list[Term]:
    """Return the terms of the right side of a formula, but for its intercept."""
    from pymc_hmm_overfit.data.syntax import read_terms

    terms = [Term(parts, grouping) for parts, grouping in read_terms(right) if parts or grouping]
    for term in terms:
        _check_calls(term)
    return terms


def _check_calls(term: Term) -> None:
    for part in term.parts:
        for node in walk(part):
            if (name := callee(node)) and name not in ALLOWED:
                raise ValueError(
                    f"A formula cannot call {name!r}: add a column to the table instead. It can "
                    f"call {', '.join(name for name in ALLOWED if '.' not in name)}."
                )
            if name == "offset" and not (term.is_offset and node is part):
                raise ValueError(f"An offset must be a term of its own, unlike in {term.text!r}.")
            if name == "s" and (term.group or node is not part):
                raise ValueError(f"A spline cannot be inside a function or a group: {term.text!r}.")


def callee(node: Any) -> str | None:
    """Return the name of the function that a node calls, if it is a call."""
    return getattr(node, "callee", None)


def _children(node: Any) -> list[Any]:
    return [*getattr(node, "args", ()), *getattr(node, "kwargs", {}).values()]


def walk(node: Any) -> Iterator[Any]:
    """Yield a node and all below it."""
    yield node
    for child in _children(node):
        yield from walk(child)


def lags_in(node: Any, lag: int = 0) -> Iterator[tuple[str, int]]:
    """Yield each variable below a node, with how many steps back it is read."""
    if hasattr(node, "name"):
        yield node.name, lag
    if callee(node) == "lag":
        lag += _lag(node)
    for child in _children(node):
        yield from lags_in(child, lag)


def _lag(node: Any) -> int:
    given = _children(node)[1:]
    if not node.args or len(given) > 1 or set(node.kwargs) - {"n"}:
        raise ValueError(f"A lag is written lag(column, n), unlike {node}.")
    return check_count(f"n` in `{node}", getattr(given[0], "value", str(given[0])) if given else 1)


def evaluate(node: Any, source: Source) -> Any:
    """Return a literal, a Categorical, or floats with one row per step and NaN where unknown."""
    if hasattr(node, "value"):
        return node.value
    if hasattr(node, "name"):
        return source.variable(node.name)
    if callee(node) == "lag":
        return source.lagged(evaluate(node.args[0], source), _lag(node))
    args = [evaluate(arg, source) for arg in node.args]
    kwargs = {key: evaluate(arg, source) for key, arg in getattr(node, "kwargs", {}).items()}
    known = np.ones(source.size, dtype=bool)
    for arg in filter(np.ndim, args):
        known &= ~pd.isna(arg).reshape(source.size, -1).any(axis=1)
    try:
        with np.errstate(all="ignore"):
            result = _apply(node, args, kwargs, known, source)
        if isinstance(result, pd.Categorical) or not (np.ndim(result) or isinstance(result, float)):
            return result
        result = np.array(result, dtype=float)
    except (TypeError, ValueError, ArithmeticError) as error:
        raise ValueError(f"The term {str(node)!r} cannot be computed. {error}") from error
    if result.ndim == 0:
        return float(result)
    result[~known] = np.nan
    if (bad := known & ~np.isfinite(result).reshape(source.size, -1).all(axis=1)).any():
        raise ValueError(
            f"The term {str(node)!r} is not finite at {source.describe(int(bad.argmax()))}."
        )
    return result


def _apply(node: Any, args: list[Any], kwargs: dict[str, Any], known: Bools, source: Source) -> Any:
    name = callee(node)
    if name is None:
        return node.op(*args)
    if name not in FITTED and (len(args) != 1 or kwargs):
        raise ValueError("It takes one argument.")
    if name == "C":
        return as_factor(args[0])
    if name in {"I", ""}:
        return args[0]
    if not args or isinstance(args[0], pd.Categorical):
        raise ValueError("It needs numbers.")
    if name == "offset":
        return np.broadcast_to(args[0], source.size)
    if name in ELEMENTWISE:
        return ELEMENTWISE[name](args[0])
    x, *options = args
    if np.ndim(x) != 1:
        raise ValueError("It needs one column.")
    if node.stateful_transform is None:
        node.stateful_transform = unfitted(name)
        node.stateful_transform(x[known & source.training], *options, **kwargs)
    # The rows that are not known are blanked afterwards, and any number will do for them.
    return node.stateful_transform(np.where(known, x, 0), *options, **kwargs)
