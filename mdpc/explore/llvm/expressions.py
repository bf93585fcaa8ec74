"""Compiles expressions to LLVM.

Integers are computed directly, and constant tables are read from memory. A test on real numbers is
tried in integers (`ratios`) and then in `floats`. All else goes through `memos`.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

from mdpc.base.diagnostics import Fault
from mdpc.explore.llvm.builder import Integer, Label, LlvmBuilder, Value
from mdpc.explore.llvm.floats import FloatEmitter
from mdpc.explore.llvm.memos import FIRST_INPUT, Encode, Memo, Memos
from mdpc.explore.llvm.ratios import Cleared, cleared_test, fits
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


class ExpressionEmitter:
    def __init__(self, builder: LlvmBuilder, layout: Layout, memos: Memos) -> None:
        self.b, self._layout, self._memos, self._ranges = builder, layout, memos, Ranges(layout)
        self.state = [builder.read(builder.state, at) for at in range(layout.word_count)]
        self._is_in_ratio, self._is_exact = False, False
        # Whether one call runs this code for all the actions of a state.
        self.is_menu = False
        self._floats = FloatEmitter(builder, self, memos, is_reward=False)
        self._places: dict[Local, Value] = {}
        # By the id of a constant or of a list in here, so that each table is built once.
        self._entries: dict[tuple[int, bool | None], list[Any] | None] = {}
        self._tables: dict[tuple[int, Encode], int] = {}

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
            case Apply() if whole and not self._is_exact and self._floats.can_decide(expression):
                return self._by_floats(expression, partial(self._floats.decide, expression))
            case Apply("check", (x,)) if not self._is_exact and self._floats.is_arithmetic(x):
                return self._by_floats(expression, partial(self._floats.check, x))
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
                encode = self._memos.encoder(True) if whole else self._memos.handles.of_constant
                return self.entry(expression, encode)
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

    def _by_floats(self, expression: Expr, quick: Callable[[], Integer]) -> Value:
        b, result = self.b, self.b.temporary()

        def exact() -> None:
            with self.exactly():
                b.write(result, self.word(expression))

        b.attempt(lambda: b.write(result, quick()), exact)
        return b.read(result)

    @contextmanager
    def exactly(self) -> Iterator[None]:
        """For a fallback, which tries no floats again, or nested code would grow exponentially."""
        was_exact, self._is_exact = self._is_exact, True
        yield
        self._is_exact = was_exact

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
            case Apply("index", _, whole):
                # A fallback is seldom reached, so it is not worth a table of handles.
                return (whole or not self._is_exact) and self.entries_of(expression) is not None
            case Apply(operation, operands, whole):
                return whole and OPERATIONS[operation].llvm is not None and all(map(fits, operands))
        return True

    # Constant lists, strings and tables, indexed to any depth

    def entry(self, expression: Expr, encode: Encode) -> Value:
        """What `encode` makes of the value of an indexed constant, read from a table."""
        entries = self.entries_of(expression) or []
        if (key := (id(entries), encode)) not in self._tables:
            try:
                self._tables[key] = self._memos.keep(list(map(encode, entries)))
            except Fault:  # The entry that cannot be encoded may never be read.
                return self.b.word(self.encoded(Apply("same", (expression,), False), encode))
        return self.b.read(self._tables[key], self._entry_number(expression))

    def entries_of(self, expression: Expr) -> list[Any] | None:
        """All that a constant, indexed one or more times, can give, in order."""
        if isinstance(expression, Const):
            value = expression.value
            return self._entries.setdefault((id(value), None), [value])
        if not isinstance(expression, Apply) or expression.operation != "index":
            return None
        items, key = expression.operands
        if not fits(key) or (rows := self.entries_of(items)) is None:
            return None
        if (known := (id(rows), expression.whole)) not in self._entries:
            entries = None
            if all(_first_key(row) is not None for row in rows):
                entries = [entry for row in rows for entry in _in_key_order(row)]
                if expression.whole and not all(abs(entry) < 2**63 for entry in entries):
                    entries = None
            self._entries[known] = entries
        return self._entries[known]

    def _entry_number(self, expression: Expr) -> Integer:
        if not isinstance(expression, Apply):
            return 0
        b, (items, key) = self.b, expression.operands
        shapes, count = [], 0
        for row in self.entries_of(items) or ():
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
