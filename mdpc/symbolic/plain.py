"""Formulas for people: `5γ`, `2/((1 − γ)(1 + γ − αγ))`, `(√5 − 1)/2`."""

import unicodedata
from collections.abc import Sequence

from flint import fmpq, fmpz

from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.intervals import Interval
from mdpc.base.numbers.reals import Infinite
from mdpc.symbolic.algebraic import Algebraic
from mdpc.symbolic.notation import Factor, Factored, Notation, Surd, Term, monomials_of

_LONGEST_POLYNOMIAL = 80
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
GREEK_NAMES = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_GREEK = {name: letter for letter, name in GREEK_NAMES.items()}


def letter_for(name: str, others: Sequence[str] = ()) -> str:
    """`γ` for `gamma`, unless that is the name of another."""
    letter = _GREEK.get(name, name)
    return name if letter in others else letter


class Plain(Notation):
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
        """What its own spelling leaves out: the digits of a surd, or else the polynomial."""
        if (degree := number.polynomial.degree()) == 2:
            return f"about {float(number):.9g}"
        polynomial = self.sum(monomials_of(number.polynomial)[::-1])
        is_short = in_full or len(polynomial) <= _LONGEST_POLYNOMIAL
        return f"a root of {polynomial if is_short else f'a polynomial of degree {degree}'}"

    def stretch(self, interval: Interval, variable: int = 0) -> str:
        """`0 ≤ γ < 3/5`."""
        (low, high, has_low, has_high), symbol = interval, self.symbols[variable]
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
