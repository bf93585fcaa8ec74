"""Constructors for IR expressions, with constant folding."""

from collections.abc import Callable, Sequence

from mdpc.base.diagnostics import Fault, OverLimit, Span
from mdpc.base.numbers.numerals import simplify
from mdpc.lang.ir.closures import closure
from mdpc.lang.ir.expressions import (
    FALSE,
    TRUE,
    Apply,
    Const,
    Expr,
    Select,
    Within,
    locals_read,
)

_LONGEST_CHAIN = 32


def fold(expression: Expr) -> Expr:
    """Evaluate an expression that reads no register. An error is put off until it is reached."""
    if locals_read(expression):
        return expression
    try:
        return Const(simplify(closure(expression)({})))
    except OverLimit:
        raise
    except Fault:
        return expression


def apply(operation: str, *operands: Expr, whole: bool, span: Span | None = None) -> Expr:
    expression = Apply(operation, operands, whole, span)
    return fold(expression) if all(type(x) is Const for x in operands) else expression


def select(selector: Expr, options: Sequence[Expr]) -> Expr:
    if isinstance(selector, Const):
        return options[int(selector.value)]
    return Select(selector, tuple(options), all(option.whole for option in options))


def within(value: Expr, low: int, high: int, complaint: Callable[[int], str], span: Span) -> Expr:
    if isinstance(value, Const) and low <= value.value <= high:
        return value
    return Within(value, low, high, complaint, span)


def both(first: Expr, second: Expr) -> Expr:
    return select(first, (FALSE, second))


def either(first: Expr, second: Expr) -> Expr:
    return select(first, (second, TRUE))


def balanced(combine: Callable[[Expr, Expr], Expr], parts: Sequence[Expr], empty: Expr) -> Expr:
    """Join parts by an associative operation, in a tree shallow enough to recurse over."""
    if len(parts) < 2:
        return parts[0] if parts else empty
    half = (len(parts) + 1) // 2
    return combine(balanced(combine, parts[:half], empty), balanced(combine, parts[half:], empty))


def all_of(conditions: Sequence[Expr]) -> Expr:
    return balanced(both, conditions, TRUE)


def any_of(conditions: Sequence[Expr]) -> Expr:
    return balanced(either, conditions, FALSE)


def first_that_holds(conditions: Sequence[Expr], values: Sequence[Expr]) -> Expr:
    """`v1 if c1 else v2 if c2 else … vn`. A long chain is halved, to keep the tree shallow."""
    if not conditions:
        return values[0]
    count = 1 if len(conditions) < _LONGEST_CHAIN else len(conditions) // 2
    early = first_that_holds(conditions[: count - 1], values[:count])
    late = first_that_holds(conditions[count:], values[count:])
    return select(any_of(conditions[:count]), (late, early))


def total(terms: Sequence[Expr], span: Span | None = None) -> Expr:
    def add(x: Expr, y: Expr) -> Expr:
        return apply("add", x, y, whole=x.whole and y.whole, span=span)

    return balanced(add, terms, Const(0))
