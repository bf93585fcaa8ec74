"""Compiles IR expressions to Python closures over registers. No source text is generated."""

from collections.abc import Callable, Iterator, Mapping
from operator import itemgetter
from typing import Any, TypeAlias

from mdpc.base.diagnostics import Fault, Span
from mdpc.lang.ir.expressions import Apply, Const, Expr, Fold, Let, Local, Select, Within
from mdpc.lang.ir.operations import OPERATIONS, Operation
from mdpc.lang.nesting import deep_recursion

Registers: TypeAlias = dict[int, Any]
Closure: TypeAlias = Callable[[Registers], Any]

_SHALLOW = 64


class _OutOfRange(int):
    """A value outside its range, which remembers where it was set."""

    span: Span


def closure(
    expression: Expr, operations: Mapping[str, Operation] = OPERATIONS, depth: int = 0
) -> Closure:
    """A deep expression makes room on the stack for itself, whenever it is evaluated."""
    depth += 1
    if depth == _SHALLOW:
        with deep_recursion():
            return deep_recursion()(closure(expression, operations, depth))
    match expression:
        case Const(value):
            return lambda _: value
        case Local(number):
            return itemgetter(number)
        case Apply(operation, operands, _, span):
            return _call(
                operations[operation].python,
                [closure(x, operations, depth) for x in operands],
                span,
            )
        case Select(selector, options):
            select, choices = (
                closure(selector, operations, depth),
                [closure(x, operations, depth) for x in options],
            )
            return lambda registers: choices[select(registers)](registers)
        case Let(local, value, body):
            return _let(
                local.number, closure(value, operations, depth), closure(body, operations, depth)
            )
        case Fold(operation, local, items, keep, body, _, span):
            parts = [closure(part, operations, depth) for part in (items, keep, body)]
            return _call(operations[operation].python, [_stream(local.number, *parts)], span)
        case Within(value):
            return _within(expression, closure(value, operations, depth))


def _call(function: Callable[..., object], operands: list[Closure], span: Span | None) -> Closure:
    count = len(operands)

    def call(registers: Registers) -> object:
        try:
            if count == 2:
                return function(operands[0](registers), operands[1](registers))
            return function(*[operand(registers) for operand in operands])
        except Fault as fault:
            fault.span = fault.span or span
            raise

    return call


def _let(number: int, value: Closure, body: Closure) -> Closure:
    def bind(registers: Registers) -> object:
        registers[number] = value(registers)
        return body(registers)

    return bind


def _stream(number: int, items: Closure, keep: Closure, body: Closure) -> Closure:
    def stream(registers: Registers) -> Iterator[object]:
        for item in items(registers):
            registers[number] = item
            if keep(registers):
                yield body(registers)

    return stream


def _within(check: Within, compute: Closure) -> Closure:
    low, high = check.low, check.high

    def within(registers: Registers) -> int:
        value: int = compute(registers)
        if low <= value <= high:
            return value
        if not check.deferred:
            raise Fault(check.complaint(value), span=getattr(value, "span", check.span))
        marked = _OutOfRange(value)
        marked.span = check.span
        return marked

    return within
