"""Compiles expressions to LLVM.

Integers are computed directly, constant tables are read from memory, rewards are computed in floats
with error bounds, and all else goes through `memos`.
"""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

from flint import fmpq

from mdpc.base.diagnostics import Fault
from mdpc.explore.llvm.builder import FLOAT, Integer, Label, LlvmBuilder, Value, real
from mdpc.explore.llvm.memos import FIRST_INPUT, Encode, Memo, Memos
from mdpc.explore.llvm.ratios import Cleared, cleared_test
from mdpc.lang.ir.expressions import (
    FALSE,
    TRUE,
    Apply,
    Const,
    Expr,
    Fold,
    Let,
    Local,
    Select,
    Within,
    locals_read,
)
from mdpc.lang.ir.operations import OPERATIONS, Range, Table
from mdpc.model.states import Layout

# A branch that the processor cannot predict costs about as much as this many operations.
_CHEAP = 10

_ANY_WORD = -(2**63), 2**63 - 1

# Sizes are kept above this, so that their share of error covers any underflow.
_LEAST_SIZE = 1e-280


class ExpressionEmitter:
    def __init__(self, builder: LlvmBuilder, layout: Layout, memos: Memos) -> None:
        self.b, self._layout, self._memos, self._ranges = builder, layout, memos, Ranges(layout)
        self.state = [builder.read(builder.state, at) for at in range(layout.word_count)]
        self._is_in_ratio = False
        self._places: dict[Local, Value] = {}
        self._entries: dict[int, list[Any] | None] = {}

    def place(self, local: Local) -> Value:
        if local not in self._places:
            self._places[local] = self.b.variable(0)
        return self._places[local]

    def assign(self, local: Local, value: Expr) -> None:
        self.b.write(self.place(local), self.word(value, local.whole))

    def branch(self, selector: Expr, targets: Sequence[Label]) -> None:
        """Go to the target that the selector numbers."""
        b = self.b
        match selector:
            case Const(number):
                b.jump(targets[number])
            case _ if len(targets) != 2:
                b.branch_on(self.word(selector), targets)
            case Select(first, (no, yes)) if not self._ranges.is_cheap(selector, _CHEAP):
                labels = [
                    targets[x.value] if isinstance(x, Const) else b.label() for x in (no, yes)
                ]
                self.branch(first, labels)
                for label, option in zip(labels, (no, yes), strict=True):
                    if not isinstance(option, Const):
                        b.begin(label)
                        self.branch(option, targets)
            case _:
                b.fork(self.word(selector), targets[1], targets[0])

    def word(self, expression: Expr, whole: bool = True) -> Integer:
        """The integer itself if `whole`, and otherwise a handle to the value."""
        b = self.b
        match expression:
            case Select(selector, (no, yes)) if whole and self._are_cheap(no, yes):
                return self._select(self.word(selector), no, yes)
            case Select(selector, options):
                values = [partial(self.word, option, whole) for option in options]
                return b.one_of(partial(self.branch, selector), values)
            case Let(local, value, body):
                self.assign(local, value)
                return self.word(body, whole)
            case Apply() if whole and (cleared := self._without_fractions(expression)):
                return self._by_ratio(expression, cleared)
            case _ if expression.whole != whole or not self._is_native(expression):
                return self.encoded(expression, self._memos.encoder(whole))
            case Local(number) if number >= 0:
                (_, low, *_), word, shift, mask = self._layout.slots[number]
                bits = b.operate("and", b.operate("lshr", self.state[word], shift), mask)
                return b.operate("add", bits, low) if low else bits
            case Local():
                return b.read(self.place(expression))
            case Within(value, low, high, deferred=deferred):
                result = self.word(value)
                if not deferred and self._ranges.of(expression) is None:
                    b.require_between(result, low, high)
                return result
            case Apply("index"):
                entries = list(map(self._memos.encoder(whole), self._entries_of(expression) or ()))
                return b.read(self._memos.keep(entries), self._entry_number(expression))
            case Apply(operation, operands):
                form, words = OPERATIONS[operation].llvm, [self.word(x) for x in operands]
                assert form is not None
                with b.unchecked() if self._ranges.of(expression) else nullcontext():
                    outcome: Integer = form(b, *words)
                return outcome
        raise AssertionError(expression)

    def _without_fractions(self, expression: Apply) -> Cleared | None:
        """The comparison with denominators cleared. Nested ones are left, or the code would grow
        exponentially."""
        has_fractions = not all(operand.whole for operand in expression.operands)
        return cleared_test(expression) if has_fractions and not self._is_in_ratio else None

    def _by_ratio(self, expression: Expr, cleared: Cleared) -> Value:
        b, result = self.b, self.b.temporary()

        def in_integers() -> None:
            b.require(b.compare("sgt", self.word(cleared.bottom), 0))
            b.write(result, self.word(cleared.tops[0]))

        self._is_in_ratio = True
        b.attempt(in_integers, lambda: b.write(result, self.word(expression)))
        self._is_in_ratio = False
        return b.read(result)

    def _are_cheap(self, *options: Expr) -> bool:
        return all(self._ranges.is_cheap(option, _CHEAP) for option in options)

    def _select(self, condition: Integer, no: Expr, yes: Expr) -> Value:
        if no is FALSE and self._ranges.of(yes) == (0, 1):
            return self.b.logic("and", condition, self.word(yes))
        if yes is TRUE and self._ranges.of(no) == (0, 1):
            return self.b.logic("or", condition, self.word(no))
        return self.b.select(condition, self.word(yes), self.word(no))

    def encoded(self, expression: Expr, encode: Encode) -> Integer:
        """What `encode` makes of the value, memoised on the integers and handles that decide it."""
        if isinstance(expression, Const):
            try:
                return encode(expression.value)
            except Fault:
                self.b.require(False)
                return 0
        inputs: list[Expr] = []
        core = self._split(expression, inputs, is_root=True)
        memo = Memo(core, [given.whole for given in inputs], encode)
        return self.b.look_up(memo, [self.word(x, x.whole) for x in inputs])

    def _split(self, expression: Expr, inputs: list[Expr], is_root: bool = False) -> Expr:
        """The part that Python computes, which reads each of the `inputs` from a register."""

        def given(value: Expr) -> Local:
            inputs.append(value)
            return Local(FIRST_INPUT + len(inputs) - 1, value.whole)

        if isinstance(expression, Const):
            return expression
        if self._is_native(expression) or (expression.whole and not is_root):
            return given(expression)
        if isinstance(expression, Apply):
            return expression._replace(
                operands=tuple(self._split(operand, inputs) for operand in expression.operands)
            )
        if not is_root:
            return given(expression)
        # A fold reads its locals under their own numbers, so the inputs are bound to those.
        for local in locals_read(expression):
            expression = Let(local, given(local), expression, expression.whole)
        return expression

    def _is_native(self, expression: Expr) -> bool:
        match expression:
            case Const() | Fold():
                return False
            case Apply("index"):
                return self._entries_of(expression) is not None
            case Apply(operation, operands, whole):
                return whole and OPERATIONS[operation].llvm is not None and all(map(fits, operands))
        return True

    # Constant lists, strings and tables, indexed to any depth

    def _entries_of(self, expression: Expr) -> list[Any] | None:
        """All that a constant, indexed one or more times, can give, in order."""
        if isinstance(expression, Const):
            return [expression.value]
        if not isinstance(expression, Apply) or expression.operation != "index":
            return None
        if id(expression) not in self._entries:
            items, key = expression.operands
            rows = self._entries_of(items) if fits(key) else None
            entries = None
            if rows is not None and all(_first_key(row) is not None for row in rows):
                entries = [entry for row in rows for entry in _in_key_order(row)]
                if expression.whole and not all(abs(entry) < 2**63 for entry in entries):
                    entries = None
            self._entries[id(expression)] = entries
        return self._entries[id(expression)]

    def _entry_number(self, expression: Expr) -> Integer:
        if not isinstance(expression, Apply):
            return 0
        b, (items, key) = self.b, expression.operands
        shapes, count = [], 0
        for row in self._entries_of(items) or ():
            first_key = _first_key(row) or 0
            shapes += [first_key, first_key + len(row) - 1, count - first_key]
            count += len(row)
        row_number = self._entry_number(items)
        shape: Sequence[Integer] = shapes
        if len(shapes) != 3:
            address = b.offset(self._memos.keep(shapes), b.operate("mul", row_number, 3))
            shape = [b.read(address, at) for at in range(3)]
        low, high, shift = shape
        b.require_between(index := self.word(key), low, high)
        return b.operate("add", index, shift)


