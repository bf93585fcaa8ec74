"""Formulas as ordinary numbers, whose comparisons a probe answers and notes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from flint import fmpq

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


class Probe(ABC):
    """A place among the parameters' values. A *form* is a Formula, a rational or an infinity."""

    def __init__(self) -> None:
        self.watched: list[Formula] = []
        # Whether a formula has been rounded, so that values may jump where a sign changes.
        self.has_jumps = False

    @abstractmethod
    def variables(self) -> list[Number]:
        """What each parameter is here."""

    @abstractmethod
    def sign_of(self, polynomial: Any) -> int: ...

    @property
    def sample(self) -> tuple[fmpq, ...] | None:
        """Rational values here or next to here, if there are any."""
        return None

    def estimate(self, formula: Formula) -> float:
        return float("nan")

    def peek(self, form: Number) -> int:
        """A sign on which no result will rest."""
        if not isinstance(form, Formula):
            return sign(form)
        return self.sign_of(form.numerator) * self.sign_of(form.denominator) if form else 0

    def watch(self, form: Number) -> None:
        if isinstance(form, Formula) and form:
            self.watched.append(form)

    def watch_quotients(self, forms: Array, denominator: Number) -> None:
        for form in forms:
            if not isinstance(form, Infinite):
                self.watch(form / denominator)

    def sign(self, form: Number) -> int:
        self.watch(form)
        return self.peek(form)

    def number(self, form: Number) -> Number:
        form = form.simplest() if isinstance(form, Formula) else form
        return Traced(form, self) if isinstance(form, Formula) else form

    def numbers(self, forms: Iterable[Number]) -> Array:
        return objects(map(self.number, forms))


class Traced(Derived):
    __slots__ = ("formula", "probe")
    rank = 2

    def __init__(self, formula: Formula, probe: Probe) -> None:
        self.formula, self.probe = formula, probe
        self.operation, self.operands = None, ()

    @classmethod
    def apply(cls, operation: Operation, *operands: Number) -> Number:
        name, first, last = operation.__name__, operands[0], operands[-1]
        probe = (first if isinstance(first, Traced) else last).probe
        if name in FIELD_OPERATIONS:
            return probe.number(FIELD_OPERATIONS[name](*map(form_of, operands)))
        if name == "power" and not isinstance(last, Derived) and last.denominator == 1:
            if abs(last) > _HIGHEST_POWER:
                raise LimitError(f"a parameter's power may be at most {_HIGHEST_POWER:,}")
            return probe.number(first.formula ** int(last))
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
        return self.probe.sign(self.formula)

    def __truediv__(self, other: Number) -> Number:
        return divide(self, other)

    def __rtruediv__(self, other: Number) -> Number:
        return divide(other, self)

    def floor(self) -> int:
        probe, formula, low, high = self.probe, self.formula, -1, 1
        while probe.peek(formula - low) < 0 or probe.peek(formula - high) >= 0:
            deadline.check()
            low, high = 2 * low, 2 * high
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if probe.peek(formula - middle) < 0 else (middle, high)
        probe.watch(formula - low)
        probe.watch(formula - high)
        probe.has_jumps = True
        return low

    def __float__(self) -> float:
        """Only messages ask for this."""
        return self.probe.estimate(self.formula)


def form_of(number: Number) -> Number:
    number = current_value(number)
    if isinstance(number, Real):
        raise NotRational("this has irrational numbers")
    return number.formula if isinstance(number, Traced) else number


def forms_of(numbers: Array) -> Array:
    return objects(map(form_of, numbers))
