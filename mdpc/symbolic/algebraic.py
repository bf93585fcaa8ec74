"""Real algebraic numbers, compared exactly. Roots are isolated by bisection with Descartes' rule of
signs (the method of Collins and Akritas)."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

from flint import arb, ctx, fmpq, fmpq_poly, fmpz_poly

from mdpc.base import deadline
from mdpc.base.numbers.derived import Derived, Number, sign
from mdpc.base.numbers.reals import INFINITY, MINUS_INFINITY, Infinite

_FIRST_BITS = 64


class Algebraic(Derived):
    """The only root in the isolating interval (`low`, `high`) of an irreducible polynomial of
    degree 2 or more. Comparisons narrow the interval as far as they need."""

    rank = 1

    def __init__(self, polynomial: fmpz_poly, low: fmpq, high: fmpq) -> None:
        self.polynomial, self.low, self.high = polynomial, low, high
        self._sign_below = sign(polynomial(low))

    def __reduce__(self) -> tuple[object, ...]:
        return Algebraic._of_coefficients, (self.polynomial.coeffs(), self.low, self.high)

    @classmethod
    def _of_coefficients(cls, coefficients: list[int], low: fmpq, high: fmpq) -> "Algebraic":
        return cls(fmpz_poly(coefficients), low, high)

    @cached_property
    def index(self) -> int:
        """How many real roots of its polynomial are smaller."""
        return len(list(_isolate(self.polynomial, -root_bound(self.polynomial), self.low)))

    def compare(self, other: Number) -> int:
        if isinstance(other, Infinite):
            return -other.sign()
        if not isinstance(other, Algebraic):
            if self.low < other < self.high:
                self._cut(fmpq(other))
            return 1 if other <= self.low else -1
        while (low := max(self.low, other.low)) < (high := min(self.high, other.high)):
            polynomial = self.polynomial
            if polynomial == other.polynomial and sign(polynomial(low)) != sign(polynomial(high)):
                return 0
            self.halve()
            other.halve()
        return 1 if self.low >= other.high else -1

    def sign(self) -> int:
        return self.compare(0)

    def sign_of(self, polynomial: fmpz_poly) -> int:
        """The sign that another polynomial has here."""
        bits = _FIRST_BITS
        while 0 in (value := self.ball_of(polynomial, bits)):
            if bits == _FIRST_BITS and not polynomial.gcd(self.polynomial).is_constant():
                return 0
            bits *= 2
        return 1 if value > 0 else -1

    def ball_of(self, polynomial: fmpz_poly, bits: int) -> arb:
        """An interval that contains another polynomial's value at this number."""
        while (self.high - self.low) * 2**bits > 1:
            self.halve()
        with ctx.workprec(bits + _FIRST_BITS):
            return polynomial(arb(self.low).union(arb(self.high)))

    def halve(self) -> None:
        deadline.check()
        self._cut((self.low + self.high) / 2)

    def _cut(self, at: fmpq) -> None:
        if sign(self.polynomial(at)) == self._sign_below:
            self.low = at
        else:
            self.high = at

    def __float__(self) -> float:
        while float(self.low) != float(self.high):
            self.halve()
        return float(self.low)


def root_bound(polynomial: fmpz_poly) -> fmpq:
    """A power of 2 that is larger than every root, by Fujiwara's bound."""
    *rest, leading = (abs(x).bit_length() for x in polynomial.coeffs())
    exponents = ((bits - leading + 1) / gap for gap, bits in enumerate(reversed(rest), 1))
    return fmpq(2 ** (2 + math.ceil(max(0, *exponents))))


def roots_between(polynomial: fmpz_poly, low: fmpq | None, high: fmpq | None) -> list[Number]:
    """The distinct roots strictly between two rationals, where None sets no limit."""
    low = -root_bound(polynomial) if low is None else low
    high = root_bound(polynomial) if high is None else high
    if low >= high or _most_roots(polynomial, low, high) == 0:
        return []
    roots: list[Number] = []
    for factor, _ in polynomial.factor()[1]:
        if factor.degree() > 1:
            roots += (Algebraic(factor, *ends) for ends in _isolate(factor, low, high))
        elif low < (root := fmpq(-factor[0], factor[1])) < high:
            roots.append(root)
    return roots


def simplest_between(low: Number, high: Number) -> fmpq:
    """A short fraction strictly between two numbers."""
    if low < 0 < high:
        return fmpq(0)
    irrational = [end for end in (low, high) if isinstance(end, Algebraic)]
    while True:
        below = low.high if isinstance(low, Algebraic) else low
        above = high.low if isinstance(high, Algebraic) else high
        if below < above and all(64 * (x.high - x.low) < above - below for x in irrational):
            break
        for end in irrational:
            end.halve()
    if high <= 0:
        return -_simplest(-above, INFINITY if below is MINUS_INFINITY else -below)
    return _simplest(below, above)


def _simplest(low: Number, high: Number) -> fmpq:
    """The fraction with the least denominator strictly between the two, by continued fractions.
    `low` must not be negative."""
    wholes = []
    while high <= (whole := int(fmpq(low).floor())) + 1:
        wholes.append(whole)
        low, high = 1 / fmpq(high - whole), INFINITY if low == whole else 1 / fmpq(low - whole)
    result = fmpq(whole + 1)
    for whole in reversed(wholes):
        result = whole + 1 / result
    return result


def _most_roots(polynomial: fmpz_poly, low: fmpq, high: fmpq) -> int:
    """Descartes' bound on the roots strictly between the two. It is exact if it is 0 or 1."""
    deadline.check()
    on_unit = polynomial(fmpq_poly([low, high - low])).numer()
    on_positive = fmpz_poly(on_unit.coeffs()[::-1])(fmpz_poly([1, 1]))
    return sum(x != y for x, y in pairwise(x > 0 for x in on_positive.coeffs() if x))


def _isolate(irreducible: fmpz_poly, low: fmpq, high: fmpq) -> Iterator[tuple[fmpq, fmpq]]:
    waiting = [(low, high)]
    while waiting:
        low, high = waiting.pop()
        if (count := _most_roots(irreducible, low, high)) == 1:
            yield low, high
        elif count:
            waiting += [((low + high) / 2, high), (low, (low + high) / 2)]
