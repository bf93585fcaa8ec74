"""Inlines named real numbers, so that native code can compute them in floats where they are used.

A register holds such a number only as a handle to its exact value, which Python would have to work
out for every choice.
"""

from collections import Counter
from collections.abc import Mapping
from itertools import count

from mdpc.lang.ir.expressions import (
    Apply,
    Const,
    Expr,
    Fold,
    Let,
    Local,
    Select,
    locals_read,
    subexpressions,
    with_subexpressions,
)
from mdpc.lang.ir.statements import Act, Assign, Body, Draw, Statement, parts_of, rebuilt, walk

_TOTAL = frozenset({"add", "subtract", "multiply", "negate", "abs", "min", "max"})
ARITHMETIC = _TOTAL | {"divide", "power", "log", "exp", "sqrt"}
_MOST_NODES = 150
_FIRST_REGISTER = -(1 << 27)


def inline_numbers(menu: Body) -> Body:
    """A menu with the same meaning. Where an inlined number may fail, it is still evaluated, as the
    operand of `check`."""
    return _Inliner().body(menu)


def may_fail(expression: Expr) -> bool:
    match expression:
        case Apply("divide" | "floor_divide" | "modulo", (left, Const(divisor))) if divisor != 0:
            return may_fail(left)
        case Apply(operation) if operation not in _SAFE:
            return True
        case Const() | Local() | Apply() | Select() | Let():
            return any(map(may_fail, subexpressions(expression)))
    return True


_SAFE = _TOTAL | {"not", "eq", "ne", "lt", "le", "gt", "ge"}


def _is_inlinable(value: Expr) -> bool:
    """Whether it is a short formula that gives a real number."""

    def is_real(x: Expr) -> bool:
        if isinstance(x, Select | Let):
            return any(map(is_real, subexpressions(x)[1:]))
        return not x.whole and isinstance(x, Apply) and x.operation in (*ARITHMETIC, "index")

    nodes = [value]
    for node in nodes:
        if len(nodes) > _MOST_NODES or isinstance(node, Fold):
            return False
        nodes += subexpressions(node)
    return is_real(value)


class _Inliner:
    """`_varying` holds the locals whose value may differ between the paths of the current action,
    and `_drawn_from` those that a distribution reads."""

    def __init__(self) -> None:
        self._registers = count(_FIRST_REGISTER, -1)
        self._known: dict[Local, Expr] = {}
        self._varying: set[Local] | None = None
        self._assignments = Counter[Local]()
        self._drawn_from: set[Local] = set()

    def body(self, body: Body) -> Body:
        return tuple(map(self._statement, body))

    def _statement(self, statement: Statement) -> Statement:
        if isinstance(statement, Act):
            return statement._replace(body=self._transition(statement.body))
        statement = rebuilt(statement, lambda x: self._expression(x, self._known), self.body)
        if not isinstance(statement, Assign) or self._varying is None:
            return statement
        local, value = statement
        if self._assignments[local] > 1 or locals_read(value) & self._varying:
            return statement
        self._varying.remove(local)
        if local.whole or local in self._drawn_from or not _is_inlinable(value):
            return statement
        self._known[local] = value
        return Assign(Local(next(self._registers)), _check(value))

    def _transition(self, body: Body) -> Body:
        steps = list(walk(body))
        self._assignments = Counter(x.local for x in steps if isinstance(x, Assign | Draw))
        laws = [part for x in steps if isinstance(x, Draw) for part in parts_of(x)[0]]
        self._varying, self._drawn_from = set(self._assignments), locals_read(*laws)
        body = self.body(body)
        self._varying, self._known = None, {}
        return body

    def _expression(self, expression: Expr, known: Mapping[Local, Expr]) -> Expr:
        match expression:
            case Local():
                return known.get(expression, expression)
            case Fold():
                for local in sorted(locals_read(expression) & known.keys()):
                    expression = Let(local, known[local], expression, expression.whole)
                return expression
            case Let(local, value, body, whole):
                # Each binding gets a new register, so that an inlined value captures none.
                value, number = self._expression(value, known), next(self._registers)
                if local.whole or not _is_inlinable(value):
                    renamed = Local(number, local.whole)
                    return Let(
                        renamed, value, self._expression(body, {**known, local: renamed}), whole
                    )
                body = self._expression(body, {**known, local: value})
                return Let(Local(number), _check(value), body, whole) if may_fail(value) else body
        parts = [self._expression(x, known) for x in subexpressions(expression)]
        return with_subexpressions(expression, parts)


def _check(value: Expr) -> Expr:
    return Apply("check", (value,), True) if may_fail(value) else Const(0)
