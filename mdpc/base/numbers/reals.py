"""Irrational numbers, and numbers known only by their bounds, in Arb's ball arithmetic.

A ball is a midpoint and a radius that is proved to enclose the number. When that does not decide a
comparison, the number is evaluated again at a higher precision. Failing that, it is `Undecided`.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from flint import arb, ctx, fmpq

from mdpc.base.diagnostics import Fault, OverLimit, Undecided
from mdpc.base.numbers.derived import FIELD_OPERATIONS, Derived, Number, Operation

_PRECISIONS = (128, 1024, 16384)
_FLOAT_ACCURACY_BITS = 60
_TINY = 1e-35
# A number, or the name of an operation with the places of its operands among earlier steps.
_Step: TypeAlias = Number | tuple[str, list[int]]

_ON_BALLS: dict[str, Callable[..., arb]] = {
    **FIELD_OPERATIONS,
    "power": lambda x, y: x ** (y.unique_fmpz() if y.is_integer() else y),
    "absolute": abs,
    "minimum": lambda x, y: x.min(y),
    "maximum": lambda x, y: x.max(y),
    **{name: operator.methodcaller(name) for name in ("exp", "log", "sqrt")},
    **{name: operator.methodcaller(name) for name in ("sin", "cos", "tan", "atan", "tanh")},
    "poisson_tail": lambda rate, least: rate.gamma_lower(least, regularized=1),
    "normal_cdf": lambda x: (-x / arb(2).sqrt()).erfc() / 2,
}


class Real(Derived):
    __slots__ = ("ball",)
    rank = 1
    ball: arb

    @classmethod
    def between(cls, lower: float, upper: float) -> "Real":
        """An unknown number in a closed interval."""
        with ctx.workprec(_PRECISIONS[0]):
            return cls._new(_ball(lower).union(_ball(upper)), None, ())

    @classmethod
    def within(cls, ball: arb) -> "Real":
        """An unknown number in a ball."""
        return cls._new(ball, None, ())

    @classmethod
    def apply(cls, operation: Operation, *operands: Number) -> "Real":
        with ctx.workprec(_PRECISIONS[0]):
            ball = _ON_BALLS[operation.__name__](*map(_ball, operands))
        return cls._new(ball, operation, operands)

    @classmethod
    def _new(cls, ball: arb, operation: Operation | None, operands: tuple[Number, ...]) -> "Real":
        real = cls()
        real.ball, real.operation, real.operands = ball, operation, operands
        return real

    def sign(self) -> int:
        if self._refine(lambda ball: 0 not in ball or ball.is_zero()):
            return 1 if self.ball > 0 else -1 if self.ball < 0 else 0
        if not self.is_unknown and not self.ball.rad() < 1:
            raise OverLimit("this irrational number is too large to compute")
        if not self.is_unknown and to_sympy(self).equals(0):
            return 0
        raise Undecided("these irrational numbers are too close to tell apart")

    def is_tiny(self) -> bool:
        """Whether it is 0 to some 35 digits."""
        self._refine(lambda ball: ball.rad() < _TINY / 4 or 0 not in ball)
        return bool(0 in self.ball and self.ball.rad() < _TINY)

    def near_integer(self) -> int:
        """The integer nearest to the middle of its bounds."""
        self._refine(lambda ball: ball.rad() < 0.25)
        if not (abs(self.ball) < _ball(2) ** _PRECISIONS[-1]):
            raise OverLimit("this number is too large to round")
        return (
            int((self.ball.mid().fmpq() + fmpq(1, 2)).floor()) if abs(self.ball.mid()) > 0.25 else 0
        )

    def compare(self, other: Number) -> int:
        if type(other) is Real and self.operation and self.operation is other.operation:
            pairs = zip(self.operands, other.operands, strict=True)
            if all(x is y or (not isinstance(x, Derived) and x == y) for x, y in pairs):
                return 0
        return super().compare(other)

    @property
    def is_unknown(self) -> bool:
        """Whether any part of it is known only by its bounds."""
        return self.replay(lambda leaf: isinstance(leaf, Real), lambda _, parts: any(parts))

    def __float__(self) -> float:
        if self._refine(lambda ball: ball.rel_accuracy_bits() > _FLOAT_ACCURACY_BITS):
            return float(self.ball)
        if self.is_unknown:
            return float(self.ball)
        if self.sign() == 0:
            return 0.0
        raise OverLimit("this irrational number cannot be computed accurately")

    def __reduce__(self) -> tuple[object, ...]:
        """Flint's balls do not pickle, so this is stored as the flat list of its operations."""
        if self.operation is None:
            return _around, (self.ball.mid().fmpq(), self.ball.rad().fmpq())
        steps: list[_Step] = []

        def record(step: _Step) -> int:
            steps.append(step)
            return len(steps) - 1

        self.replay(record, lambda name, operands: record((name, operands)))
        return _replayed, (steps,)

    def _refine(self, is_enough: Callable[[arb], bool]) -> bool:
        for precision in _PRECISIONS[1:]:
            if is_enough(self.ball):
                return True
            if self.is_unknown:  # more digits cannot narrow the bounds that it is made of
                return False
            with ctx.workprec(precision):
                self.ball = self.replay(_ball, lambda name, balls: _ON_BALLS[name](*balls))
        return is_enough(self.ball)


