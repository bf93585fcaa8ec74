"""Closed forms written three ways: for people, as text for `sympy.sympify`, and as sympy
objects."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from flint import fmpq, fmpz, fmpz_mpoly, fmpz_poly

from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.intervals import Interval
from mdpc.base.numbers.rational_functions import Formula
from mdpc.base.numbers.reals import Infinite
from mdpc.render.text import GREEK_NAMES
from mdpc.symbolic.algebraic import Algebraic

if TYPE_CHECKING:
    from sympy import Expr

_T = TypeVar("_T")
# Longer polynomials are slow to factor, and nobody reads them.
_MOST_TERMS_FACTORED = 40
_SMALL_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23)

Term = tuple[fmpq, tuple[int, ...]]
Factor = tuple[list[Term], int]
_LONGEST_POLYNOMIAL = 80
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_GREEK = {name: letter for letter, name in GREEK_NAMES.items()}


class Factored(NamedTuple):
    """A constant times powers of polynomials, `above` and `below` the fraction bar. A term is a
    coefficient with an exponent for each variable."""

    constant: fmpq
    above: list[Factor]
    below: list[Factor]

    @classmethod
    def of(cls, formula: Formula) -> "Factored":
        (top, above), (bottom, below) = _factors(formula.numerator), _factors(formula.denominator)
        constant = fmpq(top, bottom)
        if not below and [power for _, power in above] == [1]:
            return cls(fmpq(1), [(_arranged([(c * constant, e) for c, e in above[0][0]]), 1)], [])
        for at, (terms, power) in enumerate(above):
            if constant < 0 and power % 2 and any(c < 0 for c, _ in terms):
                above[at], constant = (_arranged([(-c, e) for c, e in terms]), power), -constant
        return cls(constant, above, below)


def monomials_of(polynomial: fmpz_poly | fmpz_mpoly) -> list[Term]:
    """By ascending degree."""
    if isinstance(polynomial, fmpz_poly):
        return [(fmpq(c), (k,)) for k, c in enumerate(polynomial.coeffs()) if c]
    terms = [(fmpq(c), tuple(map(int, powers))) for powers, c in polynomial.terms()]
    return sorted(terms, key=lambda term: sum(term[1]))


def _arranged(terms: list[Term]) -> list[Term]:
    """`4γ − 1` reads better than `−1 + 4γ`."""
    terms = sorted(terms, key=lambda term: sum(term[1]))
    return terms[::-1] if terms[0][0] < 0 < terms[-1][0] else terms


def _factors(polynomial: Any) -> tuple[fmpz, list[Factor]]:
    if len(monomials_of(polynomial)) <= _MOST_TERMS_FACTORED:
        constant, pairs = polynomial.factor()
    else:
        constant, pairs = polynomial.content(), [(polynomial / polynomial.content(), 1)]
    factors = []
    for factor, power in pairs:
        terms = monomials_of(factor)
        if terms[0][0] < 0:
            terms, constant = [(-c, e) for c, e in terms], constant * (-1) ** power
        factors.append((terms, int(power)))
    return constant, sorted(factors, key=lambda x: (len(x[0]), sum(x[0][-1][1])))


class Surd(NamedTuple):
    """A quadratic irrational, (whole + times·√radicand) / divisor."""

    whole: int
    times: int
    radicand: int
    divisor: int

    @classmethod
    def of(cls, root: Algebraic) -> "Surd":
        c, b, a = map(int, root.polynomial.coeffs())
        radicand, times = b * b - 4 * a * c, 1 if root > fmpq(-b, 2 * a) else -1
        for prime in _SMALL_PRIMES:
            while radicand % prime**2 == 0:
                radicand, times = radicand // prime**2, times * prime
        common = math.gcd(b, times, 2 * a) * (1 if a > 0 else -1)
        return cls(-b // common, times // common, radicand, 2 * a // common)


class Notation(ABC, Generic[_T]):
    """A way to write closed forms, in which `symbols` stand for the parameters."""

    def __init__(self, symbols: Sequence[_T]) -> None:
        self.symbols = symbols

    def __call__(self, function: Number) -> _T:
        """Writes a closed form or an algebraic number; None stands for no value."""
        function = function.simplest() if isinstance(function, Formula) else function
        if isinstance(function, Formula):
            return self.factored(Factored.of(function))
        if isinstance(function, Algebraic):
            return (
                self.surd(Surd.of(function))
                if function.polynomial.degree() == 2
                else self.root(function)
            )
        if function is None or isinstance(function, Infinite):
            return self.extreme(0 if function is None else function.sign())
        return self.rational(fmpq(function))

    @abstractmethod
    def rational(self, number: fmpq) -> _T: ...

    @abstractmethod
    def extreme(self, sign: int) -> _T:
        """An infinity or, for the sign 0, no value."""

    @abstractmethod
    def factored(self, formula: Factored) -> _T: ...

    @abstractmethod
    def surd(self, number: Surd) -> _T: ...

    @abstractmethod
    def root(self, number: Algebraic) -> _T: ...


class SourceNotation(Notation[str]):
    """Text that `sympy.sympify` reads with no help, whatever the parameters are called."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__([f"Symbol({name!r})" for name in names])

    def rational(self, number: fmpq) -> str:
        return str(number)

    def extreme(self, sign: int) -> str:
        return ("nan", "oo", "-oo")[sign]

    def factored(self, formula: Factored) -> str:
        constant, above, below = formula
        parts = [str(constant)] * (constant != 1 or not above)
        parts += (self._power(*factor) for factor in above)
        text = "*".join(parts) + "".join(f"/{self._power(*factor)}" for factor in below)
        return self._sum(above[0][0]) if not below and len(parts) == above[0][1] == 1 else text

    def surd(self, number: Surd) -> str:
        whole, times, radicand, divisor = map(fmpz, number)
        text = f"{times}*sqrt({radicand})"
        text = text.replace("1*", "") if abs(times) == 1 else text
        text = f"({whole} + {text})".replace("+ -", "- ") if whole else text
        return text if divisor == 1 else f"{text}/{divisor}"

    def root(self, number: Algebraic) -> str:
        polynomial = SourceNotation(["x"])._sum(monomials_of(number.polynomial))
        return f"CRootOf({polynomial}, {number.index})"

    def piecewise(self, pieces: Sequence[tuple[Interval, Number]]) -> str:
        if len(pieces) == 1:
            return self(pieces[0][1])
        cases = [
            f"({self(function)}, {self.symbols[0]} {'<=' if x.has_high else '<'} {self(x.high)})"
            for x, function in pieces[:-1]
        ]
        return f"Piecewise({', '.join(cases)}, ({self(pieces[-1][1])}, True))"

    def condition(self, function: Number, relation: str) -> str:
        left = self(function)
        return f"Eq({left}, 0)" if relation == "==" else f"{left} {relation} 0"

    def _power(self, terms: list[Term], power: int) -> str:
        base = self._sum(terms) if len(terms) == 1 else f"({self._sum(terms)})"
        return base if power == 1 else f"{base}**{power}"

    def _sum(self, terms: list[Term]) -> str:
        texts = []
        for coefficient, powers in terms:
            pairs = zip(self.symbols, powers, strict=True)
            parts = [x if power == 1 else f"{x}**{power}" for x, power in pairs if power]
            texts.append("*".join([str(coefficient)] * (coefficient != 1 or not parts) + parts))
        # Python cannot compile a very long chain of operators.
        return f"Add({', '.join(texts)})" if len(texts) > 50 else _signed(" + ".join(texts))


