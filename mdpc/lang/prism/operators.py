"""PRISM's operators and functions on typed values. A `double` is an exact number here."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Literal, NamedTuple

from flint import fmpq

from mdpc.base.diagnostics import Fault, Span
from mdpc.base.numbers import arithmetic
from mdpc.base.numbers.derived import Derived, Number
from mdpc.lang.ir.expressions import Apply, Const, Expr
from mdpc.lang.ir.folding import any_of, apply, balanced, select, within

Type = Literal["bool", "int", "double"]

_LONGEST_NESTED_CHAIN = 16
_LARGEST_LOGARITHM_DENOMINATOR = 64


class Typed(NamedTuple):
    expr: Expr
    type: Type


def widest(values: Sequence[Typed]) -> Type:
    return "double" if any(value.type == "double" for value in values) else values[0].type


def operate(operation: str, span: Span, *operands: Expr) -> Expr:
    """An operation that takes integers to an integer."""
    return apply(operation, *operands, whole=all(x.whole for x in operands), span=span)


def first_that_holds(conditions: Sequence[Expr], values: Sequence[Expr]) -> Expr:
    """`c1 ? v1 : c2 ? v2 : … : last`, in a tree shallow enough to recurse over."""
    if len(conditions) > _LONGEST_NESTED_CHAIN:
        half = len(conditions) // 2
        early = first_that_holds(conditions[: half - 1], values[:half])
        late = first_that_holds(conditions[half:], values[half:])
        return select(any_of(conditions[:half]), (late, early))
    result = values[-1]
    for condition, value in zip(reversed(conditions), reversed(values[:-1]), strict=True):
        result = select(condition, (result, value))
    return result


def power(span: Span, base: Typed, exponent: Typed) -> Typed:
    kind, times = widest([base, exponent]), exponent.expr
    if times == Const(2):
        return Typed(operate("multiply", span, base.expr, base.expr), kind)
    if kind == "int":
        complaint = "a power of two ints cannot have the exponent {}; make the base a double"
        times = within(times, 0, 2**62, complaint.format, span)
    return Typed(apply("power", base.expr, times, whole=kind == "int", span=span), kind)


def _extreme(name: str) -> Callable[..., Typed]:
    def function(span: Span, *values: Typed) -> Typed:
        parts = [value.expr for value in values]
        result = balanced(lambda x, y: operate(name, span, x, y), parts, parts[0])
        return Typed(result, widest(values))

    return function


def _floor(span: Span, value: Typed) -> Typed:
    match value.expr:
        case Apply("divide", (top, bottom)) if top.whole and bottom.whole:
            return Typed(operate("floor_divide", span, top, bottom), "int")
    return Typed(apply("floor", value.expr, whole=True, span=span), "int")


def _ceil(span: Span, value: Typed) -> Typed:
    return Typed(apply("ceil", value.expr, whole=True, span=span), "int")


def _round(span: Span, value: Typed) -> Typed:
    """A tie goes up, so `round(-1.5)` is -1."""
    return _floor(span, Typed(operate("add", span, value.expr, Const(fmpq(1, 2))), "double"))


def _mod(span: Span, value: Typed, modulus: Typed) -> Typed:
    if "double" in (value.type, modulus.type):
        raise Fault("`mod` needs two ints", "`floor(x)` makes an int of a double", span=span)
    complaint = "`mod` needs a positive modulus, but got {}".format
    positive = within(modulus.expr, 1, 2**62, complaint, span)
    return Typed(operate("modulo", span, value.expr, positive), "int")


def _log(span: Span, value: Typed, base: Typed) -> Typed:
    question = Const(_logarithm), Const("__call__"), value.expr, base.expr
    return Typed(apply("ask", *question, whole=False, span=span), "double")


def _logarithm(number: Number, base: Number) -> Number:
    """Rational where it is, so that `floor(log(8, 2))` needs no bounds."""
    quotient = arithmetic.divide(arithmetic.log(number), arithmetic.log(base))
    if isinstance(number, Derived) or isinstance(base, Derived):
        return quotient
    estimate = float(quotient)
    near = Fraction(estimate).limit_denominator(_LARGEST_LOGARITHM_DENOMINATOR)
    if math.isclose(near, estimate):
        exponent = fmpq(near.numerator, near.denominator)
        raised = arithmetic.power(base, exponent)
        if not isinstance(raised, Derived) and raised == number:
            return exponent
    return quotient


class Function(NamedTuple):
    """`arity` is None for two or more arguments."""

    arity: int | None
    lower: Callable[..., Typed]


FUNCTIONS = {
    "min": Function(None, _extreme("min")),
    "max": Function(None, _extreme("max")),
    "floor": Function(1, _floor),
    "ceil": Function(1, _ceil),
    "round": Function(1, _round),
    "pow": Function(2, power),
    "mod": Function(2, _mod),
    "log": Function(2, _log),
}