def fits(expression: Expr) -> bool:
    return expression.whole and not (
        isinstance(expression, Const) and abs(expression.value) >= 2**63
    )


def _first_key(row: Any) -> int | None:
    """The least key of a collection whose keys are consecutive small integers."""
    if not isinstance(row, Table):
        return 0
    keys = [key for key in row if isinstance(key, int) and abs(key) < 2**60]
    is_dense = keys and max(keys) - min(keys) + 1 == len(keys) == len(row)
    return int(min(keys)) if is_dense else None


def _in_key_order(row: Any) -> Sequence[Any]:
    first = _first_key(row) or 0
    return [row[first + at] for at in range(len(row))] if isinstance(row, Table) else row


class Ranges:
    """Interval analysis of integer expressions, so that checks which cannot fail are left out."""

    def __init__(self, layout: Layout) -> None:
        self._slots = [(slot.variable.low, slot.variable.high) for slot in layout.slots]
        # The expression is kept beside its range, so that no other takes over its id.
        self._known: dict[int, tuple[Range | None, int, Expr]] = {}

    def of(self, expression: Expr) -> Range | None:
        """The least and greatest value; None if it may fail, or needs a memo."""
        return self._measure(expression)[0]

    def is_cheap(self, expression: Expr, most_operations: int) -> bool:
        """Whether it is quicker to compute than to branch around."""
        bounds, size, _ = self._measure(expression)
        return bounds is not None and size <= most_operations

    def _measure(self, expression: Expr) -> tuple[Range | None, int, Expr]:
        if (known := self._known.get(id(expression))) is None:
            bounds, size = self._work_out(expression) if expression.whole else (None, 0)
            fits = bounds is not None and _ANY_WORD[0] <= bounds[0] and bounds[1] <= _ANY_WORD[1]
            known = self._known[id(expression)] = bounds if fits else None, size, expression
        return known

    def _work_out(self, expression: Expr) -> tuple[Range | None, int]:
        match expression:
            case Const(value):
                return (int(value), int(value)) if abs(value) < 2**63 else None, 0
            case Local(number):
                return self._slots[number] if number >= 0 else _ANY_WORD, 0
            case Within(value, low, high):
                bounds, size, _ = self._measure(value)
                return bounds if bounds and low <= bounds[0] and bounds[1] <= high else None, size
            case Apply(operation, parts) if rule := OPERATIONS[operation].bounds:
                ranges, size = self._each(parts)
                return rule(*ranges) if ranges else None, size
            case Select(selector, options):
                ranges, size = self._each((selector, *options))
                lows, highs = zip(*ranges[1:], strict=True) if ranges else ((), ())
                return (min(lows), max(highs)) if ranges else None, size
        return None, 0

    def _each(self, parts: tuple[Expr, ...]) -> tuple[list[Range], int]:
        measured = [self._measure(part) for part in parts]
        ranges = [bounds for bounds, _, _ in measured if bounds is not None]
        return ranges if len(ranges) == len(parts) else [], 1 + sum(x[1] for x in measured)


