"""Rational functions that act as ordinary numbers, with an oracle to decide their comparisons."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

from flint import fmpq, fmpq_mpoly, fmpq_mpoly_ctx, fmpz_mpoly, fmpz_poly

from mdpc.base import deadline
from mdpc.base.diagnostics import Diagnostic, LimitError
from mdpc.base.numbers.arithmetic import divide
from mdpc.base.numbers.derived import FIELD_OPERATIONS, Derived, Number, Operation, sign
from mdpc.base.numbers.parametric import current_value
from mdpc.base.numbers.rational_functions import Formula
from mdpc.base.numbers.reals import Infinite, Real
from mdpc.model.numbers import objects
from mdpc.native.kernels import Array

_HIGHEST_POWER = 5_000
_SPELLINGS = {"poisson_tail": "poisson", "power": "^"}


class NotRational(LimitError):
    """Some number is not a quotient of polynomials with rational coefficients."""

    def __init__(self, cause: str) -> None:
        message = f"closed forms need rational functions of the parameters, but {cause}"
        advice = "solve at single values with --set, or at many with `mdpc sweep`"
        super().__init__(Diagnostic(message, notes=(advice,)))


class SignOracle(ABC):
    """Gives the signs of polynomials at a sample point, and records what a result depends on.

    The result holds wherever each `recorded` function has the sign that it has at the sample point.
    """

    def __init__(self) -> None:
        self.recorded: list[Formula] = []
        # Set by `floor`, after which values may jump where a sign changes.
        self.is_discontinuous = False

    @abstractmethod
    def variables(self) -> list[Number]:
        """The number that stands for each parameter."""

    @abstractmethod
    def sign_of(self, polynomial: Any) -> int: ...

    @property
    def sample(self) -> tuple[fmpq, ...] | None:
        """A rational point in the current cell or on its boundary, if one is known."""
        return None

    def estimate(self, formula: Formula) -> float:
        return float("nan")

    def peek_sign(self, function: Number) -> int:
        """The sign at the sample point, not recorded. No result may rest on it alone."""
        if not isinstance(function, Formula):
            return sign(function)
        top, bottom = function.numerator, function.denominator
        return self.sign_of(top) * self.sign_of(bottom) if function else 0

    def record(self, function: Number) -> None:
        if isinstance(function, Formula) and function:
            self.recorded.append(function)

    def record_quotients(self, functions: Array, denominator: Number) -> None:
        for function in functions:
            if not isinstance(function, Infinite):
                self.record(function / denominator)

    def sign(self, function: Number) -> int:
        self.record(function)
        return self.peek_sign(function)

    def number(self, function: Number) -> Number:
        """The function as a number that the compiler and the solvers can compare."""
        function = function.simplest() if isinstance(function, Formula) else function
        return Traced(function, self) if isinstance(function, Formula) else function

    def numbers(self, functions: Iterable[Number]) -> Array:
        return objects(map(self.number, functions))


class Traced(Derived):
    """A rational function whose comparisons are decided, and recorded, by its oracle."""

    __slots__ = ("formula", "oracle")
    rank = 2

    def __init__(self, formula: Formula, oracle: SignOracle) -> None:
        self.formula, self.oracle = formula, oracle
        self.operation, self.operands = None, ()

    @classmethod
    def apply(cls, operation: Operation, *operands: Number) -> Number:
        name, first, last = operation.__name__, operands[0], operands[-1]
        oracle = (first if isinstance(first, Traced) else last).oracle
        if name in FIELD_OPERATIONS:
            return oracle.number(FIELD_OPERATIONS[name](*map(untraced, operands)))
        if name == "power" and not isinstance(last, Derived) and last.denominator == 1:
            if abs(last) > _HIGHEST_POWER:
                raise LimitError(f"a parameter's power may be at most {_HIGHEST_POWER:,}")
            return oracle.number(first.formula ** int(last))
        match name:
            case "absolute":
                return -first if first < 0 else first
            case "minimum":
                return min(first, last)
            case "maximum":
                return max(first, last)
            case "floor":
                return first.floor()
        raise NotRational(f"one is under `{_SPELLINGS.get(name, name)}`")

    def sign(self) -> int:
        return self.oracle.sign(self.formula)

    def __truediv__(self, other: Number) -> Number:
        return divide(self, other)

    def __rtruediv__(self, other: Number) -> Number:
        return divide(other, self)

    def floor(self) -> int:
        """By bisection on signs. Only the two comparisons that enclose the result are recorded."""
        oracle, formula, low, high = self.oracle, self.formula, -1, 1
        while oracle.peek_sign(formula - low) < 0 or oracle.peek_sign(formula - high) >= 0:
            deadline.check()
            low, high = 2 * low, 2 * high
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if oracle.peek_sign(formula - middle) < 0 else (middle, high)
        oracle.record(formula - low)
        oracle.record(formula - high)
        oracle.is_discontinuous = True
        return low

    def __float__(self) -> float:
        """An estimate at the sample point, which only error messages use."""
        return self.oracle.estimate(self.formula)


def untraced(number: Number) -> Number:
    """A number's closed form. Parameters that are not symbolic take their current values."""
    number = current_value(number)
    if isinstance(number, Real):
        raise NotRational("this has irrational numbers")
    return number.formula if isinstance(number, Traced) else number


def untraced_array(numbers: Array) -> Array:
    return objects(map(untraced, numbers))


def over_rationals(polynomial: fmpz_mpoly) -> fmpq_mpoly:
    """The same multivariate polynomial in a ring that can evaluate it at rationals."""
    return fmpq_mpoly_ctx.get(polynomial.context().names()).from_dict(polynomial.to_dict())


def value_at(function: Number, point: Sequence[Number]) -> Number:
    """A closed form's value at a rational point. Raises ZeroDivisionError at a pole."""
    if not isinstance(function, Formula):
        return function
    top, bottom = (
        (part if isinstance(part, fmpz_poly) else over_rationals(part))(*point)
        for part in (function.numerator, function.denominator)
    )
    return fmpq(top) / bottom
