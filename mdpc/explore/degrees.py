"""Proves that a program's numbers are polynomials in one parameter, and bounds their degree.

Each single draw must be affine in it. A draw that is valid at two values is then valid between
them, with every outcome that either has. Whatever is not known to be polynomial counts as
infinite, which only costs time.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from mdpc.base.numbers.parametric import Parameter, Parametric
from mdpc.lang.ir import statements as st
from mdpc.lang.ir.distributions import Distribution
from mdpc.lang.ir.expressions import Apply, Const, Expr, Fold, Let, Local, Select, Within

HIGHEST = 6

_LINEAR = {"same", "add", "sub", "subtract", "neg", "negate", "sum"}
_GATHERING = {"pack", "list", "flatten", "table", "pairs", "in_order", "uniform"}
_CHECKED = {"weighted", "branching", "branching_with_rest", "bernoulli", "check_spread"}


def degree_in(program: st.Program, parameter: str, policy: str | None = None) -> int | None:
    """A bound on the degree of every probability and mean reward, or None if there is none up to
    HIGHEST, or if the named policy depends on the parameter."""
    degrees = _Degrees(parameter)
    while True:
        before = dict(degrees.locals)
        degree = degrees.of_program(program, policy)
        if degree > HIGHEST:
            return None
        if degrees.locals == before:
            return int(degree)


class _Degrees:
    """A local has the highest degree of anything assigned to it, so passes repeat until they
    change none."""

    def __init__(self, parameter: str) -> None:
        self._parameter = parameter
        self.locals: dict[int, float] = {}
        self._seen: dict[int, float] = {}
        self._reward: float = 0

    def of_program(self, program: st.Program, policy: str | None) -> float:
        self._seen.clear()
        draws = max(self._body(program.start), self._body(program.menu))
        final = 0 if program.final_reward is None else self._of(program.final_reward)
        named = program.policies.get(policy or "")
        fixed = self._fixed(program.terminal) + _none(self._body(named.menu) if named else 0)
        return max(draws + self._reward, final) + fixed

    def _body(self, body: st.Body) -> float:
        """The degree of a path's probability."""
        if id(body) not in self._seen:
            self._seen[id(body)] = sum(map(self._statement, body))
        return self._seen[id(body)]

    def _highest(self, bodies: Any) -> float:
        return max(map(self._body, bodies), default=0)

    def _statement(self, statement: st.Statement) -> float:
        match statement:
            case st.Assign(local, value):
                return 0 if self._assign(local, self._of(value)) <= HIGHEST else math.inf
            case st.Reward(amount):
                self._reward = max(self._reward, self._of(amount))
                return 0
            case st.Draw(local, distribution):
                degree = self._of(distribution)
                self._assign(local, 0 if local.whole else degree)
                return degree if degree <= 1 else math.inf
            case st.Switch(selector, cases):
                return self._fixed(selector) + self._highest(cases)
            case st.Lookup(selector, table):
                return self._fixed(selector) + self._highest(table.values())
            case st.Cases(arms):
                return self._fixed(*(x for x, _ in arms)) + self._highest(x for _, x in arms)
            case st.While(condition, body):
                return self._fixed(condition) + _none(self._body(body))
            case st.Choose(_, low, high, body):
                return self._fixed(low, high) + self._body(body)
            case st.Act(action, body):
                return self._fixed(action) + self._body(body)
            case st.Change(changes):
                return self._fixed(*(value for _, value in changes))
            case st.Arrive(changes, ends):
                return self._fixed(ends, *(value for _, value in changes))
            case st.Shared(body):
                return self._body(body)
        return math.inf

    def _assign(self, local: Local, degree: float) -> float:
        degree = max(degree if degree <= HIGHEST else math.inf, self.locals.get(local.number, 0))
        self.locals[local.number] = degree
        return degree

    def _fixed(self, *expressions: Expr) -> float:
        return _none(sum(map(self._of, expressions)))

    def _of(self, expression: Expr) -> float:
        match expression:
            case Const(value):
                return self._of_value(value)
            case Local(number):
                return self.locals.get(number, 0)
            case Apply(operation, operands):
                last = operands[-1].value if operands and isinstance(operands[-1], Const) else None
                return _applied(operation, [self._of(operand) for operand in operands], last)
            case Select(selector, options):
                return self._fixed(selector) + max(map(self._of, options))
            case Let(local, value, body):
                is_known = self._assign(local, self._of(value)) <= HIGHEST
                return self._of(body) if is_known else math.inf
            case Fold(operation, local, items, keep, body):
                if self._assign(local, self._of(items)) > HIGHEST:
                    return math.inf
                return self._fixed(keep) + _applied(operation, [self._of(body)], None)
            case Within(value):
                return self._fixed(value)
        return math.inf

    def _of_value(self, value: Any) -> float:
        if isinstance(value, Parametric):
            return value.replay(self._leaf, _replayed)[0]
        if isinstance(value, Mapping):
            value = list(value.items())
        if not isinstance(value, tuple | list | frozenset):
            return 0
        degree = max(map(self._of_value, value), default=0)
        return math.inf if isinstance(value, Distribution) and degree > 1 else degree

    def _leaf(self, number: Any) -> tuple[float, Any]:
        return int(isinstance(number, Parameter) and number.name == self._parameter), number


def _replayed(operation: str, operands: list[tuple[float, Any]]) -> tuple[float, Any]:
    return _applied(operation, [degree for degree, _ in operands], operands[-1][1]), None


def _applied(operation: str, degrees: Sequence[float], last: Any) -> float:
    """`last` is the last operand's value, where that is known."""
    highest = max(degrees, default=0)
    if highest == 0 or operation in _LINEAR or operation in _GATHERING:
        return highest
    if operation in _CHECKED and highest == 1:
        return 0 if operation == "check_spread" else 1
    if operation in ("mul", "multiply"):
        return sum(degrees)
    if operation in ("divide", "index") and degrees[1] == 0:
        return highest
    if operation == "power" and type(last) is int and 0 < last <= HIGHEST:
        return degrees[0] * last
    return math.inf


def _none(degree: float) -> float:
    """For a part that may not depend on the parameter at all."""
    return math.inf if degree else 0