def _around(middle: fmpq, radius: fmpq) -> Real:
    with ctx.workprec(_PRECISIONS[0]):
        return Real._new(arb(middle, radius), None, ())


def _replayed(steps: list[_Step]) -> Number:
    from mdpc.base.numbers.arithmetic import BY_NAME

    results: list[Number] = []
    for step in steps:
        if isinstance(step, tuple):
            step = Real.apply(BY_NAME[step[0]], *[results[at] for at in step[1]])
        results.append(step)
    return results[-1]


class Infinite(Derived):
    """One of the two infinities, which values at discount 1 and claims about them can reach."""

    __slots__ = ("_sign",)
    rank = 4

    def __init__(self, sign: int) -> None:
        self._sign, self.operation, self.operands = sign, None, ()

    @classmethod
    def apply(cls, operation: Operation, *operands: Number) -> Number:
        name, first, last = operation.__name__, operands[0], operands[-1]
        if name in ("minimum", "maximum"):
            return min(operands) if name == "minimum" else max(operands)
        if name == "divide" and not isinstance(first, Infinite):
            return 0
        signs = [x.sign() if isinstance(x, Infinite) else 0 for x in operands]
        match name:
            case "add":
                result = signs[0] + signs[1]
            case "sub":
                result = signs[0] - signs[1]
            case "neg":
                result = -signs[0]
            case "absolute":
                result = 1
            case "mul" | "divide" if name == "mul" or not signs[1]:
                result = ((first > 0) - (first < 0)) * ((last > 0) - (last < 0))
            case _:
                result = 0
        if result == 0:
            raise Fault("this operation on infinity has no value")
        return INFINITY if result > 0 else MINUS_INFINITY

    def sign(self) -> int:
        return self._sign

    def compare(self, other: Number) -> int:
        return 0 if self is other else self._sign

    def __float__(self) -> float:
        return self._sign * float("inf")

    def __reduce__(self) -> str:
        return "INFINITY" if self._sign > 0 else "MINUS_INFINITY"


INFINITY, MINUS_INFINITY = Infinite(1), Infinite(-1)


def to_sympy(number: Number) -> Any:
    """A rational, infinite or irrational number as a sympy expression."""
    import sympy

    if isinstance(number, Infinite):
        return number.sign() * sympy.oo
    if not isinstance(number, Real):
        return sympy.Rational(int(number.numerator), int(number.denominator))
    return number.replay(to_sympy, sympy_operation)


def sympy_operation(name: str, operands: list[Any]) -> Any:
    import sympy

    forms: dict[str, Callable[..., Any]] = {
        **FIELD_OPERATIONS,
        "power": operator.pow,
        "absolute": sympy.Abs,
        "minimum": sympy.Min,
        "maximum": sympy.Max,
        "poisson_tail": lambda rate, least: sympy.lowergamma(least, rate) / sympy.gamma(least),
        "normal_cdf": lambda x: sympy.erfc(-x / sympy.sqrt(2)) / 2,
    }
    return (forms.get(name) or getattr(sympy, name))(*operands)


def _ball(number: Number) -> arb:
    return number.ball if isinstance(number, Real) else arb(number)
