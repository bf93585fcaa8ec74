"""Compiles real arithmetic to floats with a running error bound (Higham, section 3.3).

Rewards need only be close, and a comparison needs only a sign. Wherever the bound leaves a sign in
doubt, or a float is out of range, exact arithmetic in Python takes over through a memo.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from flint import fmpq

from mdpc.base.numbers.derived import Derived, Number
from mdpc.base.numbers.numerals import EPSILON, to_float
from mdpc.base.numbers.parametric import current_value
from mdpc.base.numbers.reals import Real
from mdpc.explore.llvm import elementary
from mdpc.explore.llvm.builder import FLOAT, WORD, Integer, LlvmBuilder, Value, real
from mdpc.explore.llvm.memos import Memos, address_of, float_bits
from mdpc.explore.llvm.ratios import as_quotient, fits
from mdpc.lang.ir.expressions import Apply, Const, Expr, Let, Select, locals_read, may_be_irrational
from mdpc.lang.ir.inlining import ARITHMETIC
from mdpc.lang.ir.operations import OPERATIONS

if TYPE_CHECKING:
    from mdpc.explore.llvm.expressions import ExpressionEmitter

# Sizes are kept above this, so that their share of error covers any underflow.
_LEAST_SIZE = 1e-280
# The most roundings by which an argument may be off, so that first-order bounds hold with room.
_MOST_ROUNDINGS = 2.0**22
_LONGEST_PRODUCT, _LARGEST_EXPONENT = 16, 4096
_COMPARISONS = "eq", "ne", "lt", "le", "gt", "ge"


class FloatTerm(NamedTuple):
    """A float that is within `roundings * size * EPSILON` of the true number, and no larger than
    `size`.

    The true number is whole once multiplied by `Memos.reward_denominator` to the power `degree`.
    A size that is not 0 is at least `least`.
    """

    value: Value
    size: Value
    roundings: int
    degree: float
    least: float = _LEAST_SIZE


class FloatEmitter:
    """A reward's numbers are reported to `memos`, and each operation in it falls back on exact
    arithmetic by itself. Any other number just fails the builder's current attempt."""

    def __init__(
        self, builder: LlvmBuilder, values: "ExpressionEmitter", memos: Memos, *, is_reward: bool
    ) -> None:
        self.b, self._values, self._memos, self._is_reward = builder, values, memos, is_reward
        self._encode = memos.reward if is_reward else float_bits

    def is_arithmetic(self, expression: Expr) -> bool:
        """Whether it is surely a number, and not an integer."""
        match expression:
            case _ if expression.whole:
                return False
            case Const(value):
                return isinstance(value, fmpq | Derived)
            case Apply(operation):
                return operation in ARITHMETIC or bool(self._numbers_in(expression))
            case Select(_, options):
                return any(map(self.is_arithmetic, options))
        return isinstance(expression, Let) and self.is_arithmetic(expression.body)

    def can_decide(self, expression: Apply) -> bool:
        is_test = expression.operation in (*_COMPARISONS, "floor", "ceil")
        return is_test and any(map(self.is_arithmetic, expression.operands))

    def decide(self, expression: Apply) -> Integer:
        """A comparison, floor or ceiling."""
        b, operation, terms = self.b, expression.operation, [*map(self.of, expression.operands)]
        if operation == "floor":
            return self._floor(terms[0])
        if operation == "ceil":
            return b.operate("sub", 0, self._floor(self._negated(terms[0])))
        form = OPERATIONS[operation].llvm
        assert form is not None
        outcome: Integer = form(b, b.select(self._is_greater(*terms), 1, -1), 0)
        return outcome

    def check(self, expression: Expr) -> Integer:
        """The operation `check`: floats fail wherever exact arithmetic would."""
        self.of(expression)
        return 0

    def of(self, expression: Expr) -> FloatTerm:
        """In a menu, a formula of the state alone is computed once for all its actions."""
        values, b = self._values, self.b
        is_formula = isinstance(expression, Apply) and not expression.whole
        if not (values.is_menu and is_formula) or any(
            x.number < 0 for x in locals_read(expression)
        ):
            return self._term(expression)

        def emit(give: Callable[[FloatTerm], None]) -> None:
            b.fork(b.read(is_known := b.variable(0)), known := b.label(), fresh := b.label(), True)
            b.begin(fresh)
            values.is_menu = False
            give(self._term(expression))
            values.is_menu = True
            b.write(is_known, 1)
            b.jump(known)
            b.begin(known)

        return self._merged(emit)

    def _term(self, expression: Expr) -> FloatTerm:
        b = self.b
        match expression:
            case _ if fits(expression):
                value = b.convert("sitofp", self._values.word(expression), FLOAT)
                return FloatTerm(value, b.absolute(value), 1, 0, 1)
            case _ if expression.whole:
                return self._exact(expression)
            case Const(number) if self._is_reward and type(current_value(number)) is Real:
                rounded = partial(self._rounded, self._values.encoded(expression, float_bits))
                return self._or_exact(Apply("same", (expression,), False), rounded, True)
            case Let(local, value, body):
                self._values.assign(local, value)
                return self.of(body)
            case Select(selector, options):
                return self._selected(selector, options)
            case Apply("negate", (operand,)):
                return self._negated(self.of(operand))
            case Apply("abs", (operand,)):
                inner = self.of(operand)
                return inner._replace(value=b.absolute(inner.value))
            case Apply("add", (left, right)):
                return self._sum(self.of(left), self.of(right))
            case Apply("subtract", (left, right)):
                return self._sum(self.of(left), self._negated(self.of(right)))
            case Apply("multiply", (left, right)):
                return self._product(self.of(left), self.of(right))
            case Apply("divide", (left, Const(int() | fmpq() as divisor))) if divisor:
                return self._product(self.of(left), self._exact(Const(1 / fmpq(divisor))))
            case Apply("index") if numbers := self._numbers_in(expression):
                derived = (x for x in numbers if type(x) is not fmpq)
                is_irrational = any(type(current_value(x)) is Real for x in derived)
                entry = partial(self._values.entry, expression, float_bits)
                if is_irrational:
                    return self._or_exact(expression, lambda: self._rounded(entry()), True)
                self._memos.include_denominators(numbers if self._is_reward else ())
                return self._rounded(entry())
            case Apply(operation, operands) if operation in ARITHMETIC:
                quick = partial(self._function, operation, operands)
                return self._or_exact(expression, quick, may_be_irrational(expression))
        return self._exact(expression)

    def _numbers_in(self, expression: Expr) -> Sequence[Number]:
        """The entries of an indexed constant, if they are all numbers."""
        entries = self._values.entries_of(expression) or ()
        return (
            entries
            if all(issubclass(x, int | fmpq | Derived) for x in {*map(type, entries)})
            else ()
        )

    def _rounded(self, bits: Integer) -> FloatTerm:
        value = self.b.convert("bitcast", bits, FLOAT)
        size = self.b.absolute(value)
        return FloatTerm(value, self._at_least(size, size), 1, 1)

    def _exact(self, expression: Expr) -> FloatTerm:
        term = self._rounded(self._values.encoded(expression, self._encode))
        if isinstance(expression, Const) and isinstance(expression.value, int | fmpq):
            return term._replace(least=max(min(abs(to_float(expression.value)), 1), _LEAST_SIZE))
        return term

    # Control

    def _merged(self, emit: Callable[[Callable[[FloatTerm], None]], None]) -> FloatTerm:
        """The term of whichever branch runs. `emit` is given a function to call in each."""
        b, terms = self.b, list[FloatTerm]()
        value, size = b.temporary(), b.temporary()

        def give(term: FloatTerm) -> None:
            b.write(value, term.value)
            b.write(size, term.size)
            terms.append(term)

        emit(give)
        roundings, degree = max(x.roundings for x in terms), max(x.degree for x in terms)
        least = min(x.least for x in terms)
        return FloatTerm(b.read(value, 0, FLOAT), b.read(size, 0, FLOAT), roundings, degree, least)

    def _selected(self, selector: Expr, options: Sequence[Expr]) -> FloatTerm:
        def emit(give: Callable[[FloatTerm], None]) -> None:
            def option(expression: Expr) -> Integer:
                give(self.of(expression))
                return 0

            branch = partial(self._values.branch, selector)
            self.b.one_of(branch, [partial(option, x) for x in options])

        return self._merged(emit)

    def _or_exact(
        self, expression: Apply, quick: Callable[[], FloatTerm], is_suspect: bool
    ) -> FloatTerm:
        """Only exact arithmetic can tell whether a model is rational, so it is used for numbers
        that may not be, until one is not."""
        if not self._is_reward:
            return quick()
        b = self.b

        def emit(give: Callable[[FloatTerm], None]) -> None:
            def in_floats() -> None:
                if is_suspect:
                    b.require(b.read(address_of(self._memos.met_irrational)))
                give(term := quick())
                b.require(b.compare("olt", term.size, real(1 / _LEAST_SIZE)))

            def exactly(expression: Expr) -> None:
                with self._values.exactly():
                    give(self._exact(expression))

            # As a quotient, an argument in doubt has one memo entry, whichever state it arises in.
            by_value = expression._replace(operands=tuple(map(as_quotient, expression.operands)))
            first, last = partial(exactly, by_value), partial(exactly, expression)
            is_same = all(x is y for x, y in zip(by_value[1], expression[1], strict=True))
            b.attempt(in_floats, last if is_same else partial(b.attempt, first, last))

        return self._merged(emit)

    # Arithmetic

    def _negated(self, x: FloatTerm) -> FloatTerm:
        return x._replace(value=self.b.compute(FLOAT, f"fneg {x.value}"))

    def _sum(self, x: FloatTerm, y: FloatTerm) -> FloatTerm:
        b = self.b
        value, size = b.operate("fadd", x.value, y.value), b.operate("fadd", x.size, y.size)
        roundings, degree = max(x.roundings, y.roundings) + 1, max(x.degree, y.degree)
        return FloatTerm(value, size, roundings, degree, min(x.least, y.least))

    def _product(self, x: FloatTerm, y: FloatTerm) -> FloatTerm:
        size, least = self.b.operate("fmul", x.size, y.size), x.least * y.least / 2
        if least < _LEAST_SIZE:
            size, least = self._at_least(size, x.size, y.size), _LEAST_SIZE
        value = self.b.operate("fmul", x.value, y.value)
        return FloatTerm(value, size, x.roundings + y.roundings + 1, x.degree + y.degree, least)

    def _quotient(self, x: FloatTerm, y: FloatTerm) -> FloatTerm:
        b, magnitude = self.b, self.b.absolute(y.value)
        cancellation = self._cancellation(y._replace(value=magnitude))
        size = b.operate("fmul", b.operate("fdiv", x.size, magnitude), cancellation)
        value, roundings = b.operate("fdiv", x.value, y.value), x.roundings + y.roundings + 2
        return FloatTerm(value, self._at_least(size, x.size), roundings, math.inf)

    def _function(self, operation: str, operands: Sequence[Expr]) -> FloatTerm:
        b, x = self.b, self.of(operands[0])
        match operation, operands[-1]:
            case "exp", _:
                return self._exp(x)
            case "log", _:
                # Only exact arithmetic gives log 1 with no error.
                self._require_sign(logarithm := self._log(x))
                return logarithm
            case "sqrt", _:
                return self._sqrt(x)
            case "power", Const(fmpq() as half) if half.q == 2 and abs(half.p) <= _LONGEST_PRODUCT:
                return self._power(self._sqrt(x), int(half.p))
            case "power", Const(int(count)) if 0 < abs(count) <= _LONGEST_PRODUCT:
                return self._power(x, count)
        y = self.of(operands[1])
        if operation == "divide":
            return self._quotient(x, y)
        if operation == "power":
            b.require(b.compare("olt", y.size, real(_LARGEST_EXPONENT)))
            return self._exp(self._product(y, self._log(x)))
        x_wins = self._is_greater(x, y) if operation == "max" else self._is_greater(y, x)
        value, size = b.select(x_wins, x.value, y.value), b.select(x_wins, x.size, y.size)
        return FloatTerm(value, size, max(x.roundings, y.roundings), max(x.degree, y.degree))

    def _power(self, x: FloatTerm, count: int) -> FloatTerm:
        """Through the relative error, since a product of sizes would multiply the cancellation."""
        b, power = self.b, x.value
        cancellation = self._cancellation(x._replace(value=b.absolute(x.value)))
        for digit in f"{abs(count):b}"[1:]:
            power = b.operate("fmul", power, power)
            power = b.operate("fmul", power, x.value) if digit == "1" else power
        b.require(b.compare("ogt", b.absolute(power), real(_LEAST_SIZE)))
        b.require(b.compare("olt", b.absolute(power), real(1 / _LEAST_SIZE)))
        power = power if count > 0 else b.operate("fdiv", real(1), power)
        size = b.operate("fmul", b.absolute(power), cancellation)
        degree = count * x.degree if count > 0 else math.inf
        return FloatTerm(power, size, abs(count) * (x.roundings + 1) + 1, degree)

    def _sqrt(self, x: FloatTerm) -> FloatTerm:
        b, cancellation = self.b, self._cancellation(x)
        root = b.compute(FLOAT, f"call double @llvm.sqrt.f64({x.value})")
        return FloatTerm(root, b.operate("fmul", root, cancellation), x.roundings + 1, math.inf)

    def _log(self, x: FloatTerm) -> FloatTerm:
        """The argument's relative error becomes an absolute one."""
        b, cancellation = self.b, self._cancellation(x)
        value = self._cached(elementary.log, x.value)
        size = b.operate("fadd", b.absolute(value), cancellation)
        return FloatTerm(value, size, max(x.roundings, elementary.LOG_ROUNDINGS) + 1, math.inf)

    def _exp(self, x: FloatTerm) -> FloatTerm:
        """The argument's absolute error becomes a relative one."""
        b = self.b
        b.require(b.compare("olt", b.absolute(x.value), real(elementary.LARGEST_EXP_ARGUMENT)))
        b.require(b.compare("olt", x.size, real(_MOST_ROUNDINGS / x.roundings)))
        value = self._cached(elementary.exp, x.value)
        size = b.operate("fmul", value, b.operate("fadd", x.size, real(1)))
        return FloatTerm(value, size, max(x.roundings + 1, elementary.EXP_ROUNDINGS) + 1, math.inf)

    def _cached(self, function: Callable[[LlvmBuilder, Value], Value], x: Value) -> Value:
        """Keeps the last result, since a state's actions often have the same argument."""
        b, last = self.b, self._memos.keep([-1, 0])
        bits, fresh, known = b.convert("bitcast", x, WORD), b.label(), b.label()
        b.fork(b.compare("eq", bits, b.read(last)), known, fresh)
        b.begin(fresh)
        b.write(last, bits)
        b.write(last, function(b, x), 1)
        b.jump(known)
        b.begin(known)
        return b.read(last, 1, FLOAT)

    def _floor(self, x: FloatTerm) -> Integer:
        b = self.b
        b.require(b.compare("olt", x.size, real(1 / EPSILON)))
        nudge = b.select(b.compare("olt", x.value, real(0)), real(-0.5), real(0.5))
        nearest = b.convert("fptosi", b.operate("fadd", x.value, nudge), WORD)
        as_float = b.convert("sitofp", nearest, FLOAT)
        b.require(b.compare("olt", self._error(x), real(0.25)))
        is_below = self._is_greater(FloatTerm(as_float, b.absolute(as_float), 0, 0), x)
        return b.operate("sub", nearest, is_below)

    # Error bounds

    def _error(self, x: FloatTerm) -> Value:
        return self.b.operate("fmul", x.size, real(2 * x.roundings * EPSILON))

    def _require_sign(self, x: FloatTerm) -> None:
        self.b.require(self.b.compare("ogt", self.b.absolute(x.value), self._error(x)))

    def _is_greater(self, x: FloatTerm, y: FloatTerm) -> Value:
        """Requires that they are known to differ."""
        self._require_sign(difference := self._sum(x, self._negated(y)))
        return self.b.compare("ogt", difference.value, real(0))

    def _cancellation(self, x: FloatTerm) -> Value:
        """size / value. Requires a positive value, in range and with a small relative error."""
        b = self.b
        least = b.operate("fmul", x.size, real(x.roundings / _MOST_ROUNDINGS))
        b.require(b.compare("ogt", x.value, b.operate("fadd", least, real(_LEAST_SIZE))))
        return b.operate("fdiv", x.size, x.value)

    def _at_least(self, size: Value, *factors: Value) -> Value:
        """The size, kept clear of underflow; it is 0 only if a factor is."""
        b = self.b
        size = b.select(b.compare("olt", size, real(_LEAST_SIZE)), real(_LEAST_SIZE), size)
        for factor in factors:
            size = b.select(b.compare("oeq", factor, real(0)), real(0), size)
        return size