def _signed(text: str) -> str:
    return text.replace("+ -1*", "- ").replace("+ -", "- ")


class SympyNotation(Notation["Expr"]):
    def __init__(self, names: Sequence[str]) -> None:
        import sympy

        self._sympy, self._roots = sympy, dict[Algebraic, "Expr"]()
        super().__init__([sympy.Symbol(name) for name in names])

    def rational(self, number: fmpq) -> "Expr":
        return self._sympy.Rational(int(number.p), int(number.q))

    def extreme(self, sign: int) -> "Expr":
        return sign * self._sympy.oo

    def factored(self, formula: Factored) -> "Expr":
        constant, above, below = formula
        powers = [*above, *((terms, -power) for terms, power in below)]
        factors = (self._sum(terms, self.symbols) ** power for terms, power in powers)
        return self._sympy.Mul(self.rational(constant), *factors)

    def surd(self, number: Surd) -> "Expr":
        return (number.whole + number.times * self._sympy.sqrt(number.radicand)) / number.divisor

    def root(self, number: Algebraic) -> "Expr":
        if number not in self._roots:
            polynomial = self._sum(monomials_of(number.polynomial), [self._sympy.Symbol("x")])
            self._roots[number] = self._sympy.CRootOf(polynomial, number.index)
        return self._roots[number]

    def piecewise(self, pieces: Sequence[tuple[Interval, Number]]) -> "Expr":
        sympy = self._sympy
        if len(pieces) == 1:
            return self(pieces[0][1])
        cases = [
            (self(function), (sympy.Le if x.has_high else sympy.Lt)(self.symbols[0], self(x.high)))
            for x, function in pieces[:-1]
        ]
        return sympy.Piecewise(*cases, (self(pieces[-1][1]), True), evaluate=False)

    def _sum(self, terms: list[Term], symbols: Sequence["Expr"]) -> "Expr":
        add, multiply = self._sympy.Add, self._sympy.Mul
        return add(*(multiply(self.rational(c), *map(pow, symbols, powers)) for c, powers in terms))


