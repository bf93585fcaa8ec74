"""Evaluates an expression in many states at once, in exact or interval arithmetic.

Values are dictionary-encoded, so an operation runs once for each distinct tuple of operands.
"""

from collections.abc import Callable

import numpy as np

from mdpc.base.diagnostics import Fault
from mdpc.base.numbers.derived import Number
from mdpc.explore.search import Coded
from mdpc.lang.ir.closures import closure
from mdpc.lang.ir.expressions import (
    Const,
    Expr,
    Local,
    Select,
    subexpressions,
    with_subexpressions,
)
from mdpc.lang.prism.infinities import EXTENDED_OPERATIONS
from mdpc.model.states import StateSpace
from mdpc.native.kernels import Array

# Up to this many possible keys, a table finds the distinct ones faster than sorting does.
_SMALL_TABLE = 1 << 16


class Evaluator:
    """`register` gives an operator's values in the states at some positions."""

    def __init__(self, states: StateSpace, register: Callable[[Local, Array], Coded]) -> None:
        self._states, self._register = states, register

    def holds(self, condition: Expr, positions: Array) -> Array:
        codes, values = self.values(condition, positions)
        return np.asarray(np.array(values, bool)[codes])

    def values(self, expression: Expr, positions: Array) -> Coded:
        """Only the states that take a branch of a `Select` evaluate it."""
        if not len(positions):
            return Coded(positions, [])
        match expression:
            case Const(value):
                return constant(value, len(positions))
            case Local(number):
                if number < 0:
                    return self._register(expression, positions)
                return self._variable(number, positions)
            case Select(selector, (otherwise, then)):
                is_true = self.holds(selector, positions)
                codes, values = np.empty(len(positions), np.intp), list[Number]()
                for option, takes in ((otherwise, ~is_true), (then, is_true)):
                    if isinstance(option, Const):
                        part = Coded(np.zeros((), np.intp), [option.value])
                    else:
                        part = self.values(option, positions[takes])
                    codes[takes] = part.codes + len(values)
                    values += part.values
                return Coded(codes, values)
        return self._applied(expression, positions)

    def _variable(self, number: int, positions: Array) -> Coded:
        variable, word, shift, mask = self._states.layout.slots[number]
        codes, offsets = distinct(
            (self._states.words[:, word][positions] >> shift) & mask, mask + 1
        )
        return Coded(codes, [variable.low + offset for offset in offsets.tolist()])

    def _applied(self, expression: Expr, positions: Array) -> Coded:
        parts = subexpressions(expression)
        registers = [x if isinstance(x, Const) else Local(at) for at, x in enumerate(parts)]
        compute = closure(with_subexpressions(expression, registers), EXTENDED_OPERATIONS)
        tuples = constant({}, len(positions))
        for at, part in enumerate(parts):
            if isinstance(part, Const):
                continue
            own, known = self.values(part, positions), tuples.values
            width = len(own.values)
            keys = own.codes if len(known) == 1 else tuples.codes * width + own.codes
            codes, keys = distinct(keys, len(known) * width)
            pairs = (divmod(key, width) for key in keys.tolist())
            tuples = Coded(codes, [known[x] | {at: own.values[y]} for x, y in pairs])
        results: dict[Number, int] = {}
        numbers: list[int] = []
        try:
            for operands in tuples.values:
                numbers.append(results.setdefault(compute(operands), len(results)))
        except Fault as fault:
            state = self._states.name(int(positions[np.argmax(tuples.codes == len(numbers))]))
            fault.notes = (f"in state {state}", *fault.notes)
            raise
        return Coded(np.array(numbers)[tuples.codes], list(results))


def constant(value: object, count: int) -> Coded:
    return Coded(np.zeros(count, np.intp), [value])


def distinct(keys: Array, size: int) -> tuple[Array, Array]:
    """The rank of each key, which lies in `range(size)`, and the distinct keys in order."""
    if size > max(_SMALL_TABLE, len(keys)):
        found, ranks = np.unique(keys, return_inverse=True)
        return ranks, found
    is_present = np.zeros(size, bool)
    is_present[keys] = True
    return keys if is_present.all() else (np.cumsum(is_present) - 1)[keys], np.flatnonzero(
        is_present
    )