class FloatTerm(NamedTuple):
    """A float that is within `roundings * size * EPSILON` of the true number.

    The true number is whole once multiplied by `Memos.reward_denominator` to the power `degree`.
    """

    value: Value
    size: Value
    roundings: int
    degree: float


class RewardEmitter:
    """Rewards need not be exact, so they are computed in floats with a running error bound."""

    def __init__(self, builder: LlvmBuilder, values: ExpressionEmitter, memos: Memos) -> None:
        self.b, self._values, self._memos = builder, values, memos

    def of(self, expression: Expr) -> FloatTerm:
        b = self.b
        match expression:
            case Apply("negate", (operand,), False):
                inner = self.of(operand)
                return inner._replace(value=b.compute(FLOAT, f"fneg {inner.value}"))
            case Apply("add", (left, right), False):
                x, y = self.of(left), self.of(right)
                value, size = b.operate("fadd", x.value, y.value), b.operate("fadd", x.size, y.size)
                return FloatTerm(
                    value, size, max(x.roundings, y.roundings) + 1, max(x.degree, y.degree)
                )
            case Apply("multiply", (left, right), False):
                return self._product(self.of(left), self.of(right))
            case Apply("divide", (left, Const(int() | fmpq() as divisor)), False) if divisor:
                return self._product(self.of(left), self._rounded(Const(1 / fmpq(divisor))))
            case Apply("divide", (left, right), False):
                x, y = self.of(left), self._rounded(right)
                b.require(b.compare("ogt", y.size, real(_LEAST_SIZE)))
                b.require(b.compare("olt", y.size, real(1 / _LEAST_SIZE)))
                size = self._at_least(b.operate("fdiv", x.size, y.size), x.size)
                return FloatTerm(
                    b.operate("fdiv", x.value, y.value), size, x.roundings + 3, math.inf
                )
        return self._rounded(expression)

    def _product(self, x: FloatTerm, y: FloatTerm) -> FloatTerm:
        size = self._at_least(self.b.operate("fmul", x.size, y.size), x.size, y.size)
        value = self.b.operate("fmul", x.value, y.value)
        return FloatTerm(value, size, x.roundings + y.roundings + 1, x.degree + y.degree)

    def _rounded(self, expression: Expr) -> FloatTerm:
        b = self.b
        if fits(expression):
            value = b.convert("sitofp", self._values.word(expression), FLOAT)
            return FloatTerm(value, b.absolute(value), 1, 0)
        value = b.convert("bitcast", self._values.encoded(expression, self._memos.reward), FLOAT)
        size = b.absolute(value)
        return FloatTerm(value, self._at_least(size, size), 1, 1)

    def _at_least(self, size: Value, *factors: Value) -> Value:
        """The size, kept clear of underflow; it is 0 only if a factor is."""
        b = self.b
        size = b.select(b.compare("olt", size, real(_LEAST_SIZE)), real(_LEAST_SIZE), size)
        for factor in factors:
            size = b.select(b.compare("oeq", factor, real(0)), real(0), size)
        return size
