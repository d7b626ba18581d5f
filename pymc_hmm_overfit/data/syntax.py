"""The terms of a formula, from the parser of ``formulae``, which is imported only with this."""

import operator
from typing import Any

from formulae.expr import Unary
from formulae.parser import Parser
from formulae.resolver import Resolver
from formulae.scanner import Scanner
from formulae.terms import Intercept, Model, Term, Variable
from formulae.terms.call_resolver import CallResolver, LazyCall, LazyOperator, LazyVariable


class _Arithmetic(CallResolver):
    def visitGroupingExpr(self, expr: Any) -> Any:
        # As a call with no name, parentheses stay in the term's text.
        return LazyCall("", [expr.expression.accept(self)], {})

    def visitBinaryExpr(self, expr: Any) -> Any:
        node = super().visitBinaryExpr(expr)
        if node.op is operator.pow and isinstance(expr.left, Unary):  # -x**2 is not (-x)**2
            signed, power = node.args
            return LazyOperator(signed.op, LazyOperator(operator.pow, signed.args[0], power))
        return node


class _Terms(Resolver):
    """Treats a call as a variable named by its text, as the library cannot compare all calls."""

    def __init__(self, tree: Any) -> None:
        super().__init__(tree)
        self.calls: dict[str, Any] = {}

    def visitCallExpr(self, expr: Any) -> Any:
        call = _Arithmetic(expr).resolve()
        self.calls[str(call)] = call
        return Term(Variable(str(call)))

    def parts(self, term: Any) -> tuple[Any, ...]:
        """Return the expressions that a term multiplies; an intercept has none."""
        components = getattr(term, "components", ())
        for part in components:
            if not isinstance(part.name, str) or part.reference is not None:
                raise ValueError("Arithmetic and comparisons belong inside I().")
        return tuple(self.calls.get(part.name, LazyVariable(part.name)) for part in components)


def read_terms(right: str) -> list[tuple[tuple[Any, ...], tuple[str, ...]]]:
    """Return each term's expressions and the names that group it, with the intercepts."""
    try:
        if "~" in right or right.count("`") % 2:
            raise ValueError("It has a stray ~ or `.")
        parser = Parser(Scanner(right).scan())
        resolver = _Terms(parser.parse())
        if not parser.at_end():
            raise ValueError(f"Something is missing before {parser.peek().lexeme!r}.")
        model = resolver.resolve()
        model = model if isinstance(model, Model) else Model(model)
        if Intercept() not in model.common_terms:
            raise ValueError("Each state has its own intercept: drop `0 +` or `- 1`.")
        return [(resolver.parts(term), ()) for term in model.common_terms] + [
            (resolver.parts(term.expr), tuple(part.name for part in term.factor.components))
            for term in model.group_terms
        ]
    except Exception as error:  # the library raises many kinds
        raise ValueError(f"The formula {right!r} cannot be read. {error}") from error