def letter_for(name: str, others: Sequence[str] = ()) -> str:
    """`γ` for `gamma`, unless another parameter is called `γ`."""
    letter = _GREEK.get(name, name)
    return name if letter in others else letter


class PlainNotation(Notation[str]):
    """For people: `5γ`, `2/((1 − γ)(1 + γ − αγ))`, `(√5 − 1)/2`."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__([letter_for(name, names) for name in names])
        self._times = "" if all(len(symbol) == 1 for symbol in self.symbols) else "·"

    def rational(self, number: fmpq) -> str:
        return str(number).replace("-", "−")

    def extreme(self, sign: int) -> str:
        return ("undefined", "∞", "−∞")[sign]

    def factored(self, formula: Factored) -> str:
        constant, above, below = formula
        if constant == 1 and not below and [power for _, power in above] == [1]:
            return self.sum(above[0][0])
        top, bottom = self._product(abs(constant.p), above), self._product(constant.q, below)
        if len(below) + (constant.q != 1) > 1:
            bottom = f"({bottom})"
        return "−" * (constant < 0) + top + (f"/{bottom}" if bottom != "1" else "")

    def surd(self, number: Surd) -> str:
        whole, times, radicand, divisor = map(fmpz, number)
        root = f"{abs(times) if abs(times) != 1 else ''}√{radicand}"
        if whole < 0 < times:
            text = f"{root} − {-whole}"
        elif whole:
            text = f"{self(whole)} {'+' if times > 0 else '−'} {root}"
        else:
            text = "−" * (times < 0) + root
        return text if divisor == 1 else f"({text})/{divisor}" if whole else f"{text}/{divisor}"

    def root(self, number: Algebraic) -> str:
        return f"{float(number):.12g}…"

    def describe(self, number: Algebraic, *, in_full: bool = False) -> str:
        """A remark for beside the number: a surd's digits, or else the minimal polynomial."""
        if (degree := number.polynomial.degree()) == 2:
            return f"about {float(number):.9g}"
        polynomial = self.sum(monomials_of(number.polynomial)[::-1])
        is_short = in_full or len(polynomial) <= _LONGEST_POLYNOMIAL
        return f"a root of {polynomial if is_short else f'a polynomial of degree {degree}'}"

    def interval(self, interval: Interval) -> str:
        """`0 ≤ γ < 3/5`."""
        (low, high, has_low, has_high), symbol = interval, self.symbols[0]
        if interval.is_point:
            return f"{symbol} = {self(low)}"
        below = "" if isinstance(low, Infinite) else f"{self(low)} {'≤' if has_low else '<'} "
        if not isinstance(high, Infinite):
            return f"{below}{symbol} {'≤' if has_high else '<'} {self(high)}"
        return f"{symbol} {'≥' if has_low else '>'} {self(low)}" if below else f"any {symbol}"

    def sum(self, terms: list[Term]) -> str:
        texts = []
        for coefficient, powers in terms:
            pairs = zip(self.symbols, powers, strict=True)
            parts = [_raised(symbol, power) for symbol, power in pairs if power]
            top, bottom = abs(coefficient.p), coefficient.q
            text = self._times.join([str(top)] * (top != 1 or not parts) + parts)
            texts += ["−" if coefficient < 0 else "+", text if bottom == 1 else f"{text}/{bottom}"]
        return "−" * (texts[0] == "−") + " ".join(texts[1:])

    def _product(self, constant: Number, factors: list[Factor]) -> str:
        parts = [str(constant)] * (constant != 1 or not factors)
        for terms, power in factors:
            parts.append(_raised(f"({self.sum(terms)})" if terms[1:] else self.sum(terms), power))
        return self._times.join(parts)


def _raised(base: str, power: int) -> str:
    return base if power == 1 else base + str(power).translate(_RAISED)
