"""IR expressions. Each says whether it is *whole*: an integer, a bool or an enum symbol.

Native code computes whole values itself, and knows any other value only by a handle.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from mdpc.base.diagnostics import Span


class Const(NamedTuple):
    value: Any

    @property
    def whole(self) -> bool:
        return isinstance(self.value, int)


class Local(NamedTuple):
    """A register. Numbers from 0 up are the current state's slots; variables count down from -1."""

    number: int
    whole: bool = True


class Apply(NamedTuple):
    operation: str
    operands: tuple["Expr", ...]
    whole: bool
    span: Span | None = None


class Select(NamedTuple):
    """The option that the selector numbers; no other is evaluated. False is 0 and true is 1."""

    selector: "Expr"
    options: tuple["Expr", ...]
    whole: bool


class Let(NamedTuple):
    local: Local
    value: "Expr"
    body: "Expr"
    whole: bool


class Fold(NamedTuple):
    """Reduces the generator `body for local in items if keep` by an operation."""

    operation: str
    local: Local
    items: "Expr"
    keep: "Expr"
    body: "Expr"
    whole: bool
    span: Span


class Within(NamedTuple):
    """An integer that must lie in `low..high`.

    `complaint` words the error for a value outside it. A `deferred` check raises nothing, but tags
    such a value with its span, so that a later check reports the place where it was computed.
    """

    value: "Expr"
    low: int
    high: int
    complaint: Callable[[int], str]
    span: Span
    deferred: bool = False

    @property
    def whole(self) -> bool:
        return True


Expr: TypeAlias = Const | Local | Apply | Select | Let | Fold | Within

TRUE, FALSE = Const(True), Const(False)


def may_be_irrational(call: Apply) -> bool:
    """Whether its value may be, although its operands are rational."""
    is_root = call.operation == "power" and not call.operands[1].whole
    return is_root or call.operation in ("log", "exp", "sqrt")


def subexpressions(expression: Expr) -> tuple[Expr, ...]:
    match expression:
        case Apply(_, operands):
            return operands
        case Select(selector, options):
            return selector, *options
        case Let(_, value, body):
            return value, body
        case Fold(_, _, items, keep, body):
            return items, keep, body
        case Within(value):
            return (value,)
    return ()


def with_subexpressions(expression: Expr, parts: Sequence[Expr]) -> Expr:
    """The expression with these in place of its `subexpressions`."""
    match expression:
        case Apply():
            return expression._replace(operands=tuple(parts))
        case Select():
            return expression._replace(selector=parts[0], options=tuple(parts[1:]))
        case Let():
            return expression._replace(value=parts[0], body=parts[1])
        case Fold():
            return expression._replace(items=parts[0], keep=parts[1], body=parts[2])
        case Within():
            return expression._replace(value=parts[0])
    return expression


def locals_read(*expressions: Expr) -> set[Local]:
    """The locals that these expressions read without binding them."""
    found: set[Local] = set()
    stack = list(expressions)
    while stack:
        match stack.pop():
            case Local() as local:
                found.add(local)
            case Apply(_, operands):
                stack += operands
            case Select(selector, options):
                stack += [selector, *options]
            case Within(value):
                stack.append(value)
            case Let(local, value, body):
                stack.append(value)
                found |= locals_read(body) - {local}
            case Fold(_, local, items, keep, body):
                stack.append(items)
                found |= locals_read(keep, body) - {local}
    return found
