"""Division by 0 within `min`, `max` and comparisons, where PRISM's infinite quotient does no harm.

So `min(5, 1/x)` is 5 at x = 0. An infinity that remains in the result is an error, as is 0/0.
"""

from collections.abc import Iterator

from mdpc.base.diagnostics import Fault, Span
from mdpc.base.numbers import arithmetic
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.reals import INFINITY, MINUS_INFINITY, Infinite
from mdpc.lang.ir.closures import closure
from mdpc.lang.ir.expressions import Apply, Const, Expr, Select, locals_read
from mdpc.lang.ir.folding import any_of, apply, select
from mdpc.lang.ir.operations import OPERATIONS, Operation


def with_infinities(expression: Expr, span: Span) -> Expr:
    """The same, but evaluated in the extended reals wherever one of its divisors is 0."""
    plain = _unwrapped(expression)
    tests = [apply("eq", divisor, Const(0), whole=True) for divisor in _divisors(plain)]
    if not tests:
        return expression
    read = sorted(locals_read(plain))
    call: tuple[Expr, ...] = (
        Const(_Extended(plain, [x.number for x in read])),
        Const("__call__"),
        *read,
    )
    return select(any_of(tests), (plain, apply("ask", *call, whole=plain.whole, span=span)))


class _Extended:
    """An expression as a function of the registers that it reads."""

    def __init__(self, expression: Expr, registers: list[int]) -> None:
        self._compute = closure(expression, EXTENDED_OPERATIONS)
        self._registers = registers

    def __call__(self, *values: Number) -> Number:
        result = self._compute(dict(zip(self._registers, values, strict=True)))
        if isinstance(result, Infinite):
            raise Fault("division by 0")
        return result


def _divide(dividend: Number, divisor: Number) -> Number:
    if divisor == 0 and dividend != 0:
        return INFINITY if dividend > 0 else MINUS_INFINITY
    return arithmetic.divide(dividend, divisor)


EXTENDED_OPERATIONS = {**OPERATIONS, "divide": Operation(_divide)}


def _unwrapped(expression: Expr) -> Expr:
    """Undo `with_infinities` in the parts, whose infinities may vanish in the whole."""
    match expression:
        case Select(_, (plain, Apply("ask", (Const(_Extended()), *_)))):
            return plain
        case Apply(_, operands):
            return expression._replace(operands=tuple(map(_unwrapped, operands)))
    return expression


def _divisors(expression: Expr) -> Iterator[Expr]:
    """Those that may be 0 and are always evaluated, the innermost first."""
    if isinstance(expression, Apply):
        for operand in expression.operands:
            yield from _divisors(operand)
        if expression.operation == "divide":
            divisor = expression.operands[1]
            if not isinstance(divisor, Const) or divisor.value == 0:
                yield divisor
