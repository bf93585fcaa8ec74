"""Expressions as Python closures over a list of registers. No source text is generated or run."""

from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any, TypeAlias

from mdpc.base.diagnostics import Fault, Span
from mdpc.lang.ir.expressions import Apply, Const, Expr, Fold, Let, Local, Select, Within
from mdpc.lang.ir.operations import OPERATIONS

Registers: TypeAlias = dict[int, Any]
Closure: TypeAlias = Callable[[Registers], Any]


class _Stray(int):
    """A value outside its range, which remembers where it was set."""

    span: Span


def closure(expression: Expr) -> Closure:
    match expression:
        case Const(value):
            return lambda _: value
        case Local(number):
            return itemgetter(number)
        case Apply(operation, operands, _, span):
            return _call(OPERATIONS[operation].python, [closure(x) for x in operands], span)
        case Select(selector, options):
            select, choices = closure(selector), [closure(option) for option in options]
            return lambda registers: choices[select(registers)](registers)
        case Let():
            return _let(expression)
        case Fold(operation=operation, span=span):
            return _call(OPERATIONS[operation].python, [_stream(expression)], span)
        case Within():
            return _within(expression)


def _call(function: Callable[..., Any], operands: list[Closure], span: Span | None) -> Closure:
    count = len(operands)

    def call(registers: Registers) -> Any:
        try:
            if count == 2:
                return function(operands[0](registers), operands[1](registers))
            return function(*[operand(registers) for operand in operands])
        except Fault as fault:
            fault.span = fault.span or span
            raise

    return call


def _let(let: Let) -> Closure:
    number, value, body = let.local.number, closure(let.value), closure(let.body)

    def bind(registers: Registers) -> Any:
        registers[number] = value(registers)
        return body(registers)

    return bind


def _stream(fold: Fold) -> Closure:
    number = fold.local.number
    items, keep, body = closure(fold.items), closure(fold.keep), closure(fold.body)

    def stream(registers: Registers) -> Iterator[Any]:
        for item in items(registers):
            registers[number] = item
            if keep(registers):
                yield body(registers)

    return stream


def _within(check: Within) -> Closure:
    compute, low, high = closure(check.value), check.low, check.high

    def within(registers: Registers) -> Any:
        value = compute(registers)
        if low <= value <= high:
            return value
        if not check.deferred:
            raise Fault(check.complaint(value), span=getattr(value, "span", check.span))
        stray = _Stray(value)
        stray.span = check.span
        return stray

    return within
