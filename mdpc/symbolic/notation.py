"""Forms written out three ways: for people, as text for `sympy.sympify`, and as sympy objects."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from flint import fmpq, fmpz, fmpz_poly

from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.intervals import Interval
from mdpc.base.numbers.rational_functions import Formula
from mdpc.base.numbers.reals import Infinite
from mdpc.symbolic.algebraic import Algebraic

# Longer polynomials are slow to factor, and nobody reads them.
_MOST_TERMS_FACTORED = 40
_SMALL_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23)

Term = tuple[fmpq, tuple[int, ...]]
Factor = tuple[list[Term], int]


class Factored(NamedTuple):
    """A constant times powers of sums. A term is a coefficient with an exponent per variable."""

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


def monomials_of(polynomial: Any) -> list[Term]:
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
    """(whole + times·√radicand) / divisor."""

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


class Notation(ABC):
    """`symbols` stand for the variables."""

    def __init__(self, symbols: Sequence[Any]) -> None:
        self.symbols = symbols

    def __call__(self, form: Number) -> Any:
        """A form or an algebraic number; None stands for no value."""
        form = form.simplest() if isinstance(form, Formula) else form
        if isinstance(form, Formula):
            return self.factored(Factored.of(form))
        if isinstance(form, Algebraic):
            return self.surd(Surd.of(form)) if form.polynomial.degree() == 2 else self.root(form)
        if form is None or isinstance(form, Infinite):
            return self.extreme(0 if form is None else form.sign())
        return self.rational(fmpq(form))

    @abstractmethod
    def rational(self, number: fmpq) -> Any: ...

    @abstractmethod
    def extreme(self, sign: int) -> Any:
        """An infinity or, for the sign 0, no value."""

    @abstractmethod
    def factored(self, formula: Factored) -> Any: ...

    @abstractmethod
    def surd(self, number: Surd) -> Any: ...

    @abstractmethod
    def root(self, number: Algebraic) -> Any: ...


class Source(Notation):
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
        return f"CRootOf({Source(['x'])._sum(monomials_of(number.polynomial))}, {number.index})"

    def piecewise(self, pieces: Sequence[tuple[Interval, Number]]) -> str:
        if len(pieces) == 1:
            return str(self(pieces[0][1]))
        cases = [
            f"({self(form)}, {self.symbols[0]} {'<=' if x.has_high else '<'} {self(x.high)})"
            for x, form in pieces[:-1]
        ]
        return f"Piecewise({', '.join(cases)}, ({self(pieces[-1][1])}, True))"

    def condition(self, form: Number, relation: str) -> str:
        return f"Eq({self(form)}, 0)" if relation == "==" else f"{self(form)} {relation} 0"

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


class Sympy(Notation):
    def __init__(self, names: Sequence[str]) -> None:
        import sympy

        self._sympy, self._roots = sympy, dict[Algebraic, Any]()
        super().__init__([sympy.Symbol(name) for name in names])

    def rational(self, number: fmpq) -> Any:
        return self._sympy.Rational(int(number.p), int(number.q))

    def extreme(self, sign: int) -> Any:
        return sign * self._sympy.oo

    def factored(self, formula: Factored) -> Any:
        constant, above, below = formula
        powers = [*above, *((terms, -power) for terms, power in below)]
        factors = (self._sum(terms, self.symbols) ** power for terms, power in powers)
        return self._sympy.Mul(self.rational(constant), *factors)

    def surd(self, number: Surd) -> Any:
        return (number.whole + number.times * self._sympy.sqrt(number.radicand)) / number.divisor

    def root(self, number: Algebraic) -> Any:
        if number not in self._roots:
            polynomial = self._sum(monomials_of(number.polynomial), [self._sympy.Symbol("x")])
            self._roots[number] = self._sympy.CRootOf(polynomial, number.index)
        return self._roots[number]

    def piecewise(self, pieces: Sequence[tuple[Interval, Number]]) -> Any:
        sympy = self._sympy
        if len(pieces) == 1:
            return self(pieces[0][1])
        cases = [
            (self(form), (sympy.Le if x.has_high else sympy.Lt)(self.symbols[0], self(x.high)))
            for x, form in pieces[:-1]
        ]
        return sympy.Piecewise(*cases, (self(pieces[-1][1]), True), evaluate=False)

    def _sum(self, terms: list[Term], symbols: Sequence[Any]) -> Any:
        add, multiply = self._sympy.Add, self._sympy.Mul
        return add(*(multiply(self.rational(c), *map(pow, symbols, powers)) for c, powers in terms))
